package storage

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// Access is how clients reach the files in S3.
type Access string

// The ways of access.
const (
	Own  Access = "own"  // with keys of their own
	Vend Access = "vend" // with short-lived keys from the server
	Sign Access = "sign" // the server signs each request
)

// MarshalText implements [encoding.TextMarshaler].
func (a Access) MarshalText() ([]byte, error) { return []byte(cmp.Or(a, Own)), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Access) UnmarshalText(text []byte) error {
	switch typed := Access(strings.ToLower(strings.TrimSpace(string(text)))); typed {
	case Own, Vend, Sign:
		*a = typed
		return nil
	}
	return fmt.Errorf("%.40q is not a way to reach S3: use own, vend or sign", text)
}

// AccessConfig says how clients reach S3.
type AccessConfig struct {
	Access Access
	// Role is the ARN of the role whose keys are vended.
	Role string
	// STSEndpoint is empty for the S3 endpoint, or for Amazon's STS if there is none.
	STSEndpoint string
}

// A Delegate lends the server's access to S3 to clients. At most one of its fields is set.
type Delegate struct {
	Vendor *Vendor
	Signer *Signer
}

// Delegate checks c, and makes no call to the storage.
func (w *Warehouse) Delegate(c AccessConfig) (Delegate, error) {
	var buckets *s3Store
	for _, r := range w.roots {
		if s, ok := r.store.(*s3Store); ok {
			buckets = s
		}
	}
	c.Role = strings.TrimSpace(c.Role)
	switch {
	case c.Access != Vend && (c.Role != "" || c.STSEndpoint != ""):
		return Delegate{}, problem.Invalid.Errorf("--s3-role and --s3-sts-endpoint need --s3-access vend")
	case cmp.Or(c.Access, Own) == Own:
		return Delegate{}, nil
	case buckets == nil:
		return Delegate{}, problem.Invalid.Errorf("--s3-access %s needs a --warehouse or an --allow-location in S3", c.Access)
	case c.Access == Sign:
		return Delegate{Signer: &Signer{buckets}}, nil
	}
	if u, err := url.Parse(c.STSEndpoint); c.STSEndpoint != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil) {
		return Delegate{}, problem.Invalid.Errorf("--s3-sts-endpoint must be http://HOST[:PORT] or https://HOST[:PORT], with no credentials")
	}
	// Other services than Amazon's may do without a role: MinIO narrows the server's own permissions.
	if (c.Role != "" || buckets.isAmazon()) && !arn.IsARN(c.Role) {
		return Delegate{}, problem.Invalid.Errorf("--s3-access vend needs --s3-role, the role that the server assumes for clients, as arn:aws:iam::ACCOUNT:role/NAME")
	}
	return Delegate{Vendor: newVendor(buckets, c)}, nil
}

// endpoint is nil unless one has been configured.
func (s *s3Store) endpoint() *url.URL {
	base := s.client.Options().BaseEndpoint
	if base == nil {
		return nil
	}
	u, _ := url.Parse(*base) // The SDK can use no other.
	return u
}

func (s *s3Store) isAmazon() bool {
	u := s.endpoint()
	return u == nil || strings.HasSuffix(strings.TrimSuffix(u.Hostname(), ".cn"), ".amazonaws.com")
}

// regionOf returns a bucket's region, as far as calls have shown.
func (s *s3Store) regionOf(bucket string) string {
	if region := s.state(bucket).region.Load(); region != nil {
		return *region
	}
	return s.client.Options().Region
}
