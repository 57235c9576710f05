package rdb

import "io"

const (
	readAheadBlocks     = 4
	readAheadBlockBytes = 256 << 10
)

// ReadAhead reads a file on another goroutine, so that the disk works while
// what it gave before is being loaded.
type ReadAhead struct {
	filled, spare chan []byte
	block, unread []byte
	err           error // set before filled is closed
}

// NewReadAhead starts to read. The caller must call Close before it closes source.
func NewReadAhead(source io.Reader) *ReadAhead {
	a := &ReadAhead{filled: make(chan []byte, readAheadBlocks), spare: make(chan []byte, readAheadBlocks)}
	for range readAheadBlocks {
		a.spare <- make([]byte, readAheadBlockBytes)
	}
	go func() {
		defer close(a.filled)
		for block := range a.spare {
			var n int
			n, a.err = source.Read(block[:cap(block)])
			if a.filled <- block[:n]; a.err != nil {
				return
			}
		}
	}()
	return a
}

// Read implements io.Reader.
func (a *ReadAhead) Read(dst []byte) (int, error) {
	for len(a.unread) == 0 {
		if a.block != nil {
			a.spare <- a.block
		}
		if a.block = <-a.filled; a.block == nil {
			return 0, a.err
		}
		a.unread = a.block
	}
	n := copy(dst, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}

// Close waits for the goroutine to leave the source alone.
func (a *ReadAhead) Close() {
	close(a.spare)
	for range a.filled {
		continue
	}
}
