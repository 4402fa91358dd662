package timeparse

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// timeOfDay matches "9:30", "today 09:30:15", "yesterday at 5pm" and "17:00 UTC", in lower case.
var timeOfDay = regexp.MustCompile(`^(?:(today|yesterday),? (?:at )?)?(\d{1,2})(?::(\d\d)(?::(\d\d))?)? ?(am|pm)? ?(utc|z)?$`)

// parseClock reads a time of day, today or yesterday, in the zone of now. It reports whether s has that form.
func parseClock(s string, now time.Time) (t time.Time, ok bool, err error) {
	text := strings.Join(strings.Fields(strings.ToLower(s)), " ")
	switch text {
	case "now":
		return now, true, nil
	case "today", "yesterday":
		return t, true, problem.Invalid.Errorf("%q is a whole day: add a time, as in \"%s 17:00\"", s, text)
	}
	m := timeOfDay.FindStringSubmatch(text)
	if m == nil || m[3] == "" && m[5] == "" {
		return t, false, nil
	}
	var clock [3]int
	for i := range clock {
		clock[i], _ = strconv.Atoi(m[2+i]) // digits, or nothing for 0
	}
	if clock[0] > 23 || clock[1] > 59 || clock[2] > 59 || m[5] != "" && (clock[0] < 1 || clock[0] > 12) {
		return t, true, problem.Invalid.Errorf("%q is not a time of day: write it as in 09:30, 17:00 or 5pm", s)
	}
	if m[5] != "" {
		clock[0] = clock[0]%12 + map[string]int{"pm": 12}[m[5]]
	}
	if m[6] != "" {
		now = now.UTC()
	}
	year, month, date := now.Date()
	if m[1] == "yesterday" {
		date--
	}
	t = time.Date(year, month, date, clock[0], clock[1], clock[2], 0, now.Location())
	if t.Hour() != clock[0] || t.Minute() != clock[1] || comesTwice(t) {
		return t, true, problem.Invalid.Errorf("the clocks changed around %q, so it came twice or never: give the date and the offset, as in %s", s, t.Format(time.RFC3339))
	}
	return t, true, nil
}

// comesTwice reports whether the clocks were set back over t's time of day.
func comesTwice(t time.Time) bool {
	_, offset := t.Zone()
	for _, near := range []time.Time{t.Add(-day / 2), t.Add(day / 2)} {
		_, other := near.Zone()
		if twin := t.Add(time.Duration(offset-other) * time.Second); other != offset && twin.Format(time.DateTime) == t.Format(time.DateTime) {
			return true
		}
	}
	return false
}

// IsRelative reports whether s is a duration before now, and so means the same in every zone.
func IsRelative(s string) bool {
	_, err := parseAgo(s)
	return err == nil
}

func parseAgo(s string) (time.Duration, error) {
	return ParseDuration(strings.TrimSuffix(strings.TrimSpace(s), " ago"))
}
