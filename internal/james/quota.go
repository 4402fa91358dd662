package james

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// NoteQuota adds a warning to a restoration that leaves a user over quota. The restore
// stands, since a refusal could let the deadline pass, but James will now refuse the user's new mail.
func NoteQuota(ctx context.Context, s store.Store, user string, r *ledger.Restoration) error {
	used, limit, err := s.Quota(ctx, user)
	var over []string
	if limit.Messages >= 0 && used.Messages > limit.Messages {
		over = append(over, fmt.Sprintf("%d messages of %d", used.Messages, limit.Messages))
	}
	if limit.Bytes >= 0 && used.Bytes > limit.Bytes {
		over = append(over, humanize.IBytes(uint64(used.Bytes))+" of "+humanize.IBytes(uint64(limit.Bytes)))
	}
	if err == nil && over != nil {
		r.Note = strings.TrimSpace(r.Note + " The user is now over quota, with " + strings.Join(over, " and ") + ": James refuses new mail until the quota is raised or mail is deleted.")
	}
	return err
}
