package cli

import (
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// cassandraFlags say how to reach James's keyspace.
func cassandraFlags(f *pflag.FlagSet, c *keyspace.Config) {
	f.StringSliceVar(&c.Hosts, "cassandra", nil, "the `hosts` of James's Cassandra, as HOST[:PORT],…")
	f.StringVar(&c.Keyspace, "keyspace", "", "the `name` of James's keyspace")
	f.StringVar(&c.Username, "cassandra-user", "", "the `role` to log in as")
	f.StringVar(&c.Password, "cassandra-password", "", "its `password`; REPRIEVE_CASSANDRA_PASSWORD keeps it out of the process list")
	f.BoolVar(&c.TLS, "cassandra-tls", false, "encrypt the connections to Cassandra, and verify its nodes")
	f.StringVar(&c.CAFile, "cassandra-ca", "", "a PEM `file` of the authorities that sign the nodes; implies --cassandra-tls")
	f.StringVar(&c.CertFile, "cassandra-cert", "", "a PEM `file` with a client certificate; implies --cassandra-tls")
	f.StringVar(&c.KeyFile, "cassandra-key", "", "a PEM `file` with that certificate's key")
	f.StringVar(&c.Consistency, "cassandra-consistency", "QUORUM", "James's consistency `level`: QUORUM, LOCAL_QUORUM, EACH_QUORUM or ALL")
	f.StringVar(&c.Datacenter, "cassandra-datacenter", "", "the `datacenter` whose nodes are asked; LOCAL_QUORUM needs it")
	f.IntVar(&c.Rate, "cassandra-rate", keyspace.DefaultRate, "how many `partitions` background work may read or write a second; 0 is no limit")
}

// jamesFlags say how James is set up.
func jamesFlags(f *pflag.FlagSet, c *james.Config) {
	c.Settle = james.DefaultSettle
	f.StringVar(&c.Delimiter, "mail-delimiter", ".", "the `character` between the levels of a mailbox's name in James")
	f.Int64Var(&c.UIDIncrement, "mail-uid-increment", 0, "the `value` of James's uid.modseq.increment")
	f.Var((*timeparse.Duration)(&c.Settle), "mail-settle", "how long a purge waits after a deletion, for James's commands in flight")
}
