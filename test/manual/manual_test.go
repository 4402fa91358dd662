// Package manual_test holds the manual to the source.
package manual_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/cli"
)

var update = flag.Bool("update", false, "write docs/cli.md")

const root = "../.."

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func pages(t *testing.T) []string {
	all, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	return append(all, root+"/README.md")
}

// common are the flags of every command that talks to a server.
var common = []string{"server", "token", "ca-file", "json"}

func flagsOf(cmd *cobra.Command, shared bool) string {
	chosen, remote := pflag.NewFlagSet("", pflag.PanicOnError), cmd.Flags().Lookup("server") != nil
	chosen.SortFlags = false
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if shared == (remote && slices.Contains(common, f.Name)) {
			chosen.AddFlag(f)
		}
	})
	if !chosen.HasFlags() {
		return ""
	}
	return "\n```\n" + regexp.MustCompile(`(?m)^  `).ReplaceAllString(chosen.FlagUsages(), "") + "```\n"
}

func describe(cmd *cobra.Command) (text string) {
	for _, c := range cmd.Commands() {
		about := c.Long
		if about == "" {
			about = c.Short + "."
		}
		if !c.HasSubCommands() || c.Long != "" || c.HasFlags() {
			text += fmt.Sprintf("\n## `%s %s`\n\n%s\n%s", cmd.CommandPath(), c.Use, about, flagsOf(c, false))
		}
		text += describe(c)
	}
	return text
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	commands := cli.Root("")
	list, _, err := commands.Find([]string{"list"})
	require.NoError(t, err)
	page := "# Commands\n\n<!-- Written by: go test ./test/manual -update -->\n\n" +
		"Each flag has a variable: `--server` is `REPRIEVE_SERVER`. Commands that talk to a server also take:\n" + flagsOf(list, true) + describe(commands)
	if *update {
		require.NoError(t, os.WriteFile(root+"/docs/cli.md", []byte(page), 0o600))
	}
	assert.Equal(t, page, read(t, root+"/docs/cli.md"), "run: go test ./test/manual -update")
}

func TestLinksLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range pages(t) {
		for _, link := range links.FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if assert.FileExists(t, target, page) && link[2] != "" {
				assert.Regexp(t, `(?mi)^#+ `+strings.ReplaceAll(link[2], "-", ",?[ -]")+`$`, strings.ReplaceAll(read(t, target), "'", ""), "%s: %s", page, link[0])
			}
		}
	}
}

func TestNamedTestsExist(t *testing.T) {
	var source strings.Builder
	require.NoError(t, filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(file, "_test.go") {
			source.WriteString(read(t, file))
		}
		return err
	}))
	for _, page := range pages(t) {
		for _, name := range regexp.MustCompile("`((?:Test|Benchmark)[A-Z]\\w+)`").FindAllStringSubmatch(read(t, page), -1) {
			assert.True(t, strings.Contains(source.String(), "func "+name[1]+"("), "%s names %s", page, name[1])
		}
	}
}
