package stream

import (
	"encoding/binary"
	"math"

	"github.com/kermes-db/kermes/encoding/number"
)

// ID names an entry: a time in milliseconds and a sequence number.
type ID struct{ Ms, Seq uint64 }

// IDText is room for an ID as text.
type IDText [2*number.IntLenMax + 1]byte

// rawIDSize is the size of an ID as two big-endian numbers.
const rawIDSize = 16

// MaxID is the greatest ID.
func MaxID() ID { return ID{math.MaxUint64, math.MaxUint64} }

// IsZero reports whether id is 0-0, which no entry has.
func (id ID) IsZero() bool { return id.Ms|id.Seq == 0 }

// Less reports whether id comes before other.
func (id ID) Less(other ID) bool { return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq }

// Next returns the ID after id, unless id is the greatest.
func (id ID) Next() (next ID, ok bool) {
	if id.Seq < math.MaxUint64 {
		return ID{id.Ms, id.Seq + 1}, true
	}
	return ID{id.Ms + 1, 0}, id.Ms < math.MaxUint64
}

// Previous returns the ID before id, unless id is 0-0.
func (id ID) Previous() (previous ID, ok bool) {
	if id.Seq > 0 {
		return ID{id.Ms, id.Seq - 1}, true
	}
	return ID{id.Ms - 1, math.MaxUint64}, id.Ms > 0
}

// Text spells id in room as clients see it.
func (id ID) Text(room *IDText) []byte { return id.spell(room, '-') }

func (id ID) spell(room *IDText, separator byte) []byte {
	return number.AppendUint(append(number.AppendUint(room[:0], id.Ms), separator), id.Seq)
}

func (id ID) raw() (raw [rawIDSize]byte) {
	binary.BigEndian.PutUint64(raw[:], id.Ms)
	binary.BigEndian.PutUint64(raw[8:], id.Seq)
	return raw
}

func idFromRaw(raw []byte) ID {
	return ID{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
}
