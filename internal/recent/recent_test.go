package recent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/recent"
)

func TestCacheKeepsTheLatestThatFit(t *testing.T) {
	c := recent.New[int](10)
	held := func() (values []int) {
		for _, name := range []string{"a1", "a2", "b1", "c1"} {
			if v, ok := c.Get(name[:1], name[1:]); ok {
				values = append(values, v)
			}
		}
		return values
	}
	c.Put("a", "1", 1, 5)
	c.Put("b", "1", 2, 5)
	c.Put("a", "2", 3, 5)
	assert.Equal(t, []int{3, 2}, held())
	c.Put("c", "1", 4, 5)
	assert.Equal(t, []int{2, 4}, held())
	c.Forget("b")
	assert.Equal(t, []int{4}, held())
	c.Put("a", "1", 5, 11)
	assert.Empty(t, held())
}
