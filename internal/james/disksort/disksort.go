// Package disksort is an external merge sort: it orders more records than fit in memory.
//
// It is not lanrat/extsort, which takes twice the CPU time in the same memory, and
// whose output can be read only once. The blob collector reads it twice.
package disksort

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// Sorting holds about bufferSize bytes, and merging fanIn*readSize.
const (
	bufferSize = 6 << 20
	fanIn      = 256
	readSize   = 32 << 10
)

// A Sorter orders records by their bytes. What does not fit its buffer goes to
// a temporary file. The zero value is ready. It is not safe for concurrent use.
type Sorter struct {
	data    []byte
	entries []entry

	file *os.File
	size int64
	runs []run
	err  error

	limit int // replaces bufferSize in tests
}

// An entry locates a record in the buffer. Its head settles most comparisons.
type entry struct {
	head       uint64
	start, end uint32
}

// A run is a sorted stretch of the file.
type run struct{ start, size int64 }

// Add copies a record in. A failure is reported by [Sorter.Err] and [Sorter.Each].
func (s *Sorter) Add(r Record) {
	var head [8]byte
	copy(head[:], r)
	start := len(s.data)
	s.data = append(s.data, r...)
	s.entries = append(s.entries, entry{binary.BigEndian.Uint64(head[:]), uint32(start), uint32(len(s.data))})
	if len(s.data) >= cmp.Or(s.limit, bufferSize) {
		s.flush()
	}
}

// Err returns the first failure to write.
func (s *Sorter) Err() error { return s.err }

// Each calls visit with every record, in order. The record is valid only during
// the call, and visit must not add to this sorter. Each may be called again.
func (s *Sorter) Each(ctx context.Context, visit func(Record) error) error {
	if s.file == nil && s.err == nil {
		return s.buffered(func(r Record) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return visit(r)
		})
	}
	s.flush()
	s.data, s.entries = nil, nil
	for len(s.runs) > fanIn && s.err == nil {
		some := s.runs[:fanIn]
		s.runs = s.runs[fanIn:]
		s.write(func(put func(Record) error) error { return s.merge(ctx, some, put) })
	}
	if s.err != nil {
		return s.err
	}
	return s.merge(ctx, s.runs, visit)
}

// Close frees the memory and the disk.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // Windows cannot remove an open file
	}
	*s = Sorter{err: os.ErrClosed}
}

func (s *Sorter) buffered(visit func(Record) error) error {
	slices.SortFunc(s.entries, func(a, b entry) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(s.data[a.start:a.end], s.data[b.start:b.end])
	})
	for _, e := range s.entries {
		if err := visit(s.data[e.start:e.end:e.end]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sorter) flush() {
	if len(s.entries) > 0 && s.err == nil {
		s.write(s.buffered)
	}
	s.data, s.entries = s.data[:0], s.entries[:0]
}

// write appends a run to the file.
func (s *Sorter) write(records func(put func(Record) error) error) {
	defer func() {
		if s.err != nil {
			s.err = fmt.Errorf("cannot sort in the temporary folder %s (TMPDIR names another): %w", os.TempDir(), s.err)
		}
	}()
	if s.file == nil {
		if s.file, s.err = os.CreateTemp("", "reprieve-sort-"); s.err != nil {
			return
		}
		_ = os.Remove(s.file.Name()) // so that a killed process leaves nothing
	}
	out, start := bufio.NewWriterSize(s.file, readSize), s.size
	s.err = records(func(r Record) error {
		n, err := out.Write(append(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(r))), r...))
		s.size += int64(n)
		return err
	})
	s.err = cmp.Or(s.err, out.Flush())
	s.runs = append(s.runs, run{start, s.size - start})
}

func (s *Sorter) merge(ctx context.Context, runs []run, visit func(Record) error) error {
	var open cursors
	for _, r := range runs {
		c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(s.file, r.start, r.size), readSize)}
		if _, err := c.advance(); err != nil { // no run is empty
			return err
		}
		open = append(open, c)
	}
	heap.Init(&open)
	for len(open) > 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := visit(open[0].record); err != nil {
			return err
		}
		switch more, err := open[0].advance(); {
		case err != nil:
			return err
		case more:
			heap.Fix(&open, 0)
		default:
			heap.Pop(&open)
		}
	}
	return nil
}

type cursor struct {
	in     *bufio.Reader
	record Record
}

func (c *cursor) advance() (more bool, err error) {
	size, err := binary.ReadUvarint(c.in)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	if err == nil {
		c.record = slices.Grow(c.record[:0], int(size))[:size]
		_, err = io.ReadFull(c.in, c.record)
	}
	if err != nil {
		return false, fmt.Errorf("cannot read a temporary file back: %w", err)
	}
	return true, nil
}

// cursors is a heap, by current record.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return bytes.Compare(h[i].record, h[j].record) < 0 }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
