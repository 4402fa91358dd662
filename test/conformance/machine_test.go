package conformance_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// Flags on the command line still override these.
func TestMain(m *testing.M) {
	checks := "12"
	if testserver.Full() {
		checks = "200"
	}
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", checks), flag.Set("rapid.steps", "80"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestAgainstTheModel(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		runs, succeeded := 0, map[string]int{}
		rapid.Check(t, func(t *rapid.T) {
			runs++
			scope, m := fmt.Sprint("run", runs), newModel(rapid.Bool().Draw(t, "yield"))
			r.names(map[bool]policy.Names{true: policy.Yield, false: policy.Reserve}[m.yield])
			var known []dropped
			do := func(t *rapid.T, op operation) {
				got, err := op.send(r.Server)
				require.NoError(t, err)
				if want := m.apply(op, got.id); got != want {
					t.Fatalf("%+v gave %+v, not %+v", op, got, want)
				}
				if got.id != "" {
					known = append(known, dropped{got.id, op.name})
				}
				if got.status < http.StatusMultipleChoices {
					succeeded[op.verb]++
				}
			}
			do(t, operation{verb: "create", name: scope + "_0", serial: "first"})
			serial := 0
			t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
				serial++
				op := rapid.Custom(func(t *rapid.T) operation {
					if n := evenly(t)(25); n < 3 {
						return operation{verb: []string{"expire", "work", "work"}[n]}
					}
					return drawAlone(evenly(t), scope, fmt.Sprint(serial), known)
				}).Draw(t, "operation")
				switch op.verb {
				case "expire":
					r.ahead.Add(int64(retention))
					m.expire()
				case "work":
					r.pass(time.Minute)
					r.pass(time.Minute)
					m.work()
				default:
					do(t, op)
				}
			}})
			for _, read := range m.survey(scope) {
				do(t, read)
			}
		})
		require.Len(t, succeeded, 14, "every verb succeeded at least once: %v", succeeded)
	})
}

// evenly draws numbers without rapid's taste for small ones, which would starve most verbs.
func evenly(t *rapid.T) func(int) int {
	return func(n int) int {
		v := 0
		for _, bit := range rapid.SliceOfN(rapid.Bool(), 10, 10).Draw(t, "choice") {
			if v *= 2; bit {
				v++
			}
		}
		return v % n
	}
}
