package blobs

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// InCassandra is the location of the blob store that is part of the keyspace.
const InCassandra = "cassandra"

// descriptorLag is far more than passes between James's writing a blob's parts
// and its descriptor.
const descriptorLag = 10 * time.Minute

// A Store is the default bucket of James's blob store.
type Store interface {
	// String returns the location.
	String() string
	// List calls visit with each id, once for each piece that is stored apart.
	List(ctx context.Context, s *keyspace.Scanner, visit func(id string, p Pieces) error) error
	// Has reports whether James could read the blob.
	Has(ctx context.Context, s *keyspace.Session, id string) (bool, error)
	// Start returns the first part of a blob, which holds all of any usual header, or nil if there is none.
	Start(ctx context.Context, s *keyspace.Session, id string) ([]byte, error)

	// stat describes whatever is stored under an id, even part of a blob.
	stat(ctx context.Context, s *keyspace.Session, id string) (b blob, found bool, err error)
	// remove reports whether the blob is gone. No write after the cutoff is
	// removed, if the store is guarded.
	remove(ctx context.Context, s *keyspace.Session, b blob, cutoff time.Time) (bool, error)
	// guarded says that remove cannot take a write that stat did not see.
	guarded() bool
}

// Pieces is a set of the pieces of a blob.
type Pieces byte

// Whole is every piece.
const (
	descriptorPiece Pieces = 1 << iota
	bytesPiece
	Whole = descriptorPiece | bytesPiece
)

type blob struct {
	id      string
	size    int64
	written time.Time // zero if not known
}

// Open returns the store at a location: [InCassandra], or the file:// or s3://
// address of the default bucket. It makes no call to the store.
func Open(ctx context.Context, location string, s3 storage.S3Config) (Store, error) {
	location = strings.TrimSpace(location)
	if location == "" || strings.EqualFold(location, InCassandra) {
		return tables{}, nil
	}
	if _, err := storage.Parse(location); err != nil {
		return nil, problem.Invalid.Errorf("the blob store must be %s, file:///folder or s3://bucket: %w", InCassandra, err)
	}
	files, err := storage.Open(ctx, storage.Config{Root: location, S3: s3})
	if err != nil {
		return nil, err
	}
	return objects{files}, nil
}

// tables is the store in the keyspace: a descriptor in blobs, and the bytes in blobparts.
type tables struct{}

func (tables) String() string { return InCassandra }
func (tables) guarded() bool  { return true }

// List reads both tables, since James can die between its writes to them.
func (tables) List(ctx context.Context, s *keyspace.Scanner, visit func(string, Pieces) error) error {
	for name, piece := range map[string]Pieces{"blobs": descriptorPiece, "blobparts": bytesPiece} {
		if s.Layout.Table(name) == nil {
			return nil
		}
		err := s.Scan(ctx, s.Layout.Table(name), "DISTINCT id", func(row keyspace.Row) error { return visit(row.Text("id"), piece) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (tables) Has(ctx context.Context, s *keyspace.Session, id string) (bool, error) {
	if s.Layout.Table("blobs") == nil {
		return false, nil
	}
	descriptor, found, err := s.One(ctx, keyspace.CQL("SELECT position FROM blobs WHERE id = ?", id))
	if err != nil || !found {
		return false, err
	}
	parts, _, err := s.One(ctx, keyspace.CQL("SELECT count(*) AS parts FROM blobparts WHERE id = ?", id))
	return parts.Int("parts") >= descriptor.Int("position"), err
}

func (tables) Start(ctx context.Context, s *keyspace.Session, id string) ([]byte, error) {
	if s.Layout.Table("blobparts") == nil {
		return nil, nil
	}
	part, _, err := s.One(ctx, keyspace.CQL("SELECT data FROM blobparts WHERE id = ? AND chunknumber = 0", id))
	return part.Cell("data"), err
}

func (tables) stat(ctx context.Context, s *keyspace.Session, id string) (blob, bool, error) {
	b, found := blob{id: id}, false
	var last, chunk int64
	for part, err := range s.Rows(ctx, keyspace.CQL("SELECT chunknumber, writetime(data) AS written FROM blobparts WHERE id = ?", id)) {
		if err != nil {
			return b, false, err
		}
		if written := time.UnixMicro(part.Int("written")); written.After(b.written) {
			b.written = written
		}
		last, found = part.Int("chunknumber"), true
	}
	if !found {
		_, found, err := s.One(ctx, keyspace.CQL("SELECT position FROM blobs WHERE id = ?", id))
		return b, found, err
	}
	// Every part but the last has one size.
	ends, err := s.All(ctx, keyspace.CQL("SELECT data FROM blobparts WHERE id = ? AND chunknumber IN (0, ?)", id, last))
	if len(ends) > 0 {
		chunk = int64(len(ends[0].Cell("data")))
		b.size = last*chunk + int64(len(ends[len(ends)-1].Cell("data")))
	}
	return b, true, err
}

// remove deletes as of the write that was seen, so a delivery that stores the
// same content again keeps its blob, whichever statement arrives first. The
// descriptor has no column whose write time could be read.
func (t tables) remove(ctx context.Context, s *keyspace.Session, b blob, cutoff time.Time) (bool, error) {
	described := b.written.Add(descriptorLag)
	if b.written.IsZero() || described.After(cutoff) {
		described = cutoff
	}
	if err := s.Exec(ctx, keyspace.CQL("DELETE FROM blobs WHERE id = ?", b.id).At(described)); err != nil {
		return false, err
	}
	if !b.written.IsZero() {
		if err := s.Exec(ctx, keyspace.CQL("DELETE FROM blobparts WHERE id = ?", b.id).At(b.written)); err != nil {
			return false, err
		}
	}
	_, left, err := t.stat(ctx, s, b.id)
	return !left, err
}

// objects is a store of files, on a disk or on S3.
type objects struct{ files *storage.Warehouse }

func (o objects) String() string { return string(o.files.Root()) }
func (objects) guarded() bool    { return false }

// at keeps the id as it is. Join would trim a slash from its ends.
func (o objects) at(id string) storage.Location {
	return o.files.Root() + "/" + storage.Location(id)
}

func (o objects) List(ctx context.Context, s *keyspace.Scanner, visit func(string, Pieces) error) error {
	s.Step("listing " + o.String())
	return o.files.List(ctx, o.files.Root(), func(object storage.Object) error {
		return visit(strings.TrimPrefix(string(object.Location), o.String()+"/"), Whole)
	})
}

func (o objects) Has(ctx context.Context, s *keyspace.Session, id string) (bool, error) {
	if !o.files.Covers(o.at(id)) {
		return false, nil
	}
	_, found, err := o.stat(ctx, s, id)
	return found, err
}

func (o objects) Start(ctx context.Context, _ *keyspace.Session, id string) ([]byte, error) {
	if !o.files.Covers(o.at(id)) {
		return nil, nil
	}
	data, err := o.files.Read(ctx, o.at(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (o objects) stat(ctx context.Context, _ *keyspace.Session, id string) (blob, bool, error) {
	object, err := o.files.Stat(ctx, o.at(id))
	if errors.Is(err, fs.ErrNotExist) {
		return blob{}, false, nil
	}
	return blob{id, object.Size, object.Modified}, err == nil, err
}

func (o objects) remove(ctx context.Context, _ *keyspace.Session, b blob, _ time.Time) (bool, error) {
	_, err := o.files.Remove(ctx, []storage.Location{o.at(b.id)})
	return err == nil, err
}
