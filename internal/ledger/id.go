package ledger

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"time"
)

// An ID names one deletion, for good.
//
// It is seven bytes of microseconds and nine random ones, in an alphabet that
// sorts as the bytes do. So the primary key also orders deletions by time.
type ID string

const idLength = 26

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// ParseID reads an id whatever its case and the spaces around it. It reports
// whether s has the form of one.
func ParseID(s string) (ID, bool) {
	s = strings.ToLower(strings.TrimSpace(s))
	if len(s) != idLength {
		return "", false
	}
	raw, err := idEncoding.DecodeString(s)
	if err != nil || len(raw) != 16 {
		return "", false
	}
	return ID(s), true
}

// newID returns an id that sorts after all that this process has made, and its time.
func (l *Ledger) newID() (string, time.Time) {
	var micros int64
	for {
		last := l.lastID.Load()
		micros = l.now().UnixMicro()
		// A clock that is set back a long way is followed, not waited for.
		if micros <= last && last-micros < time.Second.Microseconds() {
			micros = last + 1
		}
		if l.lastID.CompareAndSwap(last, micros) {
			break
		}
	}
	raw := timeBytes(micros)
	_, _ = rand.Read(raw[7:]) // never fails
	return idEncoding.EncodeToString(raw[:]), time.UnixMicro(micros).UTC()
}

// NewEntityID returns an id for a new entity. Ids sort by age, so that new rows
// go to the end of an index.
func (l *Ledger) NewEntityID() string {
	id, _ := l.newID()
	return id
}

// firstIDAt returns the least id that can be made at t or later.
func firstIDAt(t time.Time) string {
	raw := timeBytes(min(max(t.UnixMicro(), 0), 1<<56-1))
	return idEncoding.EncodeToString(raw[:])
}

func timeBytes(micros int64) (raw [16]byte) {
	binary.BigEndian.PutUint64(raw[:], uint64(micros)<<8)
	return raw
}
