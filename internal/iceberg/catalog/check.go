package catalog

import (
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// probes look for damage in the rows of namespaces, tables and views.
var probes = []ledger.Probe{
	{Problem: "a live table or view does not hold its name", Query: `SELECT t.table_id FROM table_meta t WHERE t.deletion_id IS NULL
		AND NOT EXISTS (SELECT 1 FROM ` + ledger.LiveNames + ` n WHERE n.name_key = t.name_key AND n.entity_id = t.table_id)`},
	{Problem: "a live namespace does not hold its name", Query: `SELECT s.namespace_id FROM namespace_meta s WHERE s.deletion_id IS NULL
		AND NOT EXISTS (SELECT 1 FROM ` + ledger.LiveNames + ` n WHERE n.name_key = s.name_key AND n.entity_id = s.namespace_id)`},
	{Problem: "a name is held by nothing live", Query: `SELECT n.name_key FROM ` + ledger.LiveNames + ` n
		WHERE n.entity_type IN ('namespace', 'table', 'view')
		AND NOT EXISTS (SELECT 1 FROM table_meta t WHERE t.table_id = n.entity_id AND t.name_key = n.name_key AND t.deletion_id IS NULL)
		AND NOT EXISTS (SELECT 1 FROM namespace_meta s WHERE s.namespace_id = n.entity_id AND s.name_key = n.name_key AND s.deletion_id IS NULL)`},
	{Problem: "a table or view has outlived its namespace", Query: `SELECT t.table_id FROM table_meta t LEFT JOIN namespace_meta s ON s.namespace_id = t.namespace_id
		WHERE s.namespace_id IS NULL OR t.deletion_id IS NULL AND s.deletion_id IS NOT NULL`},
	{Problem: "a namespace has outlived its parent", Query: `SELECT c.namespace_id FROM namespace_meta c LEFT JOIN namespace_meta s ON s.namespace_id = c.parent_id
		WHERE c.parent_id <> '' AND (s.namespace_id IS NULL OR c.deletion_id IS NULL AND s.deletion_id IS NOT NULL)`},
	{Problem: "a table or view has no row for its current version", Query: `SELECT t.table_id FROM table_meta t
		WHERE NOT EXISTS (SELECT 1 FROM table_version v WHERE v.table_id = t.table_id AND v.metadata_location = t.metadata_location)`},
	{Problem: "a live table or view has no claim on a location", Query: `SELECT t.table_id FROM table_meta t WHERE t.deletion_id IS NULL
		AND NOT EXISTS (SELECT 1 FROM location_claim c WHERE c.table_id = t.table_id AND c.state = 'used')`},
	{Problem: "a table or view is not in the file index", Query: `SELECT t.table_id FROM table_meta t WHERE t.deletion_id IS NULL
		AND NOT EXISTS (SELECT 1 FROM indexed_table i WHERE i.table_id = t.table_id)`},
	{Problem: "a location is in use by no table or view", Query: `SELECT c.table_id FROM location_claim c WHERE c.state = 'used'
		AND NOT EXISTS (SELECT 1 FROM table_meta t WHERE t.table_id = c.table_id)`},
}
