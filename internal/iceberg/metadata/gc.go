package metadata

import "maps"

const (
	gcEnabled = "gc.enabled"

	// gcDenied is shown beside a gc.enabled=false that only [Rendering.DenyGC]
	// added. A client that copies a table's properties copies both, and that
	// tells its copy from a wish. It is never stored.
	gcDenied = "reprieve.client-gc"

	// Spark's snapshot procedure sets this, and gc.enabled=false, on a table whose files are another's.
	sparkSnapshot = "snapshot"
)

// GCEnabled reports whether the table's files may be removed.
func (d *Document) GCEnabled() bool { return allowsGC(d.properties) }

func allowsGC(properties map[string]string) bool {
	value, set := properties[gcEnabled]
	return !set || isTrue(value)
}

// withGCDenied returns properties as a client sees them when it must delete no files.
func withGCDenied(properties map[string]string) map[string]string {
	shown := cloneProperties(properties)
	shown[gcEnabled], shown[gcDenied] = "false", "deny"
	return shown
}

// withoutGCDenied returns a request's properties less those that the client only
// copied from [withGCDenied]. The policy now in force is beside the point, since
// the copy may come from another namespace or an earlier day. In doubt
// gc.enabled=false is kept, because the only harm of that is that files stay.
func withoutGCDenied(sent map[string]string) map[string]string {
	if _, copied := sent[gcDenied]; !copied {
		return sent
	}
	meant := maps.Clone(sent)
	delete(meant, gcDenied)
	if sent[gcEnabled] == "false" && !isTrue(sent[sparkSnapshot]) {
		delete(meant, gcEnabled)
	}
	return meant
}
