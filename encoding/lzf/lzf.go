// Package lzf reads and writes the LZF compression of RDB strings.
//
// A stream is a series of items, told apart by the top three bits of their
// first byte:
//
//	000LLLLL bytes...           L+1 literal bytes
//	LLLDDDDD DDDDDDDD           repeat L+2 bytes from D+1 bytes back
//	111DDDDD LLLLLLLL DDDDDDDD  repeat L+9 bytes from D+1 bytes back
package lzf

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	literalBytesMax = 32
	matchBytesMax   = 264
	distanceMax     = 8192
	longMatch       = 7

	// RatioMax is the most bytes that one compressed byte can stand for.
	RatioMax = matchBytesMax / 3

	// matchBytesMin is one more than the format allows: a match of three saves
	// nothing once it has split a literal, and four bytes are one load.
	matchBytesMin = 4
	hashBits      = 13

	// The search lengthens its stride by a byte after each 2^strideShift bytes
	// without a match, so that incompressible data costs little.
	strideShift = 5
)

// Compressor holds the match finder's table. The zero value is ready.
type Compressor struct {
	// seen holds the low bits of the position where a hash last occurred. It is
	// never cleared, which would cost more than a short input does: a candidate
	// counts only once its bytes have been compared.
	seen [1 << hashBits]uint16
}

// Append appends the compressed form of src to dst. If that would take more
// than limit bytes, it reports false and dst keeps its length.
func (c *Compressor) Append(dst, src []byte, limit int) ([]byte, bool) {
	start, pending := len(dst), 0
	dst = slices.Grow(dst, len(src)+len(src)/literalBytesMax+1)
	for at := 0; at+matchBytesMin <= len(src); {
		word := binary.LittleEndian.Uint32(src[at:])
		slot := &c.seen[word*0x9e3779b1>>(32-hashBits)]
		distance := int(uint16(at) - *slot)
		*slot = uint16(at)
		if uint(distance-1) >= uint(min(at, distanceMax)) || binary.LittleEndian.Uint32(src[at-distance:]) != word {
			at += 1 + (at-pending)>>strideShift
			continue
		}
		for at > pending && at > distance && src[at-1] == src[at-1-distance] {
			at--
		}
		length := commonPrefix(src[at:min(len(src), at+matchBytesMax)], src[at-distance:])
		dst = appendMatch(appendLiterals(dst, src[pending:at]), distance, length)
		at += length
		pending = at
	}
	if len(dst)-start+len(src)-pending > limit {
		return dst[:start], false
	}
	if dst = appendLiterals(dst, src[pending:]); len(dst)-start > limit {
		return dst[:start], false
	}
	return dst, true
}

// commonPrefix needs b to be at least as long as a.
func commonPrefix(a, b []byte) int {
	n := 0
	for ; n+8 <= len(a); n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}

func appendLiterals(dst, text []byte) []byte {
	for len(text) > 0 {
		n := min(len(text), literalBytesMax)
		dst = append(append(dst, byte(n-1)), text[:n]...)
		text = text[n:]
	}
	return dst
}

func appendMatch(dst []byte, distance, length int) []byte {
	distance, length = distance-1, length-2
	if length < longMatch {
		return append(dst, byte(length<<5|distance>>8), byte(distance))
	}
	return append(dst, byte(longMatch<<5|distance>>8), byte(length-longMatch), byte(distance))
}

// Decompress expands src into dst, and reports whether src is well formed and
// fills dst exactly. It writes nothing past len(dst).
func Decompress(dst, src []byte) bool {
	// Short items are copied as one fixed-size block where there is room; the
	// items that follow overwrite the excess.
	const block = 16
	in, out := 0, 0
	for in+1 < len(src) { // No item is shorter than two bytes.
		control := int(src[in])
		in++
		if control < literalBytesMax {
			length := control + 1
			switch room := min(len(src)-in, len(dst)-out); {
			case length > room:
				return false
			case length <= block && room >= block:
				*(*[block]byte)(dst[out:]) = [block]byte(src[in:])
			default:
				copy(dst[out:], src[in:in+length])
			}
			in, out = in+length, out+length
			continue
		}
		length := control>>5 + 2
		if control>>5 == longMatch {
			length += int(src[in])
			if in++; in == len(src) {
				return false
			}
		}
		from := out - (control&31<<8 | int(src[in])) - 1
		in++
		end := out + length
		switch {
		case from < 0 || end > len(dst):
			return false
		case length <= block && from+length <= out && out+block <= len(dst):
			*(*[block]byte)(dst[out:]) = [block]byte(dst[from:])
			out = end
		default:
			for out < end { // A match that overlaps itself doubles each round.
				out += copy(dst[out:end], dst[from:out])
			}
		}
	}
	return in == len(src) && out == len(dst)
}
