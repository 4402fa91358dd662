package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const metricsOfColumn = "write.metadata.metrics.column."

// A propertyRule says why a value is wrong, in words that follow "must be".
type propertyRule func(value string) error

var (
	anyInt      = wholeNumber(math.MinInt32, math.MaxInt32)
	anyLong     = wholeNumber(math.MinInt64, math.MaxInt64)
	naturalInt  = wholeNumber(0, math.MaxInt32)
	positiveInt = wholeNumber(1, math.MaxInt32)
	byteCount   = wholeNumber(1, math.MaxInt64)

	distributionMode = oneOf("none", "hash", "range")
	isolationLevel   = oneOf("serializable", "snapshot")
	rowChangeMode    = oneOf("copy-on-write", "merge-on-read")
	planningMode     = oneOf("auto", "local", "distributed")
)

// propertyRules covers the properties that Java parses, failing the read or the
// write if it cannot. Those of delete files follow the rule for data files.
// Compression codecs are left out, because each client has its own set.
var propertyRules = map[string]propertyRule{
	"commit.retry.num-retries":             naturalInt,
	"commit.retry.min-wait-ms":             naturalInt,
	"commit.retry.max-wait-ms":             naturalInt,
	"commit.retry.total-timeout-ms":        naturalInt,
	"commit.status-check.num-retries":      anyInt,
	"commit.status-check.min-wait-ms":      anyLong,
	"commit.status-check.max-wait-ms":      anyLong,
	"commit.status-check.total-timeout-ms": anyLong,
	"commit.manifest.target-size-bytes":    anyLong,
	"commit.manifest.min-count-to-merge":   anyInt,

	"history.expire.max-snapshot-age-ms":   anyLong,
	"history.expire.min-snapshots-to-keep": anyInt,
	"history.expire.max-ref-age-ms":        anyLong,

	"read.split.target-size":                byteCount,
	"read.split.metadata-target-size":       byteCount,
	"read.split.planning-lookback":          positiveInt,
	"read.split.open-file-cost":             wholeNumber(0, math.MaxInt64),
	"read.parquet.vectorization.batch-size": positiveInt,
	"read.orc.vectorization.batch-size":     positiveInt,
	"read.data-planning-mode":               planningMode,
	"read.delete-planning-mode":             planningMode,

	"write.format.default":                                oneOf("parquet", "avro", "orc"),
	"write.target-file-size-bytes":                        anyLong,
	"write.spark.advisory-partition-size-bytes":           anyLong,
	"write.summary.partition-limit":                       anyInt,
	"write.metadata.previous-versions-max":                anyInt,
	"write.metadata.metrics.max-inferred-column-defaults": anyInt,
	"write.manifest.compression-level":                    anyInt,
	"write.avro.compression-level":                        anyInt,
	"write.parquet.row-group-size-bytes":                  positiveInt,
	"write.parquet.page-size-bytes":                       positiveInt,
	"write.parquet.page-row-limit":                        positiveInt,
	"write.parquet.dict-size-bytes":                       positiveInt,
	"write.parquet.row-group-check-min-record-count":      positiveInt,
	"write.parquet.row-group-check-max-record-count":      positiveInt,
	"write.parquet.bloom-filter-max-bytes":                positiveInt,
	"write.parquet.variant-inference-buffer-size":         anyInt,
	"write.parquet.bloom-filter-fpp":                      probability,
	"write.parquet.bloom-filter-ndv":                      anyLong,
	"write.orc.stripe-size-bytes":                         byteCount,
	"write.orc.block-size-bytes":                          byteCount,
	"write.orc.vectorized.batch-size":                     positiveInt,
	"write.orc.bloom.filter.fpp":                          probability,
	"write.orc.compression-strategy":                      oneOf("speed", "compression"),

	"write.distribution-mode":        distributionMode,
	"write.update.distribution-mode": distributionMode,
	"write.merge.distribution-mode":  distributionMode,
	"write.delete.isolation-level":   isolationLevel,
	"write.update.isolation-level":   isolationLevel,
	"write.merge.isolation-level":    isolationLevel,
	"write.delete.mode":              rowChangeMode,
	"write.update.mode":              rowChangeMode,
	"write.merge.mode":               rowChangeMode,
	"write.delete.granularity":       oneOf("file", "partition"),

	"encryption.data-key-length":  anyInt,
	"schema.name-mapping.default": nameMapping,
}

func ruleFor(key string) propertyRule {
	key, _, _ = strings.Cut(key, ".column.")
	if rule, ok := propertyRules[key]; ok {
		return rule
	}
	return propertyRules[strings.Replace(key, "write.delete.", "write.", 1)]
}

func wholeNumber(least, most int64) propertyRule {
	return func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < least || n > most {
			return fmt.Errorf("a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func oneOf(choices ...string) propertyRule {
	return func(value string) error {
		if !slices.Contains(choices, strings.ToLower(value)) {
			return fmt.Errorf("one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func probability(value string) error {
	if p, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil && p > 0 && p < 1 {
		return nil
	}
	return errors.New("a number between 0 and 1")
}

func nameMapping(value string) error {
	err := checkText([]byte(value))
	if err == nil {
		err = checkMappedFields(json.RawMessage(value))
	}
	if err != nil {
		return fmt.Errorf("a name mapping (%w)", withoutGoTypes(err))
	}
	return nil
}

func checkMappedFields(raw json.RawMessage) error {
	var fields array[object]
	if err := json.Unmarshal(raw, &fields); err != nil {
		return err
	}
	idOf, taken := map[string]int32{}, map[int32]bool{}
	for _, f := range fields {
		var id *int32
		var names array[string]
		// Java takes a null id for none, but fails on null names or fields.
		if err := f.read(may("field-id", &id), member{"names", &names, f["names"] != nil}); err != nil {
			return err
		}
		if inner := f["fields"]; inner != nil {
			if err := checkMappedFields(inner); err != nil {
				return err
			}
		}
		if id == nil {
			continue
		}
		if taken[*id] {
			return fmt.Errorf("field %d is listed twice", *id)
		}
		taken[*id] = true
		for _, name := range names {
			if other, ok := idOf[name]; ok && other != *id {
				return fmt.Errorf("%.300s names two fields", name)
			}
			idOf[name] = *id
		}
	}
	return nil
}

// changedProperties returns, in order, the keys to which the commit has given a
// new value. Only those are checked, so that a stored mistake stops no commit.
func (e *edit) changedProperties(base *Document) (keys []string) {
	var before map[string]string
	if base != nil {
		before = base.properties
	}
	for key, value := range e.target.properties {
		if old, ok := before[key]; !ok || old != value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (e *edit) checkProperties(keys []string) error {
	for _, key := range keys {
		if rule, value := ruleFor(key), e.target.properties[key]; rule != nil {
			if err := rule(value); err != nil {
				return fmt.Errorf("property %s must be %w, but is %.100q", key, err, value)
			}
		}
	}
	return nil
}

// checkTableProperties adds the rules that depend on the rest of the table.
func (e *tableEdit) checkTableProperties(keys []string) error {
	for _, key := range keys {
		if key == "encryption.key-id" && e.format < 3 {
			return fmt.Errorf("property %s needs format version 3", key)
		}
		column, ok := strings.CutPrefix(key, metricsOfColumn)
		if !ok {
			continue
		}
		index, err := e.currentFields()
		if err != nil {
			return err
		}
		if _, ok := index.named(column); !ok {
			return fmt.Errorf("property %s: the table has no column %s", key, column)
		}
	}
	return e.checkProperties(keys)
}
