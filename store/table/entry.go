package table

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/kermes-db/kermes/store/arena"
)

// An entry is one block:
//
//	head       1 byte: key length << 2 | has deadline << 1 | walk mark
//	           a length of longKey means that the real one follows in 4 bytes
//	key
//	deadline   8 bytes, if it has one
//	length     1 byte, or longValue and 4 bytes; absent under NoValue
//	value
const (
	markBit      = 1
	deadlineBit  = 2
	keyLenShift  = 2
	longKey      = 63
	longValue    = 255
	longLenSize  = 4
	deadlineSize = 8
)

// LenMax is the longest key or value in bytes: what the four-byte length holds.
const LenMax = math.MaxUint32

// Entry is a handle on a key and its value.
type Entry struct {
	ref  arena.Ref
	head *byte
}

func (t Table) entry(ref arena.Ref) Entry { return Entry{ref, (*byte)(t.arena.Pointer(ref))} }

// EntryAt returns the entry that has the given Ref.
func EntryAt(a *arena.Arena, ref arena.Ref) Entry { return Entry{ref, (*byte)(a.Pointer(ref))} }

// Exists is false for the result of a failed search.
func (e Entry) Exists() bool { return e.head != nil }

// Ref is the entry's address, for an index that points into the table. It
// changes only when the value's length changes, a deadline comes or goes, or
// the table is compacted.
func (e Entry) Ref() arena.Ref { return e.ref }

// view is unsafe.Slice without its overflow checks, which cost more than the
// rest of an accessor.
func (e Entry) view(offset, length int) []byte {
	return (*[1 << 40]byte)(unsafe.Add(unsafe.Pointer(e.head), offset))[:length:length]
}

func (e Entry) longLen(offset int) int {
	return int(binary.LittleEndian.Uint32((*[longLenSize]byte)(unsafe.Add(unsafe.Pointer(e.head), offset))[:]))
}

func (e Entry) keySpan() (offset, length int) {
	if length = int(*e.head >> keyLenShift); length < longKey {
		return 1, length
	}
	return 1 + longLenSize, e.longLen(1)
}

func (e Entry) valueSpan() (offset, length int) {
	offset, length = e.keySpan()
	offset += length + int(*e.head&deadlineBit)*(deadlineSize/deadlineBit)
	if length = int(*(*byte)(unsafe.Add(unsafe.Pointer(e.head), offset))); length < longValue {
		return offset + 1, length
	}
	return offset + 1 + longLenSize, e.longLen(offset + 1)
}

// Key is valid as long as the entry is.
func (e Entry) Key() []byte { return e.view(e.keySpan()) }

// Value is valid as long as the entry is. Table.Edit returns it for writing.
func (e Entry) Value() []byte { return e.view(e.valueSpan()) }

// HasDeadline reports whether Deadline is other than NoDeadline.
func (e Entry) HasDeadline() bool { return *e.head&deadlineBit != 0 }

// Deadline is in Unix milliseconds, or NoDeadline.
func (e Entry) Deadline() int64 {
	if !e.HasDeadline() {
		return NoDeadline
	}
	return e.storedDeadline()
}

func (e Entry) storedDeadline() int64 {
	offset, length := e.keySpan()
	return int64(binary.LittleEndian.Uint64(e.view(offset+length, deadlineSize)))
}

func (e Entry) mark() uint8        { return *e.head & markBit }
func (e Entry) setMark(mark uint8) { *e.head = *e.head&^markBit | mark }

// trailerSize is the bytes between the key and the value.
func trailerSize(valueLen int, deadline int64) int {
	size := 1
	if valueLen >= longValue {
		size += longLenSize
	}
	if deadline != NoDeadline {
		size += deadlineSize
	}
	return size
}

func (t Table) newEntry(key []byte, valueLen int, deadline int64) Entry {
	keyAt := 1
	if len(key) >= longKey {
		keyAt += longLenSize
	}
	keyEnd := keyAt + len(key)
	e := t.entry(t.arena.Alloc(keyEnd + trailerSize(valueLen, deadline) + valueLen))
	*e.head = byte(min(len(key), longKey))<<keyLenShift | t.h.epoch
	if len(key) >= longKey {
		binary.LittleEndian.PutUint32(e.view(1, longLenSize), uint32(len(key)))
	}
	copy(e.view(keyAt, len(key)), key)
	e.putTrailer(keyEnd, valueLen, deadline)
	return e
}

func (e Entry) putTrailer(offset, valueLen int, deadline int64) {
	*e.head &^= deadlineBit
	if deadline != NoDeadline {
		*e.head |= deadlineBit
		binary.LittleEndian.PutUint64(e.view(offset, deadlineSize), uint64(deadline))
		offset += deadlineSize
	}
	switch {
	case valueLen >= longValue:
		e.view(offset, 1)[0] = longValue
		binary.LittleEndian.PutUint32(e.view(offset+1, longLenSize), uint32(valueLen))
	case valueLen != NoValue:
		e.view(offset, 1)[0] = byte(valueLen)
	}
}

// reshape does to the bytes what Table.Rewrite describes.
func (t Table) reshape(e Entry, offset, remove, insert int, deadline int64) Entry {
	keyAt, keyLen := e.keySpan()
	keyEnd := keyAt + keyLen
	oldAt, oldLen := e.valueSpan()
	newLen := oldLen - remove + insert
	newAt := keyEnd + trailerSize(newLen, deadline)
	tailLen := oldLen - offset - remove
	tail := e.view(oldAt+offset+remove, tailLen)

	changed := e
	if newAt != oldAt || arena.RoundSize(newAt+newLen) != arena.RoundSize(oldAt+oldLen) {
		changed = t.entry(t.arena.Alloc(newAt + newLen))
		copy(changed.view(0, keyEnd), e.view(0, keyEnd))
		copy(changed.view(newAt, offset), e.view(oldAt, offset))
	}
	if changed != e || remove != insert {
		copy(changed.view(newAt+offset+insert, tailLen), tail)
	}
	changed.putTrailer(keyEnd, newLen, deadline)
	if changed != e {
		t.freeEntry(e)
	}
	return changed
}

func (t Table) freeEntry(e Entry) {
	t.h.freed++
	t.arena.Free(e.ref)
}
