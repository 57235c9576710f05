package set

import (
	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/sample"
	"github.com/kermes-db/kermes/store/table"
)

// AddAll adds members as SADD does, and returns how many were new. As in Redis,
// their number alone may decide the encoding.
func AddAll(k *store.Key, members [][]byte) (added int) {
	s := k.Store()
	before := s.Changes()
	makeRoom(k, collection.FromBytes(members[0]), len(members))
	for i, member := range members {
		collection.LookAhead(k, members, i, 1)
		if Add(k, collection.FromBytes(member)) {
			added++
		}
	}
	s.SetChanges(before + int64(added))
	return added
}

// makeRoom prepares for count members, of which the first is given.
func makeRoom(k *store.Key, first Member, count int) {
	s := k.Store()
	if !k.Exists() {
		if _, isInt := first.Int(); count == 1 || isInt && fitsIntset(s, count) {
			return
		}
		collection.Pack{}.Put(k, store.TypeSet, listed)
	}
	if !k.Boxed() && (k.Variant() == listed && count > s.Settings.SetMaxListpackEntries || k.Variant() != listed && !fitsIntset(s, count)) {
		toTable(k, collection.Expected(count))
	}
}

// Add reports whether the member is new. It must not be read from the same set.
func Add(k *store.Key, m Member) bool {
	switch {
	case !k.Exists():
		create(k, m)
		return true
	case k.Boxed():
		return addToTable(k, m)
	case k.Variant() == listed:
		return addToPack(k, m)
	}
	return addToIntset(k, m)
}

func create(k *store.Key, m Member) {
	s, e := k.Store(), m.Element()
	switch {
	case e.IsInt() && s.Settings.SetMaxIntsetEntries > 0:
		width := intset.WidthOf(e.Int())
		intset.Put(k.PutInline(store.TypeSet, variantOf(width), int(width)), width, 0, e.Int())
	case fitsPack(s, collection.Pack{}, m):
		s.Buffer = listpack.Append(s.Buffer[:0], e)
		collection.Pack{Body: s.Buffer, Count: 1}.Put(k, store.TypeSet, listed)
	default:
		toTable(k, 1)
		addToTable(k, m)
	}
}

func fitsPack(s *store.Store, pack collection.Pack, m Member) bool {
	length := m.Len()
	return pack.Count < s.Settings.SetMaxListpackEntries && length <= s.Settings.SetMaxListpackValue &&
		len(pack.Body)+length <= collection.PackBytesMax
}

func addToTable(k *store.Key, m Member) bool {
	var scratch listpack.Scratch
	t, member := collection.TableOf(k), m.Bytes(&scratch)
	hash := t.Hash(member)
	if t.Find(member, hash).Exists() {
		return false
	}
	k.Edit()
	t.Insert(member, hash, table.NoValue, table.NoDeadline)
	return true
}

func addToPack(k *store.Key, m Member) bool {
	pack, e := collection.OpenPack(k.Inline()), m.Element()
	if listpack.Find(pack.Body, e, 1) >= 0 {
		return false
	}
	if !fitsPack(k.Store(), pack, m) {
		toTable(k, 1)
		return addToTable(k, m)
	}
	e.Put(pack.Splice(k, len(pack.Body), 0, e.Size(), pack.Count+1))
	return true
}

// intsetEntriesMax keeps an intset, whatever the threshold, as small as a listpack must be.
const intsetEntriesMax = collection.PackBytesMax / int(intset.Width64)

func fitsIntset(s *store.Store, count int) bool {
	return count <= min(s.Settings.SetMaxIntsetEntries, intsetEntriesMax)
}

func addToIntset(k *store.Key, m Member) bool {
	v := Read(k)
	integer, isInt := m.Int()
	if !isInt {
		leaveIntset(k, &v, m)
		return Add(k, m)
	}
	index, found := intset.Search(v.body, v.width, integer)
	if found {
		return false
	}
	if !fitsIntset(k.Store(), v.count+1) {
		toTable(k, 1)
		return addToTable(k, m)
	}
	width := max(v.width, intset.WidthOf(integer))
	if width != v.width {
		k.Splice(len(v.body), 0, v.count*int(width-v.width))
		intset.Widen(k.Inline(), v.count, v.width, width)
		k.SetVariant(variantOf(width))
	}
	intset.Put(k.Splice(index*int(width), 0, int(width)), width, 0, integer)
	return true
}

// leaveIntset converts an intset to what can take a member that is no integer.
func leaveIntset(k *store.Key, v *View, m Member) {
	s := k.Store()
	fits := fitsPack(s, v.pack(), m)
	if fits && v.count > 0 {
		least, greatest := intset.At(v.body, v.width, 0), intset.At(v.body, v.width, v.count-1)
		fits = fitsPack(s, v.pack(), collection.FromInt(least)) && fitsPack(s, v.pack(), collection.FromInt(greatest))
	}
	if !fits {
		toTable(k, 1)
		return
	}
	body := s.Buffer[:0]
	for m := range v.All {
		body = listpack.Append(body, m.Element())
	}
	collection.Pack{Body: body, Count: v.count}.Put(k, store.TypeSet, listed)
	collection.KeepBuffer(s, body)
}

// toTable converts a small or missing set, leaving room for more members.
func toTable(k *store.Key, more int) {
	v := Read(k)
	box, t := collection.NewTable(k.Store().Arena, v.count+more)
	var scratch listpack.Scratch
	for m := range v.All {
		member := m.Bytes(&scratch)
		t.Insert(member, t.Hash(member), table.NoValue, table.NoDeadline)
	}
	k.PutBox(store.TypeSet, listed, box)
}

// Remove reports whether the member was there. It may be read from the same set.
func Remove(k *store.Key, m Member) bool {
	switch {
	case !k.Exists():
		return false
	case k.Boxed():
		var scratch listpack.Scratch
		t, member := collection.TableOf(k), m.Bytes(&scratch)
		hash := t.Hash(member)
		e := t.Find(member, hash)
		if e.Exists() {
			k.Edit()
			t.Delete(e, hash)
		}
		return e.Exists()
	case k.Variant() == listed:
		pack, e := collection.OpenPack(k.Inline()), m.Element()
		offset := listpack.Find(pack.Body, e, 1)
		if offset >= 0 {
			pack.Splice(k, offset, e.Size(), 0, pack.Count-1)
		}
		return offset >= 0
	}
	integer, found := m.Int()
	if found {
		index, width := 0, intset.Width(1)<<k.Variant()
		if index, found = intset.Search(k.Inline(), width, integer); found {
			k.Splice(index*int(width), int(width), 0)
		}
	}
	return found
}

// Pop removes count members at random, after passing each to visit. The set must have that many.
func Pop(k *store.Key, count int, visit func(Member)) {
	s := k.Store()
	before := s.Changes()
	v := Read(k)
	// Redis moves the rest to a new set from this ratio on, which may make it small again.
	const moveRatio = 5
	switch {
	case !v.boxed && count > 1:
		popInline(k, &v, count, visit)
	case v.boxed && count > 1 && (v.count-count)*moveRatio <= count:
		popMost(k, &v, count, visit)
	default:
		for range count {
			m := v.Random()
			visit(m)
			Remove(k, m)
		}
	}
	s.SetChanges(before + int64(count))
}

func popInline(k *store.Key, v *View, count int, visit func(Member)) {
	k.Edit()
	selector, kept := sample.NewSelector(count, v.count), 0
	for offset, next := 0, 0; offset < len(v.body); offset = next {
		var m Member
		if v.width != 0 {
			m, next = collection.FromInt(intset.At(v.body[offset:], v.width, 0)), offset+int(v.width)
		} else {
			var e listpack.Element
			e, next = listpack.At(v.body, offset)
			m = collection.FromElement(e)
		}
		if selector.Take() {
			visit(m)
		} else {
			kept += copy(v.body[kept:], v.body[offset:next])
		}
	}
	if v.width != 0 {
		k.Splice(kept, len(v.body)-kept, 0)
	} else {
		v.pack().Splice(k, kept, len(v.body)-kept, 0, v.count-count)
	}
}

func popMost(k *store.Key, v *View, count int, visit func(Member)) {
	rest := k.Store().Scratch()
	collection.Pack{}.Put(&rest, store.TypeSet, listed)
	selector := sample.NewSelector(count, v.count)
	for m := range v.All {
		if selector.Take() {
			visit(m)
		} else {
			Add(&rest, m)
		}
	}
	k.Become(&rest)
}
