package cleanup

import (
	"context"
	"encoding/json"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// The keys of a purge's checkpoints, which outlast a crash. Once the index rows
// are gone, nothing in the keyspace leads to the messages that must be checked again.
const (
	messagesKey    = "cleanup/messages/"
	attachmentsKey = "cleanup/attachments/"
	scannedKey     = "cleanup/scanned"
)

// saveCheckpoint saves a list under a key of its own, so that a retry, which may list
// other things, replaces nothing.
func saveCheckpoint[T Message | Attachment](ctx context.Context, job *ledger.Job, prefix string, list []T) error {
	if job == nil || len(list) == 0 {
		return nil
	}
	value, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return job.Save(ctx, ledger.Checkpoint{Key: prefix + keyspace.NewID().String(), Value: string(value)})
}

// loadCheckpoints returns what earlier runs have saved.
func loadCheckpoints[T Message | Attachment](ctx context.Context, job *ledger.Job, prefix string) (all []T, err error) {
	if job == nil {
		return nil, nil
	}
	err = job.Each(ctx, prefix, func(page []ledger.Checkpoint) error {
		for _, checkpoint := range page {
			var list []T
			if err := json.Unmarshal([]byte(checkpoint.Value), &list); err != nil {
				return err
			}
			all = append(all, list...)
		}
		return nil
	})
	return all, err
}
