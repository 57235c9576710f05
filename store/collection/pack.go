package collection

import (
	"encoding/binary"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// PackBytesMax is the largest listpack, whatever the thresholds say. It is Redis's.
const PackBytesMax = 1 << 30

// Pack is inline data: the number of members as a varint, which is one byte
// below 128, and then a listpack body with one or more elements for each.
type Pack struct {
	Body  []byte
	Count int
}

// OpenPack reads inline data.
func OpenPack(inline []byte) Pack {
	if inline[0] < 0x80 {
		return Pack{inline[1:], int(inline[0])}
	}
	return openLongPack(inline)
}

func openLongPack(inline []byte) Pack {
	count, size := binary.Uvarint(inline)
	return Pack{inline[size:], int(count)}
}

func countSize(count int) int { return (bits.Len(uint(count)|1) + 6) / 7 }

// Put makes the pack a key's value, as Key.PutInline does. The body must not be the key's own.
func (p Pack) Put(k *store.Key, id store.TypeID, variant store.Variant) {
	inline := k.PutInline(id, variant, countSize(p.Count)+len(p.Body))
	copy(inline[binary.PutUvarint(inline, uint64(p.Count)):], p.Body)
}

// Splice is Key.Splice for the body of the pack that k holds, which then has count members.
func (p Pack) Splice(k *store.Key, offset, remove, insert, count int) []byte {
	head := countSize(count)
	if old := countSize(p.Count); old != head {
		k.Splice(0, old, head)
		k.CountChanges(-1)
	}
	room := k.Splice(head+offset, remove, insert)
	binary.PutUvarint(k.Inline(), uint64(count))
	return room
}

// KeepBuffer makes a slice that grew from Store.Buffer the next one, unless it
// is too large to hold on to.
func KeepBuffer(s *store.Store, buffer []byte) {
	const retainedBytesMax = 1 << 20
	if cap(buffer) <= retainedBytesMax {
		s.Buffer = buffer
	}
}

// LoadPack reads a string that holds a listpack; see CheckPack. The body is
// valid until the next read.
func LoadPack(r *rdbcodec.Reader, stride int) Pack {
	body, elements, err := listpack.Unwrap(r.String())
	if err != nil {
		r.Corrupt(err.Error())
		return Pack{}
	}
	return CheckPack(r, body, elements, stride)
}

// CheckPack fails r, and returns an empty Pack, unless a well-formed body is
// whole members of stride elements whose first elements all differ.
func CheckPack(r *rdbcodec.Reader, body []byte, elements, stride int) Pack {
	p := Pack{body, elements / stride}
	switch {
	case elements%stride != 0:
		r.Corrupt("listpack with an incomplete member")
	case len(body) > PackBytesMax:
		r.Corrupt("listpack of more than 1 GB")
	case !p.distinct(stride):
		r.Corrupt("listpack with a duplicate member")
	default:
		return p
	}
	return Pack{}
}

func (p Pack) distinct(stride int) bool {
	// So few are compared sooner than hashed.
	const comparedMax = 8
	if p.Count <= comparedMax {
		for offset := 0; offset < len(p.Body); {
			e, next := listpack.At(p.Body, offset)
			if offset = listpack.Skip(p.Body, next, stride-1); listpack.Find(p.Body[offset:], e, stride) >= 0 {
				return false
			}
		}
		return true
	}
	var room [256]uint32
	if size := IndexSlots(p.Count); size <= len(room) {
		return NewIndex(room[:size]).Fill(p.Body, stride)
	}
	return NewIndex(make([]uint32, IndexSlots(p.Count))).Fill(p.Body, stride)
}
