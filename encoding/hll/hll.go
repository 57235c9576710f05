// Package hll is Redis's HyperLogLog, byte for byte, so that a sketch can move
// between servers and still count and merge alike.
//
// An element's hash picks one of 16,384 registers and a value: the position of
// the first set bit in the rest of the hash. A register keeps the highest value
// it has seen. A sketch is a string with a 16-byte header:
//
//	"HYLL", the encoding, 3 unused bytes, the cached count (8 bytes, low first)
//
// The top bit of the count marks it as stale. The registers follow, either dense
// (6 bits each, low bits first) or sparse (runs; see sparse.go). A sketch starts
// sparse, and turns dense for good when it outgrows hll-sparse-max-bytes.
//
// Clients can write any string, so every sketch is untrusted. It must pass
// IsSketch before anything else sees it; further damage gives ErrCorrupt.
// Functions that return a sketch work like append: in place if there is capacity.
package hll

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	// RegisterCount is how many registers a sketch has.
	RegisterCount = 1 << indexBits
	// HeaderSize is the length in bytes of a sketch's header.
	HeaderSize = 16
	// DenseSize is the length in bytes of a dense sketch.
	DenseSize = HeaderSize + RegisterCount*valueBits/8
	// SizeMax is the length in bytes of the longest sketch that is not corrupt: a
	// sparse one with a two-byte run for each register.
	SizeMax = HeaderSize + 2*RegisterCount

	indexBits = 14
	valueBits = 6
	valueMask = 1<<valueBits - 1
	valueMax  = 64 - indexBits + 1 // The highest that a hash can give.

	magic          = "HYLL"
	encodingOffset = 4
	cacheOffset    = 8
	staleBit       = 0x80 // In the last byte of the header.

	encodingDense  = 0
	encodingSparse = 1
)

// ErrCorrupt is the error for sparse runs that do not add up to the registers.
var ErrCorrupt = errors.New("corrupt HyperLogLog")

// AppendEmpty appends a sketch of nothing, with a stale count.
func AppendEmpty(dst []byte) []byte {
	var header [HeaderSize]byte
	copy(header[:], magic)
	header[encodingOffset] = encodingSparse
	markStale(header[:])
	return appendRun(append(dst, header[:]...), 0, RegisterCount)
}

// IsSketch reports whether data has the header, and if dense the length, of a sketch.
func IsSketch(data []byte) bool {
	return len(data) >= HeaderSize && string(data[:len(magic)]) == magic &&
		(data[encodingOffset] == encodingSparse || IsDense(data) && len(data) == DenseSize)
}

// IsDense reports whether a sketch is dense. If so, its length never changes.
func IsDense(sketch []byte) bool { return sketch[encodingOffset] == encodingDense }

// CachedCount returns the count in a sketch's header, unless it is stale.
func CachedCount(sketch []byte) (count int64, ok bool) {
	count = int64(binary.LittleEndian.Uint64(sketch[cacheOffset:]))
	return count, count >= 0
}

// SetCachedCount stores a count in a sketch's header.
func SetCachedCount(sketch []byte, count int64) {
	binary.LittleEndian.PutUint64(sketch[cacheOffset:], uint64(count))
}

func markStale(sketch []byte) { sketch[HeaderSize-1] |= staleBit }

// Add adds an element, and reports whether a register changed. A sparse sketch
// turns dense rather than grow past sparseBytesMax.
func Add(sketch, element []byte, sparseBytesMax int) (updated []byte, changed bool, err error) {
	index, value := registerFor(element)
	if IsDense(sketch) {
		changed = raiseDense(sketch, index, value)
	} else {
		editor := sparseEditor{sketch: sketch, bytesMax: sparseBytesMax}
		changed, err = editor.raise(index, value)
		sketch = editor.sketch
	}
	if changed {
		markStale(sketch)
	}
	return sketch, changed, err
}

// DenseCovers reports whether adding an element would leave a dense sketch as it is.
func DenseCovers(sketch, element []byte) bool {
	index, value := registerFor(element)
	return denseValue(sketch, index) >= value
}

// ToDense returns a sketch in the dense encoding.
func ToDense(sketch []byte) ([]byte, error) {
	if IsDense(sketch) {
		return sketch, nil
	}
	var registers Registers
	if err := registers.Merge(sketch); err != nil {
		return sketch, err
	}
	return registers.storeDense(sketch), nil
}

func registerFor(element []byte) (index int, value uint8) {
	hash := murmur64A(element)
	return int(hash % RegisterCount), uint8(bits.TrailingZeros64(hash>>indexBits|1<<(valueMax-1)) + 1)
}

// murmur64A is Austin Appleby's MurmurHash64A with the seed that Redis fixed.
func murmur64A(data []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		for i, b := range data {
			hash ^= uint64(b) << (8 * i & 63)
		}
		hash *= multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}
