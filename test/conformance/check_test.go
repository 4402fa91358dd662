package conformance_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// damage maps each finding to a statement that causes it, in a namespace that
// has a child, a live table and a dropped one.
var damage = map[string]string{
	"a record has an unknown state":                        "UPDATE entity_deletion SET state = 'LOST' WHERE deletion_id = :deletion",
	"an audit trail does not replay to its record's state": "UPDATE entity_deletion SET state = 'PURGING' WHERE deletion_id = :deletion",
	"an event does not follow from the one before it":      forgedEvent + "(:deletion, 2, 'PURGING', 'PURGED', 'e', 'PURGED', 'table', 'nobody', 1)",
	"an audit trail has no record":                         "DELETE FROM entity_deletion WHERE deletion_id = :deletion",
	"a name is reserved with no active deletion":           "UPDATE entity_name SET deletion_id = 'unknown' WHERE entity_id = :live",
	"a record holds a name that is not reserved for it":    "DELETE FROM entity_name WHERE entity_id = :dropped",
	"an active deletion has no purge job":                  "DELETE FROM event_delivery WHERE deletion_id = :deletion",
	"a pending step has no job to resume it":               "UPDATE entity_deletion SET pending = 'RESTORE' WHERE deletion_id = :deletion",
	"a purge job belongs to no deletion that awaits it":    "UPDATE entity_deletion SET hold_reason = 'held' WHERE deletion_id = :deletion",
	"a purged deletion has no receipt":                     "UPDATE entity_deletion SET state = 'PURGED' WHERE deletion_id = :deletion",
	"an active deletion has outlasted its parent":          "UPDATE entity_deletion SET entity_id = :namespace, state = 'PURGING' WHERE deletion_id = :deletion",
	"saved job state belongs to no active deletion":        "INSERT INTO deletion_scratch VALUES (:live, 'key', 'value')",

	"a hold on a namespace has gone, though nobody ended it": forgedEvent + "(:live, 1, NULL, '', 'h', 'NAMESPACE_HELD', 'namespace', 'nobody', 1)",
	"a purge waits for a hold or a deletion that has ended":  "UPDATE event_delivery SET waits_for = :live WHERE deletion_id = :deletion",

	"an active deletion has no stamped row in table_meta":                              "UPDATE table_meta SET deletion_id = NULL WHERE table_id = :dropped",
	"a row of table_meta has a stamp with no active record":                            "UPDATE table_meta SET deletion_id = :live WHERE table_id = :live",
	"a row of table_column has a stamp with no active record":                          "UPDATE table_column SET deletion_id = :live WHERE table_id = :live",
	"a row of namespace_meta has a stamp with no active record":                        "UPDATE namespace_meta SET deletion_id = :live WHERE namespace_id = :namespace",
	"a row of table_column is live or orphaned though its root row is deleted or gone": "UPDATE table_column SET deletion_id = NULL WHERE table_id = :dropped",
	"a row of table_tag is live or orphaned though its root row is deleted or gone":    "INSERT INTO table_tag (table_id, tag) VALUES (:deletion, 'stray')",

	"a live table or view does not hold its name":        "DELETE FROM entity_name WHERE entity_id = :live",
	"a live namespace does not hold its name":            "DELETE FROM entity_name WHERE entity_id = :namespace",
	"a name is held by nothing live":                     "UPDATE entity_name SET deletion_id = NULL WHERE entity_id = :dropped",
	"a table or view has outlived its namespace":         "DELETE FROM namespace_meta WHERE namespace_id = :namespace",
	"a namespace has outlived its parent":                "DELETE FROM namespace_meta WHERE namespace_id = :namespace",
	"a table or view has no row for its current version": "DELETE FROM table_version WHERE table_id = :live",
	"a live table or view has no claim on a location":    "DELETE FROM location_claim WHERE table_id = :live",
	"a location is in use by no table or view":           "DELETE FROM table_meta WHERE table_id = :live",
}

const forgedEvent = "INSERT INTO entity_deletion_audit (deletion_id, revision, prior_state, new_state, event_id, event_type, entity_type, actor, occurred_at) VALUES "

func TestCheckFindsPlantedDamage(t *testing.T) {
	eachEngine(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		plants := map[string]string{}
		for problem, statement := range damage {
			namespace := strings.ReplaceAll(problem, " ", "_")
			r.CreateNamespace(namespace, "child")
			r.CreateTable(namespace, "live")
			r.CreateTable(namespace, "dropped")
			d := r.Deletion(r.Drop(servertest.TableRoute(namespace, "dropped")))
			live := r.raw.lines("SELECT table_id FROM table_meta WHERE name = 'live' AND namespace_id = '" + string(d.ParentID) + "'")[0]
			plants[problem] = strings.NewReplacer(":deletion", "'"+string(d.ID)+"'", ":dropped", "'"+d.EntityID+"'",
				":namespace", "'"+string(d.ParentID)+"'", ":live", "'"+live+"'").Replace(statement)
		}
		assert.Contains(t, r.raw.cli("check"), "No damage")

		found := map[string]int{}
		for problem, statement := range plants {
			r.raw.run(statement)
			before := found[problem]
			clear(found)
			for _, f := range servertest.Decode[ledger.Report](t, r.Expect(http.StatusOK, http.MethodGet, "/api/v1/check", "").Body).Findings {
				found[f.Problem]++
			}
			assert.Greater(t, found[problem], before, problem)
		}

		before := r.raw.everything()
		result := servertest.Run(t, nil, "check", "--db", url)
		require.Equal(t, 1, result.Status, result)
		assert.Contains(t, result.Stdout, "an audit trail has no record")
		assert.Equal(t, before, r.raw.everything(), "a check changes nothing")
	})
}
