package hll

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// Registers is the union of some sketches, a byte to a register. The zero value
// is the union of none.
type Registers [RegisterCount]uint8

// Merge adds a sketch to the union.
func (r *Registers) Merge(sketch []byte) error {
	if IsDense(sketch) {
		mergePacked(r, (*packed)(sketch[HeaderSize:]))
		return nil
	}
	first, offset := 0, HeaderSize
	for {
		run := RunAt(sketch, offset)
		if run.Size == 0 || first+run.Length > RegisterCount {
			return checkEnd(sketch, offset, first)
		}
		// Nearly every run is zeros or a single register. Neither takes a branch.
		r[first] = max(r[first], run.Value)
		if int(run.Value)*(run.Length-1) > 0 {
			for i := first + 1; i < first+run.Length; i++ {
				r[i] = max(r[i], run.Value)
			}
		}
		first, offset = first+run.Length, offset+run.Size
	}
}

// checkEnd tests that runs which stop at offset are all there are, and all there should be.
func checkEnd(sketch []byte, offset, registers int) error {
	if offset != len(sketch) || registers != RegisterCount {
		return ErrCorrupt
	}
	return nil
}

// Store writes the union into a sketch that has been merged into it. A sparse
// one turns dense if dense is set, or rather than grow past sparseBytesMax.
func (r *Registers) Store(sketch []byte, dense bool, sparseBytesMax int) ([]byte, error) {
	markStale(sketch)
	editor := sparseEditor{sketch: sketch, bytesMax: sparseBytesMax}
	for index := r.nextSet(0); !dense && !IsDense(editor.sketch); index = r.nextSet(index + 1) {
		if index == RegisterCount {
			return editor.sketch, nil
		}
		if _, err := editor.raise(index, r[index]); err != nil {
			return editor.sketch, err
		}
	}
	return r.storeDense(editor.sketch), nil
}

// nextSet returns the first register from index on that is not zero, or RegisterCount.
func (r *Registers) nextSet(index int) int {
	for ; index < RegisterCount; index = index&^7 + 8 {
		if word := binary.LittleEndian.Uint64(r[index&^7:]) >> (index & 7 * 8); word != 0 {
			return index + bits.TrailingZeros64(word)/8
		}
	}
	return RegisterCount
}

// storeDense replaces all of a sketch but its header.
func (r *Registers) storeDense(sketch []byte) []byte {
	sketch = slices.Grow(sketch[:HeaderSize], DenseSize-HeaderSize)[:DenseSize]
	sketch[encodingOffset] = encodingDense
	pack((*packed)(sketch[HeaderSize:]), r)
	return sketch
}

// Count estimates how many distinct elements the union has.
func (r *Registers) Count() int64 {
	// A vectorised pass for each of the 20 or so values in use beats one pass that
	// increments counters, since most increments wait for the one before.
	var h histogram
	for value, rest := 0, RegisterCount; rest > 0; value++ {
		h[value] = bytes.Count(r[:], []byte{byte(value)})
		rest -= h[value]
	}
	return h.estimate()
}

// Count estimates how many distinct elements a sketch has, ignoring its cached count.
func Count(sketch []byte) (int64, error) {
	if IsDense(sketch) {
		var r Registers
		mergePacked(&r, (*packed)(sketch[HeaderSize:]))
		return r.Count(), nil
	}
	var h histogram
	registers, offset := 0, HeaderSize
	for registers < RegisterCount {
		run := RunAt(sketch, offset)
		if run.Size == 0 {
			break
		}
		h[run.Value&valueMask] += run.Length
		registers, offset = registers+run.Length, offset+run.Size
	}
	if err := checkEnd(sketch, offset, registers); err != nil {
		return 0, err
	}
	return h.estimate(), nil
}

// A histogram says how many registers have each value.
type histogram [1 << valueBits]int

// estimate is the improved raw estimator in Otmar Ertl, "New cardinality
// estimation algorithms for HyperLogLog sketches" (2017). float64() around a
// product forbids a fused multiply-add, so that all platforms agree.
func (h *histogram) estimate() int64 {
	const m, alpha = RegisterCount, 1 / (2 * math.Ln2)
	sum := float64(m * tau(1-float64(h[valueMax])/m))
	for value := valueMax - 1; value > 0; value-- {
		sum = float64((sum + float64(h[value])) / 2)
	}
	sum += float64(m * sigma(float64(h[0])/m))
	count := math.Round(alpha * m * m / sum)
	if count >= 1<<63 {
		return math.MinInt64 // Only forged registers get here; this is Redis's answer to them.
	}
	return int64(count)
}

// sigma corrects for registers that are still zero: x + Σ x^(2^k) * 2^(k-1).
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	sum := x
	for weight, previous := 1.0, -1.0; sum != previous; weight *= 2 {
		x *= x
		previous, sum = sum, sum+float64(x*weight)
	}
	return sum
}

// tau corrects for registers that are full: (1 - x - Σ (1 - x^(2^-k))² * 2^-k) / 3.
func tau(x float64) float64 {
	if x == 0 {
		return 0
	}
	sum := 1 - x
	for weight, previous := 0.5, -1.0; sum != previous; weight /= 2 {
		x = math.Sqrt(x)
		previous, sum = sum, sum-float64((1-x)*(1-x)*weight)
	}
	return sum / 3
}
