package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	// maxSearchTerms bounds the words of a search, and the patterns that it excludes.
	maxSearchTerms = 32
	// maxSearchTerm is the length of the longest of either, in bytes.
	maxSearchTerm = 2000
)

var (
	// searchWord matches a word, or a phrase in double quotes that stands alone.
	searchWord = regexp.MustCompile(`"[^"]+"(?:\s|$)|\S+`)
	// idStart matches enough of an id to tell a tenth of a second.
	idStart = regexp.MustCompile(`^[0-9a-hjkmnp-tv-z]{8,26}$`)
	// likePattern turns a pattern, in which * is any text and ? one character, into that of a LIKE.
	likePattern = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_", "*", "%", "?", "_").Replace
)

// CheckSearch refuses a search that is past the limits.
func (f Filter) CheckSearch() error {
	if len(f.Search) > maxSearchTerm || len(f.Exclude) > maxSearchTerms || len(searchWord.FindAllString(f.Search, -1)) > maxSearchTerms ||
		slices.ContainsFunc(f.Exclude, func(p string) bool { return len(p) > maxSearchTerm }) {
		return problem.Invalid.Errorf("a search has at most %d words and %d bytes, and excludes at most %[1]d patterns of that length", maxSearchTerms, maxSearchTerm)
	}
	return nil
}

// textLike picks what has a text that matches the pattern of a LIKE.
func (w *where) textLike(pattern string) { w.add("search_text LIKE ? ESCAPE '!'", pattern) }

// fullNameIs matches the first line of the text, which is the full name, given the pattern of a LIKE in [fullNameArgs].
const fullNameIs = "(search_text LIKE ? ESCAPE '!' OR search_text LIKE ? ESCAPE '!' AND search_text NOT LIKE ?)"

func fullNameArgs(pattern string) []any { return []any{pattern + "\n%", pattern, "%\n%"} }

func (w *where) fullNameLike(pattern string) { w.add(fullNameIs, fullNameArgs(pattern)...) }

// hideRestoredNames keeps a search from matching the name under which an entity was
// restored, unless the caller may read all of that namespace.
func (l *Ledger) hideRestoredNames(ctx context.Context, w *where, typed string) {
	by := l.Caller(ctx)
	if by.May(access.Read, access.Catalog) {
		return
	}
	var byFullName, readable where
	if byFullName.search(typed, (*where).fullNameLike); len(byFullName.terms) == 0 {
		return
	}
	// A restoration's JSON starts with its namespace, and the filter looks only at the start.
	levels := fmt.Sprintf("SUBSTR(restoration, %d)", len(`{"namespace":`)+1)
	granted := by.Filter(l.db.Dialect(), access.Read, access.Columns{Namespace: levels, Name: "name", IsNamespace: "1 = 1"})
	readable.add(granted.SQL, granted.Args...)
	w.either(byFullName, readable)
}

// search picks what has each word where like looks for it, or at the start of its id.
func (w *where) search(typed string, like func(w *where, pattern string)) {
	for _, word := range searchWord.FindAllString(strings.ToLower(storable(typed)), -1) {
		word = strings.TrimSpace(word)
		var text, quoted, id where
		like(&text, "%"+strings.ReplaceAll(likeLiteral(word), "*", "%")+"%")
		// Quotes may be part of a name, or only keep it whole.
		if bare := strings.ReplaceAll(word, `"`, ""); bare != word && bare != "" {
			like(&quoted, "%"+likeLiteral(bare)+"%")
		}
		if idStart.MatchString(word) {
			id.idStartsWith(word)
		}
		w.either(text, quoted, id)
	}
}

func (w *where) idStartsWith(start string) {
	w.add("deletion_id >= ? AND deletion_id <= ?", start, start+strings.Repeat("z", idLength-len(start)))
}

// exclude leaves out what has a name or a full name that matches a pattern, in any case.
func (w *where) exclude(typed string) {
	pattern := likePattern(storable(strings.TrimSpace(typed)))
	lower := strings.ToLower(pattern)
	// SQLite's LOWER knows only ASCII, so the pattern is also tried as it was typed.
	w.add("NOT (name LIKE ? ESCAPE '!' OR LOWER(name) LIKE ? ESCAPE '!')", pattern, lower)
	if strings.Contains(pattern, ".") {
		w.add("(search_text IS NULL OR NOT "+fullNameIs+")", fullNameArgs(lower)...)
	}
}

// CountUpTo is [Ledger.Count] that stops at most, for a list that may have millions.
func (l *Ledger) CountUpTo(ctx context.Context, f Filter, most int64) (int64, error) {
	w, err := l.where(ctx, f)
	if err != nil {
		return 0, err
	}
	return sqldb.Value[int64](l.db.Read(ctx), fmt.Sprintf("SELECT COUNT(*) FROM (SELECT deletion_id FROM entity_deletion%s LIMIT %d) picked", w.String(), most), w.args...)
}

// A Suggestion is a value for which a filter that found nothing would find something.
type Suggestion struct {
	// Filter is name, namespace or deleted_by.
	Filter string `json:"filter"`
	Value  string `json:"value"`
}

// ListLoosely is [Ledger.List] for a name that no deletion has. It takes that name for a full name, a
// pattern, or the name under which an entity was restored, always in its own case. It lists nothing
// if a deletion in any state has the very name: then that is what was meant.
func (l *Ledger) ListLoosely(ctx context.Context, f Filter) (records []Record, next string, err error) {
	exact, err := l.CountUpTo(ctx, Filter{Name: f.Name, Namespace: f.Namespace, EntityTypes: f.EntityTypes, Typed: true}, 1)
	if records = []Record{}; err != nil || exact > 0 || strings.TrimSpace(f.Name) == "" {
		return records, "", err
	}
	size := min(f.Size, MaxPageSize)
	if size <= 0 {
		size = DefaultPageSize
	}
	matches := nameMatcher(f.Name, "")
	for r, err := range l.All(ctx, f.loosened()) {
		switch {
		case err != nil:
			return nil, "", err
		case !slices.ContainsFunc(r.names(), matches):
		case len(records) == size:
			return records, string(records[size-1].ID), nil
		default:
			records = append(records, r)
		}
	}
	return records, "", nil
}

// loosened returns a filter that picks at least all that any reading of f's name does, in any case.
func (f Filter) loosened() Filter {
	f.nameLike, f.Name = spelled(f.Name), ""
	return f
}

// spelled returns a typed name as [Path.Dotted] would write it.
func spelled(typed string) string {
	if levels, err := ParseLevels(typed); err == nil {
		return strings.Join(levels, ".")
	}
	return strings.TrimSpace(typed)
}

func (w *where) nameLike(pattern string) {
	// An earlier release did not add the name under which an entity was restored to its text.
	last, _ := json.Marshal(pattern[strings.LastIndex(pattern, ".")+1:]) // a string always marshals
	w.add("(search_text LIKE ? ESCAPE '!' OR restoration LIKE ? ESCAPE '!')",
		"%"+likePattern(strings.ToLower(storable(pattern)))+"%", `%"name":`+likePattern(string(last))+"%")
}

func nameMatcher(typed, flags string) func(string) bool {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(storable(spelled(typed))))
	return regexp.MustCompile("(?s" + flags + ")^" + pattern + "$").MatchString
}

// names returns each name by which a person may know the entity.
func (r *Record) names() []string {
	names := []string{r.Name, r.Dotted()}
	if r.Restoration != nil {
		names = append(names, r.Restoration.Name, r.Restoration.Dotted())
	}
	return names
}

// Suggest returns the other letter cases in which f's name, namespace or actor would find something.
func (l *Ledger) Suggest(ctx context.Context, f Filter) (all []Suggestion, err error) {
	const enough = 5
	name, namespace, actor := f.Name, spelled(f.Namespace), f.DeletedBy
	if name+namespace+actor == "" {
		return nil, nil
	}
	f = f.loosened()
	f.Namespace, f.DeletedBy, f.actorLike, f.namespaceLike, f.Page = "", "", actor, namespace, Page{Size: MaxPageSize}
	records, _, err := l.List(ctx, f)
	exactly, roughly := nameMatcher(name, ""), nameMatcher(name, "i")
	for _, r := range records {
		var found []Suggestion
		if name != "" && !slices.ContainsFunc(r.names(), exactly) {
			i := slices.IndexFunc(r.names(), roughly)
			if i < 0 {
				continue
			}
			found = append(found, Suggestion{"name", r.names()[i]})
		}
		if namespace != "" {
			spelling := enclosing(l.namespaceOf(r.EntityType, r.Path), namespace)
			if spelling == "" {
				continue
			} else if spelling != namespace {
				found = append(found, Suggestion{"namespace", spelling})
			}
		}
		if actor != "" && r.DeletedBy != actor {
			found = append(found, Suggestion{"deleted_by", r.DeletedBy})
		}
		for _, s := range found {
			if len(all) < enough && !slices.Contains(all, s) {
				all = append(all, s)
			}
		}
	}
	return all, err
}

// enclosing returns the namespace around levels that is dotted in some letter case, or "".
func enclosing(levels []string, dotted string) string {
	for depth := range levels {
		if outer := strings.Join(levels[:depth+1], "."); strings.EqualFold(outer, dotted) {
			return outer
		}
	}
	return ""
}

// Namesakes returns the deletions of one very path in some states, or in any: newest first, and at most a page.
func (l *Ledger) Namesakes(ctx context.Context, entityTypes []string, p Path, states ...State) ([]Record, error) {
	if p.Name == "" {
		return nil, nil
	}
	records, _, err := l.List(ctx, Filter{EntityTypes: entityTypes, States: states, Name: p.Name, in: append([]string{}, p.Namespace...)})
	return records, err
}

// narrow adds the conditions of a search.
func (f Filter) narrow(w *where) {
	w.search(f.Search, (*where).textLike)
	for _, pattern := range f.Exclude {
		w.exclude(pattern)
	}
	if f.nameLike != "" {
		w.nameLike(f.nameLike)
	}
	if f.namespaceLike != "" {
		w.add("search_text LIKE ? ESCAPE '!'", likeLiteral(strings.ToLower(storable(f.namespaceLike)))+"%")
	}
	w.addIf(strings.ToLower(f.actorLike), "LOWER(deleted_by) = ?")
	if f.in != nil {
		w.add("namespace = ?", sqldb.AsJSON(&f.in))
	}
	if f.idStart != "" {
		w.idStartsWith(f.idStart)
	}
}
