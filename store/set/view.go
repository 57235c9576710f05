// Package set is the set type.
//
// A small set is inline: an intset body, whose width is the key's variant, or a
// collection.Pack. A large one is a boxed table whose entries have no value.
//
// A View reads a set, and the functions that take a key change one. A key must
// be missing or hold a set. Removing the last member leaves an empty set, which
// the caller deletes.
package set

import (
	"math/rand/v2"

	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/sample"
	"github.com/kermes-db/kermes/store/table"
)

// Member is valid until its set changes.
type Member = collection.Text

// The variant of an intset is log2 of its width.
const listed store.Variant = 0

func variantOf(width intset.Width) store.Variant { return store.Variant(width/4 + 1) }

// View reads a set until it next changes. The zero View is the empty set.
type View struct {
	body  []byte
	table table.Table
	count int
	index *collection.Index // of a listpack, if an Algebra has made one
	width intset.Width      // 0 unless it is an intset
	boxed bool
}

// Read returns the set that a key holds, which for a missing key is empty.
func Read(k *store.Key) (v View) {
	switch {
	case !k.Exists():
	case k.Boxed():
		v.setTable(collection.TableOf(k))
	default:
		v.setInline(k.Inline(), k.Variant())
	}
	return v
}

func viewOf(value store.Value) (v View) {
	if value.Box != 0 {
		v.setTable(collection.OpenTable(value.Store.Arena, value.Box))
	} else {
		v.setInline(value.Inline, value.Variant)
	}
	return v
}

func (v *View) setTable(t table.Table) { v.table, v.count, v.boxed = t, t.Len(), true }

func (v *View) setInline(inline []byte, variant store.Variant) {
	if variant == listed {
		pack := collection.OpenPack(inline)
		v.body, v.count = pack.Body, pack.Count
	} else {
		v.body, v.count, v.width = inline, len(inline)>>variant, 1<<variant
	}
}

func (v *View) pack() collection.Pack { return collection.Pack{Body: v.body, Count: v.count} }

// Len is the number of members.
func (v *View) Len() int { return v.count }

// Has reports whether a member is in the set.
func (v *View) Has(m Member) bool {
	switch {
	case v.boxed:
		var scratch listpack.Scratch
		return v.table.Get(m.Bytes(&scratch)).Exists()
	case v.width != 0:
		integer, found := m.Int()
		if found {
			_, found = intset.Search(v.body, v.width, integer)
		}
		return found
	case v.index != nil:
		return v.index.Has(v.body, m.Element())
	}
	return listpack.Find(v.body, m.Element(), 1) >= 0
}

// All yields the members, those of a small set in Redis's order.
func (v *View) All(yield func(Member) bool) {
	switch {
	case v.boxed:
		for e := range v.table.All {
			if !yield(collection.FromBytes(e.Key())) {
				return
			}
		}
	case v.width != 0:
		for i := range v.count {
			if !yield(collection.FromInt(intset.At(v.body, v.width, i))) {
				return
			}
		}
	default:
		for offset := 0; offset < len(v.body); {
			e, next := listpack.At(v.body, offset)
			if offset = next; !yield(collection.FromElement(e)) {
				return
			}
		}
	}
}

// Random returns each member with equal chance. The set must not be empty.
func (v *View) Random() Member {
	switch {
	case v.boxed:
		return collection.FromBytes(v.table.Random().Key())
	case v.width != 0:
		return collection.FromInt(intset.At(v.body, v.width, rand.IntN(v.count)))
	}
	e, _ := listpack.At(v.body, listpack.Seek(v.body, v.count, rand.IntN(v.count)))
	return collection.FromElement(e)
}

// Sample appends count different members, chosen at random, or all if there are no more.
func (v *View) Sample(count int, picked []Member) []Member {
	if v.boxed {
		var room [collection.BatchMax]table.Entry
		for _, e := range sample.Entries(v.table, count, room[:0]) {
			picked = append(picked, collection.FromBytes(e.Key()))
		}
		return picked
	}
	selector := sample.NewSelector(count, v.count)
	for m := range v.All {
		if selector.Done() {
			break
		}
		if selector.Take() {
			picked = append(picked, m)
		}
	}
	return picked
}

// Scan appends about count members from cursor on, or all of a small set, and
// returns the next cursor.
func (v *View) Scan(cursor table.Cursor, count int, found []Member) ([]Member, table.Cursor) {
	if !v.boxed {
		for m := range v.All {
			found = append(found, m)
		}
		return found, 0
	}
	cursor = collection.Scan(v.table, cursor, count, func(e table.Entry) {
		found = append(found, collection.FromBytes(e.Key()))
	})
	return found, cursor
}

// WorthListing reports whether that many draws are quicker from a Sample of all members than by Random.
func (v *View) WorthListing(draws int) bool {
	return v.width == 0 && collection.WorthListing(v.boxed, v.count, draws)
}
