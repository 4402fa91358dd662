package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
)

// Usage is the storage that is spent on what can be undone, and on files that purges have kept.
type Usage struct {
	Total Amounts `json:"total"`
	// Namespaces has the largest first, and Days the earliest.
	Namespaces []NamespaceUsage `json:"namespaces"`
	Days       []DayUsage       `json:"days"`
	// Held is freed on no day while holds last, and Indefinite only if an admin orders it.
	Held       Amounts `json:"held"`
	Indefinite Amounts `json:"indefinite"`
}

// Amounts are bytes, by what holds them.
type Amounts struct {
	// Deletions counts dropped tables, and Unmeasured those of them whose size is not known.
	Deletions       int64 `json:"deletions"`
	Unmeasured      int64 `json:"unmeasured"`
	DeletionBytes   int64 `json:"deletion_bytes"`
	KeptBytes       int64 `json:"kept_bytes"`
	SafetyCopyBytes int64 `json:"safety_copy_bytes"`
}

// NamespaceUsage is what lies directly in one namespace.
type NamespaceUsage struct {
	Namespace []string `json:"namespace"`
	Amounts
}

// DayUsage is what is freed on one day, in UTC.
type DayUsage struct {
	Day string `json:"day"`
	Amounts
}

// Bytes returns the sum.
func (a Amounts) Bytes() int64 { return a.DeletionBytes + a.KeptBytes + a.SafetyCopyBytes }

func (a Amounts) plus(b Amounts) Amounts {
	return Amounts{a.Deletions + b.Deletions, a.Unmeasured + b.Unmeasured, a.DeletionBytes + b.DeletionBytes, a.KeptBytes + b.KeptBytes, a.SafetyCopyBytes + b.SafetyCopyBytes}
}

// Usage returns the usage that the caller may see, of a namespace as a person typed it, or of all. It reads no storage.
func (c *Catalog) Usage(ctx context.Context, namespace string) (u Usage, err error) {
	holdings, err := c.ledger.Holdings(ctx, ledger.Filter{EntityTypes: []string{string(metadata.Table)}, Namespace: namespace, Typed: true})
	if err != nil {
		return u, err
	}
	namespaces, days := map[string]NamespaceUsage{}, map[string]Amounts{}
	add := func(h ledger.Holding, a Amounts) {
		key := ledger.FormatLevels(h.Namespace)
		u.Total, namespaces[key] = u.Total.plus(a), NamespaceUsage{h.Namespace, namespaces[key].plus(a)}
		switch day := h.FreedAt.UTC().Format(time.DateOnly); {
		case h.Held:
			u.Held = u.Held.plus(a)
		case h.FreedAt.IsZero():
			u.Indefinite = u.Indefinite.plus(a)
		default:
			days[day] = days[day].plus(a)
		}
	}
	for _, h := range holdings {
		if h.Kept {
			add(h, Amounts{KeptBytes: h.Bytes})
		} else {
			add(h, Amounts{Deletions: h.Count, Unmeasured: h.Unmeasured, DeletionBytes: h.Bytes})
		}
	}
	within, _ := ledger.ParseLevels(namespace) // what is no name encloses nothing
	shares, err := c.copyShares(ctx, func(p ledger.Path) bool {
		inside := namespace == "" || within != nil && strings.HasPrefix(strings.Join(p.Namespace, ".")+".", strings.Join(within, ".")+".")
		return inside && c.ledger.Caller(ctx).May(access.Read, access.Table(p.Namespace, p.Name))
	})
	if err != nil {
		return u, err
	}
	for _, s := range shares {
		add(s.Holding, s.Amounts)
	}
	u.Namespaces, u.Days = slices.AppendSeq([]NamespaceUsage{}, maps.Values(namespaces)), []DayUsage{}
	slices.SortFunc(u.Namespaces, func(a, b NamespaceUsage) int {
		return cmp.Or(cmp.Compare(b.Bytes(), a.Bytes()), slices.Compare(a.Namespace, b.Namespace))
	})
	for _, day := range slices.Sorted(maps.Keys(days)) {
		u.Days = append(u.Days, DayUsage{day, days[day]})
	}
	return u, nil
}
