// Package timeparse reads durations and times as people type them.
package timeparse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	day = 24 * time.Hour
	// MaxDuration is the longest duration that is accepted.
	MaxDuration = 100 * 365 * day
)

// A Duration is written as 90s, 36h or 14d, in flags and in JSON.
type Duration time.Duration

var (
	term  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*`)
	units = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads 0, or numbers with units from milliseconds to weeks, as in 1d12h.
func ParseDuration(s string) (time.Duration, error) {
	rest := strings.TrimSpace(s)
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for {
		m := term.FindStringSubmatch(rest)
		if m == nil {
			return 0, problem.Invalid.Errorf("%q is not a duration: write a number and a unit, as in 90s, 36h or 14d", s)
		}
		if m[2] == "M" {
			return 0, problem.Invalid.Errorf("%q could mean minutes or months: write m for minutes, or a number of days", s)
		}
		word := strings.ToLower(m[2])
		if len(word) > 2 {
			word = strings.TrimSuffix(word, "s")
		}
		unit, ok := units[word]
		if !ok {
			return 0, problem.Invalid.Errorf("%q has the unknown unit %q: use s, m, h, d or w", s, m[2])
		}
		n, err := strconv.ParseFloat(m[1], 64)
		if total += n * float64(unit); err != nil || total > float64(MaxDuration) {
			return 0, problem.Invalid.Errorf("%q is longer than the limit of 100 years", s)
		}
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

func (d Duration) String() string {
	var b strings.Builder
	rest := time.Duration(d)
	for _, unit := range []string{"d", "h", "m", "s", "ms"} {
		if n := rest / units[unit]; n > 0 {
			fmt.Fprintf(&b, "%d%s", n, unit)
			rest %= units[unit]
		}
	}
	if b.Len() == 0 {
		return "0"
	}
	return b.String()
}

// Set implements pflag.Value.
func (d *Duration) Set(s string) error {
	parsed, err := ParseDuration(s)
	if err == nil {
		*d = Duration(parsed)
	}
	return err
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// Roughly writes a duration for a person, in its two largest units.
func Roughly(d time.Duration) string {
	switch {
	case d >= day:
		d = d.Round(time.Hour)
	case d >= time.Hour:
		d = d.Round(time.Minute)
	default:
		d = max(d.Round(time.Second), time.Second)
	}
	return Duration(d).String()
}
