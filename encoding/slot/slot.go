// Package slot maps keys to the 16,384 slots of a cluster: the CRC-16/XMODEM of
// the key, or of its hash tag, which is what stands between its first "{" and
// the next "}" unless that is empty.
package slot

import (
	"bytes"
	"encoding/binary"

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
	crc, braced := checksum(key)
	if braced {
		if tag := Tag(key); len(tag) > 0 {
			crc, _ = checksum(tag)
		}
	}
	return int(crc % Count)
}

// Tag returns a key's hash tag, which is empty if it has none.
func Tag(key []byte) []byte {
	_, rest, _ := bytes.Cut(key, []byte("{"))
	if tag, _, closed := bytes.Cut(rest, []byte("}")); closed {
		return tag
	}
	return nil
}

// OfPattern returns the slot of all keys that a glob pattern can match, if its
// text shows that there is only one.
func OfPattern(pattern []byte) (slot int, single bool) {
	literal := glob.LiteralPrefix(pattern)
	return Of(literal), len(literal) == len(pattern) || len(Tag(literal)) > 0
}

// checksum takes eight bytes a step, and notes on the way whether any is a "{".
// Leading zeros leave this CRC at zero, so the odd bytes go first, as a padded word.
func checksum(text []byte) (crc uint16, braced bool) {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	var word, braces uint64
	odd := len(text) % 8
	if len(text) >= 8 {
		odd = (len(text)-1)%8 + 1
		word = binary.BigEndian.Uint64(text) >> ((64 - 8*odd) & 63)
	} else {
		for _, b := range text {
			word = word<<8 | uint64(b)
		}
	}
	for text = text[odd:]; ; text = text[8:] {
		others := word ^ '{'*ones
		braces |= (others - ones) &^ others
		crc = tables[0][byte(word)] ^ tables[1][byte(word>>8)] ^ tables[2][byte(word>>16)] ^
			tables[3][byte(word>>24)] ^ tables[4][byte(word>>32)] ^ tables[5][byte(word>>40)] ^
			tables[6][byte(word>>48)^byte(crc)] ^ tables[7][byte(word>>56)^byte(crc>>8)]
		if len(text) < 8 {
			return crc, braces&highBits != 0
		}
		word = binary.BigEndian.Uint64(text)
	}
}
