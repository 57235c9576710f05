package replication

const (
	blockBytes = 16 << 10
	// spareBlocksMax covers what a busy turn appends, so that a steady stream allocates nothing.
	spareBlocksMax = 256
)

// Backlog is the latest part of a stream. All replicas read from the one copy.
// The zero value is empty, at offset 0.
type Backlog struct {
	blocks     [][]byte // of blockBytes each; the first begins at start
	spare      [][]byte
	start, end int64
}

// Start is the offset before the first byte that is held.
func (b *Backlog) Start() int64 { return b.start }

// End is the offset after the last.
func (b *Backlog) End() int64 { return b.end }

// Size is the memory that it takes.
func (b *Backlog) Size() int { return (len(b.blocks) + len(b.spare)) * blockBytes }

// Restart empties the backlog and moves it to an offset.
func (b *Backlog) Restart(offset int64) { *b = Backlog{start: offset, end: offset} }

// Append adds to the stream.
func (b *Backlog) Append(data []byte) {
	for len(data) > 0 {
		index, at := b.locate(b.end)
		if index == len(b.blocks) {
			b.blocks = append(b.blocks, b.newBlock())
		}
		n := copy(b.blocks[index][at:], data)
		data, b.end = data[n:], b.end+int64(n)
	}
}

func (b *Backlog) locate(offset int64) (index, at int) {
	return int((offset - b.start) / blockBytes), int((offset - b.start) % blockBytes)
}

func (b *Backlog) newBlock() []byte {
	last := len(b.spare) - 1
	if last < 0 {
		return make([]byte, blockBytes)
	}
	block := b.spare[last]
	b.spare[last], b.spare = nil, b.spare[:last]
	return block
}

// Between yields the bytes between two offsets that it holds, in pieces that are valid until it next changes.
func (b *Backlog) Between(from, to int64, each func([]byte)) {
	for from < to {
		index, at := b.locate(from)
		piece := b.blocks[index][at:min(blockBytes, int64(at)+to-from)]
		each(piece)
		from += int64(len(piece))
	}
}

// Retract takes back the bytes after an offset that it holds.
func (b *Backlog) Retract(offset int64) {
	index, _ := b.locate(offset)
	kept := min(index+1, len(b.blocks))
	clear(b.blocks[kept:])
	b.blocks, b.end = b.blocks[:kept], offset
}

// DropBefore lets go of the whole blocks before an offset.
func (b *Backlog) DropBefore(offset int64) {
	for b.start+blockBytes <= min(offset, b.end) {
		if len(b.spare) < spareBlocksMax {
			b.spare = append(b.spare, b.blocks[0])
		}
		b.blocks[0] = nil
		b.blocks, b.start = b.blocks[1:], b.start+blockBytes
	}
}

// ReleaseSpare frees the blocks that wait for reuse.
func (b *Backlog) ReleaseSpare() { b.spare = nil }
