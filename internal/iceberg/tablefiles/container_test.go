package tablefiles

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

func TestContainerIsReadWholeOrNotAtAll(t *testing.T) {
	schema := avro.MustParse(`{"type": "record", "name": "manifest_file", "fields": [
		{"name": "manifest_path", "type": "string"}, {"name": "other", "type": "string"}, {"name": "manifest_length", "type": "long"}]}`)
	want := []file{{name: "a", kind: manifest, size: 1}, {name: "b", kind: manifest, size: 2}, {name: "c", kind: manifest, size: 3}}
	for _, codec := range [][]ocf.WriterOpt{nil, {ocf.WithCodec(ocf.DeflateCodec(6))}, {ocf.WithCodec(ocf.SnappyCodec())}, {ocf.WithCodec(ocf.MustZstdCodec(nil, nil))}} {
		var content bytes.Buffer
		w, err := ocf.NewWriter(&content, schema, append(codec, ocf.WithBlockCount(2))...)
		require.NoError(t, err)
		for _, f := range want {
			require.NoError(t, w.Encode(map[string]any{"manifest_path": f.name, "other": "skipped", "manifest_length": f.size}))
		}
		require.NoError(t, w.Close())

		// Only a cut between blocks goes unseen here. The length in the manifest list shows those.
		var accepted [][]file
		for end := range content.Len() + 1 {
			var got []file
			if err := readList(content.Bytes()[:end], func(f file) error { got = append(got, f); return nil }); err == nil {
				accepted = append(accepted, got)
			} else {
				require.ErrorIs(t, err, errDamaged)
			}
		}
		assert.Equal(t, [][]file{nil, want[:2], want}, accepted)
	}
}
