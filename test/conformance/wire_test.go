package conformance_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

var errInjected = errors.New("the connection broke")

// A hook sees each statement, and may fail it before or after it calls send.
type hook func(s sqldb.Statement, send func() error) error

// A faultyWire carries statements to the real database, one at a time while it has a hook.
type faultyWire struct {
	sqldb.Wire
	hook atomic.Pointer[hook]
}

// during sets a hook for as long as f runs.
func (w *faultyWire) during(h hook, f func()) {
	w.hook.Store(&h)
	defer w.hook.Store(nil)
	f()
}

func (w *faultyWire) Send(ctx context.Context, conn *sql.Conn, batch []sqldb.Statement, proceed func(int, int64) bool) ([]int64, error) {
	h := w.hook.Load()
	if h == nil {
		return w.Wire.Send(ctx, conn, batch, proceed)
	}
	var counts []int64
	for i, s := range batch {
		var one []int64
		err := (*h)(s, func() (err error) {
			one, err = w.Wire.Send(ctx, conn, batch[i:i+1], func(int, int64) bool { return true })
			return err
		})
		if err != nil {
			return counts, err
		}
		if counts = append(counts, one...); !proceed(i, one[0]) {
			break
		}
	}
	return counts, nil
}

func (w *faultyWire) Query(ctx context.Context, conn *sql.Conn, s sqldb.Statement) (*sql.Rows, error) {
	if h := w.hook.Load(); h != nil {
		if err := (*h)(s, func() error { return nil }); err != nil {
			return nil, err
		}
	}
	return w.Wire.Query(ctx, conn, s)
}

// A fault is one way for a statement to fail.
type fault struct {
	name string
	// sent says that the database runs the statement, and only its reply is lost.
	sent bool
	// lasting says that all later statements fail too, as if the server had died.
	lasting bool
}

var (
	lostStatement = fault{name: "lost statement"}
	lostReply     = fault{name: "lost reply", sent: true}
	crash         = fault{name: "crash", lasting: true}
)

// fail runs work with a fault at its nth statement, and returns that statement, or "" if it had fewer.
func (w *faultyWire) fail(n int, f fault, work func()) (struck string) {
	var mu sync.Mutex
	w.during(func(s sqldb.Statement, send func() error) error {
		mu.Lock()
		n--
		left := n
		if left == 0 {
			struck = s.SQL
		}
		mu.Unlock()
		switch {
		case left == 0 && f.sent:
			return errors.Join(send(), errInjected)
		case left == 0, left < 0 && f.lasting:
			return errInjected
		}
		return send()
	}, work)
	return struck
}
