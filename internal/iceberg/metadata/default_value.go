package metadata

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// defaultValue returns a column's default as Java's SingleValueParser can read
// it. Its errors are worded to follow the value.
func defaultValue(raw json.RawMessage, t iceberg.Type) (json.RawMessage, error) {
	literal := string(raw)
	var ok bool
	var hint string
	switch t.(type) {
	case iceberg.NestedType, iceberg.UnknownType, iceberg.VariantType, iceberg.GeometryType, iceberg.GeographyType:
		return nil, fmt.Errorf("must be null: a column of type %s can have no default", t.Type())
	case iceberg.BooleanType:
		ok = literal == "true" || literal == "false"
	case iceberg.Int32Type, iceberg.Int64Type:
		_, err := strconv.ParseInt(literal, 10, bitsOf(t))
		ok = err == nil
	case iceberg.Float32Type, iceberg.Float64Type:
		_, err := strconv.ParseFloat(literal, bitsOf(t))
		if ok = err == nil; ok && !strings.ContainsAny(literal, ".eE") {
			raw = json.RawMessage(literal + ".0") // Go clients write 1.0 as 1, which Java takes for an integer
		}
	default:
		var text string
		if json.Unmarshal(raw, &text) == nil {
			ok, hint = isValueText(text, t)
		}
	}
	if !ok {
		return nil, fmt.Errorf("is not a value of type %s%s", t, hint)
	}
	return raw, nil
}

func bitsOf(t iceberg.Type) int {
	switch t.(type) {
	case iceberg.Int32Type, iceberg.Float32Type:
		return 32
	}
	return 64
}

// isValueText covers the types whose values are JSON strings. The hint says how to write one.
func isValueText(text string, t iceberg.Type) (ok bool, hint string) {
	switch t := t.(type) {
	case iceberg.DecimalType:
		return isDecimal(text, t), fmt.Sprintf(": write it with %d digits after the point, and at most %d in all", t.Scale(), t.Precision())
	case iceberg.UUIDType:
		return len(text) == 36 && uuid.Validate(text) == nil, ""
	case iceberg.BinaryType:
		_, err := hex.DecodeString(text)
		return err == nil, ": write it in hexadecimal"
	case iceberg.FixedType:
		value, err := hex.DecodeString(text)
		return err == nil && len(value) == t.Len(), ": write it in hexadecimal"
	case iceberg.DateType:
		_, err := time.Parse(time.DateOnly, text)
		return err == nil, ": write it as 2024-12-31"
	case iceberg.TimeType:
		return timeOfDay.MatchString(text), ": write it as 23:59:00"
	case iceberg.TimestampType, iceberg.TimestampNsType:
		return isTimestamp(text, t), ": write it as 2024-12-31T23:59:00"
	case iceberg.TimestampTzType, iceberg.TimestampTzNsType:
		zone := utcSuffix.FindString(text)
		return zone != "" && isTimestamp(strings.TrimSuffix(text, zone), t), ": write it as 2024-12-31T23:59:00+00:00"
	}
	return true, ""
}

var (
	decimalNumber = regexp.MustCompile(`^[+-]?(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,9}))?$`)
	timeOfDay     = regexp.MustCompile(`^([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?$`)
	utcSuffix     = regexp.MustCompile(`(Z|[+-]00:00)$`)
)

func isDecimal(text string, t iceberg.DecimalType) bool {
	parts := decimalNumber.FindStringSubmatch(text)
	if parts == nil {
		return false
	}
	digits := parts[1] + parts[2]
	exponent, _ := strconv.Atoi(parts[3]) // none is 0
	return digits != "" && len(parts[2])-exponent == t.Scale() && len(strings.TrimLeft(digits, "0")) <= t.Precision()
}

func isTimestamp(text string, t iceberg.Type) bool {
	date, clock, _ := strings.Cut(text, "T")
	day, err := time.Parse(time.DateOnly, date)
	if err != nil || !timeOfDay.MatchString(clock) {
		return false
	}
	// A long holds the nanoseconds of the years 1677 to 2262.
	return !strings.HasSuffix(t.Type(), "_ns") || day.After(time.Unix(0, math.MinInt64)) && day.AddDate(0, 0, 1).Before(time.Unix(0, math.MaxInt64))
}
