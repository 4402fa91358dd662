package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ErrRequirement is the kind of a commit that was made for another state of
// the table or view. The client may load it again and retry.
var ErrRequirement = problem.Conflict.Narrow("requirement failed")

// maxSteps bounds the requirements of a commit, and its updates.
const maxSteps = 10_000

// An Identifier names a table or a view.
type Identifier struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

// A Change is the body of a commit to a table or a view.
type Change struct {
	Identifier *Identifier

	requirements []requirement
	updates      []update
}

type update struct {
	action  string
	members object
}

// UnmarshalJSON reads a CommitTableRequest or a CommitViewRequest.
func (c *Change) UnmarshalJSON(raw []byte) error {
	*c = Change{}
	var requirements, updates []object
	err := decodeRequest(raw, may("identifier", &c.Identifier), may("requirements", &requirements), need("updates", &updates))
	if err != nil {
		return err
	}
	for _, members := range requirements {
		r := requirement{members: members}
		if err := members.read(need("type", &r.kind)); err != nil {
			return problem.Invalid.Errorf("requirement: %w", err)
		}
		c.requirements = append(c.requirements, r)
	}
	if c.updates, err = decodeUpdates(updates); err != nil {
		return problem.Invalid.Errorf("update: %w", err)
	}
	if max(len(c.requirements), len(c.updates)) > maxSteps {
		return problem.TooLarge.Errorf("a commit may have at most %d requirements and as many updates", maxSteps)
	}
	// Whether it is for a table or a view is not known yet. A step that neither has is
	// refused here, before the name or another table of a transaction can give a conflict.
	return c.checkSteps(Table, View)
}

// checkSteps refuses an update or a requirement that none of the kinds has. That
// is a bad request even if a requirement fails, since no retry could succeed.
func (c Change) checkSteps(kinds ...Kind) error {
	table, view := slices.Contains(kinds, Table), slices.Contains(kinds, View)
	subject := "a " + string(kinds[0])
	if table && view {
		subject = "a table or view"
	}
	for _, u := range c.updates {
		if known := commonActions[u.action] != nil || table && tableActions[u.action] != nil || view && viewActions[u.action] != nil; !known {
			return problem.Invalid.Errorf("%.100s: %s has no such update", u.action, subject)
		}
	}
	for _, r := range c.requirements {
		if known := table && tableRequirements[r.kind] != nil || view && viewRequirements[r.kind] != nil; !known {
			return problem.Invalid.Errorf("%.100s: %s has no such requirement", r.kind, subject)
		}
	}
	return nil
}

func decodeRequest(raw []byte, members ...member) error {
	err := CheckRequest(raw)
	if err == nil {
		_, err = decodeObject(raw, members...)
	}
	return invalid(err)
}

// decodeUpdates joins each run of remove-snapshots into one update. Java sends
// one for every expired snapshot, and each would walk the whole table.
func decodeUpdates(objects []object) ([]update, error) {
	var updates []update
	var expired []json.RawMessage
	flush := func() {
		if len(expired) > 0 {
			updates = append(updates, update{"remove-snapshots", object{"snapshot-ids": encodeArray(expired)}})
			expired = nil
		}
	}
	for _, members := range objects {
		u := update{members: members}
		if err := members.read(need("action", &u.action)); err != nil {
			return nil, err
		}
		if u.action != "remove-snapshots" {
			flush()
			updates = append(updates, u)
			continue
		}
		var ids []json.RawMessage
		if err := members.read(need("snapshot-ids", &ids)); err != nil {
			return nil, fmt.Errorf("%s: %w", u.action, err)
		}
		expired = append(expired, ids...)
	}
	flush()
	return updates, nil
}

// invalid makes an error a bad request, unless it is a failed requirement. This
// package does no I/O, so every error is about its input.
func invalid(err error) error {
	if err == nil || errors.Is(err, ErrRequirement) || errors.Is(err, problem.Invalid) {
		return err
	}
	return problem.Invalid.Errorf("%w", err)
}

// Creates reports whether c is the commit of a staged create.
func (c Change) Creates() bool {
	return slices.ContainsFunc(c.requirements, func(r requirement) bool { return r.kind == assertCreate })
}

// Apply checks c's requirements against base, which is stored in baseFile, and
// returns the document after c's updates: base itself if they change nothing.
// It changes neither c nor base, so it can be tried again on a newer base.
//
// For a create, base is nil, and fallback gives the location if no update does.
func (c Change) Apply(kind Kind, base *Document, baseFile string, fallback func(uuid.UUID) string) (*Document, error) {
	d, err := c.apply(kind, base, baseFile, fallback)
	if err == nil && len(d.raw) > maxDocument { // it could be written, but never read again
		return nil, problem.TooLarge.Errorf("the metadata would be larger than the limit of %d MiB: expire snapshots first", maxDocument>>20)
	}
	return d, invalid(err)
}

func (c Change) apply(kind Kind, base *Document, baseFile string, fallback func(uuid.UUID) string) (*Document, error) {
	if err := c.checkSteps(kind); err != nil {
		return nil, err
	}
	if base == nil {
		return c.create(kind, fallback)
	}
	if kind == View {
		v, err := base.view()
		if err != nil {
			return nil, err
		}
		for _, r := range c.requirements {
			if err := viewRequirements[r.kind](r, v); err != nil {
				return nil, err
			}
		}
		return applyToView(v, c.updates, base)
	}
	t, err := base.table()
	if err != nil {
		return nil, err
	}
	for _, r := range c.requirements {
		if err := tableRequirements[r.kind](r, t); err != nil {
			return nil, err
		}
	}
	return applyToTable(editTable(t), c.updates, base, baseFile, nil)
}

func (c Change) create(kind Kind, fallback func(uuid.UUID) string) (*Document, error) {
	if kind != Table || !c.Creates() {
		return nil, fmt.Errorf("only a table can be created by a commit, and it needs the requirement %s", assertCreate)
	}
	for _, r := range c.requirements {
		if r.kind != assertCreate {
			return nil, fmt.Errorf("a table that is being created cannot meet the requirement %s", r.kind)
		}
	}
	// The first format that is named is the table's own, even if it is older than the default.
	format := int64(defaultFormat)
	if i := slices.IndexFunc(c.updates, func(u update) bool { return u.action == "upgrade-format-version" }); i >= 0 {
		if err := c.updates[i].members.read(need("format-version", &format)); err != nil {
			return nil, err
		}
	}
	empty, err := emptyTable(format)
	if err != nil {
		return nil, err
	}
	return applyToTable(editTable(empty), c.updates, nil, "", fallback)
}
