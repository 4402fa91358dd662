package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// checkTimeout bounds a whole check, whose queries read entire tables.
const checkTimeout = time.Hour

// A Finding is one piece of damage.
type Finding struct {
	Problem string `json:"problem"`
	// Subject is the id of the deletion, entity or name that has it.
	Subject string `json:"subject"`
}

// A Report is the result of a check.
type Report struct {
	// Findings has at most 100 of each problem.
	Findings []Finding `json:"findings"`
	// Warnings are about entities that the ledger has whole, but whose data cannot be read.
	Warnings  []Finding `json:"warnings,omitempty"`
	Deletions int64     `json:"deletions"`
	// Kept totals the files that finished purges have left in place. That is no damage.
	Kept KeptFiles `json:"kept"`
}

// KeptFiles totals files that can still be purged by the id of their deletion.
type KeptFiles struct {
	Deletions int64 `json:"deletions"`
	Files     int64 `json:"files"`
	Bytes     int64 `json:"bytes"`
}

// A Probe is a query for the subjects that have a problem. It is one statement,
// and so sees one moment even while the server runs.
type Probe struct{ Problem, Query string }

const (
	active     = "state IN ('DELETED', 'PURGING')"
	ofDeletion = "a.event_type NOT IN ('NAMESPACE_HELD', 'NAMESPACE_UNHELD')"
)

var ledgerProbes = []Probe{
	{"a record has an unknown state",
		"SELECT deletion_id FROM entity_deletion WHERE state NOT IN ('DELETED', 'PURGING', 'RESTORED', 'PURGED')"},
	{"an audit trail does not replay to its record's state", `SELECT d.deletion_id FROM entity_deletion d
		WHERE d.revision <> (SELECT COUNT(*) FROM entity_deletion_audit a WHERE a.deletion_id = d.deletion_id)
			OR NOT EXISTS (SELECT 1 FROM entity_deletion_audit a WHERE a.deletion_id = d.deletion_id AND a.revision = d.revision AND a.new_state = d.state)`},
	{"an event does not follow from the one before it", `SELECT a.deletion_id FROM entity_deletion_audit a
		LEFT JOIN entity_deletion_audit p ON p.deletion_id = a.deletion_id AND p.revision = a.revision - 1
		WHERE ` + ofDeletion + ` AND (a.revision = 1 AND (a.prior_state IS NOT NULL OR a.new_state <> 'DELETED')
			OR a.revision <> 1 AND (p.new_state IS NULL OR a.prior_state IS NULL OR a.prior_state <> p.new_state
				OR NOT (a.new_state = a.prior_state
					OR a.prior_state = 'DELETED' AND a.new_state IN ('PURGING', 'RESTORED')
					OR a.prior_state = 'PURGING' AND a.new_state = 'PURGED')))`},
	{"an audit trail has no record", `SELECT a.deletion_id FROM entity_deletion_audit a
		WHERE a.revision = 1 AND ` + ofDeletion + ` AND NOT EXISTS (SELECT 1 FROM entity_deletion d WHERE d.deletion_id = a.deletion_id)`},
	{"a hold on a namespace has gone, though nobody ended it", `SELECT a.deletion_id FROM entity_deletion_audit a
		WHERE a.revision = 1 AND a.event_type = 'NAMESPACE_HELD' AND NOT EXISTS (SELECT 1 FROM namespace_hold h WHERE h.hold_id = a.deletion_id)
		AND NOT EXISTS (SELECT 1 FROM entity_deletion_audit e WHERE e.deletion_id = a.deletion_id AND e.event_type = 'NAMESPACE_UNHELD')`},
	{"a purge waits for a hold or a deletion that has ended", `SELECT j.deletion_id FROM event_delivery j WHERE j.waits_for IS NOT NULL
		AND NOT EXISTS (SELECT 1 FROM namespace_hold h WHERE h.hold_id = j.waits_for)
		AND NOT EXISTS (SELECT 1 FROM entity_deletion d WHERE d.deletion_id = j.waits_for AND d.` + active + ")"},
	{"a name is reserved with no active deletion", `SELECT n.deletion_id FROM entity_name n WHERE n.deletion_id IS NOT NULL
		AND NOT EXISTS (SELECT 1 FROM entity_deletion d WHERE d.deletion_id = n.deletion_id AND d.active_name_key = n.name_key AND d.` + active + ")"},
	{"a record holds a name that is not reserved for it", `SELECT d.deletion_id FROM entity_deletion d WHERE d.active_name_key IS NOT NULL
		AND NOT EXISTS (SELECT 1 FROM entity_name n WHERE n.name_key = d.active_name_key AND n.deletion_id = d.deletion_id)`},
	{"an active deletion has no purge job", `SELECT d.deletion_id FROM entity_deletion d
		WHERE d.` + active + ` AND d.hold_reason IS NULL AND d.pending IS NULL
		AND NOT EXISTS (SELECT 1 FROM event_delivery j WHERE j.delivery_id = d.purge_job_id)`},
	{"a pending step has no job to resume it", `SELECT deletion_id FROM entity_deletion WHERE pending IS NOT NULL
		AND deletion_id NOT IN (SELECT deletion_id FROM event_delivery WHERE listener LIKE 'step:%')`},
	{"a purge job belongs to no deletion that awaits it", `SELECT j.deletion_id FROM event_delivery j WHERE j.listener LIKE 'cleanup:%'
		AND NOT EXISTS (SELECT 1 FROM entity_deletion d
			WHERE d.deletion_id = j.deletion_id AND d.purge_job_id = j.delivery_id AND d.hold_reason IS NULL AND d.` + active + ")"},
	{"a purged deletion has no receipt", "SELECT deletion_id FROM entity_deletion WHERE state = 'PURGED' AND receipt IS NULL"},
	{"an active deletion has outlasted its parent", `SELECT c.deletion_id FROM entity_deletion p JOIN entity_deletion c ON c.parent_id = p.entity_id
		WHERE p.state IN ('PURGING', 'PURGED') AND c.` + active},
	{"saved job state belongs to no active deletion", `SELECT DISTINCT s.deletion_id FROM deletion_scratch s
		WHERE NOT EXISTS (SELECT 1 FROM entity_deletion d WHERE d.deletion_id = s.deletion_id AND d.` + active + ")"},
}

func (t *Type) probes() []Probe {
	if t.Rows == nil {
		return nil
	}
	root := t.Rows.Root
	probes := []Probe{{"an active deletion has no stamped row in " + root.Name, fmt.Sprintf(`SELECT d.deletion_id FROM entity_deletion d
		WHERE d.entity_type = '%s' AND d.follows IS NULL AND d.%s
		AND d.deletion_id NOT IN (SELECT deletion_id FROM %s WHERE deletion_id IS NOT NULL)`, t.Name, active, root.Name)}}
	for _, table := range t.Rows.all() {
		probes = append(probes, Probe{"a row of " + table.Name + " has a stamp with no active record", fmt.Sprintf(`SELECT DISTINCT r.deletion_id FROM %s r
			WHERE r.deletion_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM entity_deletion d WHERE d.deletion_id = r.deletion_id AND d.%s)`, table.Name, active)})
	}
	for _, owned := range t.Rows.Owned {
		probes = append(probes, Probe{"a row of " + owned.Name + " is live or orphaned though its root row is deleted or gone", fmt.Sprintf(
			`SELECT DISTINCT o.%[2]s FROM %[1]s o LEFT JOIN %[3]s r ON r.%[4]s = o.%[2]s
			WHERE r.%[4]s IS NULL OR o.deletion_id IS NULL AND r.deletion_id IS NOT NULL`, owned.Name, owned.Key, root.Name, root.Key)})
	}
	return append(probes, t.Rows.Probes...)
}

// examine runs probes.
func examine(r sqldb.Reader, probes []Probe) ([]Finding, error) {
	var findings []Finding
	for _, p := range probes {
		subjects, err := sqldb.Values[string](r, p.Query+" LIMIT 100")
		if err != nil {
			return nil, fmt.Errorf("checking whether %s: %w", p.Problem, err)
		}
		for _, s := range subjects {
			findings = append(findings, Finding{p.Problem, s})
		}
	}
	return findings, nil
}

// Warn adds a source of [Report.Warnings]. Call it before any other method.
func (l *Ledger) Warn(find func(context.Context) ([]Finding, error)) {
	l.warnings = append(l.warnings, find)
}

// Check audits the ledger against itself and against the entities' rows. It changes nothing.
func (l *Ledger) Check(ctx context.Context) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	r := l.db.Read(ctx)
	report := Report{Findings: []Finding{}}
	probes := slices.Clone(ledgerProbes)
	for _, name := range slices.Sorted(maps.Keys(l.types)) {
		t := l.types[name]
		for _, p := range t.probes() {
			if !slices.Contains(probes, p) { // types may share tables
				probes = append(probes, p)
			}
		}
	}
	findings, err := examine(r, probes)
	if err != nil {
		return report, err
	}
	report.Findings = append(report.Findings, findings...)
	for _, find := range l.warnings {
		if findings, err = find(ctx); err != nil {
			return report, err
		}
		report.Warnings = append(report.Warnings, findings...)
	}
	if report.Deletions, err = sqldb.Value[int64](r, "SELECT COUNT(*) FROM entity_deletion"); err != nil {
		return report, err
	}
	report.Kept, _, err = sqldb.One(r, func(k *KeptFiles) []any { return []any{&k.Deletions, &k.Files, &k.Bytes} },
		"SELECT COUNT(*), SUM(kept_files), SUM(kept_bytes) FROM entity_deletion WHERE kept_files > 0 AND followed_by IS NULL")
	return report, err
}
