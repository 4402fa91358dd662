package timeparse_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

func TestDurations(t *testing.T) {
	for clean, spellings := range map[string][]string{
		"0":     {"0", " 0\r\n", "0d"},
		"14d":   {"14d", "14D", " 14 days ", "2w", "336h"},
		"1d12h": {"36h", "1.5d", "1d 12h", "1 Day 12 Hours"},
		"1m30s": {"90s", "1min 30sec"},
		"250ms": {"250ms", "0.25s"},
	} {
		for _, typed := range spellings {
			var d timeparse.Duration
			require.NoError(t, d.Set(typed), typed)
			assert.Equal(t, clean, d.String(), typed)
		}
	}
	for typed, cause := range map[string]string{
		"": "not a duration", "14": "a unit", "-1d": "not a duration", "1,5d": "not a duration", "1d12": "not a duration",
		"3M": "minutes or months", "1y": `unknown unit "y"`, "36501d": "100 years",
	} {
		_, err := timeparse.ParseDuration(typed)
		assert.ErrorIs(t, err, problem.Invalid, typed)
		assert.ErrorContains(t, err, cause, typed)
	}
}

func TestTimes(t *testing.T) {
	now := time.Date(2026, time.March, 14, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	want := time.Date(2026, time.March, 14, 7, 30, 0, 0, time.UTC)
	for _, typed := range []string{
		"2026-03-14T07:30:00Z", "2026-03-14t07:30:00.000z", "2026-03-14 07:30 UTC", " 2026/3/14  9:30\r\n",
		"2026-03-14T08:30:00+01:00", "2026-03-14 08:30:00 +0100", "2h30m", "150 minutes ago",
		"09:30", " 9:30:00\r\n", "Today 9:30", "today at 9:30 AM", "07:30 UTC",
	} {
		got, err := timeparse.ParsePast(typed, now)
		require.NoError(t, err, typed)
		assert.Equal(t, want, got.UTC(), typed)
	}
	for _, ambiguous := range []string{"03/04/2026", "14-03-26", "2026-02-30"} {
		_, err := timeparse.ParsePast(ambiguous, now)
		assert.ErrorContains(t, err, "write the year first", ambiguous)
	}
}

func TestTimesOfDay(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	// The clocks went forward at 02:00 on the day before.
	spring := time.Date(2026, time.March, 30, 0, 30, 0, 0, berlin)
	for typed, want := range map[string]string{
		"yesterday 17:00": "2026-03-29T17:00:00+02:00", "Yesterday, 5pm": "2026-03-29T17:00:00+02:00", "yesterday 12am": "2026-03-29T00:00:00+01:00",
		"yesterday 17:00 UTC": "2026-03-28T17:00:00Z", "now": "2026-03-30T00:30:00+02:00",
	} {
		got, err := timeparse.ParsePast(typed, spring)
		require.NoError(t, err, typed)
		assert.Equal(t, want, got.Format(time.RFC3339), typed)
	}
	for typed, cause := range map[string]string{"yesterday": "add a time", "25:00": "not a time of day", "13pm": "not a time of day", "yesterday 02:30": "twice or never"} {
		_, err := timeparse.ParsePast(typed, spring)
		assert.ErrorContains(t, err, cause, typed)
	}
	_, err = timeparse.ParsePast("02:30", time.Date(2026, time.October, 25, 9, 0, 0, 0, berlin))
	assert.ErrorContains(t, err, "twice or never")
}
