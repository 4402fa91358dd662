package tablefiles

import (
	"hash/maphash"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A Kind is a sort of file. Each refers only to earlier kinds, and a purge removes
// them in this order, so that what remains can always be found (G6). The numbers are stored.
type Kind int8

const (
	otherFile Kind = iota // one that the table does not name
	dataFile
	deleteFile // position deletes, equality deletes and deletion vectors
	manifest
	manifestList
	statisticsFile
	metadataFile
)

func (k Kind) String() string {
	return [...]string{"other file", "data file", "delete file", "manifest", "manifest list", "statistics file", "metadata file"}[k]
}

func (k Kind) plural() string { return k.String() + "s" }

func (k Kind) tally(count, bytes int64) ledger.Tally {
	return ledger.Tally{What: k.plural(), Unit: ledger.FileUnit, Count: count, Bytes: bytes}
}

// A file is one that a table names. It need not exist.
type file struct {
	name string           // as its writer spelled it
	at   storage.Location // empty unless it lies in one of the warehouse's roots
	kind Kind
	size int64 // as declared, or 0
	// entries is how many files a manifest is said to list, or 0.
	entries int64
	// past says that the table no longer needs the file, so its absence is no loss.
	past bool
	// carried says that an earlier snapshot added it.
	carried bool
	// age is how many metadata logs lead from the current metadata file to this one.
	age int
}

// A key stands for a file's location in 16 bytes, so that a million fit in
// memory. Among a billion files, the odds that two share a key are 1 in 10^20.
type key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// keyOf ignores doubled slashes, which some S3 clients and servers drop.
func keyOf(l storage.Location) key {
	s := string(l.Collapsed())
	return key{maphash.String(seeds[0], s), maphash.String(seeds[1], s)}
}

func (f file) key() key {
	if f.at == "" {
		return keyOf(storage.Location(f.name))
	}
	return keyOf(f.at)
}
