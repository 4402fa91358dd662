package timeparse_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func TestADayIsWholeOnlyAsBothBounds(t *testing.T) {
	now := time.Date(2026, time.March, 14, 12, 0, 0, 0, time.UTC)
	for _, c := range [][4]string{
		{"2026-03-01", "2026/3/1", "03-01 00:00:00", "03-01 23:59:59"},
		{"2026-03-01", "2026-03-02", "03-01 00:00:00", "03-02 00:00:00"},
		{"2026-03-01 00:00", "2026-03-01", "03-01 00:00:00", "03-01 00:00:00"},
		{" Yesterday", "2026-03-13", "03-13 00:00:00", "03-13 23:59:59"},
		{"yesterday", "today", "03-13 00:00:00", "03-14 00:00:00"},
		{"09:00", "now", "03-14 09:00:00", "03-14 12:00:00"},
	} {
		from, to, err := timeparse.ParsePeriod(c[0], c[1], now)
		require.NoError(t, err)
		assert.Equal(t, c[2:], []string{from.Format("01-02 15:04:05"), to.Format("01-02 15:04:05")}, c)
	}
	_, _, err := timeparse.ParsePeriod("", "soon", now)
	assert.ErrorContains(t, err, "until: ")
}
