package sweep_test

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const (
	perMailbox = 1000
	deadEvery  = 10
)

// BenchmarkMillionMessages reports the time that the program takes to check
// 1,000,000 messages against the time for 100,000, and its peak resident memory.
// One mailbox in ten is dead.
func BenchmarkMillionMessages(b *testing.B) {
	var small, large cost
	for b.Loop() {
		k := jamestest.Open(b, "3.9")
		grow(b, k, 0, 100_000)
		measureCheck(b, k, 100_000) // lets Cassandra compile its code
		small = measureCheck(b, k, 100_000)
		grow(b, k, 100_000, 1_000_000)
		large = measureCheck(b, k, 1_000_000)
	}
	b.ReportMetric(float64(large.wall.Nanoseconds()), "ns/op")
	b.ReportMetric(large.wall.Seconds()/small.wall.Seconds(), "times-100k")
	b.ReportMetric(large.cpu.Seconds()/small.cpu.Seconds(), "cpu-times-100k")
	b.ReportMetric(large.peakMegabytes, "peak-MB")
}

// grow adds messages, and waits until Cassandra has digested them.
func grow(b *testing.B, k *jamestest.Keyspace, from, to int) {
	start := time.Now()
	for i := from / perMailbox; i < to/perMailbox; i++ {
		m := k.CreateOldMailbox(jamestest.NewUser(), "INBOX", old)
		k.Bulk(m, perMailbox)
		if i%deadEvery == 0 {
			k.Unlink(m)
		}
	}
	for len(k.Query("SELECT kind FROM system_views.sstable_tasks")) > 0 {
		time.Sleep(time.Second)
	}
	b.Logf("loaded %d messages in %s", to-from, time.Since(start).Round(time.Second))
}

type cost struct {
	wall, cpu     time.Duration
	peakMegabytes float64
}

func measureCheck(b *testing.B, k *jamestest.Keyspace, messages int) (c cost) {
	var stdout, stderr bytes.Buffer
	cmd := servertest.Command(b, nil, append([]string{"mail", "check"}, connection(k, "--cassandra-rate", "0", "--json")...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	require.NoError(b, cmd.Start())
	// The peak in the child's resource usage would include this process's own.
	for peak := 1.0; peak > 0; time.Sleep(20 * time.Millisecond) {
		peak = testserver.Megabytes(cmd.Process.Pid, "VmHWM")
		c.peakMegabytes = max(c.peakMegabytes, peak)
	}
	require.ErrorAs(b, cmd.Wait(), new(*exec.ExitError))
	c.wall, c.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	require.Equal(b, 1, cmd.ProcessState.ExitCode(), stderr.String())

	report := servertest.Decode[survey.Report](b, stdout.String())
	require.EqualValues(b, messages/deadEvery, byTable(report.Dangling)["messagev3"])
	require.EqualValues(b, messages-messages/deadEvery, report.Messages)
	require.Empty(b, report.Damaged)
	b.Logf("checked %d messages (%d rows) in %s, with %s of its own CPU and %.0f MB", messages, report.RowsScanned, c.wall, c.cpu, c.peakMegabytes)
	return c
}
