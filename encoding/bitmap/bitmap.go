// Package bitmap treats a string as an array of bits. Bit 0 is the highest bit
// of the first byte, and every bit past the end reads as zero.
package bitmap

import (
	"encoding/binary"
	"math/bits"
)

// Get returns the bit at offset, 0 or 1.
func Get(data []byte, offset int) int {
	if offset>>3 >= len(data) {
		return 0
	}
	return int(data[offset>>3] >> (7 - offset&7) & 1)
}

// Flip inverts the bit at offset, which must be inside data.
func Flip(data []byte, offset int) { data[offset>>3] ^= 0x80 >> (offset & 7) }

// Count returns how many bits are set from first to last, inclusive. Both must
// be inside data, and in order.
func Count(data []byte, first, last int) int {
	return countBytes(data[first>>3:last>>3+1]) -
		bits.OnesCount8(data[first>>3]>>(8-first&7)) - bits.OnesCount8(data[last>>3]<<(last&7+1))
}

func countPortable(data []byte) (count int) {
	for ; len(data) >= 8; data = data[8:] {
		count += bits.OnesCount64(binary.LittleEndian.Uint64(data))
	}
	for _, b := range data {
		count += bits.OnesCount8(b)
	}
	return count
}

// Position returns the offset of the first bit equal to bit from first to last,
// inclusive, or -1. Both must be inside data, and in order.
func Position(data []byte, bit, first, last int) int {
	unwanted := byte(bit - 1)
	index := first >> 3
	candidates := (data[index] ^ unwanted) & (0xff >> (first & 7))
	if candidates == 0 {
		index += 1 + leadingRun(data[index+1:last>>3+1], unwanted)
		if index > last>>3 {
			return -1
		}
		candidates = data[index] ^ unwanted
	}
	if position := index*8 + bits.LeadingZeros8(candidates); position <= last {
		return position
	}
	return -1
}

// leadingRun returns how many bytes at the start of data equal b, 0x00 or 0xff.
func leadingRun(data []byte, b byte) int {
	uniform, rest := &zeros, data
	if b != 0 {
		uniform = &ones
	}
	// Comparing strings is vectorised. Smaller steps then close in on the difference.
	for step := blockBytes; step > 0; step /= 16 {
		for len(rest) >= step && string(rest[:step]) == string(uniform[:step]) {
			rest = rest[step:]
		}
	}
	return len(data) - len(rest)
}
