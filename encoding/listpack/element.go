// Package listpack reads and writes Redis's listpack format.
//
// A whole listpack is a 6-byte header (total bytes, entry count), the entries,
// and a terminator. This package works on a body: the entries alone. The owner
// of a body keeps its length and count anyway, and makes room for changes, so
// nothing here allocates. Wrap and Unwrap convert at the edge of the server.
//
// An entry is a head, the bytes of a string if it is one, and a back length:
//
//	0xxxxxxx                   integer, 0 to 127
//	10xxxxxx                   string of up to 63 bytes
//	110xxxxx xxxxxxxx          13-bit signed integer, high bits first
//	1110xxxx xxxxxxxx          string of up to 4,095 bytes, high bits first
//	11110000 + 4 bytes         string with a 32-bit length, low byte first
//	11110001 to 11110100       signed integer of 2, 3, 4 or 8 bytes, low byte first
//
// The back length is the size of the rest of the entry in 7-bit groups, high
// group first, with the top bit set on all bytes but the first. It lets a reader
// walk backwards.
//
// Invariant: a body is well formed and canonical. Text that spells an integer is
// stored as one, always in the shortest form, so equal elements have equal
// entries. Only Unwrap accepts bytes that may not be; the rest may panic on them.
package listpack

import (
	"encoding/binary"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/number"
)

const (
	tagString6  = 0x80
	tagInt13    = 0xc0
	tagString12 = 0xe0
	tagString32 = 0xf0
	tagInt16    = 0xf1
	tagInt24    = 0xf2
	tagInt32    = 0xf3
	tagInt64    = 0xf4

	string6Max  = 1<<6 - 1
	string12Max = 1<<12 - 1
)

// An Element is a string or an integer, either decoded from a body or about to
// be written to one. A string borrows the bytes it came from. The zero value is
// the integer 0. The compiler keeps an Element in registers, so pass it by value.
type Element struct {
	text    []byte // Nil for an integer.
	integer int64
}

// Scratch holds the text of an integer element.
type Scratch = [number.IntLenMax]byte

// FromBytes returns the element for text: an integer if text spells one canonically.
func FromBytes(text []byte) Element {
	if len(text) == 0 {
		return Element{text: []byte{}}
	}
	if text[0] <= '9' {
		if integer, ok := number.ParseInt(text); ok {
			return Element{integer: integer}
		}
	}
	return Element{text: text}
}

// FromInt returns the element for an integer.
func FromInt(integer int64) Element { return Element{integer: integer} }

// IsInt reports whether e is an integer.
func (e Element) IsInt() bool { return e.text == nil }

// Int returns the value of an integer element, or 0 for a string.
func (e Element) Int() int64 { return e.integer }

// Bytes returns the bytes of a string element, or nil for an integer.
func (e Element) Bytes() []byte { return e.text }

// Text returns e as a client sees it. An integer is spelled out in scratch.
func (e Element) Text(scratch *Scratch) []byte {
	if e.text == nil {
		return number.AppendInt(scratch[:0], e.integer)
	}
	return e.text
}

// Len returns the length of e's text.
func (e Element) Len() int {
	if e.text == nil {
		return number.IntLen(e.integer)
	}
	return len(e.text)
}

// Equal reports whether two elements have the same text.
func (e Element) Equal(other Element) bool {
	return e.integer == other.integer && e.IsInt() == other.IsInt() && string(e.text) == string(other.text)
}

// Size returns how many bytes e takes in a body.
func (e Element) Size() int {
	if e.text != nil && len(e.text) <= string6Max {
		return len(e.text) + 2
	}
	return e.size()
}

func (e Element) size() int {
	if e.text == nil {
		return intHeadSize(e.integer) + 1
	}
	size := stringHeadSize(len(e.text)) + len(e.text)
	return size + backLengthSize(size)
}

// Put writes e's entry at the start of dst, which must have room for it, and
// returns its size. The bytes that e borrows must not have moved since it was made.
func (e Element) Put(dst []byte) int {
	if e.text == nil {
		size := putIntHead(dst, e.integer)
		dst[size] = byte(size)
		return size + 1
	}
	head := stringHeadSize(len(e.text))
	size := head + len(e.text)
	copy(dst[head:size], e.text)
	switch head {
	case 1:
		dst[0], dst[size] = tagString6|byte(len(e.text)), byte(size)
		return size + 1
	case 2:
		binary.BigEndian.PutUint16(dst, tagString12<<8|uint16(len(e.text)))
	default:
		dst[0] = tagString32
		binary.LittleEndian.PutUint32(dst[1:], uint32(len(e.text)))
	}
	end := size + backLengthSize(size)
	for i, rest := end-1, size; i >= size; i, rest = i-1, rest>>7 {
		dst[i] = byte(rest) | 0x80
	}
	dst[size] &^= 0x80
	return end
}

// Append appends e's entry to a body.
func Append(body []byte, e Element) []byte {
	end := len(body)
	body = append(body, make([]byte, e.Size())...)
	e.Put(body[end:])
	return body
}

func stringHeadSize(length int) int {
	switch {
	case length <= string6Max:
		return 1
	case length <= string12Max:
		return 2
	}
	return 5
}

func intHeadSize(integer int64) int {
	switch magnitude := integer ^ integer>>63; {
	case uint64(integer) < tagString6:
		return 1
	case magnitude < 1<<12:
		return 2
	case magnitude < 1<<15:
		return 3
	case magnitude < 1<<23:
		return 4
	case magnitude < 1<<31:
		return 5
	}
	return 9
}

func putIntHead(dst []byte, integer int64) int {
	size := intHeadSize(integer)
	switch size {
	case 1:
		dst[0] = byte(integer)
	case 2:
		binary.BigEndian.PutUint16(dst, tagInt13<<8|uint16(integer)&(1<<13-1))
	case 3:
		dst[0] = tagInt16
		binary.LittleEndian.PutUint16(dst[1:], uint16(integer))
	case 4:
		binary.LittleEndian.PutUint32(dst, tagInt24|uint32(integer)<<8)
	case 5:
		dst[0] = tagInt32
		binary.LittleEndian.PutUint32(dst[1:], uint32(integer))
	default:
		dst[0] = tagInt64
		binary.LittleEndian.PutUint64(dst[1:], uint64(integer))
	}
	return size
}

func backLengthSize(size int) int { return (bits.Len(uint(size)) + 6) / 7 }
