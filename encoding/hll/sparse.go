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
	"math/bits"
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

// RunAt decodes the run that starts at an offset in a sparse sketch. The first
// is at HeaderSize. At the end of the sketch, or in a run cut short, Size is 0.
func RunAt(sketch []byte, offset int) Run {
	switch runs := sketch[offset:]; {
	case len(runs) == 0:
	case runs[0] >= tagValue:
		return Run{runs[0]>>2%sparseValueMax + 1, int(runs[0]%valueRunMax) + 1, 1}
	case runs[0] < tagLongZeros:
		return Run{0, int(runs[0]) + 1, 1}
	case len(runs) > 1:
		return Run{0, int(runs[0]-tagLongZeros)<<8 | int(runs[1]) + 1, 2}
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
	runs, offset, first := e.sketch[HeaderSize:], e.skippedBytes, e.skippedRegisters
	for offset+8 <= len(runs) {
		size, length := measureRuns(binary.LittleEndian.Uint64(runs[offset:]))
		if first+length > index {
			return
		}
		e.skippedBytes, e.skippedRegisters = offset, first
		offset, first = offset+size, first+length
	}
}

// measureRuns adds up the whole runs in eight bytes that start with one.
func measureRuns(word uint64) (size, length int) {
	// heads marks the first byte of each two-byte run. A second byte may look like
	// a head too, so where two marks are adjacent the lowest pair loses its second.
	heads := word << 1 &^ word & topBits
	for clash := heads & (heads << 8); clash != 0; clash = heads & (heads << 8) {
		heads &^= clash & -clash
	}
	size = 8
	if heads >= 1<<63 {
		size, word, heads = 7, word&(1<<56-1), heads&(1<<56-1)
	}
	headBytes := heads >> 7 * 0xff
	lengths := word & (0x3f3f3f3f3f3f3f3f&^(word&topBits>>7*0x3c) | headBytes<<8)
	return size, size - bits.OnesCount64(heads) + sumBytes(lengths&^headBytes) + sumBytes(lengths&headBytes)<<8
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

// visitRuns calls visit with each run that is not zeros and its first register.
func visitRuns(sketch []byte, visit func(first int, run Run)) error {
	first := 0
	for offset := HeaderSize; offset < len(sketch); {
		run := RunAt(sketch, offset)
		if run.Size == 0 || first+run.Length > RegisterCount {
			return ErrCorrupt
		}
		if run.Value > 0 {
			visit(first, run)
		}
		offset, first = offset+run.Size, first+run.Length
	}
	if first != RegisterCount {
		return ErrCorrupt
	}
	return nil
}
