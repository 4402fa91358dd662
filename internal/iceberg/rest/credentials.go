package rest

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// refusalProperty tells a client why its table came without keys.
const refusalProperty = "reprieve.credentials-refused"

// storageAccess is what a LoadTableResult says of how to reach the table's files.
type storageAccess struct {
	Config      map[string]string   `json:"config"`
	Credentials []storageCredential `json:"storage-credentials,omitempty"`
}

type storageCredential struct {
	Prefix string            `json:"prefix"`
	Config map[string]string `json:"config"`
}

// accessOperations returns the endpoints that --s3-access adds.
func (t tables) accessOperations(table string) []operation {
	switch d := t.catalog.Delegate; {
	case d.Vendor != nil:
		return []operation{{http.MethodGet, table + "/credentials", web.Reader, t.credentials}}
	case d.Signer != nil:
		return []operation{{http.MethodPost, table + "/sign", web.Reader, t.sign}}
	}
	return nil
}

// tableRoute returns a table's route, relative to the catalog's URI.
func tableRoute(p ledger.Path) string {
	// A plus is escaped too, since some clients mean a space by it.
	escape := func(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }
	return "v1/namespaces/" + escape(strings.Join(p.Namespace, separator)) + "/tables/" + escape(p.Name)
}

// lend is [tables.reply] for a client that goes on to read or write the files.
func (t tables) lend(w http.ResponseWriter, r *http.Request, p ledger.Path, table catalog.Table, onlyRefs bool) error {
	var access storageAccess
	switch d := t.catalog.Delegate; {
	case t.kind != metadata.Table:
	case d.Signer != nil:
		// Iceberg's Java client knows the route by itself from 1.12 on.
		access.Config = map[string]string{"s3.remote-signing-enabled": "true", "s3.signer": "S3V4RestSigner", "s3.signer.endpoint": tableRoute(p) + "/sign"}
	case d.Vendor != nil:
		staged := ""
		if table.MetadataFile == "" {
			staged = table.Document.UUID()
		}
		var err error
		access, err = t.vended(w, r, p, staged)
		// A refusal must leave the table open to the commit that mends it, and an outage must not hide that a create succeeded.
		if errors.Is(err, problem.Forbidden) || err != nil && r.Method != http.MethodGet {
			access.Config = t.catalog.ClientConfig()
			access.Config[refusalProperty] = web.Explain(err).Message
			access.Config[refreshProperty] = tableRoute(p) + "/credentials" // where a Java client learns the reason
		} else if err != nil {
			return err
		}
	}
	return t.send(w, r, table, onlyRefs, access)
}

const refreshProperty = "client.refresh-credentials-endpoint"

// vended gives the keys twice: older clients look only in the config. It gives one
// credential for all locations, since Iceberg's Java client cannot renew several.
func (t tables) vended(w http.ResponseWriter, r *http.Request, p ledger.Path, stagedUUID string) (storageAccess, error) {
	w.Header().Set("Cache-Control", "no-store")
	loan, err := t.catalog.Lend(r.Context(), p, stagedUUID)
	if err != nil || loan.Prefix == "" {
		return storageAccess{}, err
	}
	config := maps.Clone(loan.Properties)
	config[refreshProperty] = tableRoute(p) + "/credentials"
	return storageAccess{config, []storageCredential{{loan.Prefix, config}}}, nil
}

func (t tables) credentials(w http.ResponseWriter, r *http.Request) error {
	access, err := t.vended(w, r, t.path(r), "")
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusOK, map[string][]storageCredential{"storage-credentials": append([]storageCredential{}, access.Credentials...)})
}
