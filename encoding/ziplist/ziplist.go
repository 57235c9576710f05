// Package ziplist reads the compact encodings that listpacks replaced, which
// old RDB files still hold: the ziplist (before Redis 7.0) and the zipmap
// (before 2.6).
//
// A ziplist is its size (4 bytes), the offset of its last entry (4), its entry
// count (2; 65535 for "count them"), the entries, and 0xff. An entry is the size
// of the one before it (one byte, or 0xfe and 4), a head, and data:
//
//	00xxxxxx                      string of up to 63 bytes
//	01xxxxxx xxxxxxxx             string of up to 16,383 bytes, high bits first
//	10000000 + 4 bytes            longer string, high byte first
//	0xfe, 0xc0, 0xf0, 0xd0, 0xe0  signed integer of 1, 2, 3, 4 or 8 bytes
//	0xf1 to 0xfd                  the integers 0 to 12
//
// All other numbers are little-endian.
package ziplist

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/kermes-db/kermes/encoding/listpack"
)

const (
	headerBytes  = 10
	countUnknown = 0xffff
	longSize     = 0xfe
	terminator   = 0xff
)

// The errors for bytes that are not what they should be.
var (
	ErrZiplist = errors.New("invalid ziplist")
	ErrZipmap  = errors.New("invalid zipmap")
)

// Entries are the elements of a validated ziplist or zipmap, whose bytes they
// borrow. There may be none, or duplicates: that is for the value type to judge.
type Entries struct {
	body   []byte
	count  int
	zipmap bool
}

// Len returns the number of elements; a zipmap has two for each field.
func (e Entries) Len() int { return e.count }

// All yields the elements in order.
func (e Entries) All() iter.Seq[listpack.Element] {
	return func(yield func(listpack.Element) bool) {
		rest := e.body
		for i := range e.count {
			var element listpack.Element
			if e.zipmap {
				element, rest, _ = cutZipmapItem(rest, i%2 == 1)
			} else {
				_, rest, _ = cutSize(rest)
				element, rest, _ = cutElement(rest)
			}
			if !yield(element) {
				return
			}
		}
	}
}

// AppendListpack appends the elements to a listpack body.
func (e Entries) AppendListpack(body []byte) []byte {
	for element := range e.All() {
		body = listpack.Append(body, element)
	}
	return body
}

// Parse validates a whole ziplist.
func Parse(data []byte) (Entries, error) {
	if len(data) <= headerBytes || uint64(binary.LittleEndian.Uint32(data)) != uint64(len(data)) || data[len(data)-1] != terminator {
		return Entries{}, ErrZiplist
	}
	entries := Entries{body: data[headerBytes : len(data)-1]}
	lastSize := 0
	for entry := entries.body; len(entry) > 0; entries.count++ {
		previousSize, rest, ok := cutSize(entry)
		if !ok || previousSize != uint64(lastSize) {
			return Entries{}, ErrZiplist
		}
		if _, rest, ok = cutElement(rest); !ok {
			return Entries{}, ErrZiplist
		}
		lastSize, entry = len(entry)-len(rest), rest
	}
	tail, count := binary.LittleEndian.Uint32(data[4:]), binary.LittleEndian.Uint16(data[8:])
	if tail != uint32(len(data)-1-lastSize) || count != countUnknown && int(count) != entries.count {
		return Entries{}, ErrZiplist
	}
	return entries, nil
}

// cutSize reads a size of one byte, or of 0xfe and four more.
func cutSize(data []byte) (size uint64, rest []byte, ok bool) {
	switch {
	case len(data) >= 1 && data[0] < longSize:
		return uint64(data[0]), data[1:], true
	case len(data) >= 5 && data[0] == longSize:
		return uint64(binary.LittleEndian.Uint32(data[1:])), data[5:], true
	}
	return 0, nil, false
}

func cutElement(data []byte) (element listpack.Element, rest []byte, ok bool) {
	if len(data) == 0 {
		return element, nil, false
	}
	switch head, data := data[0], data[1:]; {
	case head>>6 == 0:
		return cutString(data, uint64(head))
	case head>>6 == 1 && len(data) >= 1:
		return cutString(data[1:], uint64(head&63)<<8|uint64(data[0]))
	case head>>6 == 2 && len(data) >= 4:
		return cutString(data[4:], uint64(binary.BigEndian.Uint32(data)))
	case head == 0xfe:
		return cutInt(data, 1)
	case head == 0xc0:
		return cutInt(data, 2)
	case head == 0xf0:
		return cutInt(data, 3)
	case head == 0xd0:
		return cutInt(data, 4)
	case head == 0xe0:
		return cutInt(data, 8)
	case head >= 0xf1 && head <= 0xfd:
		return listpack.FromInt(int64(head - 0xf1)), data, true
	}
	return element, nil, false
}

func cutString(data []byte, size uint64) (element listpack.Element, rest []byte, ok bool) {
	if size > uint64(len(data)) {
		return element, nil, false
	}
	return listpack.FromBytes(data[:size]), data[size:], true
}

func cutInt(data []byte, size int) (element listpack.Element, rest []byte, ok bool) {
	if size > len(data) {
		return element, nil, false
	}
	value := int64(int8(data[size-1]))
	for i := size - 2; i >= 0; i-- {
		value = value<<8 | int64(data[i])
	}
	return listpack.FromInt(value), data[size:], true
}
