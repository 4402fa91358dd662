package sqldb

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	globLiteral = strings.NewReplacer("[", "[[]")
	globAsLike  = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_", "*", "%", "?", "_")
)

// Glob returns a condition, and its one argument, that matches a text column with a
// pattern in which * is any text and ? one character. Case counts, which SQLite's LIKE ignores.
func (d *Dialect) Glob(column, pattern string) (condition, arg string) {
	if d == SQLite {
		return column + " GLOB ?", globLiteral.Replace(pattern)
	}
	return column + " LIKE ? ESCAPE '!'", globAsLike.Replace(pattern)
}

// Head returns an expression for the start of a text column, of a [Dialect.Length].
func Head(column string, length int) string {
	return "SUBSTR(" + column + ", 1, " + strconv.Itoa(length) + ")"
}

// Length returns how many characters the engine counts in s.
func (d *Dialect) Length(s string) int {
	if d == H2 {
		return len(utf16.Encode([]rune(s)))
	}
	return utf8.RuneCountInString(s)
}
