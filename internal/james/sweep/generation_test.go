package sweep_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func TestCollectRefusesAShortGenerationBeforeItRemovesAnything(t *testing.T) {
	for kind, generation := range map[string]time.Duration{blobs.InCassandra: time.Second, "file": 29 * 24 * time.Hour} {
		t.Run(kind, func(t *testing.T) {
			b := newBucket(t, jamestest.Open(t, "3.9"), kind)
			used, arriving := dated(0, "used"), dated(0, "arriving")
			b.put(used, arriving)
			b.insert(values{"messageid": keyspace.NewID(), "headercontent": used, "bodycontent": used}, "messagev3")

			req := now
			req.Generation = new(timeparse.Duration(generation))
			_, err := b.sweeper.Collect(t.Context(), req, nil)
			require.ErrorContains(t, err, "shorter than James's")
			assert.Len(t, b.left(used, arriving), 2)
		})
	}
}

func TestCollectSparesTheBlobsOfAMailRepository(t *testing.T) {
	b := newBucket(t, jamestest.Open(t, "3.9"), blobs.InCassandra)
	expired := dated(3, "expired")
	prefix := strings.TrimSuffix(expired, expired[len(expired)-44:])
	repository := []string{
		prefix + "var/mail/error/" + expired[len(prefix):], prefix + "var/mail/error/Mail1700000000-3f2b8c1e-0a4d-4e6f-9b7a-1c2d3e4f5a6b",
		strings.ReplaceAll(prefix, "_", "/") + "v/a/r/mail/error/" + expired[len(prefix):],
	}
	b.put(append(repository, expired)...)
	b.collect(now)
	assert.Equal(t, repository, b.left(append(repository, expired)...))
}
