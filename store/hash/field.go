package hash

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/table"
)

// Field is one name in one hash, whether or not it is there. It is good for one
// change, made with the key that it was found in, and until any other.
type Field struct {
	name     []byte
	value    Text
	deadline int64
	exists   bool

	// In a table:
	entry table.Entry
	hash  table.Hash
	// In a pack, where its first element and its value start, and where the
	// value and its last element end.
	start, valueStart, valueEnd, end int
}

// Find points the handle at a field, even an expired one.
func (f *Field) Find(k *store.Key, name []byte) {
	f.name, f.deadline, f.exists = name, store.NoDeadline, false
	switch {
	case !k.Exists():
	case k.Boxed():
		t := collection.TableOf(k)
		f.hash = t.Hash(name)
		if f.entry = t.Find(name, f.hash); f.entry.Exists() {
			f.value, f.deadline, f.exists = collection.FromBytes(f.entry.Value()), f.entry.Deadline(), true
		}
	default:
		body, needle := collection.OpenPack(k.Inline()).Body, listpack.FromBytes(name)
		if f.start = listpack.Find(body, needle, strideOf(k.Variant())); f.start < 0 {
			f.start, f.end = len(body), len(body)
			return
		}
		var e listpack.Element
		f.valueStart = f.start + needle.Size()
		e, f.valueEnd = listpack.At(body, f.valueStart)
		if f.value, f.end, f.exists = collection.FromElement(e), f.valueEnd, true; k.Variant() == triples {
			e, f.end = listpack.At(body, f.valueEnd)
			f.deadline = e.Int()
		}
	}
}

// Exists reports whether the hash has the field.
func (f *Field) Exists() bool { return f.exists }

// Value is the value of a field that exists.
func (f *Field) Value() Text { return f.value }

// Deadline is when the field expires, or store.NoDeadline, which a missing one has too.
func (f *Field) Deadline() int64 { return f.deadline }

// Update sets the value, which must not be read from the same hash, and keeps the deadline.
func (f *Field) Update(k *store.Key, value Text) { f.set(k, value, f.deadline, false) }

// Set is Update with a new deadline, or none.
func (f *Field) Set(k *store.Key, value Text, deadline int64) {
	f.set(k, value, deadline, deadline != store.NoDeadline || f.deadline != store.NoDeadline)
}

func (f *Field) set(k *store.Key, value Text, deadline int64, reorder bool) {
	if !k.Exists() || !k.Boxed() {
		if f.setInline(k, value, deadline, reorder) {
			return
		}
		toTable(k, 1)
		f.Find(k, f.name)
	}
	k.Edit()
	var scratch listpack.Scratch
	t, bytes := collection.TableOf(k), value.Bytes(&scratch)
	if f.exists {
		f.entry = t.Rewrite(f.entry, f.hash, 0, f.value.Len(), len(bytes), deadline)
	} else {
		f.entry = t.Insert(f.name, f.hash, len(bytes), deadline)
	}
	copy(f.entry.Value(), bytes)
	if deadline != f.deadline {
		retimeTable(k, t, deadline)
	}
}

// setInline reports whether the hash can stay small, and changes nothing if not.
func (f *Field) setInline(k *store.Key, value Text, deadline int64, reorder bool) bool {
	s := k.Store()
	var pack collection.Pack
	if k.Exists() {
		pack = collection.OpenPack(k.Inline())
	}
	count, length := pack.Count, value.Len()
	if !f.exists {
		count++
	}
	if count > s.Settings.HashMaxListpackEntries || max(len(f.name), length) > s.Settings.HashMaxListpackValue ||
		len(pack.Body)+len(f.name)+length > collection.PackBytesMax {
		return false
	}
	switch e := value.Element(); {
	case !k.Exists():
		create(k, listpack.FromBytes(f.name), e, deadline)
	case reorder || !f.exists && k.Variant() == triples:
		f.place(k, e, deadline)
	case f.exists:
		e.Put(pack.Splice(k, f.valueStart, f.valueEnd-f.valueStart, e.Size(), count))
	default:
		name := listpack.FromBytes(f.name)
		room := pack.Splice(k, len(pack.Body), 0, name.Size()+e.Size(), count)
		e.Put(room[name.Put(room):])
	}
	audit(k)
	return true
}

func create(k *store.Key, name, value listpack.Element, deadline int64) {
	s, variant := k.Store(), pairs
	body := listpack.Append(listpack.Append(s.Buffer[:0], name), value)
	if deadline != store.NoDeadline {
		body, variant = listpack.Append(body, listpack.FromInt(deadline)), triples
	}
	collection.Pack{Body: body, Count: 1}.Put(k, store.TypeHash, variant)
	collection.KeepBuffer(s, body)
	k.SetTimer(deadline)
}

// SetDeadline changes or removes the deadline of a field that exists.
func (f *Field) SetDeadline(k *store.Key, deadline int64) {
	if !k.Boxed() {
		if k.Variant() != triples {
			f.addDeadlines(k)
		}
		f.place(k, f.value.Element(), deadline)
		audit(k)
		return
	}
	k.Edit()
	t := collection.TableOf(k)
	t.SetDeadline(f.entry, f.hash, deadline)
	retimeTable(k, t, deadline)
}

// addDeadlines turns pairs into triples, and finds the field among them.
func (f *Field) addDeadlines(k *store.Key) {
	s, pack := k.Store(), collection.OpenPack(k.Inline())
	body := s.Buffer[:0]
	for offset, next := 0, 0; offset < len(pack.Body); offset = next {
		next = listpack.Skip(pack.Body, offset, 2)
		body = listpack.Append(append(body, pack.Body[offset:next]...), listpack.FromInt(store.NoDeadline))
	}
	collection.Pack{Body: body, Count: pack.Count}.Put(k, store.TypeHash, triples)
	collection.KeepBuffer(s, body)
	f.Find(k, f.name)
}

// place writes the field's triple where Redis has it: ahead of the others with
// the same deadline, or with none at the very end.
func (f *Field) place(k *store.Key, value listpack.Element, deadline int64) {
	if k.Variant() != triples {
		f.addDeadlines(k)
	}
	s, pack := k.Store(), collection.OpenPack(k.Inline())
	triple := listpack.Append(listpack.Append(s.Buffer[:0], listpack.FromBytes(f.name)), value)
	triple = listpack.Append(triple, listpack.FromInt(deadline))
	earliest, to, count := firstDeadline(pack.Body), placeOf(pack.Body, deadline), pack.Count
	if !f.exists {
		count++
	}
	pack.Splice(k, f.start, f.end-f.start, len(triple), count)
	body := collection.OpenPack(k.Inline()).Body
	if to <= f.start {
		copy(body[to+len(triple):], body[to:f.start])
	} else {
		to = f.start + copy(body[f.start:], body[f.start+len(triple):][:to-f.end])
	}
	copy(body[to:], triple)
	collection.KeepBuffer(s, triple)
	retimePack(k, earliest)
}

func placeOf(body []byte, deadline int64) (offset int) {
	if deadline == store.NoDeadline || len(body) == 0 {
		return len(body)
	}
	// A new deadline is usually the latest.
	if last, _ := listpack.At(body, listpack.Prev(body, len(body))); last.Int() != store.NoDeadline && last.Int() < deadline {
		return len(body)
	}
	for {
		other, next := deadlineOf(body, offset)
		if other >= deadline || other == store.NoDeadline {
			return offset
		}
		offset = next
	}
}

// Delete removes a field that exists.
func (f *Field) Delete(k *store.Key) {
	if k.Boxed() {
		k.Edit()
		t := collection.TableOf(k)
		if t.Delete(f.entry, f.hash); f.deadline != store.NoDeadline {
			retimeTable(k, t, store.NoDeadline)
		}
	} else {
		pack := collection.OpenPack(k.Inline())
		if pack.Splice(k, f.start, f.end-f.start, 0, pack.Count-1); f.start == 0 && f.deadline != store.NoDeadline {
			retimePack(k, f.deadline)
		}
		audit(k)
	}
	f.exists, f.deadline = false, store.NoDeadline
}

// MakeRoom prepares for the names and values in args to be set. As in Redis,
// their number or length alone may decide the encoding.
func MakeRoom(k *store.Key, args [][]byte) {
	if (!k.Exists() || !k.Boxed()) && !fitPack(k.Store(), args) {
		toTable(k, collection.Expected(len(args)/2))
	}
}

func fitPack(s *store.Store, args [][]byte) bool {
	size := 0
	for _, arg := range args {
		if size += len(arg); len(arg) > s.Settings.HashMaxListpackValue {
			return false
		}
	}
	return len(args)/2 <= s.Settings.HashMaxListpackEntries && size <= collection.PackBytesMax
}

// SetAll is HSET with names and values in turn, and returns how many fields were new.
func SetAll(k *store.Key, args [][]byte) (added int) {
	s := k.Store()
	changes := s.Changes() + int64(len(args)/2)
	if len(args) > 2 {
		if MakeRoom(k, args); !k.Exists() {
			added = createAll(k, args)
			args = args[2*added:]
		}
	}
	var f Field
	for i := 0; i < len(args); i += 2 {
		collection.LookAhead(k, args, i, 2)
		if f.Find(k, args[i]); !f.exists {
			added++
		}
		f.Set(k, collection.FromBytes(args[i+1]), store.NoDeadline)
	}
	s.SetChanges(changes)
	return added
}

// createAll makes a small hash at its final size, of the fields up to the first
// that is named again, and returns how many those are.
func createAll(k *store.Key, args [][]byte) int {
	s := k.Store()
	pack := collection.Pack{Body: s.Buffer[:0]}
	for ; len(args) > 0; args = args[2:] {
		name := listpack.FromBytes(args[0])
		if listpack.Find(pack.Body, name, strideOf(pairs)) >= 0 {
			break
		}
		pack.Body = listpack.Append(listpack.Append(pack.Body, name), listpack.FromBytes(args[1]))
		pack.Count++
	}
	pack.Put(k, store.TypeHash, pairs)
	collection.KeepBuffer(s, pack.Body)
	return pack.Count
}

// toTable converts a small or missing hash, leaving room for more fields.
func toTable(k *store.Key, more int) {
	v := Read(k)
	box, t := collection.NewTable(k.Store().Arena, v.count+more)
	var scratch listpack.Scratch
	v.each(func(name, value Text, deadline int64) bool {
		key := name.Bytes(&scratch)
		e := t.Insert(key, t.Hash(key), value.Len(), deadline)
		copy(e.Value(), value.Bytes(&scratch))
		return true
	})
	k.PutBox(store.TypeHash, pairs, box)
}
