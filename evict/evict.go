// Package evict chooses the keys that go when memory is full.
//
// As in Redis the choice is approximate: for each key to evict, maxmemory-samples
// keys are drawn and the coldest goes. Here the draws for many evictions are made
// at once, so that their cache misses overlap, and their coldest wait in a pool.
// A key that is used while it waits there is spared.
package evict

import (
	"slices"
	"strings"

	"github.com/kermes-db/kermes/store"
)

// Order is what makes a key go sooner.
type Order uint8

// The orders.
const (
	Never Order = iota
	Coldest
	Random
	SoonestDeadline
)

// Policy is a value of maxmemory-policy.
type Policy struct {
	Order Order
	// Usage is what Coldest goes by.
	Usage store.Usage
	// Volatile spares the keys without a deadline.
	Volatile bool
}

// AllKeys reports whether any key may go.
func (p Policy) AllKeys() bool { return p.Order != Never && !p.Volatile }

// PolicyNamed takes one of Redis's ten names.
func PolicyNamed(name string) Policy {
	scope, order, _ := strings.Cut(name, "-")
	p := Policy{Volatile: scope == "volatile"}
	switch order {
	case "lru":
		p.Order = Coldest
	case "lrm":
		p.Order, p.Usage = Coldest, store.LastChange
	case "lfu":
		p.Order, p.Usage = Coldest, store.Frequency
	case "random":
		p.Order = Random
	case "ttl":
		p.Order = SoonestDeadline
	}
	return p
}

const (
	// poolSize is how many evictions one round of draws is for.
	poolSize = 16
	// A rank is a score above the draw's place in its round, so that ranks sort as plain integers.
	placeBits = 12
	scoreMax  = 1<<(63-placeBits) - 1
)

// Evictor evicts from one store.
type Evictor struct {
	store   *store.Store
	policy  Policy
	samples int

	census census
	pool   []store.Victim // the coldest last
	drawn  []store.Sampled
	ranks  []int64
}

// New returns an Evictor that never evicts until it is configured.
func New(s *store.Store) *Evictor { return &Evictor{store: s} }

// Configure sets the policy, and how many keys from 1 to 64 are drawn for each that goes.
func (e *Evictor) Configure(policy Policy, samples int) {
	if policy.Order == Random {
		samples = 1
	}
	e.policy, e.samples = policy, samples
	e.Forget()
}

// Policy is the one in force.
func (e *Evictor) Policy() Policy { return e.policy }

// EvictOne reports false if the policy allows no key to go.
func (e *Evictor) EvictOne() bool {
	for len(e.pool) > 0 || e.refill() {
		victim := &e.pool[len(e.pool)-1]
		if e.pool = e.pool[:len(e.pool)-1]; victim.Evict() {
			return true
		}
	}
	return false
}

// Forget empties the pool, whose choices go stale when they are not used.
func (e *Evictor) Forget() { e.pool, e.census.usesLeft = e.pool[:0], 0 }

func (e *Evictor) refill() bool {
	if e.policy.Order == Never {
		return false
	}
	for e.drawn = e.drawn[:0]; len(e.drawn) == 0; {
		if e.census.usesLeft--; e.census.usesLeft < 0 {
			e.census.take(e.store.DBs(), e.policy.Volatile)
		}
		if e.census.total() == 0 {
			e.census.usesLeft = 0
			return false
		}
		e.draw()
	}
	e.ranks = e.ranks[:0]
	for place, key := range e.drawn[:min(len(e.drawn), 1<<placeBits)] {
		e.ranks = append(e.ranks, e.score(key)<<placeBits|int64(place))
	}
	// With few keys each is drawn several times, and a full pool would reach into the warm ones.
	chosen := max(min(len(e.ranks), e.census.total())/e.samples, 1)
	for _, rank := range highest(e.ranks, chosen) {
		e.pool = append(e.pool, e.drawn[rank%(1<<placeBits)].Victim())
	}
	return true
}

// draw picks databases in proportion to their keys.
func (e *Evictor) draw() {
	const drawsPerPick = 8 // about a bucket's worth
	wanted := poolSize * e.samples
	if dbs := e.census.dbs; len(dbs) == 1 {
		e.drawn = dbs[0].Sample(wanted, e.policy.Volatile, e.drawn)
		return
	}
	for range wanted / drawsPerPick {
		e.drawn = e.census.pick().Sample(drawsPerPick, e.policy.Volatile, e.drawn)
	}
}

func (e *Evictor) score(key store.Sampled) int64 {
	switch e.policy.Order {
	case Coldest:
		return key.Coldness()
	case SoonestDeadline:
		return max(scoreMax-key.Deadline(), 0)
	default:
		return 0
	}
}

// highest reorders ranks, which all differ, and returns the count highest in
// ascending order. It partitions without branches, since a sort's wrong guesses
// would cost more than the rest of an eviction.
func highest(ranks []int64, count int) []int64 {
	cut := len(ranks) - count
	for low, high := 0, len(ranks); high-low > 1; {
		middle := (low + high) / 2
		pivot := ranks[middle]
		ranks[middle] = ranks[high-1]
		below := low
		for i := low; i < high-1; i++ {
			rank := ranks[i]
			ranks[i], ranks[below] = ranks[below], rank
			below += int(uint64(rank-pivot) >> 63)
		}
		ranks[high-1], ranks[below] = ranks[below], pivot
		if below < cut {
			low = below + 1
		} else {
			high = below
		}
	}
	slices.Sort(ranks[cut:])
	return ranks[cut:]
}
