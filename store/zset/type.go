package zset

import (
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/table"
)

// Type registers sorted sets with a store.
type Type struct{ collection.BoxedTable }

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeZset }

// Name implements store.Type.
func (Type) Name() string { return "zset" }

// Encoding implements store.Type.
func (Type) Encoding(k *store.Key) string {
	if k.Variant() == asListpack {
		return "listpack"
	}
	return "skiplist"
}

// Free implements store.Type.
func (t Type) Free(s *store.Store, ref arena.Ref) bool {
	b := openBox(s.Arena, ref)
	if b.list.top != 0 {
		if !freeSome(s.Arena, b.list.top, b.list.height) {
			return false
		}
		b.list.top = 0
	}
	return t.BoxedTable.Free(s, ref)
}

// Copy implements store.Type.
func (Type) Copy(s *store.Store, ref arena.Ref) arena.Ref {
	b := openBox(s.Arena, ref)
	builder := NewBuilder(s, b.len())
	b.each(0, b.len(), false, builder.Add)
	return builder.finishBox()
}

// Size implements store.Type.
func (t Type) Size(s *store.Store, ref arena.Ref, samples int) int {
	b := openBox(s.Arena, ref)
	return t.BoxedTable.Size(s, ref, samples) + sizeUnder(s.Arena, b.list.top, b.list.height)
}

// eachDescending passes a value's length to begin, and then its members to visit.
func eachDescending(v store.Value, begin func(length int), visit Visitor) {
	if v.Box != 0 {
		b := openBox(v.Store.Arena, v.Box)
		begin(b.len())
		b.each(0, b.len(), true, visit)
		return
	}
	p := openPacked(v.Inline)
	begin(p.count)
	p.each(0, p.count, true, visit)
}

// Digest implements store.Type.
func (Type) Digest(v store.Value, sum *digest.Sum) {
	eachDescending(v, func(int) {}, func(member []byte, score float64) {
		var pair digest.Sum
		var text [number.FloatLenMax]byte
		pair.Mix(member)
		pair.Mix(number.AppendFloatShort(text[:0], score))
		sum.Xor(pair[:])
	})
}

// layout saves scores as doubles, which every RDB version since 8 can hold.
type layout struct{}

func (layout) Head(w *rdbcodec.Writer, length int) {
	w.Begin(rdbcodec.TypeZSet2)
	w.Length(uint64(length))
}

func (layout) Entry(w *rdbcodec.Writer, e table.Entry) { saveMember(w, e.Key(), scoreOf(e)) }

func saveMember(w *rdbcodec.Writer, member []byte, score float64) {
	w.String(member)
	w.Double(score)
}

// Save implements store.Type. Redis loads members fastest from the highest down.
func (Type) Save(v store.Value, w *rdbcodec.Writer) {
	if v.Box == 0 {
		if p := openPacked(v.Inline); p.hasNegativeZero() {
			p.saveAsListpack(w)
			return
		}
	}
	eachDescending(v, func(length int) { layout{}.Head(w, length) },
		func(member []byte, score float64) { saveMember(w, member, score) })
}

// hasNegativeZero is true only of a set from a file that an old Redis wrote.
func (p *packed) hasNegativeZero() bool {
	for rank := 0; p.width == scoreSize && rank < p.count && p.score(rank) <= 0; rank++ {
		if score := p.score(rank); score == 0 && math.Signbit(score) {
			return true
		}
	}
	return false
}

// saveAsListpack uses the one layout from which a small set loads with the signs of its zeros.
func (p *packed) saveAsListpack(w *rdbcodec.Writer) {
	var body []byte
	p.each(0, p.count, false, func(member []byte, score float64) {
		body = listpack.Append(listpack.Append(body, listpack.FromBytes(member)), listpack.FromBytes(number.AppendFloatShort(nil, score)))
	})
	w.Begin(rdbcodec.TypeZSetListpack)
	w.Listpack(body, 2*p.count)
}

// Freeze implements store.Type. The snapshot walks the table, not the skiplist.
func (Type) Freeze(v store.Value) store.Frozen {
	return collection.FreezeTable(openBox(v.Store.Arena, v.Box).table(), layout{})
}
