package rdbcodec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
)

// The first byte of a length or a string.
const (
	length14  = 0x40
	length32  = 0x80
	length64  = 0x81
	formInt8  = 0xc0
	formInt16 = 0xc1
	formInt32 = 0xc2
	formLZF   = 0xc3
)

// ErrTooNew is wrapped by the error for data that needs a later version than the Format.
var ErrTooNew = errors.New("cannot hold")

const intTextBytesMax = len("-2147483648")

// Writer appends RDB data to a buffer. It never compresses: it notes where the
// long strings are, for a Compressor on another goroutine. It copies its
// arguments, and the zero value is ready.
type Writer struct {
	// Format is the highest format allowed. A value type asks Format.Holds to
	// choose among its layouts.
	Format Format

	chunk  Chunk
	key    []byte
	hasKey bool
	needed int
	err    error
}

// NewWriter returns a Writer that stays within format.
func NewWriter(format Format) *Writer { return &Writer{Format: format} }

// Bytes returns the buffered data, valid until the next write or Reset.
func (w *Writer) Bytes() []byte { return w.chunk.data }

// Len returns the number of buffered bytes.
func (w *Writer) Len() int { return len(w.chunk.data) }

// Reset makes the Writer as new, keeping its Format and its memory.
func (w *Writer) Reset() {
	*w = Writer{Format: w.Format, chunk: w.chunk.emptied(), key: w.key[:0]}
}

// Chunk returns the buffered data, valid until the next write or Reset.
func (w *Writer) Chunk() Chunk { return w.chunk }

// Swap hands the buffered data over and carries on in the memory of spare, a
// zero or used-up Chunk. It may be called in the middle of a value; Needed and
// Err carry over.
func (w *Writer) Swap(spare Chunk) Chunk {
	full := w.chunk
	w.chunk = spare.emptied()
	return full
}

// Fail records that the data cannot be written, and names the last key that was
// set. The first error stays, and the output is then useless.
func (w *Writer) Fail(err error) {
	if w.err != nil || err == nil {
		return
	}
	if w.err = err; w.hasKey || len(w.key) > 0 {
		w.err = blame(w.key, err)
	}
}

// Err returns the first failure since Reset.
func (w *Writer) Err() error { return w.err }

// Needed returns the lowest version that holds all that was written since
// Reset: VersionCommon or higher, unless Format is lower.
func (w *Writer) Needed() int {
	if !w.Format.allows(VersionCommon) {
		return w.Format.Version
	}
	return max(w.needed, VersionCommon)
}

// SetKey gives the key that the next Begin writes after the type code.
func (w *Writer) SetKey(key []byte) {
	w.key, w.hasKey = append(w.key[:0], key...), true
}

// Begin opens a value: the type code, then the key if SetKey gave one. It fails
// the Writer if Format does not hold the type.
func (w *Writer) Begin(code Code) {
	w.Opcode(code)
	if w.hasKey {
		w.hasKey = false
		w.String(w.key)
	}
}

// Opcode is Begin for a record that is not a value: a pending key stays pending.
func (w *Writer) Opcode(code Code) {
	version := code.since(w.Format)
	if !w.Format.allows(version) {
		w.Fail(fmt.Errorf("RDB version %d %w this %s", w.Format.Version, ErrTooNew, code.Describe(Format{})))
	}
	w.needed = max(w.needed, version)
	w.Byte(byte(code))
}

// Byte writes one byte as it is.
func (w *Writer) Byte(b byte) { w.chunk.data = append(w.chunk.data, b) }

// Raw writes bytes as they are.
func (w *Writer) Raw(data []byte) { w.chunk.data = append(w.chunk.data, data...) }

// Length writes an unsigned number in the shortest form.
func (w *Writer) Length(n uint64) { w.chunk.data = appendLength(w.chunk.data, n) }

func appendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, length32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, length64), n)
}

// String writes text, as an integer if it is the canonical form of a small one.
func (w *Writer) String(text []byte) {
	if len(text) > 0 && len(text) <= intTextBytesMax && text[0] <= '9' {
		if value, ok := number.ParseInt(text); ok {
			w.Int(value)
			return
		}
	}
	w.StringHeader(len(text))
	w.Raw(text)
}

// Int writes the string that is value in decimal.
func (w *Writer) Int(value int64) {
	data := w.chunk.data
	switch value {
	case int64(int8(value)):
		data = append(data, formInt8, byte(value))
	case int64(int16(value)):
		data = binary.LittleEndian.AppendUint16(append(data, formInt16), uint16(value))
	case int64(int32(value)):
		data = binary.LittleEndian.AppendUint32(append(data, formInt32), uint32(value))
	default:
		data = number.AppendInt(append(data, byte(number.IntLen(value))), value)
	}
	w.chunk.data = data
}

// Listpack writes the string that holds a listpack with this body of count entries.
func (w *Writer) Listpack(body []byte, count int) {
	header, end := listpack.Frame(body, count)
	w.StringOf(header[:], body, end[:])
}

// StringOf writes the parts as one string, never as an integer.
func (w *Writer) StringOf(parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	w.StringHeader(size)
	for _, part := range parts {
		w.Raw(part)
	}
}

// StringHeader opens a string whose size bytes follow through Raw. A string
// that a Swap cuts in two stays uncompressed.
func (w *Writer) StringHeader(size int) {
	header := w.Len()
	w.Length(uint64(size))
	if size >= compressibleBytesMin {
		w.chunk.compressible = append(w.chunk.compressible, span{header, w.Len(), w.Len() + size})
	}
}

// Millis writes a time, or any other signed number of 8 bytes.
func (w *Writer) Millis(value int64) {
	w.chunk.data = binary.LittleEndian.AppendUint64(w.chunk.data, uint64(value))
}

// Double writes a binary double.
func (w *Writer) Double(value float64) { w.Millis(int64(math.Float64bits(value))) }
