package tablefiles

import (
	"bytes"
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
)

// Python's bz2 and lzma wrote these blocks. The tests in test/clients cover whole manifests.
const (
	bzip2Records = "QlpoOTFBWSZTWQ/dwmIAAAKBgA4AmAAgACGADAHQ7txdyRThQkA/dwmI"
	bzip2Zeros   = "QlpoOTFBWSZTWVKFPiUAgIDAAMAAAAggADCAKRoBANIBAOLuSKcKEgpQp8Sg" // 16 MiB
	xzRecords    = "/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAGcmVjb3JkcwAA5TEvAJukLKoAAR8HFi64cx+2830BAAAAAARZWg=="
	xzGreedy     = "/Td6WFoAAATm1rRGAgAhASgAAADmoBGzAQAGcmVjb3JkcwAA5TEvAJukLKoAAR8HFi64cx+2830BAAAAAARZWg==" // asks for a dictionary of 4 GiB
)

func TestDecompressionIsWholeAndBounded(t *testing.T) {
	block := func(encoded string) []byte {
		data, err := base64.StdEncoding.DecodeString(encoded)
		require.NoError(t, err)
		return data
	}
	for codec, data := range map[string][]byte{"bzip2": block(bzip2Records), "xz": block(xzRecords)} {
		records, err := decompress(codec, data)
		require.NoError(t, err)
		require.Equal(t, "records", string(records))
		for end := 1; end < len(data); end++ {
			_, err := decompress(codec, data[:end])
			require.Error(t, err, "%s, cut to %d bytes", codec, end)
		}
	}
	_, err := decompress("bzip2", bytes.Repeat(block(bzip2Zeros), 17))
	require.ErrorContains(t, err, "limit of 256 MiB")
	_, err = decompress("xz", block(xzGreedy))
	require.ErrorContains(t, err, "dictionary size exceeds")
}
