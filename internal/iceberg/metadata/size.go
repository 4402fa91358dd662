package metadata

// ByteCount returns the size of a table's present data and delete files as its writer
// counted it, or nil if it did not or d is a view.
func (d *Document) ByteCount() *int64 {
	if d.kind == View {
		return nil
	}
	t, err := d.table()
	if err != nil {
		return nil
	}
	main, ok := t.refs[mainBranch]
	if !ok {
		return new(int64)
	}
	if total, known := summarise(t.snapshots.find(main.snapshot)).number("total-files-size"); known {
		return &total
	}
	return nil
}

// BytesExpiredSince estimates, from the writers' summaries, the size of the data files that an earlier
// version of the table named and d does not, because their last snapshots have expired.
func (d *Document) BytesExpiredSince(earlier *Document) (bytes int64) {
	if d.kind == View {
		return 0
	}
	now, err := d.table()
	if err != nil {
		return 0
	}
	then, err := earlier.table()
	if err != nil {
		return 0
	}
	kept, summaries, children := now.snapshots.ids(), map[int64]summary{}, map[int64]int64{}
	for _, e := range then.snapshots {
		s := summarise(e)
		if summaries[e.id] = s; s.Parent != nil && (kept[e.id] || !kept[children[*s.Parent]]) {
			children[*s.Parent] = e.id
		}
	}
	// A snapshot is the last to name what its child removed. One without a child is the last to name
	// all that it has, except what it shares with an ancestor that stays.
	for id, s := range summaries {
		if kept[id] {
			continue
		}
		if child, found := children[id]; found {
			n, _ := summaries[child].number("removed-files-size")
			bytes += n
			continue
		}
		own, _ := s.number("total-files-size")
		for steps := 0; s.Parent != nil && steps < len(summaries); steps++ {
			parent := *s.Parent
			if s = summaries[parent]; kept[parent] {
				shared, _ := s.number("total-files-size")
				own -= shared
				break
			}
		}
		bytes += max(own, 0)
	}
	return bytes
}
