package store

import (
	"encoding/binary"

	"github.com/kermes-db/kermes/store/arena"
)

// body is the value of a key's table entry:
//
//	kind    1 byte: has timer << 7 | boxed << 6 | variant << 4 | type
//	access  3 bytes: the accessClock when the key was last used
//	the inline data, or 8 bytes of box Ref
type body []byte

type kind uint8

const (
	metaSize = 4
	boxSize  = 8

	typeMask     kind = typesMax - 1
	variantShift      = 4
	variantMask  kind = 3 << variantShift
	boxedBit     kind = 1 << 6
	timerBit     kind = 1 << 7
)

func kindOf(id TypeID, variant Variant) kind { return kind(id) | kind(variant)<<variantShift }

func (b body) kind() kind       { return kind(b[0]) }
func (b body) typeID() TypeID   { return TypeID(b.kind() & typeMask) }
func (b body) variant() Variant { return Variant(b.kind() & variantMask >> variantShift) }
func (b body) boxed() bool      { return b.kind()&boxedBit != 0 }
func (b body) box() arena.Ref   { return arena.Ref(binary.LittleEndian.Uint64(b[metaSize:])) }

func (b body) access() accessClock { return accessClock(binary.LittleEndian.Uint32(b) >> 8) }

func (b body) setMeta(k kind, access accessClock) {
	binary.LittleEndian.PutUint32(b, uint32(access)<<8|uint32(k))
}

// touch writes only when the clock has moved, to leave the cache line clean.
func (b body) touch(now accessClock) {
	if b.access() != now {
		b.setMeta(b.kind(), now)
	}
}

func (b body) value(s *Store) Value {
	v := Value{Store: s, Type: b.typeID(), Variant: b.variant()}
	if b.boxed() {
		v.Box = b.box()
	} else {
		v.Inline = b[metaSize:]
	}
	return v
}

// accessClock is seconds in 24 bits, so it wraps after 194 days, as Redis's does.
type accessClock uint32

const accessClockMask = 1<<24 - 1

func accessClockAt(unixMillis int64) accessClock {
	return accessClock(unixMillis/1000) & accessClockMask
}

func (c accessClock) secondsSince(earlier accessClock) int64 {
	return int64((c - earlier) & accessClockMask)
}
