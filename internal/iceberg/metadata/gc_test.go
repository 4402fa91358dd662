package metadata_test

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

// shown returns the properties that a client sees under --client-gc deny, with the client's own on top.
func shown(t *testing.T, d *metadata.Document, own map[string]string) string {
	raw, err := d.Render(metadata.Rendering{DenyGC: true})
	require.NoError(t, err)
	var response struct{ Properties map[string]string }
	require.NoError(t, json.Unmarshal(raw, &response))
	require.Equal(t, "false", response.Properties["gc.enabled"])
	maps.Copy(response.Properties, own)
	properties, err := json.Marshal(response.Properties)
	require.NoError(t, err)
	return string(properties)
}

func TestOnlyAGCSettingThatAClientMeansIsStored(t *testing.T) {
	plain := newTable(t, 2)
	protected := commit(t, plain, setting("gc.enabled", "false"))
	for name, c := range map[string]struct{ properties, stored string }{
		"a copy":                         {shown(t, plain, nil), ""},
		"a copy that turns it on":        {shown(t, plain, map[string]string{"gc.enabled": "true"}), "true"},
		"a copy of a table that has it":  {shown(t, protected, nil), "false"},
		"a copy by Spark's snapshot":     {shown(t, plain, map[string]string{"snapshot": "true"}), "false"},
		"the setting alone":              {`{"gc.enabled":"false"}`, "false"},
		"the setting and all the others": {`{"gc.enabled":"false","write.parquet.compression-codec":"zstd"}`, "false"},
	} {
		set := `{"action":"set-properties","updates":` + c.properties + `}`
		created, err := build(`{"name":"t","schema":` + twoColumns + `,"properties":` + c.properties + `}`)
		require.NoError(t, err)
		staged, err := send(nil, `{"requirements":[{"type":"assert-create"}],"updates":[{"action":"add-schema","schema":`+twoColumns+`},`+set+`]}`)
		require.NoError(t, err)
		for _, d := range []*metadata.Document{created, staged, commit(t, plain, set)} {
			assert.Equal(t, c.stored, d.Properties()["gc.enabled"], name)
			assert.NotContains(t, d.Properties(), "reprieve.client-gc", name)
		}
	}
	assert.False(t, commit(t, protected, `{"action":"set-properties","updates":`+shown(t, plain, nil)+`}`).GCEnabled(), "a copy lifts no protection")
}
