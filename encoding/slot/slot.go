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
	if tag := Tag(key); len(tag) > 0 {
		key = tag
	}
	// Eight bytes a step. Leading zeros leave this CRC at zero, so the odd bytes go first, as a padded word.
	var word uint64
	if len(key) < 8 {
		for _, b := range key {
			word = word<<8 | uint64(b)
		}
		key = nil
	} else {
		odd := uint(len(key)-1)%8 + 1
		word, key = binary.BigEndian.Uint64(key)>>((64-8*odd)%64), key[odd:]
	}
	for crc := uint16(0); ; word, key = binary.BigEndian.Uint64(key), key[8:] {
		crc = tables[0][byte(word)] ^ tables[1][byte(word>>8)] ^ tables[2][byte(word>>16)] ^
			tables[3][byte(word>>24)] ^ tables[4][byte(word>>32)] ^ tables[5][byte(word>>40)] ^
			tables[6][byte(word>>48)^byte(crc)] ^ tables[7][byte(word>>56)^byte(crc>>8)]
		if len(key) < 8 {
			return int(crc % Count)
		}
	}
}

// Tag returns a key's hash tag, which is empty if it has none.
func Tag(key []byte) []byte {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		return key[open+1:][:max(bytes.IndexByte(key[open+1:], '}'), 0)]
	}
	return nil
}

// OfPattern returns the slot of all keys that a glob pattern can match, if its
// text shows that there is only one.
func OfPattern(pattern []byte) (slot int, single bool) {
	literal := glob.LiteralPrefix(pattern)
	return Of(literal), len(literal) == len(pattern) || len(Tag(literal)) > 0
}
