// Package hash is the hash type, whose fields may have deadlines.
//
// A small hash is an inline collection.Pack of field and value. From its first
// deadline on each field has a third element, the deadline or 0, and the fields
// are in Redis's order: by deadline, those without one last. A large hash is a
// boxed table.
//
// Invariant: the key has a timer exactly while some field has a deadline, and
// it is no later than any. It is left early when deadlines move away, since
// finding nothing to do once is cheaper than setting it each time.
//
// A View reads a whole hash, and a Field reads or changes one field. A key must
// be missing or hold a hash. Deleting the last field leaves an empty hash, which
// the caller deletes. Expired fields stay until something calls Expire on them.
package hash

import (
	"math/rand/v2"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/sample"
	"github.com/kermes-db/kermes/store/table"
)

// Text is a field's name or value, valid until the hash changes.
type Text = collection.Text

// The variants of an inline hash.
const (
	pairs store.Variant = iota
	// pairsEx is pairs that Redis would call "listpackex", as it does from the first attempt at a deadline.
	pairsEx
	triples
)

// strideOf is the number of elements for each field.
func strideOf(variant store.Variant) int { return 2 + int(variant/triples) }

// Len is the number of fields, expired ones included.
func Len(k *store.Key) int {
	switch {
	case !k.Exists():
		return 0
	case k.Boxed():
		return collection.TableOf(k).Len()
	}
	return collection.OpenPack(k.Inline()).Count
}

// View reads a hash until it next changes.
type View struct {
	store  *store.Store
	body   []byte
	table  table.Table
	count  int
	stride int // 0 for a table
}

// Read returns the hash that a key holds, which for a missing key is empty.
func Read(k *store.Key) View {
	if !k.Exists() {
		return View{stride: strideOf(pairs)}
	}
	return viewOf(k.Value())
}

func viewOf(value store.Value) View {
	if value.Box != 0 {
		t := collection.OpenTable(value.Store.Arena, value.Box)
		return View{store: value.Store, table: t, count: t.Len()}
	}
	pack := collection.OpenPack(value.Inline)
	return View{store: value.Store, body: pack.Body, count: pack.Count, stride: strideOf(value.Variant)}
}

func (v *View) boxed() bool { return v.stride == 0 }

// Len is the number of fields, expired ones included.
func (v *View) Len() int { return v.count }

// LiveLen is the number of fields that All yields.
func (v *View) LiveLen() int {
	live := v.count
	if v.hasDeadlines() && (!v.boxed() || v.store.Expired(v.table.Earliest())) {
		v.each(func(_, _ Text, deadline int64) bool {
			expired := v.store.Expired(deadline)
			if expired {
				live--
			}
			return expired || v.boxed()
		})
	}
	return live
}

func (v *View) hasDeadlines() bool {
	if v.boxed() {
		return v.table.DeadlineCount() > 0
	}
	return v.stride == strideOf(triples) && firstDeadline(v.body) != store.NoDeadline
}

// firstDeadline is the earliest in a body of triples.
func firstDeadline(body []byte) int64 {
	if len(body) == 0 {
		return store.NoDeadline
	}
	deadline, _ := deadlineOf(body, 0)
	return deadline
}

// deadlineOf reads the triple at offset, and returns where the next starts.
func deadlineOf(body []byte, offset int) (deadline int64, next int) {
	e, next := listpack.At(body, listpack.Next(body, listpack.Next(body, offset)))
	return e.Int(), next
}

// each passes every field to visit, expired or not, until it returns false.
func (v *View) each(visit func(name, value Text, deadline int64) bool) {
	if v.boxed() {
		for e := range v.table.All {
			if !visit(collection.FromBytes(e.Key()), collection.FromBytes(e.Value()), e.Deadline()) {
				return
			}
		}
		return
	}
	var name, value, deadline listpack.Element
	for offset := 0; offset < len(v.body); {
		name, offset = listpack.At(v.body, offset)
		if value, offset = listpack.At(v.body, offset); v.stride == strideOf(triples) {
			deadline, offset = listpack.At(v.body, offset)
		}
		if !visit(collection.FromElement(name), collection.FromElement(value), deadline.Int()) {
			return
		}
	}
}

// All yields the fields that have not expired, those of a small hash in Redis's order.
func (v *View) All(yield func(name, value Text) bool) {
	v.each(func(name, value Text, deadline int64) bool { return v.store.Expired(deadline) || yield(name, value) })
}

// Scan appends the names of about count fields from cursor on, or of all in a
// small hash, each followed by its value if asked, and returns the next cursor.
func (v *View) Scan(cursor table.Cursor, count int, withValues bool, found []Text) ([]Text, table.Cursor) {
	if !v.boxed() {
		for name, value := range v.All {
			found = appendField(found, name, value, withValues)
		}
		return found, 0
	}
	cursor = collection.Scan(v.table, cursor, count, func(e table.Entry) {
		if !v.store.Expired(e.Deadline()) {
			found = appendField(found, collection.FromBytes(e.Key()), collection.FromBytes(e.Value()), withValues)
		}
	})
	return found, cursor
}

func appendField(texts []Text, name, value Text, withValue bool) []Text {
	if texts = append(texts, name); withValue {
		texts = append(texts, value)
	}
	return texts
}

// Random returns each field with equal chance. The hash must not be empty, and
// like Sample it takes expired fields too; see ExpireDue.
func (v *View) Random() (name, value Text) {
	if v.boxed() {
		e := v.table.Random()
		return collection.FromBytes(e.Key()), collection.FromBytes(e.Value())
	}
	first, next := listpack.At(v.body, listpack.Seek(v.body, v.count*v.stride, rand.IntN(v.count)*v.stride))
	second, _ := listpack.At(v.body, next)
	return collection.FromElement(first), collection.FromElement(second)
}

// Sample is Scan for count different fields chosen at random, or all if there are no more.
func (v *View) Sample(count int, withValues bool, picked []Text) []Text {
	if v.boxed() {
		var room [collection.BatchMax]table.Entry
		for _, e := range sample.Entries(v.table, count, room[:0]) {
			picked = appendField(picked, collection.FromBytes(e.Key()), collection.FromBytes(e.Value()), withValues)
		}
		return picked
	}
	selector := sample.NewSelector(count, v.count)
	v.each(func(name, value Text, _ int64) bool {
		if selector.Take() {
			picked = appendField(picked, name, value, withValues)
		}
		return !selector.Done()
	})
	return picked
}

// WorthListing reports whether that many draws are quicker from a Sample of all fields than by Random.
func (v *View) WorthListing(draws int) bool {
	return collection.WorthListing(v.boxed(), v.count, draws)
}
