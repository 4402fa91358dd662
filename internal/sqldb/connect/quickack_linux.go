package connect

import (
	"net"
	"syscall"
)

// acknowledgeQuickly turns off delayed acknowledgements. H2 answers in several
// small writes and holds each until the last is acknowledged, which otherwise
// costs 40 ms a statement.
func acknowledgeQuickly(conn *net.TCPConn) net.Conn { return quickAck{conn} }

type quickAck struct{ *net.TCPConn }

// Read sets the option anew each time, because Linux keeps clearing it.
func (c quickAck) Read(p []byte) (int, error) {
	if raw, err := c.SyscallConn(); err == nil {
		// A failure here costs only time, and a broken socket fails the read.
		_ = raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1)
		})
	}
	return c.TCPConn.Read(p)
}
