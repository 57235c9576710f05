// Package crc64 computes the checksum of RDB files and DUMP payloads: the Jones
// polynomial, bits reflected, starting from zero, with no final inversion.
//
// hash/crc64 takes any polynomial, but rebuilds its slicing tables on every
// call for all but its own two.
package crc64

import "encoding/binary"

// polynomial is 0xad93d23594c935a9 with its bits reversed.
const polynomial = 0x95ac9329ac4bc9b5

// tables[n][b] is the checksum of byte b followed by n zero bytes.
var tables = makeTables()

func makeTables() (t [8][256]uint64) {
	for b := range 256 {
		crc := uint64(b)
		for n := range t {
			for range 8 {
				crc = crc>>1 ^ (crc&1)*polynomial
			}
			t[n][b] = crc
		}
	}
	return t
}

// Update extends crc, the checksum of the bytes so far (0 for none), over data.
func Update(crc uint64, data []byte) uint64 { return update(crc, data) }

func updateByTables(crc uint64, data []byte) uint64 {
	t := &tables
	for ; len(data) >= 8; data = data[8:] {
		crc ^= binary.LittleEndian.Uint64(data)
		crc = t[7][byte(crc)] ^ t[6][byte(crc>>8)] ^ t[5][byte(crc>>16)] ^ t[4][byte(crc>>24)] ^
			t[3][byte(crc>>32)] ^ t[2][byte(crc>>40)] ^ t[1][byte(crc>>48)] ^ t[0][crc>>56]
	}
	for _, b := range data {
		crc = t[0][byte(crc)^b] ^ crc>>8
	}
	return crc
}
