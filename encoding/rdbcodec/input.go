package rdbcodec

// A Reader decodes from a window: the whole input if that is a slice, otherwise
// a buffer that slides over the source. The checksum catches up only when bytes
// leave the window or it is asked for, so it runs over large blocks. A failure
// empties the window, which keeps error checks off the fast paths.
//
// No claimed length is believed until its bytes are known to exist. With a known
// size that is a comparison; without one the window grows, by doubling, as they
// arrive.

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/kermes-db/kermes/encoding/crc64"
)

const (
	// UnknownSize is the size of a source whose length is unknown, or only claimed.
	UnknownSize = -1

	// windowBytes makes reads rare, yet stays in the processor's cache.
	windowBytes = 256 << 10

	// inflatedBytesDefault is eight times the default limit on a string.
	inflatedBytesDefault = 4 << 30
)

// CorruptError reports input that breaks the format. Input that just ends too
// soon gives io.ErrUnexpectedEOF instead.
type CorruptError struct {
	Reason string
	Offset int64
}

func (e *CorruptError) Error() string { return fmt.Sprintf("%s at offset %d", e.Reason, e.Offset) }

// Reader decodes RDB data. After a failure every read returns a zero value, so
// check Err before using what was read, and in every loop over a count.
//
// A returned slice must not be changed, and is valid until the next read.
type Reader struct {
	// Format is the version being read, for the types that depend on the dialect.
	Format Format
	// InflatedBytesMax limits the original size of a compressed string, which can
	// be 88 times the input's. Zero means 4 GiB.
	InflatedBytesMax uint64

	window []byte
	at     int       // The next byte of the window.
	base   int64     // The offset of window[0].
	size   int64     // Of the whole input, or UnknownSize.
	source io.Reader // Nil for a slice.
	crc    uint64    // Of the input up to window[summed].
	summed int
	err    error

	opened   openString
	digits   [intTextBytesMax]byte
	inflated []byte
}

// NewReader returns a Reader over data, which it does not copy.
func NewReader(data []byte, format Format) *Reader {
	r := &Reader{}
	r.Reset(data, format)
	return r
}

// Reset makes r what NewReader returns, but keeps its room for decompressing unless that is large.
func (r *Reader) Reset(data []byte, format Format) {
	inflated := r.inflated
	if cap(inflated) > windowBytes {
		inflated = nil
	}
	*r = Reader{}
	r.Format, r.window, r.size, r.inflated = format, data, int64(len(data)), inflated
}

// NewStreamReader returns a Reader over the next size bytes of source, or all of
// it for UnknownSize. It reads ahead (see Buffered), but waits only for bytes
// that well-formed input must have.
func NewStreamReader(source io.Reader, size int64) *Reader {
	if size != UnknownSize {
		source = io.LimitReader(source, size)
	}
	return &Reader{source: source, size: size}
}

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Fail stops the Reader with err, unless that is nil or it has already failed.
func (r *Reader) Fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.window = err, r.window[:r.at]
	}
}

// Corrupt fails the Reader with a CorruptError at the current offset.
func (r *Reader) Corrupt(reason string) {
	if r.err == nil {
		r.Fail(&CorruptError{Reason: reason, Offset: r.Offset()})
	}
}

// Blame adds to the failure the key whose value was being read.
func (r *Reader) Blame(key []byte) { r.err = blame(key, r.err) }

func blame(key []byte, err error) error { return fmt.Errorf("key %s: %w", Quote(key), err) }

// Quote shows a key in an error message, cut short if it is long.
func Quote(key []byte) string {
	const shownBytesMax = 200
	if len(key) > shownBytesMax {
		return fmt.Sprintf("%q...", key[:shownBytesMax])
	}
	return fmt.Sprintf("%q", key)
}

// Offset returns how many bytes have been decoded. A failure stops it.
func (r *Reader) Offset() int64 { return r.base + int64(r.at) }

// Checksum returns the CRC64 of the bytes before Offset.
func (r *Reader) Checksum() uint64 {
	r.crc, r.summed = crc64.Update(r.crc, r.window[r.summed:r.at]), r.at
	return r.crc
}

// Buffered returns the bytes taken from the input but not decoded, such as the
// first commands after an AOF's preamble.
func (r *Reader) Buffered() []byte { return r.window[r.at:] }

// exists reports whether the input has n more bytes, and fails the Reader if not.
func (r *Reader) exists(n uint64) bool {
	switch {
	case r.err != nil:
	case n > math.MaxInt || r.size != UnknownSize && int64(n) > r.size-r.Offset():
		r.Fail(io.ErrUnexpectedEOF)
	case r.size == UnknownSize:
		r.fill(int(n))
	}
	return r.err == nil
}

// require brings the next n bytes into the window, or fails the Reader.
func (r *Reader) require(n int) bool {
	if r.exists(uint64(n)) {
		r.fill(n)
	}
	return r.err == nil
}

// fill reads from the source until the window has n bytes left.
func (r *Reader) fill(n int) {
	for r.err == nil && len(r.window)-r.at < n {
		if len(r.window) == cap(r.window) {
			r.slide(n)
		}
		got := r.readSource(r.window[len(r.window):cap(r.window)], 1)
		r.window = r.window[:len(r.window)+got]
	}
}

// slide makes room in the window, on the way to holding n bytes.
func (r *Reader) slide(n int) {
	r.Checksum()
	unread := r.Buffered()
	// Room for twice what is moved keeps the moving linear overall, even when
	// one large count after another looks ahead.
	capacity := max(windowBytes, 2*len(unread))
	if r.size != UnknownSize {
		capacity = max(windowBytes, n)
	}
	window := r.window[:0]
	if cap(window) < capacity || cap(window)/4 > max(capacity, n) {
		window = make([]byte, 0, capacity)
	}
	r.window, r.base, r.at, r.summed = append(window, unread...), r.Offset(), 0, 0
}

// readSource reads at least atLeast bytes, or fails the Reader and returns 0.
func (r *Reader) readSource(dst []byte, atLeast int) int {
	n, err := io.ReadAtLeast(r.source, dst, atLeast)
	if err == nil {
		return n
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	r.Fail(err)
	return 0
}

// rawInto fills dst with bytes known to exist, bypassing the window for a long run.
func (r *Reader) rawInto(dst []byte) {
	if len(dst)-len(r.Buffered()) < windowBytes {
		copy(dst, r.Raw(len(dst)))
		return
	}
	rest := dst[copy(dst, r.Buffered()):]
	r.at = len(r.window)
	if r.readSource(rest, len(rest)) > 0 {
		r.crc = crc64.Update(r.Checksum(), rest)
		r.base += int64(len(rest))
	}
}
