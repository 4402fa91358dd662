package catalog

import "github.com/reprieve-project/reprieve/internal/ledger/policy"

// The terms of policy that only tables have.
const (
	// PurgeFiles says when a purge removes a table's files.
	PurgeFiles = "purge_files"
	Requested  = "requested"
	Always     = "always"

	// ClientGC says whether clients are told that they may delete files.
	ClientGC = "client_gc"
	Allow    = "allow"
	Deny     = "deny"

	// RenamedRetention says whether a table that a writer renames to a name keeps the retention of its old one.
	RenamedRetention = "renamed_retention"
	Keep             = "keep"
	Waive            = "waive"
)

// Settings defines those terms.
var Settings = []policy.Setting{
	{Name: PurgeFiles, Default: Requested, Parse: policy.Either(Requested, Always)},
	{Name: ClientGC, Default: Allow, Parse: policy.Either(Allow, Deny)},
	{Name: RenamedRetention, Default: Keep, Parse: policy.Either(Keep, Waive)},
}
