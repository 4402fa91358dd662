package james

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/james/store"
)

func TestWhatTheHeartbeatsMean(t *testing.T) {
	now := time.Now()
	hook, listener := store.Heartbeat{Part: store.Hook, At: now}, store.Heartbeat{Part: store.Listener, At: now}
	restarted := store.Heartbeat{Part: store.Hook, Lenient: true, At: now.Add(-time.Hour)}
	for name, c := range map[string]struct {
		beats            []store.Heartbeat
		waiting          time.Time
		active           bool
		message, trouble string
	}{
		"never installed": {message: "^not loaded"},
		"two nodes":       {beats: []store.Heartbeat{restarted, hook, hook, listener}, waiting: now, active: true, message: "on 2 of James's nodes$"},
		"lenient":         {beats: []store.Heartbeat{{Part: store.Hook, Lenient: true, At: now}, listener}, active: true, message: "for good$"},
		"silent":          {beats: []store.Heartbeat{restarted}, message: "^not loaded", trouble: "silent since"},
		"no hook":         {beats: []store.Heartbeat{listener}, message: "^not loaded", trouble: "<preDeletionHook>"},
		"no listener":     {beats: []store.Heartbeat{hook}, active: true, message: "^loaded", trouble: "<listener>"},
		"a stuck event":   {beats: []store.Heartbeat{hook, listener}, waiting: now.Add(-time.Hour), active: true, message: "^loaded", trouble: "has not reached"},
	} {
		guard, trouble := judgeExtension(c.beats, c.waiting, now)
		assert.Equal(t, c.active, guard.Active, name)
		assert.Regexp(t, c.message, guard.Message, name)
		if c.trouble == "" {
			assert.NoError(t, trouble, name)
		} else {
			assert.ErrorContains(t, trouble, c.trouble, name)
		}
	}
}
