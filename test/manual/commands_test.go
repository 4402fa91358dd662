package manual_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/cli"
)

// A command starts a line, a code span or a substitution, and ends with it, or where the shell takes over.
var shownCommand = regexp.MustCompile("(?m)(?:^ *(?:\\$ )?|`|\\$\\()reprieve ([a-z][^`#|&;>$)\n]*)")

func TestCommandsThatTheManualShowsExist(t *testing.T) {
	shown := 0
	for _, page := range pages(t) {
		for _, match := range shownCommand.FindAllStringSubmatch(strings.ReplaceAll(read(t, page), "\\\n", " "), -1) {
			shown++
			cmd, rest, err := cli.Root("").Find(strings.Fields(match[1]))
			if err == nil && len(rest) > 0 && cmd.HasSubCommands() && !strings.HasPrefix(rest[0], "-") && !strings.Contains(cmd.Use, " ") {
				assert.Fail(t, "no such command", "%s: %s", page, match[0])
			}
			// Cobra adds these two when it runs.
			if name := strings.Fields(match[1])[0]; name == "help" || name == "completion" || !assert.NoError(t, err, "%s: %s", page, match[0]) {
				continue
			}
			cmd.InitDefaultHelpFlag()
			for _, word := range rest {
				if flag, isFlag := strings.CutPrefix(strings.Trim(word, "[]"), "--"); isFlag {
					flag, _, _ = strings.Cut(flag, "=")
					assert.NotNil(t, cmd.Flag(flag), "%s: %s has no --%s", page, cmd.CommandPath(), flag)
				}
			}
		}
	}
	require.Greater(t, shown, 50)
}
