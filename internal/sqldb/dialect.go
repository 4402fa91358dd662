package sqldb

import (
	"strconv"
	"strings"
)

// A Dialect is what sets one engine apart.
type Dialect struct {
	// Name is the engine's name, and the scheme of its URL.
	Name string

	numbered  bool   // parameters are $1, $2 and so on
	oneWriter bool   // a transaction locks the whole database
	begin     string // starts a transaction
	// share and exclude end a SELECT that locks its rows. H2 has no shared
	// lock, and is latched instead: see [Tx.Lock].
	share, exclude string
	latched        bool
	now            string // selects the time, in microseconds since the epoch
	tableExists    string // counts the tables whose name is the parameter
	migrationLock  migrationLock
	faults         map[string]fault // by error code, or by its class
	rolledBack     []string         // the codes with which a COMMIT has certainly changed nothing
	probe          probe            // nil if only a failed write shows that the database takes none
	ddl            ddl
}

// The supported engines.
var (
	SQLite = &Dialect{
		Name:          "sqlite",
		oneWriter:     true,
		begin:         "BEGIN IMMEDIATE",
		tableExists:   "SELECT COUNT(*) FROM sqlite_master WHERE type = 'table' AND name = ?",
		migrationLock: lockFile,
		faults: map[string]fault{
			"1555": duplicate, "2067": duplicate,
			"5": contended, "6": contended,
			"10": down, "14": down,
			"8":  readOnly,
			"13": full, "778": full, "1034": full, "4874": full,
		},
		// Busy, or out of room before the log had the commit's last page.
		rolledBack: []string{"5", "13"},
		probe:      probeDisk,
		ddl: ddl{
			key: "TEXT", text: "TEXT", table: " WITHOUT ROWID",
			partialIndexes: true,
			dropIndex:      "DROP INDEX {index}",
			// REPLACE removes the row in its way without firing a DELETE trigger.
			appendOnly: `CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;
CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} WHEN EXISTS (SELECT 1 FROM {table} WHERE {same key}) BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;
CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END`,
		},
	}

	Postgres = &Dialect{
		Name:     "postgres",
		numbered: true,
		begin:    "BEGIN ISOLATION LEVEL READ COMMITTED",
		share:    " FOR KEY SHARE",
		exclude:  " FOR UPDATE",
		now:      "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)",
		tableExists: `SELECT COUNT(*) FROM information_schema.tables
			WHERE table_schema = current_schema() AND table_name = ?`,
		migrationLock: lockAdvisory,
		faults: map[string]fault{
			"23505": duplicate,
			"40001": contended, "40P01": contended, "55P03": contended,
			"08": down, "53": down, "57": down, "58": down, "3D000": down,
			"25006": readOnly, "53100": full,
		},
		rolledBack: []string{"40001", "40P01"},
		probe:      probeReadOnly("SELECT COUNT(*) WHERE current_setting('transaction_read_only') = 'on'"),
		ddl: ddl{
			key: `VARCHAR({n}) COLLATE "C"`, text: "TEXT", roomy: " WITH (fillfactor = 45)",
			partialIndexes: true,
			dropIndex:      "DROP INDEX {index}",
			appendOnly: `CREATE FUNCTION {table}_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION '{table} is append-only'; END $$;
CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} FOR EACH STATEMENT EXECUTE FUNCTION {table}_refuse()`,
		},
	}

	MySQL = &Dialect{
		Name:    "mysql",
		begin:   "START TRANSACTION",
		share:   " FOR SHARE",
		exclude: " FOR UPDATE",
		now:     "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
		tableExists: `SELECT COUNT(*) FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_name = ?`,
		migrationLock: lockSession("SELECT GET_LOCK(LEFT(CONCAT('reprieve.', DATABASE()), 64), -1)"),
		faults: map[string]fault{
			"1062": duplicate,
			"1205": contended, "1213": contended, "3101": contended,
			"1040": down, "1047": down, "1053": down, "1317": down, "4031": down,
			// What a proxy says when it has lost the server.
			"2002": down, "2003": down, "2006": down, "2013": down, "9001": down,
			"1290": readOnly, "1792": readOnly, "1836": readOnly,
			"1021": full, "1114": full,
			"1050": applied, "1060": applied, "1061": applied, "1091": applied, "1359": applied,
		},
		// A deadlock, and a conflict in a replication group.
		rolledBack: []string{"1213", "3101"},
		probe:      probeReadOnly("SELECT @@super_read_only OR @@innodb_read_only OR @@transaction_read_only"),
		ddl: ddl{
			// Bytes, because every default collation folds case or pads spaces.
			key: "VARBINARY({n})", text: "LONGTEXT", indexedPart: "(64)",
			table:     " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin",
			dropIndex: "DROP INDEX {index} ON {table}",
			appendOnly: `CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{table} is append-only';
CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{table} is append-only'`,
		},
	}

	H2 = &Dialect{
		Name:     "h2",
		numbered: true,
		begin:    "BEGIN",
		latched:  true,
		now:      "SELECT DATEDIFF(MICROSECOND, TIMESTAMP WITH TIME ZONE '1970-01-01 00:00:00+00', CURRENT_TIMESTAMP(6))",
		tableExists: `SELECT COUNT(*) FROM information_schema.tables
			WHERE table_schema = CURRENT_SCHEMA AND LOWER(table_name) = ?`,
		migrationLock: lockSession(
			"CREATE TABLE IF NOT EXISTS migration_lock (id INTEGER PRIMARY KEY)",
			"SET LOCK_TIMEOUT 3600000",
			"BEGIN",
			"MERGE INTO migration_lock KEY (id) VALUES (1)",
			"SELECT id FROM migration_lock FOR UPDATE",
		),
		faults: map[string]fault{
			"23505": duplicate,
			"40001": contended, "HYT00": contended, "90131": contended,
			"08": down, "90067": down, "90098": down, "90121": down,
			"90097": readOnly,
			"42S01": applied, "42S11": applied, "42S12": applied, "42S21": applied, "90041": applied,
		},
		rolledBack: []string{"40001"},
		ddl: ddl{
			key: "VARCHAR({n})", text: "VARCHAR",
			dropIndex: "DROP INDEX {index}",
			appendOnly: `CREATE TRIGGER {table}_append_only BEFORE UPDATE, DELETE ON {table} AS ` +
				`'org.h2.api.Trigger create() { return (conn, before, after) -> { throw new java.sql.SQLException("{table} is append-only", "45000"); }; }'`,
		},
	}
)

// bind rewrites a query's parameters in the engine's style.
func (d *Dialect) bind(query string) string {
	if !d.numbered {
		return query
	}
	var b strings.Builder
	b.Grow(len(query) + 32)
	for n := 1; ; n++ {
		before, after, found := strings.Cut(query, "?")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		b.WriteByte('$')
		b.WriteString(strconv.Itoa(n))
		query = after
	}
}

// Params returns n parameters, separated by commas.
func Params(n int) string { return strings.TrimSuffix(strings.Repeat("?, ", n), ", ") }

// Args returns values as the arguments for [Params].
func Args[T any](values []T) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	return args
}

// Tuples returns the VALUES of an INSERT of several rows.
func Tuples(rows, columns int) string {
	return strings.TrimSuffix(strings.Repeat("("+Params(columns)+"), ", rows), ", ")
}
