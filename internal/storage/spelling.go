package storage

import (
	"path/filepath"
	"slices"
)

// A root that is reached through a symlink gives each file in it two names. The
// one that counts goes through the root as it was configured, and through the
// warehouse before any other root: that name still holds when the link is
// pointed at a new disk, or an --allow-location comes or goes.

// An alias is a local root, and the same folder without symlinks.
type alias struct{ spelled, target Location }

// aliasesOf returns nil if no root is reached through a symlink. The warehouse comes first, and then the innermost.
func aliasesOf(roots []root) []alias {
	var all []alias
	for _, r := range roots {
		if r.IsLocal() {
			all = append(all, alias{r.Location, withoutSymlinks(r.Location)})
		}
	}
	if !slices.ContainsFunc(all, func(a alias) bool { return a.spelled != a.target }) {
		return nil
	}
	allowed := all
	if roots[0].IsLocal() {
		allowed = all[1:]
	}
	slices.SortStableFunc(allowed, func(a, b alias) int { return len(b.target) - len(a.target) })
	return all
}

// withoutSymlinks resolves as much of l as exists.
func withoutSymlinks(l Location) Location {
	if path, err := filepath.EvalSymlinks(l.path()); err == nil {
		if target, err := parsePath(path); err == nil {
			return target
		}
	}
	if l.Dir() == l {
		return l
	}
	return withoutSymlinks(l.Dir()).Join(l.Base())
}

func (w *Warehouse) targetOf(l Location) Location {
	var inner alias
	for _, a := range w.aliases {
		if a.spelled.Contains(l) && len(a.spelled) > len(inner.spelled) {
			inner = a
		}
	}
	return inner.target + l[len(inner.spelled):]
}

// Canonical returns the one spelling of l, by which locations are compared.
func (w *Warehouse) Canonical(l Location) Location {
	l = w.targetOf(l.Collapsed())
	for _, a := range w.aliases {
		if a.target.Contains(l) {
			return a.spelled + l[len(a.target):]
		}
	}
	return l
}

// Spellings returns every name of l, since one that was stored earlier may be any of them.
func (w *Warehouse) Spellings(l Location) []Location {
	target := w.targetOf(l.Collapsed())
	all := []Location{target}
	for _, a := range w.aliases {
		if a.target.Contains(target) && !slices.Contains(all, a.spelled+target[len(a.target):]) {
			all = append(all, a.spelled+target[len(a.target):])
		}
	}
	return all
}

// hiddenRootIn returns a root that lies in the folder l although its name does not show it.
func (w *Warehouse) hiddenRootIn(l Location) (Location, bool) {
	for _, a := range w.aliases {
		if w.targetOf(l).Contains(a.target) && !l.Contains(w.Canonical(a.spelled)) {
			return a.spelled, true
		}
	}
	return "", false
}
