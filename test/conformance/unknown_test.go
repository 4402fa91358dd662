package conformance_test

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A sqliteError is like the driver's, which has no constructor.
type sqliteError int

func (e sqliteError) Code() int     { return int(e) }
func (e sqliteError) Error() string { return "sqlite error " + strconv.Itoa(int(e)) }

func mysqlError(number uint16) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte("HY000"))}
}

func stateError(state string) error { return &pgconn.PgError{Code: state} }

// atCommit runs work, and answers the COMMIT of its first write to table_meta with an error, after sending it or not.
func (r *rig) atCommit(lands bool, answer error, work func()) {
	r.t.Helper()
	var armed, struck bool
	r.wire.during(func(s sqldb.Statement, send func() error) error {
		armed = armed || writesTable.MatchString(s.SQL)
		if !armed || struck || s.SQL != "COMMIT" {
			return send()
		}
		if struck = true; lands {
			return cmp.Or(send(), answer)
		}
		return answer
	}, work)
	require.True(r.t, struck)
}

var writesTable = regexp.MustCompile(`^(INSERT INTO|UPDATE) table_meta`)

func TestAnUnknownOutcomeDestroysNothing(t *testing.T) {
	// What a proxy, a cluster or a disk may say of a commit that has been made.
	answers := map[string][]error{
		"sqlite":   {sqliteError(1034), sqliteError(4874)},                          // a failed sync; no room for the log's index
		"postgres": {stateError("XX000"), stateError("40003"), stateError("55P03")}, // an internal error; completion unknown; a lock timeout
		"mysql":    {mysqlError(2013), mysqlError(1180), mysqlError(1205)},          // a lost connection; an error during COMMIT; a lock timeout
		"h2":       {stateError("HY000"), stateError("90028"), stateError("HYT00")}, // a general error; an I/O error; a timeout
	}
	eachRig(t, func(t *testing.T, r *rig) {
		for i, answer := range answers[r.raw.engine] {
			name := fmt.Sprint("t", i)
			unknown := func(method, path, body string) {
				t.Helper()
				r.atCommit(true, answer, func() {
					assert.Contains(t, r.Expect(http.StatusGatewayTimeout, method, path, body).Body, "CommitStateUnknownException", answer)
				})
			}
			unknown(http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable(name))
			unknown(http.MethodPost, route(name), setProperty("landed"))
			// Another replica has no copy of the metadata in its memory.
			assert.Contains(t, r.replica().Expect(http.StatusOK, http.MethodGet, route(name), "").Body, "landed")
			table := r.label(name, "{}")
			assert.Len(t, metadataFiles(t, folder(table)), 2, "made once, and kept")

			unknown(http.MethodPost, "/v1/namespaces/db/register", fmt.Sprintf(`{"name": "%s_twin", "metadata-location": %q}`, name, table.MetadataFile))
			r.Drop(route(name) + "?purgeRequested=true")
			r.pass(retention)
			r.replica().Expect(http.StatusOK, http.MethodGet, route(name+"_twin"), "")
		}
	})
}

func TestACommitThatRolledBackRunsAgain(t *testing.T) {
	answers := map[string]error{"sqlite": sqliteError(5), "postgres": stateError("40001"), "mysql": mysqlError(3101), "h2": stateError("40001")}
	eachRig(t, func(t *testing.T, r *rig) {
		r.CreateTable("db", "orders")
		r.atCommit(false, answers[r.raw.engine], func() { r.Expect(http.StatusOK, http.MethodPost, route("orders"), setProperty("once")) })
		assert.EqualValues(t, 2, r.label("orders", "{}").Version)
	})
}
