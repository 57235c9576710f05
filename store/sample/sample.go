// Package sample draws distinct members at random.
package sample

import (
	"math/rand/v2"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// Selector picks count of total items in one pass, each choice of items being
// equally likely (Knuth's Algorithm S).
type Selector struct{ wanted, left int }

// NewSelector picks all items if there are no more than count.
func NewSelector(count, total int) Selector { return Selector{min(count, total), total} }

// Done reports whether the remaining items will all be skipped.
func (s *Selector) Done() bool { return s.wanted == 0 }

// Take reports whether the next item is picked.
func (s *Selector) Take() bool {
	take := rand.IntN(s.left) < s.wanted
	s.left--
	if take {
		s.wanted--
	}
	return take
}

// Entries appends count different entries of a table, or all if it has no more,
// in time proportional to their number.
func Entries(t table.Table, count int, picked []table.Entry) []table.Entry {
	// A draw costs about as much as passing this many entries.
	const drawCost = 8
	if count > t.Len()/drawCost {
		selector := NewSelector(count, t.Len())
		for e := range t.All {
			if selector.Done() {
				break
			}
			if selector.Take() {
				picked = append(picked, e)
			}
		}
		return picked
	}
	seen := make(map[arena.Ref]struct{}, count)
	for len(seen) < count {
		e := t.Random()
		if _, twice := seen[e.Ref()]; !twice {
			seen[e.Ref()], picked = struct{}{}, append(picked, e)
		}
	}
	return picked
}
