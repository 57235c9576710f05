package collection

import (
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// Batch holds strings of a saved value until there are enough to Warm a table for.
type Batch struct {
	texts [BatchMax]Text
	count int
	bytes []byte
}

// Borrow takes Store.Buffer away for the strings, so that others who want it meanwhile start a new one.
func (b *Batch) Borrow(s *store.Store) { b.bytes, s.Buffer = s.Buffer[:0], nil }

// Return undoes Borrow.
func (b *Batch) Return(s *store.Store) { KeepBuffer(s, b.bytes) }

// Full reports whether the batch should be used before another member is read.
// There is room for a field and its value until it is.
func (b *Batch) Full() bool {
	// Beyond this, waiting only pushes the strings out of the cache.
	const bytesMax = 32 << 10
	return b.count >= BatchMax-1 || len(b.bytes) > bytesMax
}

// Read adds the next string.
func (b *Batch) Read(r *rdbcodec.Reader) {
	start := len(b.bytes)
	b.bytes = r.AppendString(b.bytes)
	b.texts[b.count] = FromBytes(b.bytes[start:])
	b.count++
}

// Texts returns the strings, which are valid until Reset.
func (b *Batch) Texts() []Text { return b.texts[:b.count] }

// Reset empties the batch.
func (b *Batch) Reset() { b.count, b.bytes = 0, b.bytes[:0] }
