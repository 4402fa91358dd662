package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	localScheme = "file://"
	s3Scheme    = "s3://"

	maxLocation = 4096 // PATH_MAX
	maxName     = 255  // NAME_MAX
	maxKey      = 1024 // S3's limit
)

// A Location names a file or a folder in one spelling: "file:///abs/path" or
// "s3://bucket/key", with no trailing slash.
type Location string

// Parse returns the location that s names: an absolute path, or a file, s3, s3a
// or s3n address. As in Iceberg, s is a plain string and not a URI, so "%", "?"
// and "#" are part of the name. Doubled slashes are one slash in a path, but
// stay in an S3 key, where they name another object. Errors are
// [problem.Invalid].
func Parse(s string) (Location, error) {
	if len(s) > maxLocation {
		return "", problem.Invalid.Errorf("location %.60q… is longer than %d bytes", s, maxLocation)
	}
	l, err := parse(s)
	if err != nil {
		return "", problem.Invalid.Errorf("location %q %w", s, err)
	}
	return l, nil
}

func parse(s string) (Location, error) {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return "", errors.New("has a control character or is not UTF-8")
	}
	if Location(filepath.ToSlash(s)).hasDots() {
		return "", errors.New(`has a "." or ".." segment`)
	}
	if filepath.IsAbs(s) || strings.HasPrefix(s, "/") {
		return parsePath(s)
	}
	scheme, rest, _ := strings.Cut(s, ":")
	authority, hasAuthority := strings.CutPrefix(rest, "//")
	switch strings.ToLower(scheme) {
	case "file":
		if hasAuthority {
			rest = strings.TrimPrefix(authority, "localhost")
		}
		if !strings.HasPrefix(rest, "/") && !filepath.IsAbs(rest) {
			return "", errors.New("names a host or a relative path: write file:///absolute/path")
		}
		return parsePath(rest)
	case "s3", "s3a", "s3n":
		if hasAuthority {
			return parseKey(authority)
		}
	}
	return "", errors.New("is not an absolute path, file:///path or s3://bucket/key")
}

func parsePath(path string) (Location, error) {
	var b strings.Builder
	b.Grow(len(localScheme) + len(path) + 1)
	b.WriteString(localScheme)
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		if len(name) > maxName {
			return "", fmt.Errorf("has a segment longer than %d bytes", maxName)
		}
		if name != "" {
			b.WriteByte('/')
			b.WriteString(name)
		}
	}
	if b.Len() == len(localScheme) {
		return "", errors.New("is the whole file system: name a folder")
	}
	return Location(b.String()), nil
}

func parseKey(s string) (Location, error) {
	s = strings.TrimRight(s, "/")
	bucket, key, _ := strings.Cut(s, "/")
	if bucket == "" || strings.ContainsAny(bucket, `:@?#%\ `) {
		return "", errors.New("does not start with a bucket's name: write s3://bucket/key")
	}
	if len(key) > maxKey {
		return "", fmt.Errorf("has a key longer than %d bytes", maxKey)
	}
	return Location(s3Scheme + s), nil
}

// Contains reports whether o is l or lies below it.
func (l Location) Contains(o Location) bool {
	return l != "" && strings.HasPrefix(string(o), string(l)) && (len(o) == len(l) || o[len(l)] == '/')
}

// Join returns the location of parts below l. It does not clean them, so a
// [Warehouse] refuses the result if one is "..".
func (l Location) Join(parts ...string) Location {
	for _, part := range parts {
		if part = strings.Trim(part, "/"); part != "" {
			l += Location("/" + part)
		}
	}
	return l
}

// Dir returns the folder that holds l. A bucket or a top-level folder is its own Dir.
func (l Location) Dir() Location {
	i := strings.LastIndexByte(string(l), '/')
	if i < len(s3Scheme) || l.IsLocal() && i <= len(localScheme) {
		return l
	}
	return l[:i]
}

// Base returns the last segment of l.
func (l Location) Base() string {
	return string(l[strings.LastIndexByte(string(l), '/')+1:])
}

// Ancestors returns the folders above l, nearest first, up to its bucket or
// top-level folder.
func (l Location) Ancestors() []Location {
	var above []Location
	for l.Dir() != l {
		l = l.Dir()
		above = append(above, l)
	}
	return above
}

// IsLocal reports whether l is on the local file system.
func (l Location) IsLocal() bool { return strings.HasPrefix(string(l), localScheme) }

// Collapsed returns l with single slashes only. That is the key which Hadoop's
// S3A and some S3 servers use when they are given l.
func (l Location) Collapsed() Location {
	key, ok := strings.CutPrefix(string(l), s3Scheme)
	if !ok || !strings.Contains(key, "//") {
		return l
	}
	return Location(s3Scheme + strings.Join(strings.FieldsFunc(key, func(r rune) bool { return r == '/' }), "/"))
}

func (l Location) hasDots() bool {
	if !strings.Contains(string(l), "/.") {
		return false
	}
	for name := range strings.SplitSeq(string(l), "/") {
		if name == "." || name == ".." {
			return true
		}
	}
	return false
}

// below returns the part of l after root, or "." for root itself.
func (l Location) below(root Location) string {
	if l == root {
		return "."
	}
	return string(l[len(root)+1:])
}

func (l Location) path() string {
	path := string(l[len(localScheme):])
	if filepath.VolumeName(path[1:]) != "" {
		path = path[1:]
	}
	return filepath.FromSlash(path)
}

func (l Location) bucketAndKey() (bucket, key string) {
	bucket, key, _ = strings.Cut(string(l[len(s3Scheme):]), "/")
	return bucket, key
}
