// Package resp reads requests and writes replies in the Redis protocol, RESP2
// and RESP3.
package resp

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/number"
)

// Kind is the type of a reply, as its first byte on the wire.
type Kind byte

// The kinds of reply.
const (
	KindStatus    Kind = '+'
	KindError     Kind = '-'
	KindInt       Kind = ':'
	KindBulk      Kind = '$'
	KindArray     Kind = '*'
	KindNull      Kind = '_'
	KindBool      Kind = '#'
	KindDouble    Kind = ','
	KindBigNumber Kind = '('
	KindVerbatim  Kind = '='
	KindMap       Kind = '%'
	KindSet       Kind = '~'
	KindPush      Kind = '>'
	KindAttribute Kind = '|'
)

const (
	crlf = "\r\n"
	// headerBytesMax is a kind, the longest int64 and CRLF.
	headerBytesMax = 1 + 20 + 2
	// numberBytesMax fits any int64 or float64 as text.
	numberBytesMax = 32
)

type text interface{ string | []byte }

// A Writer gathers replies until they are sent. The zero value writes RESP2.
// Methods copy their arguments, except BulkBorrowed. A Writer that has been
// used must not be copied.
type Writer struct {
	tail       []byte
	sealed     int // bytes in segments
	tape       *Tape
	resp3      bool
	overflowed bool
	listed     bool // among the pool's borrowers
	buffer     *Buffer
	pool       *Pool
	limit      int64
	segments   []segment
	first      int // segments before this one have been sent
	borrowed   int // how many segments are borrowed
}

// SetProtocol chooses RESP2 or RESP3 for later replies.
func (w *Writer) SetProtocol(version int) { w.resp3 = version == 3 }

// Protocol returns 2 or 3.
func (w *Writer) Protocol() int {
	if w.resp3 {
		return 3
	}
	return 2
}

// OK writes the status OK.
func (w *Writer) OK() {
	if w.room() < len("+OK\r\n") {
		w.Status("OK")
		return
	}
	w.extend(redcon.AppendOK(w.tail))
}

// Status writes a simple string. CR and LF become spaces.
func (w *Writer) Status(status string) { w.safeLine(KindStatus, status) }

// Error writes an error, given with its code ("ERR no such key"). CR and LF
// become spaces.
func (w *Writer) Error(message string) { w.safeLine(KindError, message) }

func (w *Writer) safeLine(kind Kind, line string) {
	if strings.IndexByte(line, '\r') >= 0 || strings.IndexByte(line, '\n') >= 0 {
		line = strings.ReplaceAll(strings.ReplaceAll(line, "\r", " "), "\n", " ")
	}
	writeLine(w, kind, line)
}

func writeLine[T text](w *Writer, kind Kind, line T) {
	switch {
	case w.room() >= len(line)+3:
		w.extend(append(append(append(w.tail, byte(kind)), line...), crlf...))
	case w.tape != nil:
		recordText(w, kind, line)
	default:
		write(w, []byte{byte(kind)})
		write(w, line)
		write(w, crlf)
	}
}

// Int writes an integer.
func (w *Writer) Int(n int64) { w.header(KindInt, n) }

// Bool writes a boolean, in RESP2 as 1 or 0.
func (w *Writer) Bool(value bool) {
	n, letter := int64(0), "f"
	if value {
		n, letter = 1, "t"
	}
	switch {
	case !w.resp3:
		w.Int(n)
	case w.tape != nil:
		w.record(KindBool, n)
	default:
		writeLine(w, KindBool, letter)
	}
}

// Bulk writes a binary-safe string.
//
// It is not generic: inlined into another package, a call of a generic function
// moves the caller's buffer to the heap.
func (w *Writer) Bulk(value []byte) {
	size := len(value)
	if w.room() < size+headerBytesMax+len(crlf) {
		writeBulkSlowly(w, value)
		return
	}
	// Every byte is stored before the copy, so that nothing is live across it.
	free := w.tail[len(w.tail):cap(w.tail)]
	var start int
	if size < 100 {
		start = putShortHeader(free, KindBulk, uint64(size))
	} else {
		start = len(appendHeader(free[:0], KindBulk, int64(size)))
	}
	end := start + size
	w.tail = w.tail[:len(w.tail)+end+len(crlf)]
	binary.LittleEndian.PutUint16(free[end:], crlfWord)
	copy(free[start:end], value)
}

// BulkString is Bulk for a string, which the conversion does not copy.
func (w *Writer) BulkString(value string) { w.Bulk([]byte(value)) }

func writeBulkSlowly(w *Writer, value []byte) {
	if w.tape != nil {
		recordText(w, KindBulk, value)
		return
	}
	w.header(KindBulk, int64(len(value)))
	write(w, value)
	write(w, crlf)
}

// BulkInt writes an integer's digits as a bulk string.
func (w *Writer) BulkInt(n int64) {
	var digits [numberBytesMax]byte
	w.Bulk(number.AppendInt(digits[:0], n))
}

// Double writes a floating-point number, in RESP2 as a bulk string.
func (w *Writer) Double(value float64) {
	if w.resp3 && w.tape != nil {
		w.record(KindDouble, int64(math.Float64bits(value)))
		return
	}
	var digits [numberBytesMax]byte
	w.DoubleText(number.AppendFloat(digits[:0], value))
}

// DoubleText is Double for a number that is already formatted.
func (w *Writer) DoubleText(digits []byte) {
	switch {
	case !w.resp3:
		w.Bulk(digits)
	case w.tape != nil:
		value, _ := strconv.ParseFloat(string(digits), 64) // Out of range gives the infinity wanted.
		w.Double(value)
	default:
		writeLine(w, KindDouble, digits)
	}
}

// BigNumber writes an integer of any size, in RESP2 as a bulk string.
func (w *Writer) BigNumber(digits string) {
	if w.resp3 {
		w.safeLine(KindBigNumber, digits)
	} else {
		w.BulkString(digits)
	}
}

// Verbatim writes text to be shown as it is, in RESP2 as a bulk string. The
// format, such as "txt", is cut or padded to three bytes.
func (w *Writer) Verbatim(format string, content []byte) {
	if !w.resp3 {
		w.Bulk(content)
		return
	}
	prefix := [...]byte{' ', ' ', ' ', ':'}
	copy(prefix[:3], format)
	if w.tape != nil {
		recordText(w, KindVerbatim, prefix[:], content)
		return
	}
	w.header(KindVerbatim, int64(len(prefix)+len(content)))
	write(w, prefix[:])
	write(w, content)
	write(w, crlf)
}

// Null writes a missing value.
func (w *Writer) Null() { w.null(KindBulk) }

// NullArray writes a missing array, which only RESP2 tells from Null.
func (w *Writer) NullArray() { w.null(KindArray) }

func (w *Writer) null(resp2Kind Kind) {
	if w.resp3 || w.tape != nil {
		writeLine(w, KindNull, "")
	} else {
		writeLine(w, resp2Kind, "-1")
	}
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) { w.header(KindArray, int64(n)) }

// Map starts a map of n pairs, in RESP2 an array of 2n elements.
func (w *Writer) Map(n int) { w.header(w.aggregate(KindMap, n)) }

// Set starts a set of n members, in RESP2 an array.
func (w *Writer) Set(n int) { w.header(w.aggregate(KindSet, n)) }

// Push starts an out-of-band message of n elements, in RESP2 an array.
func (w *Writer) Push(n int) { w.header(w.aggregate(KindPush, n)) }

// Attribute starts n pairs that describe the reply after them. RESP2 has no
// such thing: the caller checks Protocol and leaves the pairs out.
func (w *Writer) Attribute(n int) { w.header(KindAttribute, int64(n)) }

// aggregate returns the header that stands for kind in w's protocol.
func (w *Writer) aggregate(kind Kind, n int) (Kind, int64) {
	switch {
	case w.resp3:
		return kind, int64(n)
	case kind == KindMap:
		return KindArray, 2 * int64(n)
	}
	return KindArray, int64(n)
}

// Raw writes bytes that are already encoded. While recording they must be whole
// values or aggregate headers.
func (w *Writer) Raw(encoded []byte) {
	if w.tape != nil {
		w.recordEncoded(encoded)
	} else {
		write(w, encoded)
	}
}

func (w *Writer) header(kind Kind, n int64) {
	if w.room() < headerBytesMax {
		if w.tape != nil {
			w.record(kind, n)
			return
		}
		if !w.admit(0) {
			return
		}
		w.openTail()
	}
	if used := len(w.tail); uint64(n) < 100 {
		w.tail = w.tail[:used+putShortHeader(w.tail[used:cap(w.tail)], kind, uint64(n))]
	} else {
		w.extend(appendHeader(w.tail, kind, n))
	}
}

const crlfWord = '\r' | '\n'<<8

// putShortHeader writes the header for n < 100 with one store of eight bytes,
// and returns its length.
func putShortHeader(dst []byte, kind Kind, n uint64) int {
	word, length := ('0'+n)<<8|crlfWord<<16, 4
	if n >= 10 {
		word, length = ('0'+n/10)<<8|('0'+n%10)<<16|crlfWord<<24, 5
	}
	binary.LittleEndian.PutUint64(dst, word|uint64(kind))
	return length
}

func appendHeader(dst []byte, kind Kind, n int64) []byte {
	return append(number.AppendInt(append(dst, byte(kind)), n), crlf...)
}

// AppendCommand appends args as a request: an array of bulk strings.
func AppendCommand(dst []byte, args [][]byte) []byte {
	dst = redcon.AppendArray(dst, len(args))
	for _, arg := range args {
		dst = redcon.AppendBulk(dst, arg)
	}
	return dst
}
