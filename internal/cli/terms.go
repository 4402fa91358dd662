package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
)

var settingHelp = map[string]string{
	catalog.PurgeFiles:       "when a purge removes a table's files: `requested|always`",
	catalog.ClientGC:         "whether clients are told that they may delete files: `allow|deny`",
	catalog.SafetyCopies:     "whether local files get hard links, by which a client's deletes are undone: `on|off`",
	catalog.ExpireSnapshots:  "expire snapshots at this age, and vacuum their files after the retention: a `duration`, or off",
	catalog.Protect:          "whether a drop, a rename and a replace are refused, whoever asks: `on|off`",
	catalog.RenamedRetention: "whether a table that a writer renames to a matching name keeps the retention of its old one: `keep|waive`",
}

// termFlags adds a flag for each term but the retention, and returns their names.
func termFlags(f *pflag.FlagSet, names *policy.Names, settings *policy.Settings) []string {
	f.TextVar(names, "names", *names, "what becomes of a deleted entity's name: `reserve|yield`")
	flags := []string{"names"}
	for _, s := range catalog.Settings {
		flag := strings.ReplaceAll(s.Name, "_", "-")
		f.Var(settingFlag{s, settings}, flag, settingHelp[s.Name])
		flags = append(flags, flag)
	}
	return flags
}

type settingFlag struct {
	policy.Setting
	values *policy.Settings
}

func (s settingFlag) Type() string { return "string" }

func (s settingFlag) String() string {
	if s.values == nil {
		return ""
	}
	return (*s.values)[s.Name]
}

func (s settingFlag) Set(typed string) error {
	value, err := s.Parse(typed)
	if err == nil {
		*s.values = s.values.With(policy.Settings{s.Name: value})
	}
	return err
}

// defaultTerms returns the terms of a server that is told nothing.
func defaultTerms() policy.Terms {
	terms := policy.Default
	for _, s := range catalog.Settings {
		terms.Settings = terms.Settings.With(policy.Settings{s.Name: s.Default})
	}
	return terms
}

// withSettings returns cells, followed by what cell gives for each setting.
func withSettings(cell func(name string) string, cells ...string) []string {
	cells = slices.Clip(cells)
	for _, s := range catalog.Settings {
		cells = append(cells, cell(s.Name))
	}
	return cells
}
