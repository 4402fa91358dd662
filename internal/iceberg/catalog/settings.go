package catalog

import (
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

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

	// SafetyCopies says whether a table's local files get the hard links by which a client's deletes are undone.
	SafetyCopies = "safety_copies"
	On           = "on"
	Off          = "off"

	// ExpireSnapshots is [Off], or the age at which the server expires a table's snapshots, to vacuum their files in time.
	ExpireSnapshots = "expire_snapshots"

	// Protect says whether a drop, a rename and a replace are refused, whoever asks.
	Protect = "protect"
)

// Settings defines those terms.
var Settings = []policy.Setting{
	{Name: PurgeFiles, Default: Requested, Parse: policy.Either(Requested, Always)},
	{Name: ClientGC, Default: Allow, Parse: policy.Either(Allow, Deny)},
	{Name: RenamedRetention, Default: Keep, Parse: policy.Either(Keep, Waive)},
	{Name: SafetyCopies, Default: On, Parse: policy.Either(On, Off)},
	{Name: ExpireSnapshots, Default: Off, Parse: parseExpiry},
	{Name: Protect, Default: Off, Parse: policy.Either(On, Off)},
}

func parseExpiry(typed string) (string, error) {
	if strings.EqualFold(strings.TrimSpace(typed), Off) {
		return Off, nil
	}
	var age timeparse.Duration
	if err := age.Set(typed); err != nil {
		return "", err
	}
	if age == 0 { // In other tools it means off, and here it would mean at once.
		return "", problem.Invalid.Errorf("snapshots cannot expire at the age of 0: give a duration such as 7d, or off")
	}
	return age.String(), nil
}

// expiryAge returns the age that some settings give for [ExpireSnapshots], or 0.
func expiryAge(s policy.Settings) time.Duration {
	var age timeparse.Duration
	if age.Set(s[ExpireSnapshots]) != nil {
		return 0
	}
	return time.Duration(age)
}
