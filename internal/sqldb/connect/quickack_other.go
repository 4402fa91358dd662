//go:build !linux

package connect

import "net"

// acknowledgeQuickly does nothing: only Linux has the socket option.
func acknowledgeQuickly(conn *net.TCPConn) net.Conn { return conn }
