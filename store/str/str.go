// Package str is the string type, which bitmaps and HyperLogLogs also use.
//
// A short string is inline in its key's entry, integers included, as their
// digits. A long one has a box, so that renaming it or giving it a deadline
// does not copy it.
package str

import (
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

// inlineMax is where copying the value starts to cost a RENAME or EXPIRE more than all else, and a box adds 2%.
const inlineMax = 1024

// The variants exist only to answer OBJECT ENCODING as Redis does.
const (
	whole   store.Variant = iota // stored at once; an integer if it reads as one
	text                         // stored at once, but never an integer
	patched                      // changed in place
)

type box struct {
	data   arena.Ref
	length int
}

func (b *box) bytes(a *arena.Arena) []byte { return a.Bytes(b.data, b.length) }

func newBox(a *arena.Arena, content []byte, length int) arena.Ref {
	ref, b := arena.Make[box](a)
	b.data, b.length = a.Alloc(length), length
	data := b.bytes(a)
	clear(data[copy(data, content):])
	return ref
}

// Bytes returns the string that a key holds, valid until the key changes, or
// nil for a missing key. The key must not hold another type.
func Bytes(k *store.Key) []byte {
	switch {
	case !k.Exists():
		return nil
	case k.Boxed():
		return boxedBytes(k.Store().Arena, k.Box())
	}
	return k.Inline()
}

func boxedBytes(a *arena.Arena, ref arena.Ref) []byte { return arena.At[box](a, ref).bytes(a) }

// Set replaces whatever a key holds. The value must not be the key's own bytes.
func Set(k *store.Key, value []byte, deadline int64) {
	if len(value) <= inlineMax {
		copy(k.ReplaceInline(store.TypeString, whole, len(value), deadline), value)
		return
	}
	k.ReplaceBox(store.TypeString, whole, newBox(k.Store().Arena, value, len(value)), deadline)
}

// UpdateInt stores the result of arithmetic, keeping the deadline.
func UpdateInt(k *store.Key, value int64) {
	number.AppendInt(k.PutInline(store.TypeString, whole, number.IntLen(value))[:0], value)
}

// UpdateText is UpdateInt for a number that is already formatted.
func UpdateText(k *store.Key, value []byte) { update(k, text, value) }

// Rewrite stores an edited copy of a key's string, keeping the deadline.
func Rewrite(k *store.Key, value []byte) { update(k, patched, value) }

// MarkPatched gives a string the encoding that Patch would, without changing it.
// Redis converts a string before it knows whether a write will have any effect.
func MarkPatched(k *store.Key) { k.SetVariant(patched) }

// Build is Set, with no deadline, for a value that fill writes in full. The key
// changes only afterwards, so fill may read its old value.
func Build(k *store.Key, length int, fill func([]byte)) {
	a := k.Store().Arena
	data := a.Alloc(length)
	fill(a.Bytes(data, length))
	if length <= inlineMax {
		copy(k.ReplaceInline(store.TypeString, patched, length, store.NoDeadline), a.Bytes(data, length))
		a.Free(data)
		return
	}
	ref, b := arena.Make[box](a)
	*b = box{data, length}
	k.ReplaceBox(store.TypeString, patched, ref, store.NoDeadline)
}

func update(k *store.Key, variant store.Variant, value []byte) {
	if len(value) <= inlineMax {
		copy(k.PutInline(store.TypeString, variant, len(value)), value)
		return
	}
	k.PutBox(store.TypeString, variant, newBox(k.Store().Arena, value, len(value)))
}

// Patch prepares to change length bytes from offset on, and returns the whole
// string, of which the caller may write only that part. A string that is too
// short, or missing, is first padded with zeros. The caller has checked that
// offset+length is a reasonable size.
func Patch(k *store.Key, offset, length int) []byte {
	s, end, old := k.Store(), offset+length, Bytes(k)
	switch {
	case k.Exists() && k.Boxed():
		k.Edit()
		patchBox(s, k.Box(), offset, end)
	case end > inlineMax:
		k.PutBox(store.TypeString, patched, newBox(s.Arena, old, end))
	case k.Exists():
		clear(k.Splice(len(old), 0, max(end-len(old), 0)))
	default:
		clear(k.PutInline(store.TypeString, patched, end))
	}
	k.SetVariant(patched)
	return Bytes(k)
}

func patchBox(s *store.Store, ref arena.Ref, offset, end int) {
	recallLoans(s)
	a, b := s.Arena, arena.At[box](s.Arena, ref)
	if frozen, ok := s.Frozen(ref).(*frozenString); ok {
		frozen.preserve(offset, end)
	}
	if end <= b.length {
		return
	}
	if end > a.Size(b.data) {
		// Growing by a share keeps a series of appends linear.
		b.data = a.Realloc(b.data, b.length, max(end, b.length+b.length/4))
	}
	clear(a.Bytes(b.data, end)[b.length:])
	b.length = end
}

func recallLoans(s *store.Store) {
	if s.BeforeStringChange != nil {
		s.BeforeStringChange()
	}
}
