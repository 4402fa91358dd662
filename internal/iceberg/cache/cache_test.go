package cache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/iceberg/cache"
)

func TestCacheKeepsTheLatestThatFit(t *testing.T) {
	c := cache.New(10, func(v int) int { return max(v, 5) })
	held := func() (values []int) {
		for _, name := range []string{"a1", "a2", "b1", "c1"} {
			if v, ok := c.Get(name[:1], name[1:]); ok {
				values = append(values, v)
			}
		}
		return values
	}
	c.Put("a", "1", 1)
	c.Put("b", "1", 2)
	c.Put("a", "2", 3)
	assert.Equal(t, []int{3, 2}, held())
	c.Put("c", "1", 4)
	assert.Equal(t, []int{2, 4}, held())
	c.Remove("b")
	assert.Equal(t, []int{4}, held())
	c.Put("a", "1", 11)
	assert.Empty(t, held())
}
