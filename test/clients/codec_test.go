package clients

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestManifestsInEveryCodecAreRestoredAndPurged(t *testing.T) {
	t.Parallel()
	server := start(t)
	s := pyIceberg(t, server)
	s.run(`catalog.create_namespace("db")`, `
import lzma, zlib
from types import SimpleNamespace
from pyiceberg.avro.codecs import KNOWN_CODECS

def codec(compress, decompress):
    return SimpleNamespace(compress=lambda data: (compress(data), len(compress(data))), decompress=decompress)

# PyIceberg has no xz, which Java reads, and takes snappy from a package that is not installed.
KNOWN_CODECS["xz"] = codec(lzma.compress, lzma.decompress)
KNOWN_CODECS["snappy"] = codec(lambda data: pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4, "big"), None)
`)
	for _, codec := range []string{"null", "gzip", "deflate", "zstd", "zstandard", "bzip2", "snappy", "xz"} {
		s.run(
			fmt.Sprintf(`catalog.create_table("db.%s", rows.schema, properties={"write.avro.compression-codec": %[1]q}).append(rows)`, codec),
			fmt.Sprintf(`catalog.purge_table("db.%s")`, codec),
		)
		server.restore(codec)
		assert.NotEmpty(t, server.files("db.db/"+codec+"-*"), codec)
		s.run(fmt.Sprintf(`catalog.purge_table("db.%s")`, codec))
		server.purge(codec)
		assert.Empty(t, server.files("db.db/"+codec+"-*"), codec)
	}
}
