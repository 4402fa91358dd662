package console

import (
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// words are the functions that templates call.
var words = template.FuncMap{
	"count":   humanize.Comma,
	"size":    func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"some":    ledger.Counted[int],
	"counted": ledger.Counted[int64], "levels": ledger.FormatLevels, "linked": linked,
	"utc":   timeparse.Format,
	"iso":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"url":   func(id ledger.ID) string { return deletionURL(string(id)) },
	"plain": plain, "sentence": sentence, "kind": kind, "event": eventName,
}

func deletionURL(id string) string { return "/console/deletions/" + url.PathEscape(id) }

// plain replaces the characters that would make one name look like another by reordering it.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// sentence ends an error's text. Its first letter stays, since it may be a name's.
func sentence(s string) string {
	for _, opening := range []string{"a ", "the ", "this ", "there ", "only ", "deletion ", "destruction ", "give ", "type ", "choose ",
		"it ", "its ", "that ", "what ", "under ", "added ", "already ", "brought ", "generation ", "namespace ", "restoring ", "too ", "all ", "select ", "they "} {
		if strings.HasPrefix(s, opening) {
			s = strings.ToUpper(s[:1]) + s[1:]
		}
	}
	return plain(strings.TrimSuffix(s, ".")) + "."
}

// A phrase is part of a message. If it has a link, it is the id of a deletion.
type phrase struct{ Text, Link string }

var (
	// deletionID matches an id where it stands as a word, and not as part of a path or a name.
	deletionID  = regexp.MustCompile(`(?m)(?:^ +|[Dd]eletion |being |restore |purge )([0-9a-hjkmnp-tv-z]{26})\b`)
	machineTime = regexp.MustCompile(`(^| )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
)

// linked readies a message for a page: its ids lead to their deletions, and its times are written as elsewhere.
func linked(message string) (phrases []phrase) {
	message = machineTime.ReplaceAllStringFunc(plain(message), func(match string) string {
		text := strings.TrimSpace(match)
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return strings.Replace(match, text, timeparse.Format(t), 1)
		}
		return match
	})
	from := 0
	for _, at := range deletionID.FindAllStringSubmatchIndex(message, -1) {
		id := message[at[2]:at[3]]
		phrases, from = append(phrases, phrase{Text: message[from:at[2]]}, phrase{id, deletionURL(id)}), at[3]
	}
	return append(phrases, phrase{Text: message[from:]})
}

func kind(entityType string) string { return strings.ReplaceAll(entityType, "_", " ") }

func eventName(t ledger.EventType) string {
	switch t {
	case ledger.EventHeld:
		return "Put on hold"
	case ledger.EventUnheld:
		return "Hold ended"
	case ledger.EventExtended:
		return "Deadline moved"
	case ledger.EventFilesOrdered:
		return "Purge of the kept files ordered"
	}
	return string(t[:1]) + strings.ToLower(kind(string(t[1:])))
}

// span writes a duration in its two largest units. It rounds down, and so never promises time that is not left.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	both := func(large time.Duration, name string, small time.Duration, smallName string) string {
		text := fmt.Sprintf("%d %s", d/large, name)
		if rest := d % large / small; rest > 0 {
			text += fmt.Sprintf(" %d %s", rest, smallName)
		}
		return text
	}
	switch {
	case d >= day:
		return both(day, english.PluralWord(int(d/day), "day", ""), time.Hour, "h")
	case d >= time.Hour:
		return both(time.Hour, "h", time.Minute, "min")
	case d >= time.Minute:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d s", max(d, 0)/time.Second)
}
