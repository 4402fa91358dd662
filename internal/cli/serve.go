package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/server"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

const defaultListen = "127.0.0.1:8181"

func serveCommand() *cobra.Command {
	c := server.Config{Defaults: defaultTerms(), Retries: queue.DefaultRetries}
	var (
		level  slog.Level
		format string
	)
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the server", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if c.Retries.Attempts < 1 || c.Retries.Delay <= 0 {
				return errors.New("--retry-attempts and --retry-delay must be more than 0")
			}
			if c.Log, err = logger(cmd.ErrOrStderr(), format, level); err != nil {
				return err
			}
			c.Version = cmd.Root().Version
			s, err := server.Open(cmd.Context(), c)
			if err != nil {
				return err
			}
			defer s.Close()
			g := newGrid(cmd.OutOrStdout())
			g.row("Reprieve is ready.")
			g.row("  Iceberg catalog URI:", s.URL())
			g.row("  Console:", s.URL()+"/")
			g.row("  Warehouse:", string(s.Warehouse()))
			g.field("  Mail keyspace:", c.Mail.Cassandra.Keyspace)
			g.row("  Retention:", c.Defaults.Retention.String())
			g.row("  Authentication:", c.Auth.Methods.String())
			g.flush()
			return s.Run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&c.Listen, "listen", defaultListen, "the `address` to listen on")
	databaseFlags(f, &c.Database)
	f.StringVar(&c.Warehouse.Root, "warehouse", "", "where new tables go: a path, or a file:// or s3:// `URL` (default: warehouse in --data)")
	f.StringSliceVar(&c.Warehouse.Allowed, "allow-location", nil, "a further `root` under which tables may lie; repeatable")
	s3Flags(f, &c.Warehouse.S3)
	s3AccessFlags(f, &c.S3Access)
	cassandraFlags(f, &c.Mail.Cassandra)
	jamesFlags(f, &c.Mail.James)
	sweepFlags(f, &c.Sweep)
	f.Var(&c.Defaults.Retention, "retention", "how long a deletion can be restored; 0 purges at once")
	c.HistoryRetention = timeparse.Duration(history.DefaultRetention)
	f.Var(&c.HistoryRetention, "history-retention", "how long the history lists a change; one that can still be undone stays for longer")
	termFlags(f, &c.Defaults.Names, &c.Defaults.Settings)
	f.BoolVar(&c.PurgeVersions, "purge-versions", false, "in a versioned bucket, have purges remove old versions and delete markers too")
	webhookFlags(f, &c.Webhooks)
	f.IntVar(&c.Retries.Attempts, "retry-attempts", c.Retries.Attempts, "the `number` of failures without progress that make a purge or a webhook a dead letter")
	f.Var((*timeparse.Duration)(&c.Retries.Delay), "retry-delay", "the wait after a first failure; it doubles each time, up to 5m")
	accessFlags(f, &c)
	f.TextVar(&level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	f.StringVar(&format, "log-format", "text", "the `format` of the log: text or json")
	return cmd
}

func databaseFlags(f *pflag.FlagSet, d *server.Database) {
	f.StringVar(&d.Data, "data", "reprieve-data", "the `folder` of the embedded database and the default warehouse")
	f.StringVar(&d.URL, "db", "", "the database's `URL`: sqlite:PATH, postgres://…, mysql://… or h2://… (default: reprieve.db in --data)")
}

func s3Flags(f *pflag.FlagSet, c *storage.S3Config) {
	f.StringVar(&c.Endpoint, "s3-endpoint", "", "the `URL` of an S3 service other than AWS")
	f.StringVar(&c.Region, "s3-region", "", "the S3 `region` (default: as the AWS SDK finds it)")
	f.BoolVar(&c.PathStyle, "s3-path-style", false, "put the bucket in the path of S3 requests, not in the host")
	f.StringVar(&c.SSE, "s3-sse", "", "the `encryption` that writes to S3 ask for: AES256, aws:kms or aws:kms:dsse (default: the bucket's)")
	f.StringVar(&c.SSEKey, "s3-sse-key", "", "the id or ARN of the KMS `key` for --s3-sse")
}

func s3AccessFlags(f *pflag.FlagSet, c *storage.AccessConfig) {
	f.TextVar(&c.Access, "s3-access", storage.Own, "whether clients have their own S3 keys, get short-lived ones, or have each request signed: `own|vend|sign`")
	f.StringVar(&c.Role, "s3-role", "", "the `ARN` of the role whose keys are vended")
	f.StringVar(&c.STSEndpoint, "s3-sts-endpoint", "", "the `URL` of the STS service that makes vended keys (default: --s3-endpoint, or AWS's)")
}

func logger(w io.Writer, format string, level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(strings.TrimSpace(format)) {
	case "text":
		return slog.New(web.WithRequestIDs(slog.NewTextHandler(w, options))), nil
	case "json":
		return slog.New(web.WithRequestIDs(slog.NewJSONHandler(w, options))), nil
	}
	return nil, fmt.Errorf("--log-format is text or json, not %q", format)
}
