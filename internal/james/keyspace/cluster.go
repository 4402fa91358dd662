// Package keyspace connects to the Cassandra keyspace of an Apache James
// server, works out which tables it holds, and declares how the rows of each
// table are deleted.
package keyspace

import (
	"cmp"
	"context"
	"crypto/tls"
	"regexp"
	"strings"
	"sync"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	connectTimeout   = 5 * time.Second
	statementTimeout = 12 * time.Second // above Cassandra's own limits, so that its error arrives first
	reconnectEvery   = 2 * time.Second
	// layoutLifetime bounds how long an upgrade of James goes unnoticed.
	layoutLifetime = 10 * time.Second
)

// DefaultRate is a small share of what one node can do.
const DefaultRate = 5000

var keyspaceName = regexp.MustCompile(`^\w{1,48}$`)

// Config says how to reach a keyspace.
type Config struct {
	Hosts    []string // host or host:port
	Keyspace string

	Username string
	Password string

	// TLS encrypts connections and verifies the nodes. Naming a file implies it.
	TLS      bool
	CAFile   string
	CertFile string
	KeyFile  string

	// Consistency is QUORUM (the default, as in James), LOCAL_QUORUM,
	// EACH_QUORUM or ALL. The serial level follows from it.
	Consistency string
	// Datacenter is the one whose nodes are asked first.
	Datacenter string

	// Rate bounds the statements a second of all background sessions together.
	// One that touches several partitions counts once for each. Zero means no bound.
	Rate int
}

// A Cluster hands out sessions. It connects on first use, so a program can
// start while Cassandra is down. It is safe for concurrent use.
type Cluster struct {
	config  Config
	level   gocql.Consistency
	serial  gocql.Consistency
	tls     *tls.Config   // nil without encryption
	limiter *rate.Limiter // nil without a rate
	opening singleflight.Group

	mu        sync.Mutex
	driver    *gocql.Session
	layout    *Layout
	detected  time.Time
	intercept Interceptor
	closed    bool
}

// New checks the configuration. It does not connect.
func New(config Config) (*Cluster, error) {
	var hosts []string
	for _, host := range config.Hosts {
		if host = strings.TrimSpace(host); host != "" {
			hosts = append(hosts, host)
		}
	}
	config.Hosts = hosts
	// James leaves the name unquoted, so Cassandra keeps it in lower case.
	config.Keyspace = strings.ToLower(strings.TrimSpace(config.Keyspace))
	switch {
	case len(hosts) == 0:
		return nil, problem.Invalid.Errorf("no Cassandra host is given")
	case !keyspaceName.MatchString(config.Keyspace):
		return nil, problem.Invalid.Errorf("%q is not a keyspace name: use up to 48 letters, digits and underscores", config.Keyspace)
	case config.Rate < 0:
		return nil, problem.Invalid.Errorf("the Cassandra rate is %d: give statements a second, or 0 for no limit", config.Rate)
	case config.Password != "" && config.Username == "":
		return nil, problem.Invalid.Errorf("a Cassandra password is given without a user name")
	}

	c := &Cluster{config: config, serial: gocql.Serial}
	var err error
	if c.tls, err = config.encryption(); err != nil {
		return nil, err
	}
	if config.Rate > 0 {
		c.limiter = rate.NewLimiter(rate.Limit(config.Rate), max(1, config.Rate/10))
	}
	switch cmp.Or(strings.ToUpper(strings.TrimSpace(config.Consistency)), "QUORUM") {
	case "QUORUM":
		c.level = gocql.Quorum
	case "EACH_QUORUM":
		c.level = gocql.EachQuorum
	case "ALL":
		c.level = gocql.All
	case "LOCAL_QUORUM":
		if config.Datacenter == "" {
			return nil, problem.Invalid.Errorf("LOCAL_QUORUM needs the name of the datacenter that James uses")
		}
		c.level, c.serial = gocql.LocalQuorum, gocql.LocalSerial
	default:
		return nil, problem.Invalid.Errorf("consistency %q is not one of QUORUM, LOCAL_QUORUM, EACH_QUORUM and ALL: "+
			"a weaker read could miss a reference to live mail", config.Consistency)
	}
	return c, nil
}

// Intercept routes every statement of later sessions through i. Tests inject
// faults with it. Nil ends the interception.
func (c *Cluster) Intercept(i Interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = i
}

// Session returns a session for one request or job. The error is of kind
// [problem.Unavailable] when Cassandra is down or the layout is not known.
func (c *Cluster) Session(ctx context.Context) (*Session, error) {
	if s := c.current(); s != nil {
		return s, nil
	}
	// Callers share one attempt, and each may stop waiting for it.
	opened := c.opening.DoChan("", func() (any, error) { return nil, c.open(context.WithoutCancel(ctx)) })
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-opened:
		if result.Err != nil {
			return nil, result.Err
		}
		return c.Session(ctx)
	}
}

func (c *Cluster) current() *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || time.Since(c.detected) > layoutLifetime {
		return nil
	}
	return &Session{Layout: c.layout, cluster: c, driver: c.driver, intercept: c.intercept}
}

// open connects if need be, and reads the layout.
func (c *Cluster) open(ctx context.Context) error {
	driver, err := c.connection()
	if err != nil {
		return problem.Unavailable.Errorf("cannot open keyspace %s on Cassandra at %s: %w",
			c.config.Keyspace, strings.Join(c.config.Hosts, ","), err)
	}
	layout, err := detect(ctx, &Session{cluster: c, driver: driver}, c.config.Keyspace)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.layout, c.detected = layout, time.Now()
	return nil
}

func (c *Cluster) connection() (*gocql.Session, error) {
	c.mu.Lock()
	driver, closed := c.driver, c.closed
	c.mu.Unlock()
	if closed {
		return nil, gocql.ErrSessionClosed
	}
	if driver != nil {
		return driver, nil
	}
	driver, err := c.driverConfig().CreateSession()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		driver.Close()
		return nil, gocql.ErrSessionClosed
	}
	c.driver = driver
	return driver, nil
}

// driverConfig is built for each attempt: the driver refuses a host policy
// that an earlier session has used.
func (c *Cluster) driverConfig() *gocql.ClusterConfig {
	config := gocql.NewCluster(c.config.Hosts...)
	config.Keyspace = c.config.Keyspace
	config.ProtoVersion = 4 // spoken by Cassandra 3.11 to 5.0
	config.Consistency, config.SerialConsistency = c.level, c.serial
	config.ConnectTimeout, config.Timeout, config.ReconnectInterval = connectTimeout, statementTimeout, reconnectEvery
	config.Metadata.CacheMode = gocql.KeyspaceOnly
	// By default the driver delays each statement, to send it together with others.
	// Statements that depend on each other would each pay that delay.
	config.WriteCoalesceWaitTime = 0
	// SELECT * must notice a column that an upgrade has added.
	config.DisableSkipMetadata = true

	nodes := gocql.RoundRobinHostPolicy()
	if c.config.Datacenter != "" {
		nodes = gocql.DCAwareRoundRobinPolicy(c.config.Datacenter)
		if c.level == gocql.LocalQuorum {
			// A coordinator elsewhere would ask the quorum of its own datacenter.
			config.HostFilter = gocql.DataCenterHostFilter(c.config.Datacenter)
		}
	}
	config.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(nodes)

	if c.config.Username != "" {
		config.Authenticator = gocql.PasswordAuthenticator{Username: c.config.Username, Password: c.config.Password}
	}
	if c.tls != nil {
		config.SslOpts = &gocql.SslOptions{Config: c.tls, EnableHostVerification: true}
	}
	return config
}

// Close ends the connections. Sessions fail from then on.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.driver != nil {
		c.driver.Close()
	}
}
