// Reprieve makes a deletion reversible until a deadline, and complete after it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/reprieve-project/reprieve/internal/cli"
)

// version is set when a release is linked.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(cli.Main(ctx, version))
}
