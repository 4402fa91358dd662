package release_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// A flag is what a script relies on. Its description is free to change.
type flag struct {
	shorthand  string
	takesValue bool
	choices    []string
	byDefault  string
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +(?:-(\w), )?--([\w-]+)(?: (\S+))?  +.*?(?:\(default ([^()]*)\))?$`)
	commandLine = regexp.MustCompile(`(?m)^([a-z][\w-]*)\t`)
)

// flagsOf reads a command's flags from its help.
func flagsOf(t *testing.T, program servertest.Options, command []string) map[string]flag {
	t.Helper()
	flags := map[string]flag{}
	for _, m := range flagLine.FindAllStringSubmatch(program.Run(t, slices.Concat(command, []string{"--help"})...).Stdout, -1) {
		f := flag{shorthand: m[1], takesValue: m[3] != "", byDefault: strings.Trim(m[4], `"`)}
		if strings.Contains(m[3], "|") {
			f.choices = strings.Split(m[3], "|")
		}
		flags[m[2]] = f
	}
	require.Contains(t, flags, "help", "the help of %q", command)
	return flags
}

// subcommandsOf asks for them as a shell's completion does.
func subcommandsOf(t *testing.T, program servertest.Options, command []string) (names []string) {
	t.Helper()
	help := program.Run(t, slices.Concat(command, []string{"--help"})...).Stdout
	// Any other command would ask a server for the values of its arguments.
	if !strings.Contains(help, "[command]") {
		return nil
	}
	for _, m := range commandLine.FindAllStringSubmatch(program.Run(t, slices.Concat([]string{"__complete"}, command, []string{""})...).Stdout, -1) {
		names = append(names, m[1])
	}
	require.NotEmpty(t, names, "the commands under %q", command)
	return names
}

func TestReleasedCommandsAndFlagsAreStillThere(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		released, today := servertest.Options{Binary: r.binary}, servertest.Options{}
		require.Equal(t, flag{takesValue: true, byDefault: "14d"}, flagsOf(t, released, []string{"serve"})["retention"], "the help is not understood")

		var compare func(command []string)
		compare = func(command []string) {
			flags := flagsOf(t, today, command)
			for name, was := range flagsOf(t, released, command) {
				what := strings.Join(slices.Concat([]string{"reprieve"}, command, []string{"--" + name}), " ")
				is, found := flags[name]
				if !assert.True(t, found, "%s is gone", what) {
					continue
				}
				assert.Equal(t, was.byDefault, is.byDefault, "the default of %s", what)
				assert.Equal(t, was.takesValue, is.takesValue, "whether %s takes a value", what)
				assert.Subset(t, is.choices, was.choices, "the choices of %s", what)
				assert.True(t, was.shorthand == "" || was.shorthand == is.shorthand, "%s has lost -%s", what, was.shorthand)
			}
			if names := subcommandsOf(t, released, command); names != nil {
				present := subcommandsOf(t, today, command)
				for _, name := range names {
					if assert.Contains(t, present, name, "a command under %q is gone", command) && name != "help" {
						compare(slices.Concat(command, []string{name}))
					}
				}
			}
		}
		compare(nil)
	})
}

// These are the routes that the OpenAPI document leaves out.
func TestReleasedRoutesAndMetricsAreStillThere(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		type surface struct{ endpoints, metrics []string }
		observe := func(binary string) surface {
			s := servertest.StartWithTokens(t, servertest.Options{Binary: binary})
			s.CreateNamespace("sales")
			page := "/console/deletions/" + s.Drop("/v1/namespaces/sales")
			for _, path := range []string{"/", page, page + "/plan", page + "/recoverability", page + "/purge", "/healthz", "/readyz", "/api/v1/openapi.yaml"} {
				s.Expect(http.StatusOK, http.MethodGet, path, "")
			}
			s.As("").Expect(http.StatusOK, http.MethodPost, "/v1/oauth/tokens", "grant_type=client_credentials&client_id=ops&client_secret="+s.Token,
				"Content-Type", "application/x-www-form-urlencoded")
			config := servertest.Decode[struct{ Endpoints []string }](t, get(s, "/v1/config"))
			return surface{config.Endpoints, series(get(s, "/metrics"))}
		}
		released, today := observe(r.binary), observe("")
		require.Contains(t, released.endpoints, "DELETE /v1/{prefix}/namespaces/{namespace}/tables/{table}")
		require.Subset(t, released.metrics, []string{"# TYPE reprieve_paused gauge", `reprieve_deletions state="PURGED"`})
		assert.Subset(t, today.endpoints, released.endpoints)
		assert.Subset(t, today.metrics, released.metrics)
	})
}

var label = regexp.MustCompile(`\w+="[^"]*"`)

// series lists each metric's type and each of its labels, apart from those that come from Go's runtime or name the version.
func series(scrape string) (facts []string) {
	for line := range strings.Lines(scrape) {
		switch {
		case strings.Contains(line, "reprieve_go_") || strings.Contains(line, "reprieve_process_"):
		case strings.HasPrefix(line, "# TYPE "):
			facts = append(facts, strings.TrimSpace(line))
		case strings.HasPrefix(line, "reprieve_"):
			name, labels, _ := strings.Cut(line, "{")
			for _, l := range label.FindAllString(labels, -1) {
				// A request is counted after it is answered, so a scrape may lack the latest route.
				if key, _, _ := strings.Cut(l, "="); key == "version" || key == "route" {
					l = key
				}
				facts = append(facts, name+" "+l)
			}
		}
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}
