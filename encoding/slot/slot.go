// Package slot maps keys to the 16,384 slots of a cluster: the CRC-16/XMODEM of
// the key, or of its hash tag, which is what stands between its first "{" and
// the next "}" unless that is empty.
package slot

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/glob"
)

// Bits is the size of a slot's number.
const Bits = 14

// Count is the number of slots.
const Count = 1 << Bits

// tables[i][b] is the CRC of the byte b followed by i zero bytes. It never changes.
var tables = func() (t [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for i := range t {
			for range 8 {
				crc = crc<<1 ^ polynomial*(crc>>15)
			}
			t[i][b] = crc
		}
	}
	return t
}()

// Of returns the slot of a key or shard channel.
func Of(key []byte) int {
	start := bytes.IndexByte(key, '{') + 1
	if start == 0 {
		return checksum(key)
	}
	// A tag of up to seven bytes is found and summed within one word.
	if last := len(key) - 8; last >= 0 {
		const ones, highBits = 0x0101010101010101, 0x8080808080808080
		word := binary.LittleEndian.Uint64(key[min(start, last):]) >> (8 * uint(max(start-last, 0)))
		others := word ^ '}'*ones
		if length := bits.TrailingZeros64((others-ones)&^others&highBits) / 8; length > 0 && length < 8 {
			return int(step(0, bits.ReverseBytes64(word)>>(uint(64-8*length)%64)) % Count)
		}
	}
	if tag := tagOf(key[start-1:]); len(tag) > 0 {
		return checksum(tag)
	}
	return checksum(key)
}

// checksum takes eight bytes a step. Leading zeros leave this CRC at zero, so the odd bytes go first, as a padded word.
func checksum(text []byte) int {
	var word uint64
	if len(text) < 8 {
		for _, b := range text {
			word = word<<8 | uint64(b)
		}
		return int(step(0, word) % Count)
	}
	odd := uint(len(text)-1)%8 + 1
	crc := step(0, binary.BigEndian.Uint64(text)>>((64-8*odd)%64))
	for text = text[odd:]; len(text) >= 8; text = text[8:] {
		crc = step(crc, binary.BigEndian.Uint64(text))
	}
	return int(crc % Count)
}

func step(crc uint16, word uint64) uint16 {
	return tables[0][byte(word)] ^ tables[1][byte(word>>8)] ^ tables[2][byte(word>>16)] ^
		tables[3][byte(word>>24)] ^ tables[4][byte(word>>32)] ^ tables[5][byte(word>>40)] ^
		tables[6][byte(word>>48)^byte(crc)] ^ tables[7][byte(word>>56)^byte(crc>>8)]
}

// tagOf returns a key's hash tag, which is empty if it has none.
func tagOf(key []byte) []byte {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		return key[open+1:][:max(bytes.IndexByte(key[open+1:], '}'), 0)]
	}
	return nil
}

// OfPattern returns the slot of all keys that a glob pattern can match, if its
// text shows that there is only one.
func OfPattern(pattern []byte) (slot int, single bool) {
	literal := glob.LiteralPrefix(pattern)
	return Of(literal), len(literal) == len(pattern) || len(tagOf(literal)) > 0
}
