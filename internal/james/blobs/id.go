// Package blobs lists James's blob store, and removes the blobs that nothing
// in the keyspace refers to.
package blobs

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// DefaultGeneration is James's own default length of a generation.
const DefaultGeneration = 30 * 24 * time.Hour

// sidecarPrefix starts the name of a note that James may keep beside a header
// blob. Nothing refers to it: it lives as long as that blob is referred to.
const sidecarPrefix = "recovery/"

var (
	// FAMILY_GENERATION_HASH, or FAMILY/GENERATION/H/A/SH in MinIO mode. A hash has a slash only as SHA-256
	// in base64, where a store may have made one of two. James's blob:// mail repository puts a path in front
	// of the hash, such as var/mail/error/, and nothing in the keyspace refers to those blobs.
	withGeneration = regexp.MustCompile(`^\d{1,9}(?:_(\d{1,12})_(?:[\w+=-]{16,}|[\w+/-]{40,43}=)|/(\d{1,12})/(?:\w/\w/[\w+=-]{14,}|[\w+/-]{41,45}=))$`)
	// SHA-256 in hex or base64, or a random UUID.
	withoutGeneration = regexp.MustCompile(`^(?i:[0-9a-f]{64}|[\w+/-]{43}=|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)
)

// A form is what an id says about its blob.
type form struct {
	known      bool // James makes such ids
	dated      bool // it has a generation
	generation int64
}

func formOf(id string) form {
	id = strings.TrimPrefix(id, sidecarPrefix)
	if match := withGeneration.FindStringSubmatch(id); match != nil {
		generation, err := strconv.ParseInt(match[1]+match[2], 10, 64)
		return form{known: err == nil, dated: true, generation: generation}
	}
	return form{known: withoutGeneration.MatchString(id)}
}

// CheckGeneration refuses a length that James's generations cannot have.
func CheckGeneration(length time.Duration) error {
	if length < time.Second {
		return problem.Invalid.Errorf("a generation of %s is too short: give James's deduplication.gc.generation.duration, which is 30d unless it is set", length)
	}
	return nil
}

// generationAt is James's formula.
func generationAt(t time.Time, length time.Duration) int64 { return t.Unix() / seconds(length) }

func seconds(length time.Duration) int64 { return max(1, int64(length/time.Second)) }

// Key returns the form in which ids are compared. Base64 can hold "//", which
// file systems and some S3 servers store as one slash.
func Key(id string) string {
	for strings.Contains(id, "//") {
		id = strings.ReplaceAll(id, "//", "/")
	}
	return strings.TrimPrefix(id, "/")
}

// Waiting says from when a blob can be collected once nothing refers to it,
// in words for a receipt.
func Waiting(id string, generation time.Duration) string {
	f := formOf(id)
	if !f.dated {
		return "waiting for `reprieve mail gc`, which can collect them once they are older than --min-age (outside Cassandra, only while James is stopped)"
	}
	// James still gives out ids of the current generation, and a delivery under way may hold one of the last.
	if f.generation < generationAt(time.Now(), generation)-1 {
		return "waiting for `reprieve mail gc`, which can collect them once they are older than --min-age"
	}
	from := time.Unix((f.generation+2)*seconds(generation), 0).UTC()
	return "waiting for `reprieve mail gc`, which can collect them from " + timeparse.Format(from)
}
