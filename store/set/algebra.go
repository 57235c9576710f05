package set

import (
	"cmp"
	"slices"

	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/table"
)

// Each operation here goes through one set and filters its members by others.
// Members travel in batches, so that their lookups in a large set overlap and
// those in an intset become a merge. A stored result gets its members in the
// order that Redis adds them, because its encoding depends on that.

// Algebra combines sets. It is only room to work in, and does one thing at a
// time. Its methods spoil the slice of sets that they are given.
type Algebra struct {
	batch    [collection.BatchMax]Member
	probes   collection.Probes
	entries  [collection.BatchMax]table.Entry
	integers [integersMax]int64
	indexes  [filtersMax]collection.Index
	slots    [filtersMax][indexSlotsMax]uint32
	built    store.Key
}

const (
	// filtersMax is the most sets in a union for which looking each member up in
	// the sets before its own beats collecting them all.
	filtersMax = 4
	// indexSlotsMax is room for listpacks of four times the default limit.
	indexSlotsMax = 2048
	// integersMax is room for eight intsets at the default limit.
	integersMax = 4096
)

// Visitor takes some members of a result, and reports whether it wants more.
type Visitor = func([]Member) bool

func bySize(a, b View) int       { return cmp.Compare(a.count, b.count) }
func largestFirst(a, b View) int { return cmp.Compare(b.count, a.count) }
func isEmpty(v View) bool        { return v.count == 0 }
func hasText(v View) bool        { return v.width == 0 }

// is reports whether two views are of the same key.
func (v *View) is(other View) bool {
	return v.boxed && v.table == other.table || len(v.body) > 0 && len(other.body) > 0 && &v.body[0] == &other.body[0]
}

// index prepares the first few sets for that many lookups.
func (a *Algebra) index(sets []View, lookups int) {
	// Below these, hashing costs more than it saves.
	const membersMin, lookupsMin = 16, 8
	for i := range sets[:min(len(sets), filtersMax)] {
		v := &sets[i]
		size := collection.IndexSlots(v.count)
		if !v.boxed && v.width == 0 && v.index == nil && v.count >= membersMin && lookups >= lookupsMin && size <= indexSlotsMax {
			clear(a.slots[i][:size])
			a.indexes[i], v.index = collection.NewIndex(a.slots[i][:size]), &a.indexes[i]
			v.index.Fill(v.body, 1)
		}
	}
}

// sift visits the members of a set that are in all the others, or else those in none.
func (a *Algebra) sift(v *View, others []View, inAll bool, visit Visitor) (more bool) {
	a.index(others, v.count)
	// Batches start small, since the visitor may want only a few.
	count, size := 0, 2
	for m := range v.All {
		a.batch[count] = m
		if count++; count == size {
			if !visit(a.filter(a.batch[:count], v, others, inAll)) {
				return false
			}
			count, size = 0, min(4*size, len(a.batch))
		}
	}
	return count == 0 || visit(a.filter(a.batch[:count], v, others, inAll))
}

func (a *Algebra) filter(members []Member, source *View, others []View, inAll bool) []Member {
	// From here on an intset has too many members between two of the source's to merge.
	const mergeRatioMax = 8
	for i := 0; i < len(others) && len(members) > 0; i++ {
		switch v := &others[i]; {
		case v.boxed:
			members = a.probe(v.table, members, inAll)
		case source.width != 0 && v.width != 0 && v.count <= mergeRatioMax*source.count:
			members = v.merge(members, inAll)
		default:
			members = slices.DeleteFunc(members, func(m Member) bool { return v.Has(m) != inAll })
		}
	}
	return members
}

// probe keeps the members that a table has, or else those that it lacks.
func (a *Algebra) probe(t table.Table, members []Member, has bool) []Member {
	kept := members[:0]
	for i := range collection.Those(a.probes.FindAll(t, members, &a.entries), len(members), has) {
		kept = append(kept, members[i])
	}
	return kept
}

// merge keeps those of some ascending integers that an intset has, or else those that it lacks.
func (v *View) merge(members []Member, has bool) []Member {
	_, first := members[0].Form()
	at, _ := intset.Search(v.body, v.width, first)
	kept := members[:0]
	for _, m := range members {
		_, integer := m.Form()
		found := false
		for ; at < v.count; at++ {
			if other := intset.At(v.body, v.width, at); other >= integer {
				found = other == integer
				break
			}
		}
		if found == has {
			kept = append(kept, m)
		}
	}
	return kept
}

// build adds what sift would visit to a key that exists and has none of it.
func (a *Algebra) build(k *store.Key, v *View, others []View, inAll bool) {
	a.sift(v, others, inAll, func(members []Member) bool {
		addDistinct(k, members)
		return true
	})
}

// buildIntset is build from an intset, for a missing key.
func (a *Algebra) buildIntset(k *store.Key, v *View, others []View, inAll bool) {
	integers := a.integers[:0]
	a.sift(v, others, inAll, func(members []Member) bool {
		for _, m := range members {
			_, integer := m.Form()
			integers = append(integers, integer)
		}
		return true
	})
	putIntset(k, integers)
}

// planIntersection returns the smallest set and the others that matter.
func planIntersection(sets []View) (smallest *View, others []View) {
	slices.SortStableFunc(sets, bySize)
	return &sets[0], slices.DeleteFunc(sets[1:], sets[0].is)
}

// Intersect visits the members that all sets have.
func (a *Algebra) Intersect(sets []View, visit Visitor) {
	smallest, others := planIntersection(sets)
	a.sift(smallest, others, true, visit)
}

// BuildIntersection makes the intersection the value of a missing key. Like
// the other results it may be empty.
func (a *Algebra) BuildIntersection(k *store.Key, sets []View) {
	smallest, others := planIntersection(sets)
	if smallest.width != 0 {
		a.buildIntset(k, smallest, others, true)
		return
	}
	collection.Pack{}.Put(k, store.TypeSet, listed)
	a.build(k, smallest, others, true)
	if v := Read(k); fitsIntset(k.Store(), v.count) {
		a.toIntset(k, &v)
	}
}

// toIntset converts a set if all its members are integers.
func (a *Algebra) toIntset(k *store.Key, v *View) {
	integers := a.integers[:0]
	for m := range v.All {
		integer, ok := m.Int()
		if !ok {
			return
		}
		integers = append(integers, integer)
	}
	slices.Sort(integers)
	putIntset(k, integers)
}

// Union visits the members that any set has. It may use the store's scratch key.
func (a *Algebra) Union(s *store.Store, sets []View, visit Visitor) {
	sets = slices.DeleteFunc(sets, isEmpty)
	switch {
	case !slices.ContainsFunc(sets, hasText):
		// Redis replies with these in order.
		for integers := range slices.Chunk(a.mergeIntsets(sets), len(a.batch)) {
			for i, integer := range integers {
				a.batch[i] = collection.FromInt(integer)
			}
			if !visit(a.batch[:len(integers)]) {
				return
			}
		}
	case len(sets) > filtersMax:
		a.visitBuilt(s, visit, func(k *store.Key) {
			toTable(k, slices.MaxFunc(sets, bySize).count)
			a.addSets(k, sets)
		})
	default:
		slices.SortFunc(sets, largestFirst)
		for i := range sets {
			if !a.sift(&sets[i], sets[:i], false, visit) {
				return
			}
		}
	}
}

func (a *Algebra) visitBuilt(s *store.Store, visit Visitor, build func(*store.Key)) {
	a.built = s.Scratch()
	build(&a.built)
	v := Read(&a.built)
	a.sift(&v, nil, true, visit)
	a.built.Delete()
}

// BuildUnion is BuildIntersection for the union.
func (a *Algebra) BuildUnion(k *store.Key, sets []View) {
	sets = slices.DeleteFunc(sets, isEmpty)
	total, largest, s := 0, 0, k.Store()
	for i := range sets {
		total, largest = total+sets[i].count, max(largest, sets[i].count)
	}
	switch {
	case !fitsIntset(s, largest) && largest > s.Settings.SetMaxListpackEntries:
		// A table this size is neither sparse if the sets are equal, nor full at twice the largest.
		toTable(k, min(total, largest+largest*3/5))
	case !slices.ContainsFunc(sets, hasText):
		putIntset(k, a.mergeIntsets(sets))
		return
	default:
		putIntset(k, nil)
	}
	if len(sets) > filtersMax {
		a.addSets(k, sets)
		return
	}
	for i := range sets {
		a.build(k, &sets[i], sets[:i], false)
	}
}

// mergeIntsets returns the union in order.
func (a *Algebra) mergeIntsets(sets []View) []int64 {
	merged, distinct := a.integers[:0], 0
	for i := range sets {
		// Room follows the result, however often the sets repeat each other.
		if len(sets) > filtersMax && len(merged)+sets[i].count > max(4*distinct, integersMax) {
			slices.Sort(merged)
			merged = slices.Compact(merged)
			distinct = len(merged)
		}
		v, old := &sets[i], len(merged)
		merged = slices.Grow(merged, v.count)[:old+v.count]
		// From the back, so that nothing is overwritten before it has moved.
		for left := v.count; left > 0; left-- {
			integer := intset.At(v.body, v.width, left-1)
			for ; old > 0 && len(sets) <= filtersMax && merged[old-1] > integer; old-- {
				merged[old-1+left] = merged[old-1]
			}
			merged[old+left-1] = integer
		}
	}
	if len(sets) > filtersMax {
		slices.Sort(merged)
	}
	return slices.Compact(merged)
}

func (a *Algebra) addSets(k *store.Key, sets []View) {
	for i := range sets {
		a.sift(&sets[i], nil, true, func(members []Member) bool {
			addBatch(k, members)
			return true
		})
	}
}

// Difference is Union for the members that only the first set has.
func (a *Algebra) Difference(s *store.Store, sets []View, visit Visitor) {
	if sets, sift := planDifference(sets); sift {
		a.sift(&sets[0], sets[1:], false, visit)
	} else {
		a.visitBuilt(s, visit, func(k *store.Key) { a.subtract(k, sets) })
	}
}

// BuildDifference is BuildIntersection for the difference.
func (a *Algebra) BuildDifference(k *store.Key, sets []View) {
	switch sets, sift := planDifference(sets); {
	case !sift:
		a.subtract(k, sets)
	case sets[0].width != 0:
		a.buildIntset(k, &sets[0], sets[1:], false)
	default:
		putIntset(k, nil)
		a.build(k, &sets[0], sets[1:], false)
	}
}

// planDifference returns the sets that matter, and whether to sift the first is
// less work than to subtract, as Redis estimates it.
func planDifference(sets []View) (planned []View, sift bool) {
	if slices.ContainsFunc(sets[1:], sets[0].is) {
		sets[0] = View{}
	}
	others, total := slices.DeleteFunc(sets[1:], isEmpty), sets[0].count
	// The largest is the most likely to rule a member out.
	slices.SortFunc(others, largestFirst)
	for i := range others {
		total += others[i].count
	}
	return sets[:1+len(others)], sets[0].count*(1+len(others))/2 <= total
}

// subtract copies the first set and removes the members of the others.
func (a *Algebra) subtract(k *store.Key, sets []View) {
	a.BuildUnion(k, sets[:1])
	for i := 1; i < len(sets); i++ {
		a.sift(&sets[i], nil, true, func(members []Member) bool {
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
