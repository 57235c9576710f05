package evict

import (
	"math/rand/v2"
	"slices"

	"github.com/kermes-db/kermes/store"
)

// dbsPerUse spreads the cost of a census: with thousands of databases, one serves many rounds of draws.
const dbsPerUse = 32

// census is the databases that had keys to evict when it was taken.
type census struct {
	dbs      []*store.DB
	ends     []int // the running total of their keys
	usesLeft int
}

func (c *census) take(dbs []*store.DB, volatile bool) {
	c.dbs, c.ends, c.usesLeft = c.dbs[:0], c.ends[:0], len(dbs)/dbsPerUse
	for _, db := range dbs {
		count := db.Len()
		if volatile {
			count = db.DeadlineCount()
		}
		if count > 0 {
			c.dbs, c.ends = append(c.dbs, db), append(c.ends, c.total()+count)
		}
	}
}

func (c *census) total() int {
	if len(c.ends) == 0 {
		return 0
	}
	return c.ends[len(c.ends)-1]
}

// pick returns the database of a random key.
func (c *census) pick() *store.DB {
	at, _ := slices.BinarySearch(c.ends, rand.IntN(c.total())+1)
	return c.dbs[at]
}
