package set

import (
	"cmp"
	"slices"

	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
)

// The operations here pass members along in batches, so that their lookups in a
// large set overlap. A result is built by the steps that Redis takes, because
// its encoding, and with that its order, depends on them.

// Algebra combines sets. It is only room for a batch, and does one thing at a time.
type Algebra struct {
	batch [collection.BatchMax]Member
}

// batches passes the members of a set to visit until that returns false.
func (a *Algebra) batches(v *View, visit func([]Member) bool) {
	count := 0
	for m := range v.All {
		a.batch[count] = m
		if count++; count == len(a.batch) {
			if count = 0; !visit(a.batch[:]) {
				return
			}
		}
	}
	if count > 0 {
		visit(a.batch[:count])
	}
}

// filter keeps, in place, the members that are in all the sets, or else those in none.
func filter(members []Member, sets []View, inAll bool) []Member {
	for i := 0; i < len(sets) && len(members) > 0; i++ {
		v, kept := &sets[i], members[:0]
		if v.boxed {
			collection.Warm(v.table, members, 1)
		}
		for _, m := range members {
			if v.Has(m) == inAll {
				kept = append(kept, m)
			}
		}
		members = kept
	}
	return members
}

func bySize(a, b View) int { return cmp.Compare(a.count, b.count) }

// Intersect passes the members that all sets have to visit, some at a time, until
// it returns false. Like the other operations it may reorder sets.
func (a *Algebra) Intersect(sets []View, visit func([]Member) bool) {
	slices.SortStableFunc(sets, bySize)
	a.batches(&sets[0], func(members []Member) bool { return visit(filter(members, sets[1:], true)) })
}

// BuildIntersection makes the intersection the value of a missing key. Like
// the other results it may be empty.
func (a *Algebra) BuildIntersection(k *store.Key, sets []View) {
	if slices.MinFunc(sets, bySize).width != 0 {
		newIntset(k)
	} else {
		collection.Pack{}.Put(k, store.TypeSet, listed)
	}
	a.Intersect(sets, func(members []Member) bool {
		addDistinct(k, members)
		return true
	})
	if v := Read(k); v.width == 0 && fitsIntset(k.Store(), v.count) {
		toIntset(k, &v)
	}
}

// toIntset converts a set if all its members are integers.
func toIntset(k *store.Key, v *View) {
	var room [128]int64
	integers, width := room[:0], intset.Width16
	for m := range v.All {
		integer, ok := m.Int()
		if !ok {
			return
		}
		integers, width = append(integers, integer), max(width, intset.WidthOf(integer))
	}
	slices.Sort(integers)
	body := k.PutInline(store.TypeSet, variantOf(width), len(integers)*int(width))
	for i, integer := range integers {
		intset.Put(body, width, i, integer)
	}
}

// addDistinct is addBatch for members that are known to be new.
func addDistinct(k *store.Key, members []Member) { addBatch(k, members) }

// BuildUnion makes the union the value of a missing key.
func (a *Algebra) BuildUnion(k *store.Key, sets []View) {
	newIntset(k)
	for i := range sets {
		a.batches(&sets[i], func(members []Member) bool {
			addBatch(k, members)
			return true
		})
	}
}

// BuildDifference makes the members that only the first set has the value of a missing key.
func (a *Algebra) BuildDifference(k *store.Key, sets []View) {
	if others, ok := subtrahends(sets); ok {
		newIntset(k)
		a.batches(&sets[0], func(members []Member) bool {
			addDistinct(k, filter(members, others, false))
			return true
		})
		return
	}
	a.BuildUnion(k, sets[:1])
	for i := range sets[1:] {
		a.batches(&sets[1+i], func(members []Member) bool {
			if k.Boxed() {
				collection.Warm(collection.TableOf(k), members, 1)
			}
			for _, m := range members {
				Remove(k, m)
			}
			return true
		})
	}
}

// subtrahends returns the sets after the first that have members, largest
// first, and whether looking each member of the first up in them is less work
// than copying it and removing theirs.
func subtrahends(sets []View) (others []View, lookUp bool) {
	others = sets[1:]
	slices.SortStableFunc(others, func(a, b View) int { return bySize(b, a) })
	for len(others) > 0 && others[len(others)-1].count == 0 {
		others = others[:len(others)-1]
	}
	total := sets[0].count
	for i := range others {
		total += others[i].count
	}
	return others, sets[0].count*(1+len(others))/2 <= total
}
