package bitmap

import (
	"bytes"
	"encoding/binary"
)

// An Operation is a way to combine bitmaps. X is the first source.
type Operation uint8

// The operations of BITOP.
const (
	And   Operation = iota // Set in every source.
	Or                     // Set in any source.
	Xor                    // Set in an odd number of sources.
	Diff                   // Set in X and in no other source.
	Diff1                  // Set in another source, but not in X.
	AndOr                  // Set in X and in another source.
	One                    // Set in exactly one source.
	Not                    // Not set in X.
)

// blockBytes is how much is combined at a time. Partial results stay in the
// first-level cache, so memory is read and written once however many sources there are.
const blockBytes = 4096

type block [blockBytes]byte

var zeros, ones = block{}, block(bytes.Repeat([]byte{0xff}, blockBytes))

// Combine fills dst with the result of an operation. Sources shorter than dst
// are padded with zeros. There must be at least one, or two for Diff, Diff1 and
// AndOr. A source may start where dst does, but not overlap it otherwise.
func Combine(dst []byte, operation Operation, sources [][]byte) {
	var c combiner
	for ; c.offset < len(dst); c.offset += blockBytes {
		c.size = min(blockBytes, len(dst)-c.offset)
		out := dst[c.offset:][:c.size]
		switch operation {
		case And, Or, Xor:
			if len(sources) == 1 {
				copy(out, c.read(sources[0], &c.padded))
			} else {
				apply(operation, out, c.fold(operation, sources[1:]), c.read(sources[0], &c.padded))
			}
		case Diff:
			others := c.fold(Or, sources[1:])
			apply(Diff, out, c.read(sources[0], &c.padded), others)
		case Diff1:
			apply(Diff, out, c.fold(Or, sources[1:]), c.read(sources[0], &c.padded))
		case AndOr:
			apply(And, out, c.fold(Or, sources[1:]), c.read(sources[0], &c.padded))
		case One:
			c.exactlyOne(out, sources)
		case Not:
			apply(Xor, out, ones[:c.size], c.read(sources[0], &c.padded))
		}
	}
}

// A combiner works on size bytes of each source, from offset on.
type combiner struct {
	offset, size    int
	partial, padded block
}

// read returns the current part of a source, padded in spare if it ends early.
func (c *combiner) read(source []byte, spare *block) []byte {
	switch {
	case len(source) >= c.offset+c.size:
		return source[c.offset:][:c.size]
	case len(source) <= c.offset:
		return zeros[:c.size]
	}
	clear(spare[copy(spare[:], source[c.offset:]):c.size])
	return spare[:c.size]
}

// fold combines the current part of the sources. The result is never in c.padded.
func (c *combiner) fold(operation Operation, sources [][]byte) []byte {
	result := c.read(sources[0], &c.partial)
	for _, source := range sources[1:] {
		apply(operation, c.partial[:c.size], result, c.read(source, &c.padded))
		result = c.partial[:c.size]
	}
	return result
}

func (c *combiner) exactlyOne(out []byte, sources [][]byte) {
	var repeatedBlock, commonBlock block
	seen, repeated, common := c.read(sources[0], &c.partial), repeatedBlock[:c.size], commonBlock[:c.size]
	for _, source := range sources[1:] {
		part := c.read(source, &c.padded)
		apply(And, common, seen, part)
		apply(Or, repeated, repeated, common)
		apply(Or, c.partial[:c.size], seen, part)
		seen = c.partial[:c.size]
	}
	apply(Diff, out, seen, repeated)
}

// applyPortable sets dst to x and y combined by And, Or, Xor or Diff. All three
// have one length, and dst may be x or y.
func applyPortable(operation Operation, dst, x, y []byte) {
	// Each operation is a union of the bits set in both, in x alone and in y alone.
	const all = ^uint64(0)
	keep := [...]struct{ both, x, y uint64 }{And: {all, 0, 0}, Or: {all, all, all}, Xor: {0, all, all}, Diff: {0, all, 0}}[operation]
	combine := func(x, y uint64) uint64 { return x&y&keep.both | x&^y&keep.x | y&^x&keep.y }
	i := 0
	for ; i+8 <= len(dst); i += 8 {
		binary.LittleEndian.PutUint64(dst[i:], combine(binary.LittleEndian.Uint64(x[i:]), binary.LittleEndian.Uint64(y[i:])))
	}
	for ; i < len(dst); i++ {
		dst[i] = byte(combine(uint64(x[i]), uint64(y[i])))
	}
}
