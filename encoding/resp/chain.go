package resp

// A Writer's pending output is its sealed segments, in order, and then its
// tail. The tail lies in a pooled buffer and has the rest of that buffer as its
// capacity, so the hot methods make one test: is there room? While recording or
// overflowed the Writer has no tail, and that same test fails.
//
// A segment is sealed when the buffer is full, when a borrowed value follows
// it, or when a deferred length does. In the last case a gap is left after it
// for the header; if the reply ends within the same buffer the gap is closed
// again, so that a pipeline of small replies still goes out as one slice.
// Several segments may share a buffer, which counts its users.
//
// One growing slice would be simpler, but a reply of 1 GB would then be copied
// twice and need 3 GB on the way.

const (
	// firstChunkBytes holds a typical pipeline's replies. It is not a power of
	// two, so that many connections' replies do not compete for one cache set.
	firstChunkBytes = 5 << 10
	// laterChunkBytes keeps the slices of a vectored write few.
	laterChunkBytes = 64 << 10
	// BorrowBytesMin is the size from which a slice of its own in a vectored
	// write is cheaper than a copy.
	BorrowBytesMin = 16_000
	// unsharedBytesMax is the most output in which repeats are not worth looking for.
	unsharedBytesMax = 4 << 20
	// idleSegmentsMax bounds the segment list that an empty Writer keeps.
	idleSegmentsMax = 64
)

type segment struct {
	data   []byte
	buffer *Buffer // nil if data is borrowed
}

// SetPool makes w draw its buffers from p and return them as soon as it is
// empty. Without a pool it allocates, and keeps one small buffer over a Reset.
func (w *Writer) SetPool(p *Pool) { w.pool = p }

// SetLimit makes w drop all further output once it would hold more than about
// that many bytes: the limit is checked between buffers. Zero means no limit.
func (w *Writer) SetLimit(bytes int64) { w.limit = bytes }

// Limit returns what SetLimit was given.
func (w *Writer) Limit() int64 { return w.limit }

// Overflowed reports whether output was dropped for the limit. What is pending
// is then not a whole reply.
func (w *Writer) Overflowed() bool {
	if w.tape != nil {
		return w.tape.overflowed
	}
	return w.overflowed
}

// Len returns the number of pending bytes.
func (w *Writer) Len() int { return w.sealed + len(w.tail) }

func (w *Writer) room() int { return cap(w.tail) - len(w.tail) }

// extend adopts the result of appending to the tail within its capacity.
// Storing only the length spares the write barrier.
func (w *Writer) extend(tail []byte) { w.tail = w.tail[:len(tail)] }

// admit reports whether n more bytes are within the limit.
func (w *Writer) admit(n int) bool {
	if w.limit > 0 && int64(w.Len()+n) > w.limit {
		w.overflowed = true
		w.closeTail()
	}
	return !w.overflowed
}

// seal turns the tail into a segment; the new tail starts gap bytes further on.
func (w *Writer) seal(gap int) {
	w.buffer.users++
	w.segments = append(w.segments, segment{w.tail, w.buffer})
	w.sealed += len(w.tail)
	end := len(w.tail) + gap
	w.tail = w.tail[end:end]
}

func (w *Writer) closeTail() {
	if len(w.tail) > 0 {
		w.seal(0)
	}
	w.dropTail()
}

func (w *Writer) dropTail() {
	w.buffer.Release()
	w.buffer, w.tail = nil, nil
}

func (w *Writer) openTail() {
	w.closeTail()
	size := laterChunkBytes
	if w.sealed < firstChunkBytes/2 {
		size = firstChunkBytes
	}
	w.buffer = w.pool.Get(size)
	w.tail = w.buffer.Bytes[:0]
}

// write appends data, across buffers if need be.
func write[T text](w *Writer, data T) {
	if len(data) > w.room() && !w.admit(len(data)) {
		return
	}
	for {
		n := copy(w.tail[len(w.tail):cap(w.tail)], data)
		w.tail = w.tail[:len(w.tail)+n]
		if data = data[n:]; len(data) == 0 {
			return
		}
		w.openTail()
	}
}

// BulkBorrowed is Bulk without the copy, for a value that will not change until
// w or its pool has settled. Small values are copied anyway, and so is
// everything written to a Writer without a pool.
func (w *Writer) BulkBorrowed(value []byte) {
	if len(value) < BorrowBytesMin {
		w.Bulk(value)
	} else {
		w.borrow(value)
	}
}

func (w *Writer) borrow(value []byte) {
	if w.pool == nil || w.tape != nil {
		w.Bulk(value)
		return
	}
	w.header(KindBulk, int64(len(value)))
	if !w.admit(len(value)) {
		return
	}
	w.seal(0)
	w.segments = append(w.segments, segment{data: value})
	w.sealed += len(value)
	write(w, crlf)
	if w.borrowed++; !w.listed {
		w.listed = true
		w.pool.borrowers = append(w.pool.borrowers, w)
	}
}

// Settle copies the borrowed bytes that are still pending.
func (w *Writer) Settle() {
	if w.borrowed > 0 {
		w.copyBorrowed()
	}
}

// copyBorrowed lets the repeats of a value in a long output share one copy, or
// a short MGET of one large key could take all memory.
func (w *Writer) copyBorrowed() {
	type loan struct {
		start  *byte
		length int
	}
	copies := map[loan]*Buffer{}
	for i := len(w.segments) - 1; w.borrowed > 0; i-- {
		s := &w.segments[i]
		if s.buffer != nil {
			continue
		}
		w.borrowed--
		value := loan{&s.data[0], len(s.data)}
		if s.buffer = copies[value]; s.buffer != nil {
			s.buffer.users++
		} else {
			s.buffer = w.pool.Get(value.length)
			if copy(s.buffer.Bytes, s.data); w.sealed > unsharedBytesMax {
				copies[value] = s.buffer
			}
		}
		s.data = s.buffer.Bytes[:value.length]
	}
}

func (w *Writer) release(s *segment) {
	if s.buffer == nil {
		w.borrowed--
	}
	s.buffer.Release()
	*s = segment{}
}

// A Deferred is the place of an aggregate's header whose length is not known
// yet. It must be set, or truncated away, before output is sent or moved.
type Deferred struct{ index int }

// Defer leaves room for a header. Deferred headers nest, and may be set in any
// order.
func (w *Writer) Defer() Deferred {
	if w.tape != nil {
		w.record(KindArray, 0)
		return Deferred{len(w.tape.tokens) - 1}
	}
	if w.room() < headerBytesMax {
		if !w.admit(0) {
			return Deferred{}
		}
		w.openTail()
	}
	w.seal(headerBytesMax)
	return Deferred{len(w.segments) - 1}
}

// SetArray makes d the header of an array of n elements.
func (w *Writer) SetArray(d Deferred, n int) { w.setHeader(d, KindArray, n) }

// SetMap makes d the header of a map of n pairs.
func (w *Writer) SetMap(d Deferred, n int) { w.setHeader(d, KindMap, n) }

// SetSet makes d the header of a set of n members.
func (w *Writer) SetSet(d Deferred, n int) { w.setHeader(d, KindSet, n) }

func (w *Writer) setHeader(d Deferred, kind Kind, n int) {
	if w.Overflowed() {
		return
	}
	kind, length := w.aggregate(kind, n)
	if w.tape != nil {
		w.tape.tokens[d.index].kind, w.tape.tokens[d.index].number = kind, length
		return
	}
	s := &w.segments[d.index]
	w.sealed -= len(s.data)
	s.data = appendHeader(s.data, kind, length)
	if d.index < len(w.segments)-1 || s.buffer != w.buffer {
		w.sealed += len(s.data)
		return
	}
	w.tail = append(s.data, w.tail...)
	w.release(s)
	w.segments = w.segments[:d.index]
}

// A Mark is a position in a Writer's output. It is valid until output is sent
// or moved, or a header deferred before it is set.
type Mark struct {
	position   int
	overflowed bool
}

// Mark returns the present end of the output.
func (w *Writer) Mark() Mark {
	if w.tape != nil {
		return Mark{len(w.tape.tokens), w.tape.overflowed}
	}
	return Mark{w.Len(), w.overflowed}
}

// Truncate drops what was written after m, and an overflow that it caused.
func (w *Writer) Truncate(m Mark) {
	if w.tape != nil {
		w.tape.truncate(m)
		return
	}
	w.overflowed = m.overflowed
	if m.position >= w.sealed {
		w.tail = w.tail[:m.position-w.sealed]
		return
	}
	w.dropTail()
	for w.sealed > m.position {
		last := len(w.segments) - 1
		s := &w.segments[last]
		cut := min(len(s.data), w.sealed-m.position)
		w.sealed -= cut
		if s.data = s.data[:len(s.data)-cut]; len(s.data) == 0 {
			w.release(s)
			w.segments = w.segments[:last]
		}
	}
}

// Pending appends the slices of pending output to dst, as many as its capacity
// allows. They are valid until w next changes.
func (w *Writer) Pending(dst [][]byte) [][]byte {
	for i := w.first; i < len(w.segments) && len(dst) < cap(dst); i++ {
		if data := w.segments[i].data; len(data) > 0 {
			dst = append(dst, data)
		}
	}
	if len(w.tail) > 0 && len(dst) < cap(dst) {
		dst = append(dst, w.tail)
	}
	return dst
}

// Discard drops the first n pending bytes, once they have been sent.
func (w *Writer) Discard(n int) {
	if n == w.Len() {
		w.empty()
		return
	}
	for n > 0 && w.first < len(w.segments) {
		s := &w.segments[w.first]
		cut := min(n, len(s.data))
		n, w.sealed = n-cut, w.sealed-cut
		if s.data = s.data[cut:]; len(s.data) == 0 {
			w.release(s)
			w.first++
		}
	}
	w.tail = w.tail[n:]
	if w.first > len(w.segments)/2 {
		kept := copy(w.segments, w.segments[w.first:])
		clear(w.segments[kept:])
		w.segments, w.first = w.segments[:kept], 0
	}
}

// Reset drops all pending output and clears an overflow. The protocol, limit,
// pool and tape stay.
func (w *Writer) Reset() {
	w.empty()
	w.overflowed = false
}

func (w *Writer) empty() {
	if len(w.segments) > 0 {
		for i := w.first; i < len(w.segments); i++ {
			w.release(&w.segments[i])
		}
		w.forgetSegments()
	}
	if w.pool == nil && w.buffer != nil && len(w.buffer.Bytes) <= laterChunkBytes {
		w.tail = w.buffer.Bytes[:0]
	} else {
		w.dropTail()
	}
}

func (w *Writer) forgetSegments() {
	clear(w.segments)
	w.segments, w.first, w.sealed = w.segments[:0], 0, 0
	if cap(w.segments) > idleSegmentsMax {
		w.segments = nil
	}
}

// Bytes returns the pending output as one slice, valid until w next changes.
// Output longer than a few kilobytes is copied to make it so.
func (w *Writer) Bytes() []byte {
	if len(w.segments) == 0 {
		return w.tail
	}
	whole := w.pool.Get(max(w.Len(), laterChunkBytes))
	data := whole.Bytes[:0]
	for _, s := range w.segments[w.first:] {
		data = append(data, s.data...)
	}
	data = append(data, w.tail...)
	w.empty()
	w.dropTail()
	w.buffer, w.tail = whole, data
	if w.overflowed || w.tape != nil {
		w.closeTail()
	}
	return data
}

// MoveTo appends the pending output to dst and resets w. An overflow moves with
// it. Buffers change hands where that saves a copy; nothing stays borrowed.
func (w *Writer) MoveTo(dst *Writer) {
	small := len(w.segments) == 0 && (w.pool == nil || len(w.tail) <= dst.room())
	if small || dst.tape != nil {
		dst.Raw(w.Bytes())
	} else if dst.admit(w.Len()) {
		w.Settle()
		dst.closeTail()
		dst.segments = append(dst.segments, w.segments[w.first:]...)
		dst.sealed += w.sealed
		dst.buffer, dst.tail, w.buffer, w.tail = w.buffer, w.tail, nil, nil
		w.forgetSegments()
	}
	if w.overflowed {
		dst.overflowed = true
		dst.closeTail()
	}
	w.Reset()
}
