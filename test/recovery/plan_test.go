package recovery_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func TestAPlanSaysWhatWillHappen(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--names", "yield", "--safety-copies", "off"}})
	s.CreateNamespace("sales")
	s.CreateFilled("sales", "taken", 100)
	taken := drop(s, "sales", "taken")
	s.CreateFilled("sales", "taken", 1)
	files := s.CreateFilled("sales", "lost", 5).Of("data files")
	lost := drop(s, "sales", "lost")
	dropNew(s, "sales", "whole")
	for _, file := range files {
		require.NoError(t, os.Remove(testtable.Path(file)))
	}

	plan := s.Try("restore", "--namespace", "sales", "--dry-run")
	assert.Equal(t, 1, plan.Status)
	assert.Regexp(t, `sales.taken +100 +100 KiB.*would fail +sales.taken is the name of a live table`, plan.Stdout)
	assert.Regexp(t, `sales.lost .*would fail .*all 2 of its data files are missing`, plan.Stdout)
	assert.Regexp(t, `sales.whole .*planned`, plan.Stdout)
	assert.Regexp(t, `(?s)--replace.*--force`, plan.Stderr)
	assert.Contains(t, s.CLI("restore", "--namespace", "sales", "--dry-run", "--replace", "--force"), "drops the live table sales.taken (1 row, 1.0 KiB)")
	assert.Contains(t, s.CLI("restore", taken, "--dry-run", "--as", "other"), "comes back as sales.other")
	assert.Contains(t, s.Try("restore", taken, "--dry-run", "--into", "none").Stdout, "there is no namespace none")
	assert.Len(t, strings.Fields(s.CLI("list", "-q", "--state", "deleted")), 3)

	assert.Contains(t, s.Try("restore", "--namespace", "sales", "--yes", "--replace").Stdout, "Restored 2.")
	assert.Equal(t, ledger.Deleted, s.Deletion(lost).State)
	// The table that was replaced is now all that this filter picks.
	since := s.Deletion(string(s.Deletion(taken).Restoration.Replaced)).DeletedAt.Format(time.RFC3339Nano)
	assert.Contains(t, s.CLI("restore", "--since", since, "--yes", "--replace"), "Restored 0.")
}

func TestANamespaceSaysThatItComesBackEmpty(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--names", "yield"}})
	s.CreateNamespace("sales")
	orders := dropNew(s, "sales", "orders")
	namespace := s.Drop("/v1/namespaces/sales")
	assert.Contains(t, s.Try("restore", orders, "--dry-run").Stdout, "would fail")
	assert.Contains(t, s.CLI("restore", namespace, "--dry-run"), "leaves out 1 deletion inside it")
	assert.Contains(t, s.CLI("restore", namespace), "came back empty, without the 1 deletion in it")

	s.Drop("/v1/namespaces/sales")
	s.CreateNamespace("sales")
	s.CreateTable("sales", "new")
	assert.Regexp(t, `(?s)would fail +namespace sales has been created again.*--into`, s.Try("restore", "--namespace", "sales", "--replace", "--dry-run").String())
	assert.Contains(t, s.CLI("restore", "--namespace", "sales", "--into", "sales", "--yes"), "Restored 1.")
}
