package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// MaxName is the length of the longest name, in characters.
const MaxName = 255

// A Path is where an entity is found. A namespace's own path is its parent and its last level.
type Path struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

// Levels returns the namespace followed by the name.
func (p Path) Levels() []string { return append(slices.Clip(p.Namespace), p.Name) }

// Dotted returns the path as people write it.
func (p Path) Dotted() string { return strings.Join(p.Levels(), ".") }

// CheckName refuses a name that no entity may have.
func CheckName(name string) error {
	switch {
	case name == "":
		return problem.Invalid.Errorf("a name cannot be empty")
	case utf8.RuneCountInString(name) > MaxName:
		return problem.Invalid.Errorf("the name %.40q… is longer than the limit of %d characters", name, MaxName)
	case name == "." || name == "..":
		return problem.Invalid.Errorf("%q cannot be a name", name)
	case !utf8.ValidString(name):
		return problem.Invalid.Errorf("the name %q is not valid UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return problem.Invalid.Errorf("the name %q has a control character", name)
	}
	return nil
}

// ParseLevels reads a dotted name, in which a level with a dot is in double quotes.
func ParseLevels(typed string) ([]string, error) {
	r := csv.NewReader(strings.NewReader(strings.TrimSpace(typed)))
	r.Comma, r.LazyQuotes = '.', true
	records, err := r.ReadAll()
	if err != nil || len(records) != 1 {
		return nil, problem.Invalid.Errorf(`%q is not a name such as sales.orders or sales."orders.2024"`, typed)
	}
	for _, level := range records[0] {
		if err := CheckName(level); err != nil {
			return nil, problem.Invalid.Errorf("%q: %w", typed, err)
		}
	}
	return records[0], nil
}

// FormatLevels writes a name as [ParseLevels] reads it.
func FormatLevels(levels []string) string { return policy.JoinLevels(levels) }

// NameKey returns the key under which a path is held among the names of a scope.
func NameKey(scope string, p Path) string { return hash(append([]string{scope}, p.Levels()...)...) }

// hash gives a list of strings a key of one length, which no collation can
// confuse with another. Each part is preceded by its length.
func hash(parts ...string) string {
	encoded := make([]byte, 0, 256)
	for _, part := range parts {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// filterKeys returns the values of name_hash, root_hash, lineage and search_text.
//
// People write a namespace with dots, and a level may have dots of its own. So
// the lineage lists each enclosing namespace in that form, and the indexed root
// is only what comes before the first dot.
func filterKeys(p Path, container bool) []any {
	levels := p.Namespace
	if container {
		levels = p.Levels()
	}
	var lineage strings.Builder
	for depth := range levels {
		lineage.WriteString(lineageEntry(strings.Join(levels[:depth+1], ".")))
	}
	return []any{hash(p.Name), rootHash(strings.Join(levels, ".")), lineage.String(), strings.ToLower(p.Dotted())}
}

func lineageEntry(dotted string) string { return hash(dotted) + " " }

func rootHash(dotted string) string {
	root, _, _ := strings.Cut(dotted, ".")
	return hash(root)
}
