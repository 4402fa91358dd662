package ledger

import (
	"encoding/binary"
	"time"
)

// A Series makes ids that share one time and sort in the order of their making.
type Series struct {
	At  time.Time
	raw []byte
}

// NewSeries returns a series whose time is later than that of any id that this process has made.
func (l *Ledger) NewSeries() *Series {
	id, at := l.newID()
	raw, _ := idEncoding.DecodeString(id) // it has just been encoded
	clear(raw[12:])
	return &Series{at, raw}
}

// Next returns an id.
func (s *Series) Next() string {
	binary.BigEndian.PutUint32(s.raw[12:], binary.BigEndian.Uint32(s.raw[12:])+1)
	return idEncoding.EncodeToString(s.raw)
}

// FirstIDAt returns a bound that sorts after all ids made before t, and before all others.
func FirstIDAt(t time.Time) string { return firstIDAt(t) }
