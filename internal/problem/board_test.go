package problem_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/problem"
)

func TestANoticeLastsAsLongAsItsCause(t *testing.T) {
	var b problem.Board
	first := time.Unix(100, 0)
	b.Report("mark", "warehouse", errors.New("full"), first)
	b.Report("mark", "warehouse", errors.New("still full"), first.Add(time.Hour))
	b.Report("mark", "keyspace", nil, first)
	assert.Equal(t, []problem.Notice{{Part: "mark", Message: "still full", Since: first}}, b.Notices(t.Context()))

	b.Report("mark", "warehouse", nil, first)
	assert.Empty(t, b.Notices(t.Context()))
	assert.Equal(t, []string{"mark"}, b.Parts())
}

func TestAWatchThatFailsIsANotice(t *testing.T) {
	var b problem.Board
	b.Watch("storage", func(context.Context) ([]problem.Notice, error) { return []problem.Notice{{Message: "slow"}}, nil })
	b.Watch("purge", func(context.Context) ([]problem.Notice, error) { return nil, errors.New("password hunter2") })
	assert.Equal(t, []problem.Notice{
		{Part: "purge", Message: "the state of this part could not be read just now"},
		{Part: "storage", Message: "slow"},
	}, b.Notices(t.Context()))
}
