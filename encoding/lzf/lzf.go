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

	// Short items are copied as one block of this size where there is room; the
	// items that follow overwrite the excess.
	block = 16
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
	room := len(src) + len(src)/literalBytesMax + 1 + block
	dst = slices.Grow(dst, room)
	out, size := dst[start:start+room], 0
	for at := 0; at+matchBytesMin <= len(src); {
		word := load32(src, at)
		slot := &c.seen[word*0x9e3779b1>>(32-hashBits)]
		distance := int(uint16(at) - *slot)
		*slot = uint16(at)
		if uint(distance-1) >= uint(min(at, distanceMax)) || load32(src, at-distance) != word {
			at += 1 + (at-pending)>>strideShift
			continue
		}
		for at > pending && at > distance && src[at-1] == src[at-1-distance] {
			at--
		}
		if count := at - pending; count > block || pending+block > len(src) {
			size += putLiterals(out[size:], src[pending:at])
		} else if count > 0 {
			out[size], *blockAt(out, size+1) = byte(count-1), *blockAt(src, pending)
			size += 1 + count
		}
		length := matchLength(src, at, distance)
		size += putMatch(blockAt(out, size), distance, length)
		at += length
		pending = at
	}
	if size+len(src)-pending > limit {
		return dst, false
	}
	if size += putLiterals(out[size:], src[pending:]); size > limit {
		return dst, false
	}
	return dst[:start+size], true
}

// These slice to a fixed capacity: an open end costs three more dependent steps for each address.
func load32(data []byte, at int) uint32        { return binary.LittleEndian.Uint32(data[at : at+4 : at+4]) }
func load64(data []byte, at int) uint64        { return binary.LittleEndian.Uint64(data[at : at+8 : at+8]) }
func blockAt(data []byte, at int) *[block]byte { return (*[block]byte)(data[at : at+block : at+block]) }

// matchLength extends a match whose first matchBytesMin bytes are known to be equal.
func matchLength(src []byte, at, distance int) int {
	next, end := at+matchBytesMin, min(len(src), at+matchBytesMax)
	for ; next+8 <= end; next += 8 {
		if diff := load64(src, next) ^ load64(src, next-distance); diff != 0 {
			return next - at + bits.TrailingZeros64(diff)>>3
		}
	}
	for next < end && src[next] == src[next-distance] {
		next++
	}
	return next - at
}

func putLiterals(dst, text []byte) (size int) {
	for len(text) > 0 {
		n := copy(dst[size+1:], text[:min(len(text), literalBytesMax)])
		dst[size], size, text = byte(n-1), size+1+n, text[n:]
	}
	return size
}

func putMatch(dst *[block]byte, distance, length int) (size int) {
	distance, length = distance-1, length-2
	if length < longMatch {
		dst[1], dst[0] = byte(distance), byte(length<<5|distance>>8)
		return 2
	}
	dst[2], dst[1], dst[0] = byte(distance), byte(length-longMatch), byte(longMatch<<5|distance>>8)
	return 3
}

// Decompress expands src into dst, and reports whether src is well formed and
// fills dst exactly. It writes nothing past len(dst).
func Decompress(dst, src []byte) bool {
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
				*blockAt(dst, out) = *blockAt(src, in)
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
			*blockAt(dst, out) = *blockAt(dst, from)
			out = end
		default:
			for out < end { // A match that overlaps itself doubles each round.
				out += copy(dst[out:end], dst[from:out])
			}
		}
	}
	return in == len(src) && out == len(dst)
}
