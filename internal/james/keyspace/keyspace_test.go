package keyspace_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
)

func TestBadConfigurationIsRefusedBeforeConnecting(t *testing.T) {
	for want, change := range map[string]func(*keyspace.Config){
		"no Cassandra host":    func(c *keyspace.Config) { c.Hosts = []string{" "} },
		"not a keyspace name":  func(c *keyspace.Config) { c.Keyspace = "mail; DROP" },
		"rate is -1":           func(c *keyspace.Config) { c.Rate = -1 },
		"give both":            func(c *keyspace.Config) { c.CertFile = "client.pem" },
		"no_such.pem":          func(c *keyspace.Config) { c.CAFile = "no_such.pem" },
		"holds no certificate": func(c *keyspace.Config) { c.CAFile = "tls.go" },
		"client certificate:":  func(c *keyspace.Config) { c.CertFile, c.KeyFile = "tls.go", "tls.go" },
		"without a user":       func(c *keyspace.Config) { c.Password = "secret" },
		"weaker read":          func(c *keyspace.Config) { c.Consistency = "one" },
		"datacenter":           func(c *keyspace.Config) { c.Consistency = " local_quorum" },
	} {
		config := keyspace.Config{Hosts: []string{"127.0.0.1:1"}, Keyspace: " Apache_James "}
		_, err := keyspace.New(config)
		require.NoError(t, err)
		change(&config)
		_, err = keyspace.New(config)
		assert.ErrorIs(t, err, problem.Invalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestAttachmentKeyIsJavas(t *testing.T) {
	// UUID.nameUUIDFromBytes("test".getBytes())
	assert.Equal(t, "098f6bcd-4621-3373-8ade-4e832627b4f6", keyspace.AttachmentKey("test").String())
}

func TestRateBoundsOnlyBackgroundWork(t *testing.T) {
	config := jamestest.Open(t, "3.5").Config()
	config.Rate = 1
	cluster, err := keyspace.New(config)
	require.NoError(t, err)
	defer cluster.Close()
	s, err := cluster.Session(t.Context())
	require.NoError(t, err)

	ids := make([]keyspace.ID, 400)
	for i := range ids {
		ids[i] = keyspace.NewID()
	}
	reads := keyspace.In("SELECT id FROM mailbox WHERE id IN ?", ids)
	_, err = s.Gather(t.Context(), reads)
	require.NoError(t, err)
	// Twenty partitions at one a second do not fit, though they are one statement.
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	_, err = s.Background().Gather(ctx, reads[:1])
	assert.ErrorContains(t, err, "deadline")
}

func TestKeyspaceThatIsNotJamessIsRefused(t *testing.T) {
	config := jamestest.Open(t, "3.5").Config()
	for name, want := range map[string]string{"system_traces": "it has no table mailbox;", "no_such_keyspace": "no_such_keyspace"} {
		config.Keyspace = name
		cluster, err := keyspace.New(config)
		require.NoError(t, err)
		_, err = cluster.Session(t.Context())
		cluster.Close()
		assert.ErrorIs(t, err, problem.Unavailable)
		assert.ErrorContains(t, err, want)
	}
}
