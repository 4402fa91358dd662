package tablefiles

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPurgesTakeTurnsOnlyWhileTheServerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPace()
		wait := func(turns int) time.Duration {
			start := time.Now()
			for range turns {
				p.turn()
			}
			return time.Since(start)
		}
		assert.Zero(t, wait(1000))
		p.Busy()
		p.turn()()
		assert.Zero(t, wait(cap(p.turns)))
		assert.Equal(t, maxTurnWait, wait(1000), "one waits, until the server is idle again")
	})
}
