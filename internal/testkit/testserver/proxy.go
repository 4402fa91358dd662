package testserver

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TCPProxy forwards a loopback port to a server, so that one test can have an outage of a server
// that others share.
type TCPProxy struct {
	listener net.Listener
	target   string
	delay    atomic.Int64

	mu   sync.Mutex
	link *link // nil during an outage
}

// link is the connections made between one outage and the next.
type link struct {
	ctx         context.Context
	cut         context.CancelFunc
	connections sync.WaitGroup
}

// Proxy forwards to target, a host:port, until the test ends.
func Proxy(t testing.TB, target string) *TCPProxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &TCPProxy{listener: listener, target: target}
	p.Mend()

	var accepting sync.WaitGroup
	accepting.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.Cut()
	})
	return p
}

// Addr returns the host:port to use in place of the target's.
func (p *TCPProxy) Addr() string {
	return p.listener.Addr().String()
}

// Cut closes every connection before it returns. Until Mend, new ones are closed as they arrive:
// the port stays bound, so that nothing else can take it.
func (p *TCPProxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link != nil {
		p.link.cut()
		p.link.connections.Wait()
		p.link = nil
	}
}

// Delay has each new connection wait for d before it reaches the server.
func (p *TCPProxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Mend ends an outage.
func (p *TCPProxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link == nil {
		ctx, cut := context.WithCancel(context.Background())
		p.link = &link{ctx: ctx, cut: cut}
	}
}

func (p *TCPProxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		if current := p.link; current != nil {
			current.connections.Go(func() { p.forward(current.ctx, client) })
		} else {
			_ = client.Close()
		}
		p.mu.Unlock()
	}
}

// forward copies both ways until either side hangs up or ctx ends.
func (p *TCPProxy) forward(ctx context.Context, client net.Conn) {
	var copies sync.WaitGroup
	defer copies.Wait()
	defer client.Close()

	select {
	case <-time.After(time.Duration(p.delay.Load())):
	case <-ctx.Done():
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hangUp()
	}
	copies.Go(func() { pipe(server, client) })
	copies.Go(func() { pipe(client, server) })
	<-ctx.Done()
}
