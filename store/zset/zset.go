// Package zset is the sorted set: distinct members, ordered by score and then
// by their bytes.
//
// A small one is packed inline (packed.go). A large one is boxed: a table from
// member to score, and a skiplist over its entries (skiplist.go). The variant
// says which encoding Redis would use, and changes by Redis's rules; it differs
// from the representation only under extreme thresholds, or until the next write.
//
// Ranges of every kind are first turned into ranks, so reading and removing
// have one form each.
package zset

import (
	"math"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

const (
	asListpack store.Variant = iota
	asSkiplist
)

// Set is a handle on a key that holds a sorted set or nothing, which reads as an
// empty set. Adding creates the key, and removing the last member deletes it.
// Members that it returns are valid until the set changes, and must not be
// passed to a method that changes it.
type Set struct {
	key      *store.Key
	expected int // members that AddAll is adding, if they are many
}

// Visitor is given members in turn. It must not change their set.
type Visitor func(member []byte, score float64)

// Of returns the set of a key, or store.ErrWrongType.
func Of(k *store.Key) (Set, error) { return Set{key: k}, k.Expect(store.TypeZset) }

func (z Set) packed() packed { return openPacked(z.key.Inline()) }
func (z Set) boxed() boxed   { return openBox(z.key.Store().Arena, z.key.Box()) }

// Len counts the members.
func (z Set) Len() int {
	switch {
	case !z.key.Exists():
		return 0
	case z.key.Boxed():
		return z.boxed().len()
	}
	return z.packed().count
}

// Score returns the score of a member.
func (z Set) Score(member []byte) (score float64, found bool) {
	switch {
	case !z.key.Exists():
	case z.key.Boxed():
		if e := z.boxed().table().Get(member); e.Exists() {
			return scoreOf(e), true
		}
	default:
		p := z.packed()
		if at, found := p.find(member); found {
			return p.score(at.rank), true
		}
	}
	return 0, false
}

// Rank counts the members before one, and returns its score too.
func (z Set) Rank(member []byte) (rank int, score float64, found bool) {
	switch {
	case !z.key.Exists():
	case z.key.Boxed():
		b := z.boxed()
		if e := b.table().Get(member); e.Exists() {
			return b.rank(e), scoreOf(e), true
		}
	default:
		p := z.packed()
		if at, found := p.find(member); found {
			return at.rank, p.score(at.rank), true
		}
	}
	return 0, 0, false
}

// ByScore returns the first rank and the number of the members in a range.
func (z Set) ByScore(r ScoreRange) (first, count int) {
	from, end := r.orders()
	switch {
	case !z.key.Exists() || from >= end:
		return 0, 0
	case z.key.Boxed():
		b := z.boxed()
		first = b.countScores(from)
		return first, b.countScores(end) - first
	}
	p := z.packed()
	first = p.countScores(from)
	return first, p.countScores(end) - first
}

// ByLex is ByScore for a range of members. The end from which it will be read
// matters only if scores differ.
func (z Set) ByLex(r LexRange, reverse bool) (first, count int) {
	switch {
	case !z.key.Exists():
		return 0, 0
	case z.key.Boxed():
		b := z.boxed()
		first = b.countBefore(r.Min, r.Min.Open)
		return first, max(b.countBefore(r.Max, !r.Max.Open)-first, 0)
	}
	p := z.packed()
	return p.between(r, reverse)
}

// Range visits count members from rank first on, which must all exist. In
// reverse it visits the same members, starting with the last.
func (z Set) Range(first, count int, reverse bool, visit Visitor) {
	switch {
	case count == 0:
	case z.key.Boxed():
		z.boxed().each(first, count, reverse, visit)
	default:
		p := z.packed()
		p.each(first, count, reverse, visit)
	}
}

// Place names a member until its set changes.
type Place uint64

// Scores visits the scores in a range, lowest first, until visit returns false,
// and reports whether it never did. It does not read the members, so it is the
// way to search by score for a few of them. A negative zero comes as zero.
func (z Set) Scores(r ScoreRange, visit func(score float64, place Place) bool) bool {
	from, end := r.orders()
	switch {
	case !z.key.Exists():
		return true
	case z.key.Boxed():
		return z.boxed().eachScore(from, end, visit)
	}
	p := z.packed()
	return p.eachScore(from, end, visit)
}

// Mode is the options of ZADD.
type Mode uint8

// The options.
const (
	OnlyNew Mode = 1 << iota
	OnlyExisting
	OnlyGreater
	OnlyLess
	Increment
)

// Outcome is what Add did.
type Outcome uint8

// The outcomes. Only Added and Updated change the set.
const (
	Refused    Outcome = iota // by a condition
	NotANumber                // the sum of opposite infinities
	Unchanged
	Updated
	Added
)

// resolve decides on the score of a member that exists.
func (m Mode) resolve(old, score float64) (float64, Outcome) {
	if m&Increment != 0 {
		score += old
	}
	switch {
	case m&OnlyNew != 0:
		return score, Refused
	case math.IsNaN(score):
		return score, NotANumber
	case m&OnlyGreater != 0 && score <= old, m&OnlyLess != 0 && score >= old:
		return score, Refused
	case score == old:
		return score, Unchanged
	}
	return score, Updated
}

// CallSkiplist gives a set that exists that encoding name. There is nothing to
// announce: neither watchers nor a snapshot see another value.
func (z Set) CallSkiplist() { z.key.SetVariant(asSkiplist) }

// IsSkiplist reports whether a set that exists has that encoding name.
func (z Set) IsSkiplist() bool { return z.key.Variant() == asSkiplist }

// ScoreRoom holds the scores for AddAll, so that bulk loads of the usual batch
// sizes leave no garbage.
type ScoreRoom [4096]float64

// AddAll is Add for each score and every stride-th member. As in Redis, too many
// for a listpack make a skiplist, whether or not they turn out to be new.
func (z Set) AddAll(scores []float64, members [][]byte, stride int, mode Mode) (added, updated int) {
	if len(scores) > z.key.Store().Settings.ZsetMaxListpackEntries {
		if z.expected = len(scores); z.key.Exists() {
			z.CallSkiplist()
		}
	}
	for i, score := range scores {
		collection.LookAhead(z.key, members, i*stride, stride)
		switch _, outcome := z.Add(members[i*stride], score, mode); outcome {
		case Added:
			added++
		case Updated:
			updated++
		}
	}
	return added, updated
}

// Add adds a member or changes its score, which must not be NaN, and returns the new score.
func (z Set) Add(member []byte, score float64, mode Mode) (float64, Outcome) {
	k := z.key
	if k.Exists() && k.Boxed() {
		return z.addBoxed(member, score, mode)
	}
	var p packed
	if k.Exists() {
		p = z.packed()
		if at, found := p.find(member); found {
			score, outcome := mode.resolve(p.score(at.rank), score)
			switch {
			case outcome != Updated:
			case k.Variant() == asListpack:
				p.rescore(k, at, member, withoutNegativeZero(score))
			default:
				z.box(asSkiplist)
				z.addBoxed(member, score, 0)
			}
			return score, outcome
		}
	}
	if mode&OnlyExisting != 0 {
		return score, Refused
	}
	switch variant := z.variantWith(p.count+1, member); {
	case variant == asSkiplist || p.count == packedCountMax || len(member) > packedMemberMax:
		z.box(variant)
		z.addBoxed(member, score, 0)
	case k.Exists():
		p.insert(k, member, withoutNegativeZero(score))
	default:
		width := widthOf(score)
		p = newPacked(k.PutInline(store.TypeZset, asListpack, packedSize(1, width, len(member))), 1, width)
		p.set(spot{0, p.membersAt()}, member, withoutNegativeZero(score))
	}
	return score, Added
}

// withoutNegativeZero is a score as it comes back from Redis's listpack. Adding
// zero changes no other value.
func withoutNegativeZero(score float64) float64 { return score + 0 }

// variantWith is the variant once a new member has made the length count.
func (z Set) variantWith(count int, member []byte) store.Variant {
	limits := &z.key.Store().Settings
	if z.key.Exists() && z.key.Variant() == asSkiplist ||
		max(count, z.expected) > limits.ZsetMaxListpackEntries || len(member) > limits.ZsetMaxListpackValue {
		return asSkiplist
	}
	return asListpack
}

// box moves the members, of which there may be none yet, into a box.
func (z Set) box(variant store.Variant) {
	s := z.key.Store()
	b := NewBuilder(s, max(z.Len()+1, collection.Expected(z.expected)))
	z.Range(0, z.Len(), false, b.Add)
	z.key.PutBox(store.TypeZset, variant, b.finishBox())
	z.key.CountChanges(-1)
}

func (z Set) addBoxed(member []byte, score float64, mode Mode) (float64, Outcome) {
	k, b := z.key, z.boxed()
	hash := b.table().Hash(member)
	e, outcome := b.table().Find(member, hash), Added
	if e.Exists() {
		if score, outcome = mode.resolve(scoreOf(e), score); outcome != Updated {
			return score, outcome
		}
	} else if mode&OnlyExisting != 0 {
		return score, Refused
	}
	k.Edit()
	stored := score
	if k.Variant() == asListpack {
		if outcome == Added && z.variantWith(b.len()+1, member) == asSkiplist {
			k.SetVariant(asSkiplist)
		} else {
			stored = withoutNegativeZero(score)
		}
	}
	if outcome == Added {
		b.insert(member, hash, stored)
	} else {
		b.rescore(e, stored)
	}
	return score, outcome
}

// Remove removes a member and reports whether it was there.
func (z Set) Remove(member []byte) bool {
	k := z.key
	if !k.Exists() {
		return false
	}
	if !k.Boxed() {
		p := z.packed()
		at, found := p.find(member)
		if found {
			z.removePacked(&p, at, 1)
		}
		return found
	}
	b := z.boxed()
	hash := b.table().Hash(member)
	switch e := b.table().Find(member, hash); {
	case !e.Exists():
		return false
	case b.len() == 1:
		k.Delete()
	default:
		k.Edit()
		b.remove(e, hash)
	}
	return true
}

func (z Set) removePacked(p *packed, at spot, count int) {
	if count == p.count {
		z.key.Delete()
		return
	}
	p.remove(z.key, at, count)
	z.key.CountChanges(-1) // It both edits and splices.
}

// RemoveRange removes count members from rank first on, which must all exist.
func (z Set) RemoveRange(first, count int) {
	switch k := z.key; {
	case count == 0:
		return
	case !k.Boxed():
		p := z.packed()
		z.removePacked(&p, p.spotOf(first), count)
	case count == z.boxed().len():
		k.Delete()
	default:
		k.Edit()
		z.boxed().removeRange(first, count)
	}
	z.key.CountChanges(count - 1)
}

// Notify sends the event of a change, and then "del" if that emptied the set.
func (z Set) Notify(name string) {
	if z.key.Notify(event.SortedSet, name); !z.key.Exists() {
		z.key.Notify(event.Generic, "del")
	}
}

// Table returns the table of a set that Redis would keep as a skiplist, for
// scanning and sampling. Its entries are read with Member.
func (z Set) Table() (t table.Table, ok bool) {
	if !z.key.Exists() || !z.key.Boxed() || z.key.Variant() == asListpack {
		return t, false
	}
	return z.boxed().table(), true
}

// Member reads an entry of a set's Table.
func Member(e table.Entry) (member []byte, score float64) { return e.Key(), scoreOf(e) }

// Prefetch starts to load the member at a place.
func (z Set) Prefetch(place Place) {
	if z.key.Boxed() {
		z.boxed().prefetchEntry(arena.Ref(place))
	}
}

// At returns the member at a place.
func (z Set) At(place Place) (member []byte, score float64) {
	if z.key.Boxed() {
		return Member(table.EntryAt(z.key.Store().Arena, arena.Ref(place)))
	}
	p := z.packed()
	return p.member(p.spotOf(int(place))), p.score(int(place))
}
