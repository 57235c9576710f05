package str

import (
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/digest"
)

// Type registers strings with a store.
type Type struct{}

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeString }

// Name implements store.Type.
func (Type) Name() string { return "string" }

// embeddedMax is the most bytes of name and value that Redis calls "embstr".
const embeddedMax = 41

// Encoding implements store.Type.
func (Type) Encoding(k *store.Key) string {
	value := Bytes(k)
	if _, isInt := number.ParseInt(value); isInt && k.Variant() == whole {
		return "int"
	}
	if k.Variant() != patched && len(k.Name())+len(value) <= embeddedMax {
		return "embstr"
	}
	return "raw"
}

// Free implements store.Type.
func (Type) Free(s *store.Store, ref arena.Ref) bool {
	recallLoans(s)
	s.Arena.Free(arena.At[box](s.Arena, ref).data)
	s.Arena.Free(ref)
	return true
}

// Copy implements store.Type.
func (Type) Copy(s *store.Store, ref arena.Ref) arena.Ref {
	value := boxedBytes(s.Arena, ref)
	return newBox(s.Arena, value, len(value))
}

// Compact implements store.Type.
func (Type) Compact(s *store.Store, ref arena.Ref, _ uint64) uint64 {
	if b := arena.At[box](s.Arena, ref); s.Arena.Draining(b.data) {
		recallLoans(s)
		b.data = s.Arena.Relocate(b.data)
	}
	return 0
}

// Size implements store.Type.
func (Type) Size(s *store.Store, ref arena.Ref, _ int) int {
	return s.Arena.Size(ref) + s.Arena.Size(arena.At[box](s.Arena, ref).data)
}

// Locate implements store.Addressed. The members of a string are its bits; anything else leads to its start.
func (Type) Locate(a *arena.Arena, ref arena.Ref, member []byte) arena.Ref {
	b := arena.At[box](a, ref)
	if bit, ok := number.ParseInt(member); ok && bit >= 0 && bit/8 < int64(b.length) {
		return b.data + arena.Ref(bit/8)
	}
	return b.data
}

func valueBytes(v store.Value) []byte {
	if v.Box != 0 {
		return boxedBytes(v.Store.Arena, v.Box)
	}
	return v.Inline
}

// Digest implements store.Type.
func (Type) Digest(v store.Value, sum *digest.Sum) { sum.Mix(valueBytes(v)) }

// Save implements store.Type.
func (Type) Save(v store.Value, w *rdbcodec.Writer) {
	w.Begin(rdbcodec.TypeString)
	w.String(valueBytes(v))
}

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, _ rdbcodec.Format) bool { return code == rdbcodec.TypeString }

// Load implements store.Type.
func (Type) Load(k *store.Key, _ rdbcodec.Code, r *rdbcodec.Reader) {
	Set(k, r.String(), store.NoDeadline)
}

// Freeze implements store.Type.
func (Type) Freeze(v store.Value) store.Frozen {
	b := arena.At[box](v.Store.Arena, v.Box)
	return &frozenString{arena: v.Store.Arena, box: b, length: b.length}
}

const (
	// pageSize is how much a write to a frozen string copies.
	pageSize = 16 << 10
	// oneStepMax is the longest string that is saved in one step, which lets it be compressed.
	oneStepMax = 1 << 20
)

// frozenString relies on a box never getting shorter.
type frozenString struct {
	arena    *arena.Arena
	box      *box
	length   int
	written  int
	oldPages map[int]arena.Ref // by offset
}

func (f *frozenString) livePage(offset int) []byte {
	return f.box.bytes(f.arena)[offset:min(offset+pageSize, f.length)]
}

func (f *frozenString) preserve(from, end int) {
	for offset := max(from-from%pageSize, f.written); offset < min(end, f.length); offset += pageSize {
		if f.oldPages[offset] != 0 {
			continue
		}
		if f.oldPages == nil {
			f.oldPages = map[int]arena.Ref{}
		}
		f.oldPages[offset] = f.arena.Alloc(pageSize)
		f.arena.HoldBlock(f.oldPages[offset])
		copy(f.arena.Bytes(f.oldPages[offset], pageSize), f.livePage(offset))
	}
}

func (f *frozenString) Save(w *rdbcodec.Writer, limit int) bool {
	if f.written == 0 {
		w.Begin(rdbcodec.TypeString)
		if f.length <= oneStepMax && f.oldPages == nil {
			w.String(f.box.bytes(f.arena)[:f.length])
			return true
		}
		w.StringHeader(f.length)
	}
	for more := true; more; more = f.written < f.length && w.Len() < limit {
		page := f.livePage(f.written)
		if old := f.oldPages[f.written]; old != 0 {
			w.Raw(f.arena.Bytes(old, len(page)))
			f.arena.FreeHeld(old)
		} else {
			w.Raw(page)
		}
		f.written += len(page)
	}
	return f.written == f.length
}
