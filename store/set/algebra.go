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

// Algebra combines sets. It is only room to work in, and does one thing at a time.
type Algebra struct {
	batch [collection.BatchMax]Member
	built store.Key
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

func bySize(a, b View) int       { return cmp.Compare(a.count, b.count) }
func largestFirst(a, b View) int { return cmp.Compare(b.count, a.count) }

// is reports whether two views are of the same key.
func (v *View) is(other View) bool {
	return v.boxed && v.table == other.table || len(v.body) > 0 && len(other.body) > 0 && &v.body[0] == &other.body[0]
}

func isEmpty(v View) bool { return v.count == 0 }

// Intersect passes the members that all sets have to visit, some at a time, until
// it returns false. Like the other operations it spoils the slice.
func (a *Algebra) Intersect(sets []View, visit func([]Member) bool) {
	slices.SortStableFunc(sets, bySize)
	others := slices.DeleteFunc(sets[1:], sets[0].is)
	a.batches(&sets[0], func(members []Member) bool { return visit(filter(members, others, true)) })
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
		addBatch(k, members)
		return true
	})
	if v := Read(k); v.width == 0 && fitsIntset(k.Store(), v.count) {
		toIntset(k, &v)
	}
}

// toIntset converts a set if all its members are integers.
func toIntset(k *store.Key, v *View) {
	var room [integersRoom]int64
	integers := room[:0]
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

// integersRoom is how many integers are sorted on the stack.
const integersRoom = 256

func putIntset(k *store.Key, sorted []int64) {
	width := intset.Width16
	if len(sorted) > 0 {
		width = max(intset.WidthOf(sorted[0]), intset.WidthOf(sorted[len(sorted)-1]))
	}
	body := k.PutInline(store.TypeSet, variantOf(width), len(sorted)*int(width))
	for i, integer := range sorted {
		intset.Put(body, width, i, integer)
	}
}

func hasText(v View) bool { return v.width == 0 }

// Union is Intersect for the members that any set has. It may use the store's scratch key.
func (a *Algebra) Union(s *store.Store, sets []View, visit func([]Member) bool) {
	// Up to here, looking a member up in the sets before its own beats collecting them all.
	const setsMax = 4
	sets = slices.DeleteFunc(sets, isEmpty)
	switch {
	case !slices.ContainsFunc(sets, hasText):
		a.visitBuilt(s, visit, func(k *store.Key) { a.BuildUnion(k, sets) })
	case len(sets) > setsMax:
		a.visitBuilt(s, visit, func(k *store.Key) {
			toTable(k, slices.MaxFunc(sets, bySize).count)
			a.addSets(k, sets)
		})
	default:
		slices.SortFunc(sets, largestFirst)
		for i, more := 0, true; i < len(sets) && more; i++ {
			a.batches(&sets[i], func(members []Member) bool {
				more = visit(filter(members, sets[:i], false))
				return more
			})
		}
	}
}

func (a *Algebra) visitBuilt(s *store.Store, visit func([]Member) bool, build func(*store.Key)) {
	a.built = s.Scratch()
	build(&a.built)
	v := Read(&a.built)
	a.batches(&v, visit)
	a.built.Delete()
}

// BuildUnion is BuildIntersection for the union.
func (a *Algebra) BuildUnion(k *store.Key, sets []View) {
	sets = slices.DeleteFunc(sets, isEmpty)
	total, largest, s := 0, 0, k.Store()
	for i := range sets {
		total, largest = total+sets[i].count, max(largest, sets[i].count)
	}
	const sortedMax = 1 << 12
	switch {
	case !fitsIntset(s, largest) && largest > s.Settings.SetMaxListpackEntries:
		toTable(k, largest)
	case total <= sortedMax && !slices.ContainsFunc(sets, hasText):
		mergeIntsets(k, sets, total)
		return
	default:
		newIntset(k)
	}
	a.addSets(k, sets)
}

func mergeIntsets(k *store.Key, sets []View, total int) {
	var room [integersRoom]int64
	integers := slices.Grow(room[:0], total)
	for i := range sets {
		v := &sets[i]
		for index := range v.count {
			integers = append(integers, intset.At(v.body, v.width, index))
		}
	}
	slices.Sort(integers)
	integers = slices.Compact(integers)
	if putIntset(k, integers); len(integers) > 0 && !fitsIntset(k.Store(), len(integers)) {
		toTable(k, 0)
	}
}

func (a *Algebra) addSets(k *store.Key, sets []View) {
	for i := range sets {
		a.batches(&sets[i], func(members []Member) bool {
			addBatch(k, members)
			return true
		})
	}
}

// Difference is Union for the members that only the first set has.
func (a *Algebra) Difference(s *store.Store, sets []View, visit func([]Member) bool) {
	if sets, lookUp := planDifference(sets); lookUp {
		a.batches(&sets[0], func(members []Member) bool { return visit(filter(members, sets[1:], false)) })
	} else {
		a.visitBuilt(s, visit, func(k *store.Key) { a.subtract(k, sets) })
	}
}

// BuildDifference is BuildIntersection for the difference.
func (a *Algebra) BuildDifference(k *store.Key, sets []View) {
	sets, lookUp := planDifference(sets)
	if !lookUp {
		a.subtract(k, sets)
		return
	}
	newIntset(k)
	a.batches(&sets[0], func(members []Member) bool {
		addBatch(k, filter(members, sets[1:], false))
		return true
	})
}

// planDifference returns the sets that matter, and whether looking each member
// of the first up in the others is less work than to subtract.
func planDifference(sets []View) (planned []View, lookUp bool) {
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
		a.batches(&sets[i], func(members []Member) bool {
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
