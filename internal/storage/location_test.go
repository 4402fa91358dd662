package storage_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
)

func TestParseGivesOneSpelling(t *testing.T) {
	for in, want := range map[string]storage.Location{
		"/a/b":                  "file:///a/b",
		"/a//b/":                "file:///a/b",
		"file:/a/b":             "file:///a/b",
		"FILE:///a/b//":         "file:///a/b",
		"file://localhost/a/b":  "file:///a/b",
		"/a/x=1%2F2 ?#/..b/c..": "file:///a/x=1%2F2 ?#/..b/c..",
		"s3://b":                "s3://b",
		"s3a://b/k/":            "s3://b/k",
		"S3N://b/K%20":          "s3://b/K%20",
		"s3://b/k//x":           "s3://b/k//x",
	} {
		got, err := storage.Parse(in)
		require.NoError(t, err, in)
		assert.Equal(t, want, got, in)
		again, err := storage.Parse(string(got))
		require.NoError(t, err, in)
		assert.Equal(t, got, again)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, in := range []string{
		"", "a/b", "/", "file:", "file:///", "file:a", "file://host/a", "file://localhostile/a", "/a/../b", "/a/.", "/a\x00", "/a\n", "/\xff",
		"s3:", "s3:/b/k", "s3:///k", "s3://b/../k", "s3://../k", "s3://key:secret@b/k", "gs://b/k",
		"/" + strings.Repeat("x", 256), "s3://b/" + strings.Repeat("x", 1025), strings.Repeat("/x", 3000),
	} {
		_, err := storage.Parse(in)
		assert.ErrorIs(t, err, problem.Invalid, "%.40q", in)
	}
}

func TestLocationsRelateByWholeSegments(t *testing.T) {
	l := storage.Location("s3://b/t")
	assert.True(t, l.Contains(l))
	assert.True(t, l.Contains("s3://b/t/x"))
	assert.False(t, l.Contains("s3://b/t2"))
	assert.False(t, l.Contains("s3://b"))
	assert.False(t, storage.Location("").Contains("/x"))

	assert.Equal(t, storage.Location("s3://b/t/x/y"), l.Join("x/", "", "y"))
	assert.Equal(t, "t", l.Base())
	assert.Equal(t, []storage.Location{"s3://b/t", "s3://b"}, l.Join("x").Ancestors())
	assert.Equal(t, []storage.Location{"file:///a/b", "file:///a"}, storage.Location("file:///a/b/c").Ancestors())
	assert.Equal(t, storage.Location("s3://b/t/x"), storage.Location("s3://b//t///x").Collapsed())
}
