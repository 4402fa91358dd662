package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// unitSeparator parts the levels of a namespace in a URL, unless a server asks for something else.
const unitSeparator = "%1F"

// A source is the catalog to import from. Nothing here changes it.
type source struct {
	Remote
	namespaces string   // the path under which they are
	separator  string   // escaped
	endpoints  []string // empty if the server does not say
	isReprieve bool
}

func openSource(ctx context.Context, r Remote, warehouse string) (*source, error) {
	path := "/v1/config"
	if warehouse != "" {
		path += "?warehouse=" + url.QueryEscape(warehouse)
	}
	config, err := get[struct {
		Defaults, Overrides map[string]string
		Endpoints           []string
	}](ctx, r, path)
	if err != nil {
		return nil, fmt.Errorf("the source's %s: %w", path, err)
	}
	settings := map[string]string{}
	maps.Copy(settings, config.Defaults)
	maps.Copy(settings, config.Overrides)
	_, notReprieve := whoami(ctx, r)
	return &source{
		Remote:     r,
		namespaces: strings.TrimRight("/v1/"+settings["prefix"], "/") + "/namespaces",
		separator:  cmp.Or(settings["namespace-separator"], unitSeparator),
		endpoints:  config.Endpoints,
		isReprieve: notReprieve == nil,
	}, nil
}

func (s *source) namespace(levels []string) string {
	return s.namespaces + "/" + escape(s.separator, levels...)
}

// A listing is a list of namespaces, or of tables or views.
type listing struct {
	Namespaces  [][]string    `json:"namespaces"`
	Identifiers []ledger.Path `json:"identifiers"`
	Next        string        `json:"next-page-token"`
}

// list joins the pages of a list, whose path ends with "?" or "&".
func (s *source) list(ctx context.Context, path string) (all listing, err error) {
	seen := map[string]bool{}
	for token := ""; !seen[token]; {
		seen[token] = true
		page, err := get[listing](ctx, s.Remote, path+"pageSize=1000&pageToken="+url.QueryEscape(token))
		if err != nil {
			return listing{}, err
		}
		all.Namespaces, all.Identifiers = append(all.Namespaces, page.Namespaces...), append(all.Identifiers, page.Identifiers...)
		if token = page.Next; token == "" {
			return all, nil
		}
	}
	return listing{}, errors.New("the source repeats a page token")
}

// children returns the namespaces directly in parent.
func (s *source) children(ctx context.Context, parent []string) ([][]string, error) {
	path := s.namespaces + "?"
	if len(parent) > 0 {
		path += "parent=" + escape(s.separator, parent...) + "&"
	}
	all, err := s.list(ctx, path)
	// A catalog that does not nest may ignore the parent, and list the top level again.
	return slices.DeleteFunc(all.Namespaces, func(levels []string) bool {
		return len(levels) == len(parent) || !within(levels, parent)
	}), err
}

// names returns the tables or the views in a namespace.
func (s *source) names(ctx context.Context, kind metadata.Kind, levels []string) ([]ledger.Path, error) {
	optional := kind == metadata.View
	if optional && len(s.endpoints) > 0 && !slices.Contains(s.endpoints, "GET /v1/{prefix}/namespaces/{namespace}/views") {
		return nil, nil
	}
	all, err := s.list(ctx, s.namespace(levels)+"/"+string(kind)+"s?")
	// Servers had views before they had a way to say so.
	if optional && len(s.endpoints) == 0 &&
		refused(err, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented) {
		return nil, nil
	}
	for i := range all.Identifiers {
		all.Identifiers[i].Namespace = levels
	}
	return all.Identifiers, err
}

func (s *source) properties(ctx context.Context, levels []string) (map[string]string, error) {
	n, err := get[struct{ Properties map[string]string }](ctx, s.Remote, s.namespace(levels))
	return n.Properties, err
}

// A state is what an import needs to know of a table or a view.
type state struct {
	File     string `json:"metadata-location"`
	Owner    string `json:"-"`
	Metadata struct {
		TableUUID  string            `json:"table-uuid"`
		ViewUUID   string            `json:"view-uuid"`
		Location   string            `json:"location"`
		Properties map[string]string `json:"properties"`
		Log        []struct {
			File string `json:"metadata-file"`
		} `json:"metadata-log"`
	} `json:"metadata"`
}

func (s *source) load(ctx context.Context, kind metadata.Kind, p ledger.Path) (state, error) {
	loaded, err := get[state](ctx, s.Remote, entityPath(s.namespace(p.Namespace), kind, p.Name))
	if err == nil && loaded.File == "" {
		err = errors.New("it has no metadata file to register")
	}
	if err == nil {
		loaded.Owner, err = s.owner(ctx, p, loaded.Metadata.Properties)
	}
	return loaded, err
}

func entityPath(namespace string, kind metadata.Kind, name string) string {
	path := namespace + "/" + string(kind) + "s/" + escape("", name)
	if kind == metadata.Table {
		path += "?snapshots=refs"
	}
	return path
}
