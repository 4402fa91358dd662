// Package rest serves a catalog by Apache Iceberg's REST protocol.
package rest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/cache"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// maxKey is the length of the longest Idempotency-Key, in bytes.
const maxKey = 256

type handler = func(http.ResponseWriter, *http.Request) error

// An operation is one endpoint of the protocol. Its path follows "/v1/{prefix}".
type operation struct {
	method, path string
	role         web.Role
	handle       handler
}

// Routes returns the protocol's routes. The catalog has no prefix.
func Routes(c *catalog.Catalog) []web.Route {
	routes := deleteRoutes(c)
	var endpoints []string
	for _, op := range operations(c) {
		endpoints = append(endpoints, op.method+" /v1/{prefix}"+op.path)
		if op.role == web.Writer {
			op.handle = idempotent(notingRefusals(c, op.handle))
		}
		routes = append(routes, web.Route{Pattern: op.method + " /v1" + op.path, Role: op.role, ByPath: true, Handle: translated(op.handle)})
	}
	return append(routes, web.Route{Pattern: "GET /v1/config", Role: web.Reader, ByPath: true, Handle: config(c, endpoints)})
}

func operations(c *catalog.Catalog) []operation {
	const (
		namespace = "/namespaces/{namespace}"
		table     = namespace + "/tables/{table}"
		view      = namespace + "/views/{view}"
	)
	packed := cache.New(packedBytes, func(body []byte) int { return cap(body) })
	n, t, v := namespaces{c}, tables{c, metadata.Table, packed}, tables{c, metadata.View, packed}
	return append([]operation{
		{http.MethodGet, "/namespaces", web.Reader, n.list},
		{http.MethodPost, "/namespaces", web.Writer, n.create},
		{http.MethodGet, namespace, web.Reader, n.load},
		{http.MethodHead, namespace, web.Reader, n.exists},
		{http.MethodDelete, namespace, web.Writer, n.drop},
		{http.MethodPost, namespace + "/properties", web.Writer, n.update},

		{http.MethodGet, namespace + "/tables", web.Reader, t.list},
		{http.MethodPost, namespace + "/tables", web.Writer, t.createTable},
		{http.MethodPost, namespace + "/register", web.Writer, t.register},
		{http.MethodGet, table, web.Reader, t.load},
		{http.MethodHead, table, web.Reader, t.exists},
		{http.MethodPost, table, web.Writer, t.commit},
		{http.MethodDelete, table, web.Writer, t.drop},
		{http.MethodPost, table + "/unregister", web.Writer, t.unregister},
		{http.MethodPost, table + "/metrics", web.Reader, t.report}, // a scan sends one too
		{http.MethodPost, "/tables/rename", web.Writer, t.rename},
		{http.MethodPost, "/transactions/commit", web.Writer, t.commitAll},

		{http.MethodGet, namespace + "/views", web.Reader, v.list},
		{http.MethodPost, namespace + "/views", web.Writer, v.createView},
		{http.MethodPost, namespace + "/register-view", web.Writer, v.register},
		{http.MethodGet, view, web.Reader, v.load},
		{http.MethodHead, view, web.Reader, v.exists},
		{http.MethodPost, view, web.Writer, v.commit},
		{http.MethodDelete, view, web.Writer, v.drop},
		{http.MethodPost, "/views/rename", web.Writer, v.rename},
	}, t.accessOperations(table)...)
}

// config answers for any "warehouse" parameter: a server has only one.
func config(c *catalog.Catalog, endpoints []string) handler {
	type response struct {
		Defaults    map[string]string `json:"defaults"`
		Overrides   map[string]string `json:"overrides"`
		Endpoints   []string          `json:"endpoints"`
		KeyLifetime string            `json:"idempotency-key-lifetime"`
	}
	lifetime := fmt.Sprintf("PT%.0fM", catalog.KeyLifetime.Minutes())
	return func(w http.ResponseWriter, _ *http.Request) error {
		return web.Reply(w, http.StatusOK, response{orEmpty(c.ClientConfig()), map[string]string{}, endpoints, lifetime})
	}
}

// idempotent gives a request's Idempotency-Key to the catalog, which stores it with the change.
func idempotent(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		key := strings.ToLower(r.Header.Get("Idempotency-Key")) // a UUID, in either case
		if len(key) > maxKey {
			return problem.Invalid.Errorf("the Idempotency-Key is longer than the limit of %d bytes", maxKey)
		}
		if key != "" {
			r = r.WithContext(catalog.WithIdempotencyKey(r.Context(), key, r.Method+" "+r.URL.EscapedPath()))
		}
		return next(w, r)
	}
}

// orEmpty keeps a nil map from being written as null.
func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
