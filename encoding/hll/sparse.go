package hll

// The sparse encoding lists runs of registers that have the same value:
//
//	00llllll            1 to 64 zeros
//	01llllll llllllll   1 to 16,384 zeros, high bits first
//	1vvvvvll            1 to 4 registers with a value of 1 to 32
//
// Lengths and values are stored less one. The same registers can be cut into
// runs in several ways, and clients can read the bytes, so an edit splits and
// joins runs exactly where Redis does.

import (
	"encoding/binary"
	"slices"
)

const (
	tagLongZeros = 0x40
	tagValue     = 0x80

	shortZerosMax  = 64
	valueRunMax    = 4
	sparseValueMax = 32

	// joinSteps is how many runs after an edit are checked for an equal neighbour.
	joinSteps = 5

	topBits = 0x8080808080808080
)

// A Run is consecutive registers with one value, as a sparse sketch lists them.
type Run struct {
	Value  uint8
	Length int
	Size   int // In bytes.
}

// shortRuns decodes one-byte runs without a branch on their kind, which would
// be mispredicted all the time. The first byte of a longer run has length 0.
var shortRuns = func() (runs [256]struct{ value, length uint8 }) {
	for tag := range uint8(tagLongZeros) {
		runs[tag].length = tag + 1
	}
	for low := range uint8(tagValue) {
		runs[tagValue|low].value, runs[tagValue|low].length = low/valueRunMax+1, low%valueRunMax+1
	}
	return runs
}()

// RunAt decodes the run that starts at an offset in a sparse sketch. The first
// is at HeaderSize. At the end of the sketch, or in a run cut short, Size is 0.
func RunAt(sketch []byte, offset int) Run {
	if offset < len(sketch) {
		if short := shortRuns[sketch[offset]]; short.length > 0 {
			return Run{short.value, int(short.length), 1}
		}
		if offset+1 < len(sketch) {
			return Run{0, int(sketch[offset]-tagLongZeros)<<8 | int(sketch[offset+1]) + 1, 2}
		}
	}
	return Run{}
}

func appendRun(dst []byte, value uint8, length int) []byte {
	switch {
	case length == 0:
		return dst
	case value > 0:
		return append(dst, tagValue|(value-1)<<2|byte(length-1))
	case length <= shortZerosMax:
		return append(dst, byte(length-1))
	}
	return binary.BigEndian.AppendUint16(dst, tagLongZeros<<8|uint16(length-1))
}

// A sparseEditor raises registers of a sparse sketch, in ascending order, until
// it turns dense.
type sparseEditor struct {
	sketch   []byte
	bytesMax int
	// A search starts after this many bytes of runs, which hold this many
	// registers. They end before any run that the last edit could have changed.
	skippedBytes, skippedRegisters int
}

func (e *sparseEditor) raise(index int, value uint8) (changed bool, err error) {
	if value > sparseValueMax {
		return e.promote(index, value)
	}
	e.skipTowards(index)
	offset, first := HeaderSize+e.skippedBytes, e.skippedRegisters
	previous, run := offset, RunAt(e.sketch, offset)
	for first+run.Length <= index {
		if run.Size == 0 {
			return false, ErrCorrupt
		}
		previous, offset, first = offset, offset+run.Size, first+run.Length
		run = RunAt(e.sketch, offset)
	}
	if run.Value >= value {
		return false, nil
	}

	var buffer [5]byte
	parts := appendRun(buffer[:0], run.Value, index-first)
	parts = appendRun(parts, value, 1)
	parts = appendRun(parts, run.Value, first+run.Length-index-1)
	if growth := len(parts) - run.Size; growth > 0 && len(e.sketch)+growth > e.bytesMax {
		return e.promote(index, value)
	}
	e.sketch = joinRuns(slices.Replace(e.sketch, offset, offset+run.Size, parts...), previous)
	return true, nil
}

func (e *sparseEditor) promote(index int, value uint8) (changed bool, err error) {
	if e.sketch, err = ToDense(e.sketch); err != nil {
		return false, err
	}
	return raiseDense(e.sketch, index, value), nil
}

// skipTowards passes runs eight bytes at a time. It stops a whole step short of
// the register at index, so that the search which follows meets the run before it.
func (e *sparseEditor) skipTowards(index int) {
	runs, first := e.sketch[HeaderSize:], e.skippedRegisters
	// Heads and tails are the first and second bytes of two-byte runs, marked by
	// their top bits. A run that straddles two steps counts in the first.
	var carriedTail uint64
	for offset := e.skippedBytes; offset+8 < len(runs); offset += 8 {
		nine := runs[offset : offset+9]
		word, following := binary.LittleEndian.Uint64(nine), binary.LittleEndian.Uint64(nine[1:])
		heads := word << 1 &^ word & topBits &^ carriedTail
		// A tail may look like a head. Of adjacent marks, the lowest is a true one.
		for clash := heads & (heads << 8); clash != 0; clash = heads & (heads << 8) {
			heads &^= clash & -clash
		}
		tails := heads<<8 | carriedTail
		headBytes := heads >> 7 * 0xff
		lengths := word & 0x3f3f3f3f3f3f3f3f &^ (word & topBits >> 7 * 0x3c) &^ (tails >> 7 * 0xff)
		length := sumBytes(lengths&^headBytes + (topBits &^ tails >> 7)) // Lengths are stored less one.
		if heads != 0 {
			length += sumBytes(lengths&headBytes)<<8 + sumBytes(following&headBytes)
		}
		if first+length > index {
			return
		}
		e.skippedBytes, e.skippedRegisters = offset+int(carriedTail>>7), first
		first, carriedTail = first+length, heads>>56
	}
}

func sumBytes(word uint64) int {
	const even = 0x00ff00ff00ff00ff
	return int((word&even + word>>8&even) * 0x0001000100010001 >> 48)
}

// joinRuns merges neighbours with the same value, for a few steps from offset on.
func joinRuns(sketch []byte, offset int) []byte {
	for range joinSteps {
		run := RunAt(sketch, offset)
		next := RunAt(sketch, offset+run.Size)
		if run.Value > 0 && run.Value == next.Value && run.Length+next.Length <= valueRunMax {
			sketch[offset] += byte(next.Length)
			sketch = slices.Delete(sketch, offset+1, offset+2)
		} else {
			offset += run.Size
		}
	}
	return sketch
}
