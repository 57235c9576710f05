package slot

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// SetBytes is the size of a Set as a bitmap, which has slot 0 in the lowest bit of its first byte.
const SetBytes = Count / 8

// Set is some of the slots. The zero value is empty.
type Set [Count / 64]uint64

// Has reports whether a slot is in the set.
func (s *Set) Has(slot int) bool { return s[slot/64]>>(slot%64)&1 != 0 }

// Add puts a slot into the set.
func (s *Set) Add(slot int) { s[slot/64] |= 1 << (slot % 64) }

// Remove takes a slot out of the set.
func (s *Set) Remove(slot int) { s[slot/64] &^= 1 << (slot % 64) }

// Without returns the slots that are not in other.
func (s *Set) Without(other *Set) *Set {
	rest := *s
	for i := range rest {
		rest[i] &^= other[i]
	}
	return &rest
}

// All yields the slots in order. The one that is yielded may be removed.
func (s *Set) All(yield func(slot int) bool) {
	for i := range s {
		for word := s[i]; word != 0; word &= word - 1 {
			if !yield(i*64 + bits.TrailingZeros64(word)) {
				return
			}
		}
	}
}

// Ranges yields each run of consecutive slots, in order.
func (s *Set) Ranges(yield func(first, last int) bool) {
	const flip = ^uint64(0)
	for first := s.next(0, 0); first < Count; {
		end := s.next(first, flip)
		if !yield(first, end-1) {
			return
		}
		first = s.next(end, 0)
	}
}

// next finds the first slot, from one on, whose bit differs from flip's.
func (s *Set) next(from int, flip uint64) int {
	for ; from < Count; from = from | 63 + 1 {
		if word := (s[from/64] ^ flip) >> (from % 64); word != 0 {
			return from + bits.TrailingZeros64(word)
		}
	}
	return Count
}

// AppendBitmap appends SetBytes bytes.
func (s *Set) AppendBitmap(dst []byte) []byte {
	dst = slices.Grow(dst, SetBytes)[:len(dst)+SetBytes]
	bitmap := (*[SetBytes]byte)(dst[len(dst)-SetBytes:])
	for i := range s {
		binary.LittleEndian.PutUint64(bitmap[8*i:], s[i])
	}
	return dst
}

// ReadBitmap replaces the content with that of SetBytes bytes.
func (s *Set) ReadBitmap(bitmap []byte) {
	for i := range s {
		s[i] = binary.LittleEndian.Uint64(bitmap[8*i:])
	}
}
