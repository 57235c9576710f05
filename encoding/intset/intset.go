// Package intset reads and writes Redis's intset format.
//
// A whole intset is an 8-byte header (width, count) and then distinct signed
// integers in ascending order, all of one width, low byte first. This package
// works on a body: the integers alone. The owner keeps the width and makes room
// for changes, so nothing here allocates. To add a value:
//
//	if wider := WidthOf(value); wider > width {
//		// Grow the body to count*int(wider) bytes, then:
//		Widen(body, count, width, wider)
//		width = wider
//	}
//	if index, found := Search(body, width, value); !found {
//		// Open a gap of int(width) bytes at index*int(width), then:
//		Put(body, width, index, value)
//	}
package intset

import (
	"encoding/binary"
	"errors"
)

// A Width is the size in bytes of each integer in a body.
type Width uint8

// The widths that the format has.
const (
	Width16 Width = 2
	Width32 Width = 4
	Width64 Width = 8
)

// Overhead is how many bytes a whole intset has beyond its body.
const Overhead = 8

// ErrCorrupt is the error for bytes that are not an intset.
var ErrCorrupt = errors.New("corrupt intset")

// WidthOf returns the narrowest width that holds value.
func WidthOf(value int64) Width {
	switch value {
	case int64(int16(value)):
		return Width16
	case int64(int32(value)):
		return Width32
	}
	return Width64
}

// Count returns how many integers a body has.
func Count(body []byte, width Width) int {
	return len(body) >> (width/4 + 1) // The shift is log2(width).
}

// At returns the integer at index.
func At(body []byte, width Width, index int) int64 {
	switch width {
	case Width16:
		return int64(int16(binary.LittleEndian.Uint16(body[index*2:])))
	case Width32:
		return int64(int32(binary.LittleEndian.Uint32(body[index*4:])))
	default:
		return int64(binary.LittleEndian.Uint64(body[index*8:]))
	}
}

// Put overwrites the integer at index with a value that fits the width.
func Put(body []byte, width Width, index int, value int64) {
	switch width {
	case Width16:
		binary.LittleEndian.PutUint16(body[index*2:], uint16(value))
	case Width32:
		binary.LittleEndian.PutUint32(body[index*4:], uint32(value))
	default:
		binary.LittleEndian.PutUint64(body[index*8:], uint64(value))
	}
}

// Search returns the index of value, or the index at which it belongs. The
// value may be too wide for the body.
func Search(body []byte, width Width, value int64) (index int, found bool) {
	count := Count(body, width)
	if count == 0 {
		return 0, false
	}
	// Each step is arithmetic, because a branch here is mispredicted half the time.
	for span := count; span > 1; span -= span / 2 {
		index += span / 2 & -oneIf(At(body, width, index+span/2) <= value)
	}
	nearest := At(body, width, index)
	return index + oneIf(nearest < value), nearest == value
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// Widen converts the count integers at the start of body to a greater width, in
// place. The body must already have its new length.
func Widen(body []byte, count int, from, to Width) {
	for index := count - 1; index >= 0; index-- {
		Put(body, to, index, At(body, from, index))
	}
}

// Wrap appends the whole intset for a body.
func Wrap(dst, body []byte, width Width) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(width))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(Count(body, width)))
	return append(dst, body...)
}

// Unwrap checks an untrusted intset in full and returns its body, which is part
// of whole. Like Redis, it refuses an empty one.
func Unwrap(whole []byte) (body []byte, width Width, err error) {
	if len(whole) <= Overhead {
		return nil, 0, ErrCorrupt
	}
	size, count := int(binary.LittleEndian.Uint32(whole)), int(binary.LittleEndian.Uint32(whole[4:]))
	body, width = whole[Overhead:], Width(size)
	if size != int(Width16) && size != int(Width32) && size != int(Width64) || count*size != len(body) {
		return nil, 0, ErrCorrupt
	}
	for index := 1; index < count; index++ {
		if At(body, width, index-1) >= At(body, width, index) {
			return nil, 0, ErrCorrupt
		}
	}
	return body, width, nil
}
