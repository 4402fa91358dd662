package disksort

import "encoding/binary"

// A Record is a row of fields, appended by its methods and read back in the
// same order by the Next methods. Records that start with equal fields sort
// next to each other. Only bytes and ids sort by their value.
type Record []byte

// Byte appends a byte.
func (r Record) Byte(b byte) Record { return append(r, b) }

// ID appends an id.
func (r Record) ID(id [16]byte) Record { return append(r, id[:]...) }

// Int appends a number.
func (r Record) Int(n int64) Record { return binary.AppendVarint(r, n) }

// Text appends text, or any bytes.
func (r Record) Text(s string) Record { return append(r.Int(int64(len(s))), s...) }

// NextByte takes a byte from the front.
func (r *Record) NextByte() byte { return r.next(1)[0] }

// NextID takes an id from the front.
func (r *Record) NextID() [16]byte { return [16]byte(r.next(16)) }

// NextInt takes a number from the front.
func (r *Record) NextInt() int64 {
	n, size := binary.Varint(*r)
	r.next(size)
	return n
}

// NextText takes text from the front.
func (r *Record) NextText() string { return string(r.next(int(r.NextInt()))) }

func (r *Record) next(n int) []byte {
	field := (*r)[:n]
	*r = (*r)[n:]
	return field
}
