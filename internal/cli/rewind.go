package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/history/rewind"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

func rewindCommand() *cobra.Command {
	var (
		req           rewind.Request
		namespace, as string
		yes           bool
	)
	cmd := &cobra.Command{
		Use: "rewind [TABLE]", Short: "Take a table, a view or a namespace back to how it was", Args: cobra.MaximumNArgs(1),
		Long: "Take a table, a view or a namespace back to how it was at a time, or just before a change.\n\n" +
			"It shows its plan, and asks. A rewind destroys nothing, and can itself be rewound.",
		Example: "  reprieve rewind sales.orders --to 15m\n  reprieve rewind --namespace sales --to 09:00\n" +
			"  reprieve rewind sales.orders --before CHANGE_ID --as orders_before",
	}
	remote(cmd, func(c *client, args []string) (err error) {
		if err := refuseEmpty(cmd.Flags(), "namespace", "to", "before", "as"); err != nil {
			return err
		}
		p, err := tableOrNamespace(cmd, args, namespace)
		if err != nil {
			return err
		}
		if req.Namespace, req.Name = p.Namespace, p.Name; (req.To == "") == (req.Before == "") {
			return errors.New("give either --to TIME or --before CHANGE_ID; reprieve history lists the changes")
		}
		if req.To, err = pastTime("to", req.To); err != nil {
			return err
		}
		if as != "" {
			levels, err := ledger.ParseLevels(as)
			if err != nil {
				return err
			}
			req.As = &ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}
		}
		var plan rewind.Plan
		if yes || req.DryRun {
			plan, err = c.rewind(req)
		} else {
			plan, err = c.rewindIfAgreed(req, bufio.NewReader(cmd.InOrStdin()), cmd.ErrOrStderr())
		}
		if err != nil {
			return err
		}
		return emit(c, plan, func(w io.Writer, plan rewind.Plan) {
			if yes || !plan.Applied {
				printPlanOfRewind(w, plan)
			}
			printOutcomeOfRewind(w, plan, req)
		})
	})
	f := cmd.Flags()
	f.StringVar(&namespace, "namespace", "", "rewind this `namespace` and all that is in it, in one transaction")
	f.StringVar(&req.To, "to", "", "the `time` to go back to: 15m, 09:00, \"yesterday 17:00\" or 2026-03-01T14:30:00Z")
	f.StringVar(&req.Before, "before", "", "go back to just before the change with this `id`")
	f.StringVar(&as, "as", "", "leave the table alone, and give its old state this new `name`; no data is copied")
	f.BoolVar(&req.DryRun, "dry-run", false, "show the plan, and change nothing")
	f.BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// rewind hears out a rewind that has been sent, so that what is printed is true.
func (c client) rewind(req rewind.Request) (rewind.Plan, error) {
	if !req.DryRun {
		c.ctx = context.WithoutCancel(c.ctx)
	}
	return call[rewind.Plan](&c, http.MethodPost, "/api/v1/rewind", req)
}

// rewindIfAgreed carries out only a plan that it has shown, and asks again if that has changed meanwhile.
func (c *client) rewindIfAgreed(req rewind.Request, in *bufio.Reader, side io.Writer) (rewind.Plan, error) {
	for {
		req.DryRun, req.Token = true, ""
		plan, err := c.rewind(req)
		if err != nil || plan.Changes() == 0 {
			return plan, err
		}
		if req.To != "" { // 15m must not slide while somebody reads
			req.To = plan.To.Format(time.RFC3339Nano)
		}
		printPlanOfRewind(side, plan)
		if err := ask(c.ctx, in, side, "Rewind as planned", "nothing was rewound"); err != nil {
			return plan, err
		}
		req.DryRun, req.Token = false, plan.Token
		plan, err = c.rewind(req)
		if refusal, ok := errors.AsType[*web.Error](err); !ok || refusal.Code != http.StatusPreconditionFailed {
			return plan, err
		}
		say(side, "Something has changed since that plan was made, and nothing was rewound. This is the new plan.")
	}
}

func printPlanOfRewind(w io.Writer, plan rewind.Plan) {
	say(w, "Back to %s.", moment(plan.To))
	for _, s := range plan.Steps {
		say(w, "")
		say(w, "%s %s %s: %s", strings.ReplaceAll(string(s.Action), "_", " "), s.EntityType, s.Dotted(), s.Summary)
		g := newGrid(w)
		g.field("  Rows", history.Rows(s.RowsNow, s.RowsAfter))
		if slices.Equal(s.ColumnsNow, s.ColumnsAfter) {
			g.field("  Columns", someColumns(s.ColumnsNow))
		} else {
			g.field("  Columns now", someColumns(s.ColumnsNow))
			g.field("  Columns afterwards", someColumns(s.ColumnsAfter))
		}
		for i, c := range s.Undone {
			g.row(map[bool]string{true: "  Undoes"}[i == 0], fmt.Sprintf("%s by %s: %s", timestamp(c.At), c.Actor, c.Summary))
		}
		if more := s.UndoneCount - len(s.Undone); more > 0 {
			g.row("", fmt.Sprintf("and %s; all were made by %s", ledger.Counted(more, "earlier change"), strings.Join(s.Authors, ", ")))
		}
		if s.Recovered > 0 {
			g.row("  Brings back", countOf(s.Recovered, "file")+" that a client has deleted")
		}
		for _, note := range s.Notes {
			g.row("  Note", note)
		}
		g.flush()
	}
	say(w, "")
}

func someColumns(columns []string) string {
	const shown = 30
	if len(columns) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(columns[:shown], ", "), len(columns)-shown)
	}
	return strings.Join(columns, ", ")
}

func printOutcomeOfRewind(w io.Writer, plan rewind.Plan, req rewind.Request) {
	left := len(plan.Steps) - plan.Changes()
	switch {
	case plan.Changes() == 0 && left == 0:
		say(w, "Nothing to rewind: it is as it was then.")
	case plan.Changes() == 0:
		say(w, "Nothing can be rewound.")
	case !plan.Applied:
		say(w, "Nothing was changed. Without --dry-run, %d would be rewound.", plan.Changes())
	case req.As != nil:
		say(w, "Created %s, as %s was at %s.", plan.Steps[0].Becomes.Dotted(), plan.Steps[0].Dotted(), timestamp(plan.To))
	default:
		say(w, "Rewound %d to %s. To undo that, find it in reprieve history, and rewind to before it.", plan.Changes(), timestamp(plan.To))
	}
	var recovered int64
	for _, s := range plan.Steps {
		recovered += s.Recovered
	}
	if plan.Applied && recovered > 0 {
		say(w, "Brought back %s that a client had deleted.", countOf(recovered, "file"))
	}
	if left > 0 {
		say(w, "Left out: %d.", left)
	}
}
