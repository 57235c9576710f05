package store

import (
	"encoding/binary"

	"github.com/kermes-db/kermes/store/arena"
)

// body is the value of a key's table entry:
//
//	kind    1 byte: has timer << 7 | boxed << 6 | variant << 4 | type
//	access  3 bytes: a stamp that says how the key has been used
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

func (b body) access() stamp { return stamp(binary.LittleEndian.Uint32(b) >> 8) }

func (b body) setMeta(k kind, access stamp) {
	binary.LittleEndian.PutUint32(b, uint32(access)<<8|uint32(k))
}

// setAccess writes only what is new, to leave the cache line clean.
func (b body) setAccess(access stamp) {
	if b.access() != access {
		b.setMeta(b.kind(), access)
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
