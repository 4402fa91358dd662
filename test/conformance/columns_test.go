package conformance_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

func TestColumnsOfAWideTableKeepTheirOrderInFewRows(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		var (
			fields []string
			want   []metadata.Column
		)
		for id := 1; id <= 2001; id++ {
			c := metadata.Column{ID: id, Name: fmt.Sprint("é", id), Type: "long", Required: id%2 == 0, Doc: "a\uFFFD🧊"}
			want = append(want, c)
			fields = append(fields, fmt.Sprintf(`{"id": %d, "name": %q, "type": "long", "required": %t, "doc": "a\u0000🧊"}`, id, c.Name, c.Required))
		}
		r.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/db/tables", `{"name": "wide", "schema": {"type": "struct", "fields": [`+strings.Join(fields, ",")+`]}}`)
		r.act(http.StatusOK, r.Drop(route("wide")), "restore", "")
		assert.Equal(t, want, r.label("wide", `{"owner": "analytics"}`).Columns)
		assert.Equal(t, []string{"3"}, r.raw.lines("SELECT COUNT(*) FROM table_column"))
	})
}
