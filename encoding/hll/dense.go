package hll

import "encoding/binary"

// denseWindow locates a register within two bytes. They are the ones that end
// with it, so that the last register does not reach past the sketch; the first
// borrows a byte of the header instead.
func denseWindow(sketch []byte, index int) (window []byte, shift int) {
	start := 8*HeaderSize + index*valueBits
	offset := (start+valueBits-1)>>3 - 1
	return sketch[offset : offset+2], (start - 8*offset) & 15
}

func denseValue(sketch []byte, index int) uint8 {
	window, shift := denseWindow(sketch, index)
	return uint8(binary.LittleEndian.Uint16(window)>>shift) & valueMask
}

func raiseDense(sketch []byte, index int, value uint8) bool {
	if denseValue(sketch, index) >= value {
		return false
	}
	window, shift := denseWindow(sketch, index)
	binary.LittleEndian.PutUint16(window, binary.LittleEndian.Uint16(window)&^(valueMask<<shift)|uint16(value)<<shift)
	return true
}

// packed is the registers of a dense sketch.
type packed = [DenseSize - HeaderSize]byte

// mergePackedPortable takes eight registers, from six bytes, at a time.
func mergePackedPortable(r *Registers, source *packed) {
	for i := range RegisterCount / 8 {
		six, eight := source[6*i:][:6], r[8*i:][:8]
		x := uint64(binary.LittleEndian.Uint32(six)) | uint64(binary.LittleEndian.Uint16(six[4:]))<<32
		x = x&0xffffff | x>>24<<32
		x = x&0x00000fff00000fff | x<<4&0x0fff00000fff0000
		x = x&0x003f003f003f003f | x<<2&0x3f003f003f003f00
		old := binary.LittleEndian.Uint64(eight)
		higher := ((x | topBits) - old) & topBits >> 7 * 0xff
		binary.LittleEndian.PutUint64(eight, x&higher|old&^higher)
	}
}

func packPortable(dst *packed, r *Registers) {
	for i := range RegisterCount / 8 {
		six, x := dst[6*i:][:6], binary.LittleEndian.Uint64(r[8*i:])
		x = x&0x003f003f003f003f | x&0x3f003f003f003f00>>2
		x = x&0x00000fff00000fff | x&0x0fff00000fff0000>>4
		x = x&0xffffff | x>>32<<24
		binary.LittleEndian.PutUint32(six, uint32(x))
		binary.LittleEndian.PutUint16(six[4:], uint16(x>>32))
	}
}
