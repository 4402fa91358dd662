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
				p.acquire()
			}
			return time.Since(start)
		}
		assert.Zero(t, wait(1000))
		p.Busy()
		p.acquire()()
		assert.Zero(t, wait(cap(p.slots)))
		assert.Equal(t, maxSlotWait, wait(1000), "one waits, until the server is idle again")
	})
}
