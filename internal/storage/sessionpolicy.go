package storage

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// maxPolicy is STS's limit on a session policy, in bytes.
const maxPolicy = 2048

// A sessionPolicy narrows a role: keys may do only what both allow.
type sessionPolicy struct {
	partition string
	folders   []Location
	// deletable are the folders in which a delete leaves the old version.
	deletable []Location
	write     bool
	kms       bool
}

type statement struct {
	Effect    string
	Action    []string
	Resource  []string
	Condition map[string]map[string][]string `json:",omitempty"`
}

func (p sessionPolicy) text() (string, error) {
	prefixes := map[string][]string{}
	for _, l := range p.folders {
		// Amazon has escapes for these. Other services lack them, and would match other tables' folders.
		if strings.ContainsAny(string(l), "*?$") {
			return "", problem.Forbidden.Errorf("the location %s has *, ? or $, which a policy takes for a pattern: give the table a location without them", l)
		}
		bucket, prefix := (l + "/*").bucketAndKey()
		prefixes[bucket] = append(prefixes[bucket], prefix)
	}
	actions := []string{"s3:GetObject"}
	if p.write {
		actions = append(actions, "s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts")
	}
	all := []statement{{Effect: "Allow", Action: actions, Resource: p.objects(p.folders)}}
	if len(p.deletable) > 0 {
		all = append(all, statement{Effect: "Allow", Action: []string{"s3:DeleteObject"}, Resource: p.objects(p.deletable)},
			// MinIO takes the right to delete for the right to delete versions, unless that is denied.
			statement{Effect: "Deny", Action: []string{"s3:DeleteObjectVersion"}, Resource: []string{p.arn("*")}})
	}
	for _, bucket := range slices.Sorted(maps.Keys(prefixes)) {
		all = append(all, statement{Effect: "Allow", Action: []string{"s3:GetBucketLocation"}, Resource: []string{p.arn(bucket)}},
			statement{"Allow", []string{"s3:ListBucket"}, []string{p.arn(bucket)}, like("s3:prefix", prefixes[bucket]...)})
	}
	if p.kms { // A bucket may encrypt with KMS by default. Even a reader's keys then need this.
		all = append(all, statement{"Allow", []string{"kms:Decrypt", "kms:GenerateDataKey"}, []string{"*"}, like("kms:ViaService", "s3.*")})
	}
	text, err := json.Marshal(struct {
		Version   string
		Statement []statement
	}{"2012-10-17", all})
	if len(text) > maxPolicy {
		return "", problem.Forbidden.Errorf("the table's %d locations do not fit in a session policy, whose limit is %d bytes: use --s3-access sign", len(p.folders), maxPolicy)
	}
	return string(text), err
}

func like(key string, patterns ...string) map[string]map[string][]string {
	return map[string]map[string][]string{"StringLike": {key: patterns}}
}

func (p sessionPolicy) arn(resource string) string { return "arn:" + p.partition + ":s3:::" + resource }

func (p sessionPolicy) objects(folders []Location) (arns []string) {
	for _, l := range folders {
		arns = append(arns, p.arn(string(l[len(s3Scheme):])+"/*"))
	}
	return arns
}
