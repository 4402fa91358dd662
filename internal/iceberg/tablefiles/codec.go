package tablefiles

import (
	"bytes"
	"compress/bzip2"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/mikelolasagasti/xz"
	"github.com/twmb/avro/ocf"
)

// maxBlock bounds a block once it is decompressed. PyIceberg writes a whole
// manifest as one block, so this is as much as an uncompressed file may hold.
const maxBlock = 256 << 20

var zstandard = sync.OnceValue(func() ocf.Codec { return ocf.MustZstdCodec(nil, nil) })

// decompress knows every codec of the Avro specification, which are all that
// Java reads. Clients write Avro's name in a file, even where a table's
// properties say "gzip" or "zstd".
func decompress(codec string, data []byte) ([]byte, error) {
	var c ocf.Codec
	switch codec {
	case "", "null":
		return data, nil
	case "deflate":
		return inflate(data)
	case "snappy":
		c = ocf.SnappyCodec()
	case "zstandard":
		c = zstandard()
	case "bzip2":
		return readBlock(bzip2.NewReader(bytes.NewReader(data)))
	case "xz":
		// A file chooses the size of its dictionary. This bound is what the highest level of xz uses.
		r, err := xz.NewReader(bytes.NewReader(data), xz.DefaultDictMax)
		if err != nil {
			return nil, err
		}
		return readBlock(r)
	default:
		return nil, fmt.Errorf("the codec %.40q is unknown", codec)
	}
	return c.(ocf.BoundedDecompressor).DecompressBounded(data, maxBlock)
}

// inflaters saves making a reader, which takes longer than reading a small manifest.
var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

func inflate(data []byte) ([]byte, error) {
	r := inflaters.Get().(io.Reader)
	defer inflaters.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(data), nil); err != nil {
		return nil, err
	}
	return readBlock(r)
}

func readBlock(r io.Reader) ([]byte, error) {
	block, err := io.ReadAll(io.LimitReader(r, maxBlock+1))
	if len(block) > maxBlock {
		return nil, fmt.Errorf("a block decompresses to more than the limit of %d MiB", maxBlock>>20)
	}
	return block, err
}
