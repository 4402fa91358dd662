package ledger

// A lookup by name is the busiest query of a type that has a [Tree], so it reads
// the names together with its own rows. These pieces of SQL let it, without
// knowing how names are stored.
const (
	// NameKeyColumn is the [NameKey] of each row of [ByName].
	NameKeyColumn = "n.name_key"
	// JoinHolder takes a [NameKey] as its parameter, and HolderColumns are then
	// the entity type and the deletion id of that name's [Holder], or NULL.
	JoinHolder    = " LEFT JOIN entity_name h ON h.name_key = ?"
	HolderColumns = "h.entity_type, h.deletion_id"
	// LiveNames is a table of name_key, entity_type and entity_id, for a [Probe].
	LiveNames = "(SELECT name_key, entity_type, entity_id FROM entity_name WHERE deletion_id IS NULL)"
)

// ByName returns the FROM clause of a table's live rows, given its column of entity ids.
func ByName(table, idColumn string) string {
	return " FROM entity_name n JOIN " + table + " ON " + idColumn + " = n.entity_id AND n.deletion_id IS NULL"
}
