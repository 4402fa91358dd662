package importer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// whoami returns the name by which a Reprieve server knows the caller. Any other catalog gives an error.
func whoami(ctx context.Context, r Remote) (string, error) {
	me, err := get[struct{ Name, Role string }](ctx, r, "/api/v1/whoami")
	if err == nil && (me.Name == "" || me.Role == "") {
		err = errors.New("it is not a Reprieve server")
	}
	return me.Name, err
}

// owner returns who owns a table or a view, or "". Iceberg's protocol has no
// owner, but Spark and Hive record one in a property.
func (s *source) owner(ctx context.Context, p ledger.Path, properties map[string]string) (string, error) {
	if s.isReprieve {
		if e, err := get[catalog.Entry](ctx, s.Remote, api.TableRoute(p)); err != nil || e.Owner != "" {
			return string(e.Owner), err
		}
	}
	if owner := strings.TrimSpace(properties["owner"]); ledger.CheckName(owner) == nil {
		return owner, nil
	}
	return "", nil
}

// lacksOwner reports whether an entry still has the owner that registering gave it, and the source has another.
func (t target) lacksOwner(here catalog.Entry, owner string) bool {
	return here.AsRegistered && string(here.Owner) == t.registrant && owner != "" && owner != t.registrant
}

func (t target) setOwner(ctx context.Context, p ledger.Path, owner string) error {
	if err := change(ctx, t, http.MethodPatch, api.TableRoute(p), catalog.Labels{Owner: &owner}); err != nil {
		return fmt.Errorf("it is registered, but %s is not yet its owner: %w", owner, err)
	}
	return nil
}
