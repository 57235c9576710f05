package rdbcodec

import "github.com/kermes-db/kermes/encoding/lzf"

const (
	// compressibleBytesMin is Redis's threshold: shorter strings hardly shrink.
	compressibleBytesMin = 21

	// savedBytesMin pays for the longer header of a compressed string.
	savedBytesMin = 4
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

// Append appends the chunk to dst, compressing each string that gains by it.
func (c *Compressor) Append(dst []byte, chunk Chunk) []byte {
	data, copied := chunk.data, 0
	for _, s := range chunk.compressible {
		if s.end > len(data) {
			break // The rest of the string is in a later chunk.
		}
		text := data[s.text:s.end]
		var shrank bool
		if c.packed, shrank = c.lzf.Append(c.packed[:0], text, len(text)-savedBytesMin); !shrank {
			continue
		}
		dst = append(append(dst, data[copied:s.header]...), formLZF)
		dst = appendLength(appendLength(dst, uint64(len(c.packed))), uint64(len(text)))
		dst = append(dst, c.packed...)
		copied = s.end
	}
	return append(dst, data[copied:]...)
}
