package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// A target is the Reprieve server to import into.
type target struct {
	Remote
	dryRun bool
	// registrant is the owner that the server gives to what this import registers.
	registrant string
}

func namespacePath(levels []string) string {
	return "/v1/namespaces/" + escape(unitSeparator, levels...)
}

// change makes a change, unless this is a dry run.
func change[T any](ctx context.Context, t target, method, path string, request T) error {
	body, err := json.Marshal(request)
	if err == nil && !t.dryRun {
		_, err = call[struct{}](ctx, t.Remote, method, path, body, uuid.NewString())
	}
	return err
}

// notDropped refuses a name that a deletion holds. Under --names yield the server would not, and
// each import would bring back what was dropped here.
func (t target) notDropped(ctx context.Context, p ledger.Path, entityTypes ...string) error {
	query := url.Values{"state": {string(ledger.Deleted)}, "entity_type": entityTypes, "namespace": {strings.Join(p.Namespace, ".")}, "name": {p.Name}}
	page, err := get[api.Deletions](ctx, t.Remote, "/api/v1/deletions?"+query.Encode())
	for _, r := range page.Deletions {
		if r.ActiveNameKey != "" && r.Name == p.Name && slices.Equal(r.Namespace, p.Namespace) {
			return fmt.Errorf("it was dropped here, by deletion %s: restore or release that first", r.ID)
		}
	}
	return err
}

func pathOf(levels []string) ledger.Path {
	return ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
}

// addNamespace creates a namespace. One that exists keeps its own properties.
func (t target) addNamespace(ctx context.Context, levels []string, properties map[string]string) (outcome, error) {
	if _, err := get[struct{}](ctx, t.Remote, namespacePath(levels)); !refused(err, http.StatusNotFound) {
		return unchanged, err
	}
	if err := t.notDropped(ctx, pathOf(levels), catalog.NamespaceType); err != nil {
		return unchanged, err
	}
	return added, change(ctx, t, http.MethodPost, "/v1/namespaces", struct {
		Namespace  []string          `json:"namespace"`
		Properties map[string]string `json:"properties,omitempty"`
	}{levels, properties})
}

// add registers a table or a view, or brings an earlier import of it up to date.
func (t target) add(ctx context.Context, kind metadata.Kind, p ledger.Path, from state) (result outcome, err error) {
	here, err := get[catalog.Entry](ctx, t.Remote, api.TableRoute(p))
	if refused(err, http.StatusNotFound) {
		result, err = added, t.register(ctx, kind, p, from.File)
		here.AsRegistered, here.Owner = true, ledger.Optional(t.registrant)
	} else if err == nil {
		if result, err = t.compare(ctx, kind, here, from); result == updated {
			err = change(ctx, t, http.MethodPost, api.TableRoute(p)+"/refresh", api.Refresh{MetadataFile: from.File})
		}
	}
	if err != nil || !t.lacksOwner(here, from.Owner) {
		return result, err
	}
	return cmp.Or(result, updated), t.setOwner(ctx, p, from.Owner)
}

func (t target) register(ctx context.Context, kind metadata.Kind, p ledger.Path, file string) error {
	if err := t.notDropped(ctx, p, string(metadata.Table), string(metadata.View)); err != nil {
		return err
	}
	route := "/register"
	if kind == metadata.View {
		route = "/register-view"
	}
	return change(ctx, t, http.MethodPost, namespacePath(p.Namespace)+route, struct {
		Name string `json:"name"`
		File string `json:"metadata-location"`
	}{p.Name, file})
}

// compare decides what to do with a table or a view whose name is taken. It never gives up a change that was made here.
func (t target) compare(ctx context.Context, kind metadata.Kind, here catalog.Entry, from state) (outcome, error) {
	switch {
	case here.MetadataFile == from.File:
		return unchanged, nil
	case here.EntityType != string(kind) || !strings.EqualFold(here.UUID, cmp.Or(from.Metadata.TableUUID, from.Metadata.ViewUUID)):
		return unchanged, fmt.Errorf("another %s has that name here: rename or drop it first", here.EntityType)
	case here.AsRegistered:
		return updated, nil
	}
	for _, v := range here.Versions {
		if v.MetadataFile == from.File {
			return unchanged, nil
		}
	}
	current, err := get[state](ctx, t.Remote, entityPath(namespacePath(here.Namespace), kind, here.Name))
	if err != nil {
		return unchanged, err
	}
	for _, earlier := range current.Metadata.Log {
		if earlier.File == from.File {
			return unchanged, nil
		}
	}
	return unchanged, errors.New("it has been changed or adopted here, and the source's version is not in its history: to take the source's, unregister it first")
}
