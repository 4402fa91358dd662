package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

type aboutKey struct{}

// maxAbout is how many tables one line of the log names.
const maxAbout = 10

// About has a request's line in the log name a table that only its body names. A path with no name is a namespace.
func About(r *http.Request, p ledger.Path) {
	if named, ok := r.Context().Value(aboutKey{}).(*[]ledger.Path); ok && len(*named) < maxAbout {
		*named = append(*named, p)
	}
}

// subject returns what a request's line in the log says that it was about. No
// route of mail has these wildcards, so no user's address reaches the log.
func subject(r *http.Request, named []ledger.Path) (slog.Attr, bool) {
	if namespace := r.PathValue("namespace"); namespace != "" && len(named) == 0 {
		named = []ledger.Path{{Namespace: strings.Split(namespace, "\x1f"), Name: cmp.Or(r.PathValue("table"), r.PathValue("view"))}}
	}
	key, names := "namespace", make([]string, len(named))
	for i, p := range named {
		if names[i] = strings.Join(p.Namespace, "."); p.Name != "" {
			key, names[i] = "table", p.Dotted()
		}
	}
	return slog.String(key, fmt.Sprintf("%.1000s", strings.Join(names, " "))), len(named) > 0
}
