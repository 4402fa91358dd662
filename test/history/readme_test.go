package history_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// TestTheWorstDay runs the README's commands as they are written, but for the time.
func TestTheWorstDay(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(readme), "\n## The worst day\n")
	section, _, _ = strings.Cut(section, "\n## ")
	commands := regexp.MustCompile(`(?m)^reprieve ((?:history|rewind) [^#\n]*)`).FindAllStringSubmatch(section, -1)
	require.Len(t, commands, 2)

	ops := lake{servertest.StartWithTokens(t, servertest.Options{}), t}
	etl := lake{ops.As(ops.NewToken("etl", "writer")), t}
	etl.CreateNamespace("sales")
	etl.create("sales.orders", "", 1_204_331)
	etl.create("sales.customers", "", 5120)
	etl.create("sales.refunds", "", 310)
	before := []document{etl.load("sales.orders"), etl.load("sales.customers"), etl.load("sales.refunds")}
	nine := instant()
	etl.write("sales.orders", "overwrite", 0)
	etl.commit("sales.customers", before[1].dropColumn())
	etl.Drop(route("sales.refunds"))
	run := func(command string, more ...string) string {
		return ops.CLI(append(strings.Fields(strings.ReplaceAll(command, "09:00", nine)), more...)...)
	}

	listed := strings.Join(strings.Fields(run(commands[0][1])), " ")
	shown := regexp.MustCompile(`(?m) (etl +sales\..*)$`).FindAllStringSubmatch(section, -1)
	require.Len(t, shown, 3)
	for _, line := range shown {
		assert.Contains(t, listed, strings.Join(strings.Fields(line[1]), " "))
	}
	out := run(commands[1][1], "--yes")
	t.Log(out)
	assert.Contains(t, out, "Rewound 3 ")
	for i, name := range []string{"sales.orders", "sales.customers", "sales.refunds"} {
		now := ops.load(name)
		assert.Equal(t, []any{before[i].UUID, before[i].head(), before[i].fields()}, []any{now.UUID, now.head(), now.fields()}, name)
	}
}
