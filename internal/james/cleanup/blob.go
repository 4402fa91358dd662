package cleanup

import (
	"slices"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

func (c *Cleaner) blobReason(id string) string {
	if c.options.BlobNote != nil {
		return c.options.BlobNote(id)
	}
	return "they wait for reprieve mail gc, which removes those that nothing else refers to"
}

// Released returns the blobs that have lost a reference in this run, if [Options.Thorough] is set.
func (c *Cleaner) Released() []string { return c.released }

// BlobGone corrects the receipt for a released blob that the caller has removed.
func (c *Cleaner) BlobGone(id string, size int64) {
	c.unkeepBlob(id)
	c.receipt.Remove(ledger.Tally{What: "blobs", Unit: Blobs, Count: 1, Bytes: size})
}

// BlobShared corrects the receipt for a released blob that no collection will take.
func (c *Cleaner) BlobShared(id string) {
	c.unkeepBlob(id)
	c.receipt.Keep(ledger.Tally{What: "blobs", Unit: Blobs, Count: 1}, "other mail has the same content", id)
}

func (c *Cleaner) unkeepBlob(id string) {
	reason := c.blobReason(id)
	if i := slices.IndexFunc(c.receipt.Kept, func(k ledger.Kept) bool { return k.Unit == Blobs && k.Reason == reason }); i >= 0 {
		k := &c.receipt.Kept[i]
		k.Count, k.Examples = k.Count-1, slices.DeleteFunc(slices.Clone(k.Examples), func(example string) bool { return example == id })
	}
	c.receipt.Kept = slices.DeleteFunc(c.receipt.Kept, func(k ledger.Kept) bool { return k.Count == 0 })
}
