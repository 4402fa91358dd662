package storage

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// An encryption is what each write asks S3 for. A bucket's policy may refuse a
// write that does not ask, even though the bucket would encrypt it anyway.
type encryption struct {
	header types.ServerSideEncryption
	// property is the same, as Iceberg's s3.sse.type spells it.
	property string
	key      *string
}

var encryptions = []encryption{
	{},
	{header: types.ServerSideEncryptionAes256, property: "s3"},
	{header: types.ServerSideEncryptionAwsKms, property: "kms"},
	{header: types.ServerSideEncryptionAwsKmsDsse, property: "dsse-kms"},
}

// parseEncryption takes Amazon's spelling or Iceberg's. A key alone means KMS.
func parseEncryption(kind, key string) (encryption, error) {
	kind, key = strings.TrimSpace(kind), strings.TrimSpace(key)
	if kind == "" && key != "" {
		kind = "kms"
	}
	for _, e := range encryptions {
		switch {
		case !strings.EqualFold(kind, string(e.header)) && !strings.EqualFold(kind, e.property):
			continue
		case key != "" && e.header == types.ServerSideEncryptionAes256:
			return e, problem.Invalid.Errorf("--s3-sse %s takes no key: leave out --s3-sse-key, or use aws:kms", e.header)
		case key != "":
			e.key = &key
		}
		return e, nil
	}
	return encryption{}, problem.Invalid.Errorf("--s3-sse is AES256, aws:kms or aws:kms:dsse, not %.40q", kind)
}
