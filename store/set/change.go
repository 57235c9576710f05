package set

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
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
	if len(members) > 1 && !k.Exists() {
		members = createAll(k, members)
		v := Read(k)
		added = v.count
	} else if k.Exists() && !k.Boxed() && !fitsCount(k, len(members)) {
		toTable(k, collection.Expected(len(members)))
	}
	for i, member := range members {
		collection.LookAhead(k, members, i, 1)
		if Add(k, collection.FromBytes(member)) {
			added++
		}
	}
	s.SetChanges(before + int64(added))
	return added
}

// fitsCount reports whether the encoding of a small set holds that many members.
func fitsCount(k *store.Key, count int) bool {
	if k.Variant() == listed {
		return count <= k.Store().Settings.SetMaxListpackEntries
	}
	return fitsIntset(k.Store(), count)
}

// createAll makes a set in one step, of as many members as share the first
// one's encoding, and returns the rest.
func createAll(k *store.Key, members [][]byte) (rest [][]byte) {
	s := k.Store()
	if _, isInt := number.ParseInt(members[0]); isInt && fitsIntset(s, len(members)) {
		var room [collection.BatchMax]int64
		integers := room[:0]
		for _, member := range members {
			integer, ok := number.ParseInt(member)
			if !ok {
				break
			}
			integers = append(integers, integer)
		}
		rest = members[len(integers):]
		slices.Sort(integers)
		putIntset(k, slices.Compact(integers))
		return rest
	}
	if len(members) > s.Settings.SetMaxListpackEntries {
		toTable(k, collection.Expected(len(members)))
		return members
	}
	pack := collection.Pack{Body: s.Buffer[:0]}
	for ; len(members) > 0 && fitsPack(s, pack, collection.FromBytes(members[0])); members = members[1:] {
		if e := listpack.FromBytes(members[0]); listpack.Find(pack.Body, e, 1) < 0 {
			pack.Body, pack.Count = listpack.Append(pack.Body, e), pack.Count+1
		}
	}
	pack.Put(k, store.TypeSet, listed)
	collection.KeepBuffer(s, pack.Body)
	return members
}

// putIntset makes distinct integers a key's value: an intset unless they are too many.
func putIntset(k *store.Key, sorted []int64) {
	width := intset.Width16
	if len(sorted) > 0 {
		width = max(intset.WidthOf(sorted[0]), intset.WidthOf(sorted[len(sorted)-1]))
	}
	body := k.PutInline(store.TypeSet, variantOf(width), len(sorted)*int(width))
	for i, integer := range sorted {
		intset.Put(body, width, i, integer)
	}
	if !fitsIntset(k.Store(), len(sorted)) {
		toTable(k, 0)
	}
}

// addDistinct adds at most collection.BatchMax members, all known to be new, to a set that exists.
func addDistinct(k *store.Key, members []Member) {
	for len(members) > 0 {
		switch {
		case k.Boxed():
			k.Edit()
			insertAll(collection.TableOf(k), members)
			return
		case k.Variant() == listed:
			members = appendToPack(k, members)
		}
		if len(members) > 0 {
			Add(k, members[0])
			members = members[1:]
		}
	}
}

// appendToPack returns the members that did not fit.
func appendToPack(k *store.Key, members []Member) (rest []Member) {
	s, pack := k.Store(), collection.OpenPack(k.Inline())
	tail, count := s.Buffer[:0], pack.Count
	for ; len(members) > 0 && fitsPack(s, collection.Pack{Body: pack.Body, Count: count}, members[0]); members = members[1:] {
		tail, count = listpack.Append(tail, members[0].Element()), count+1
	}
	copy(pack.Splice(k, len(pack.Body), 0, len(tail), count), tail)
	collection.KeepBuffer(s, tail)
	return members
}

func insertAll(t table.Table, members []Member) {
	var scratch listpack.Scratch
	var hashes [collection.BatchMax]table.Hash
	var probe table.Probe
	for i, m := range members {
		hashes[i] = t.Hash(m.Bytes(&scratch))
		probe.Start(t, hashes[i])
	}
	for i, m := range members {
		t.Insert(m.Bytes(&scratch), hashes[i], table.NoValue, table.NoDeadline)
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
