package rdbcodec

import "github.com/kermes-db/kermes/encoding/lzf"

const (
	// compressibleBytesMin is Redis's threshold: shorter strings hardly shrink.
	compressibleBytesMin = 21

	// savedBytesMin pays for the longer header of a compressed string.
	savedBytesMin = 4

	// Short strings are mostly IDs and tokens, and trying those in vain costs as
	// much as the rest of a save. So after a run of failures only one in
	// sampleStride is tried, until one shrinks. The stride is a prime, so that it
	// does not keep meeting the same field of records that repeat.
	shortBytesMax = 128
	failuresMax   = 16
	sampleStride  = 11
)

// Chunk is a stretch of a Writer's output, with the places of its long strings.
type Chunk struct {
	data         []byte
	compressible []span
}

// span places a string in a chunk. The end may lie beyond it.
type span struct{ header, text, end int }

// Bytes returns the data, which is valid RDB without compression too.
func (c Chunk) Bytes() []byte { return c.data }

func (c Chunk) emptied() Chunk { return Chunk{c.data[:0], c.compressible[:0]} }

// Compressor turns chunks into their LZF form. The zero value is ready, and
// worth keeping for its table.
type Compressor struct {
	lzf    lzf.Compressor
	packed []byte
}

// Append appends the chunk to dst, compressing the strings that gain by it.
func (c *Compressor) Append(dst []byte, chunk Chunk) []byte {
	data, copied, failures := chunk.data, 0, 0
	for _, s := range chunk.compressible {
		if s.end > len(data) {
			break // The rest of the string is in a later chunk.
		}
		text := data[s.text:s.end]
		short := len(text) <= shortBytesMax
		if short {
			if failures++; failures > failuresMax && failures%sampleStride != 0 {
				continue
			}
		}
		var shrank bool
		if c.packed, shrank = c.lzf.Append(c.packed[:0], text, len(text)-savedBytesMin); !shrank {
			continue
		}
		if short {
			failures = 0
		}
		dst = append(append(dst, data[copied:s.header]...), formLZF)
		dst = appendLength(appendLength(dst, uint64(len(c.packed))), uint64(len(text)))
		dst = append(dst, c.packed...)
		copied = s.end
	}
	return append(dst, data[copied:]...)
}
