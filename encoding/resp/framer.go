package resp

// A request, or frame, is an array of bulk strings or an inline line of words.
// An array takes one of two routes:
//
//   - A plain frame (whole, with canonical lengths, under 100 arguments of
//     under 10,000 bytes) is checked and sliced in one pass.
//   - Anything else is walked by the guard, which applies Redis's limits and
//     remembers how far it got, so a frame that arrives in pieces costs linear
//     time. Only once it is whole does redcon slice it: redcon has no limits,
//     starts again on every call, and panics on some lengths.
//
// Redis never looks at the byte after a header's CR or the two after a bulk
// string. redcon does, so the guard overwrites them with the proper ones.

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/words"
)

// Redis's fixed limits on a request.
const (
	lineBytesMax                = 64 << 10 // of an inline command or header still without its end
	argsMax                     = math.MaxInt32
	unauthenticatedArgsMax      = 10
	unauthenticatedBulkBytesMax = 16 << 10
)

// A ProtocolError ends a connection. Its text is Redis's, less the ERR code.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// A Framer finds the commands in one connection's input.
type Framer struct {
	// BulkLenMax is the most bytes that one argument may have.
	BulkLenMax int64
	// Authenticated lifts the tight limits that hold until a client logs in.
	Authenticated bool

	count    int // arguments in the unfinished frame; 0 before its header
	left     int // of those, how many have no checked header yet
	checked  int // offset of the next header, which may lie beyond the input
	searched int // offset up to which the current line has no end
}

// Reset forgets an unfinished frame, for when the input starts somewhere else.
func (f *Framer) Reset() { f.count, f.left, f.checked, f.searched = 0, 0, 0, 0 }

// Needed returns the least size that the unfinished frame claims to have.
func (f *Framer) Needed() int { return f.checked }

// Next appends the arguments of the frame that starts input, and returns its
// size. They alias input, unless the command is inline. An empty frame has a
// size and no arguments. With size 0 the frame is unfinished or bad, and the
// next call must pass the same bytes, perhaps with more after them. After an
// error that call judges the frame again, under the limits that then hold.
func (f *Framer) Next(args [][]byte, input []byte) (extended [][]byte, size int, err error) {
	if f.count == 0 && f.searched == 0 {
		extended, size = SlicePlain(args, input)
		if size > 0 && f.Allows(len(extended)-len(args), size) {
			return extended, size, nil
		}
	}
	return f.nextGuarded(args, input)
}

// Allows reports whether a plain frame is surely within the limits.
func (f *Framer) Allows(args, size int) bool {
	return int64(size) <= f.BulkLenMax && (f.Authenticated || args <= unauthenticatedArgsMax)
}

// SlicePlain appends the arguments of the plain frame that starts input and
// returns its size, or 0 if there is none. redcon reads such frames correctly.
func SlicePlain(args [][]byte, input []byte) (extended [][]byte, size int) {
	if len(input) < len("*1\r\n$1\r\n") {
		return args, 0
	}
	count, at := shortHeader(binary.LittleEndian.Uint64(input), KindArray)
	if count == 0 {
		return args, 0
	}
	extended = args
	for ; count > 0; count-- {
		if at+8 > len(input) {
			// Only a last argument of under two bytes is this close to the end.
			return sliceTinyLast(args, extended, input, at, count)
		}
		word := binary.LittleEndian.Uint64(input[at : at+8])
		length, width := shortHeader(word, KindBulk)
		if width == 0 {
			if length, width = longBulkHeader(word); width == 0 {
				return args, 0
			}
		}
		start := at + width
		end := start + length
		if at = end + 2; at > len(input) || binary.LittleEndian.Uint16(input[end:at]) != crlfWord {
			return args, 0
		}
		extended = append(extended, input[start:end:end])
	}
	return extended, at
}

func sliceTinyLast(args, extended [][]byte, input []byte, at, count int) ([][]byte, int) {
	rest := input[at:]
	if count != 1 || len(rest) != len("$1\r\nx\r\n") || string(rest[:4]) != "$1\r\n" || string(rest[5:]) != crlf {
		return args, 0
	}
	return append(extended, rest[4:5:5]), len(input)
}

// shortHeader reads a header of one or two digits from the low bytes of word.
// Its width is 0 if there is none.
func shortHeader(word uint64, kind Kind) (n, width int) {
	first, second := byte(word>>8)-'0', byte(word>>16)-'0'
	if word&0xffff_00ff == crlfWord<<16|uint64(kind) && first <= 9 {
		return int(first), 4
	}
	if word&0xff_ff00_00ff == crlfWord<<24|uint64(kind) && first-1 < 9 && second <= 9 {
		return int(first)*10 + int(second), 5
	}
	return 0, 0
}

// longBulkHeader is shortHeader for three or four digits.
func longBulkHeader(word uint64) (n, width int) {
	if Kind(word) != KindBulk || byte(word>>8) == '0' {
		return 0, 0
	}
	for digits := 1; digits <= 4; digits++ {
		word >>= 8
		digit := byte(word) - '0'
		if digit > 9 {
			break
		}
		if n = n*10 + int(digit); uint16(word>>8) == crlfWord {
			return n, digits + 3
		}
	}
	return 0, 0
}

func (f *Framer) nextGuarded(args [][]byte, input []byte) ([][]byte, int, error) {
	if len(input) == 0 {
		return args, 0, nil
	}
	if Kind(input[0]) != KindArray {
		return f.nextInline(args, input)
	}
	whole, err := f.check(input)
	if !whole {
		return args, 0, err
	}
	count, size := f.count, f.checked
	f.Reset()
	if count == 0 {
		return args, size, nil
	}
	args = slices.Grow(args, count)
	_, sliced, _, _, err := redcon.ReadNextCommand(input[:size], args[len(args):])
	for _, arg := range sliced {
		args = append(args, slices.Clip(arg))
	}
	return args, size, err
}

// check walks on through an array, and reports whether it is whole.
func (f *Framer) check(input []byte) (bool, error) {
	if f.count == 0 {
		line, err := f.headerLine(input, "too big mbulk count string")
		if line == nil {
			return false, err
		}
		count, ok := number.ParseInt(line[1:])
		switch {
		case !ok || count > argsMax:
			return false, ProtocolError("invalid multibulk length")
		case count > unauthenticatedArgsMax && !f.Authenticated:
			return false, ProtocolError("unauthenticated multibulk length")
		}
		f.count, f.checked = int(max(count, 0)), len(line)+len(crlf)
		f.left = f.count
	}
	for f.checked <= len(input) {
		copy(input[f.checked-len(crlf):], crlf)
		if f.left == 0 {
			return true, nil
		}
		line, err := f.headerLine(input, "too big bulk count string")
		if line == nil {
			return false, err
		}
		if Kind(input[f.checked]) != KindBulk {
			return false, ProtocolError("expected '$', got '" + string(input[f.checked:f.checked+1]) + "'")
		}
		length, ok := number.ParseInt(line[1:])
		switch {
		case !ok || length < 0 || length > min(f.BulkLenMax, math.MaxInt/2):
			return false, ProtocolError("invalid bulk length")
		case length > unauthenticatedBulkBytesMax && !f.Authenticated:
			return false, ProtocolError("unauthenticated bulk length")
		}
		f.checked += len(line) + int(length) + 2*len(crlf)
		f.left--
	}
	return false, nil
}

// headerLine returns the line at f.checked without its end, or nil if that has
// not arrived.
func (f *Framer) headerLine(input []byte, tooBig ProtocolError) ([]byte, error) {
	end, err := f.lineEnd(input, '\r', tooBig)
	if end < 0 || end+1 == len(input) {
		return nil, err
	}
	input[end+1] = '\n'
	return input[f.checked:end], nil
}

// lineEnd returns the offset of the terminator of the line at f.checked, or -1.
// As in Redis, a line with a NUL in it never ends, except within a bulk
// string's header, which is refused.
func (f *Framer) lineEnd(input []byte, terminator byte, tooBig ProtocolError) (int, error) {
	at := max(f.checked, f.searched)
	for ; at < len(input) && (input[at] != 0 || f.count > 0); at++ {
		if input[at] == terminator {
			return at, nil
		}
	}
	f.searched = at
	if len(input)-f.checked > lineBytesMax {
		return -1, tooBig
	}
	return -1, nil
}

func (f *Framer) nextInline(args [][]byte, input []byte) ([][]byte, int, error) {
	end, err := f.lineEnd(input, '\n', "too big inline request")
	if end < 0 {
		return args, 0, err
	}
	split, err := words.Split(bytes.TrimSuffix(input[:end], []byte{'\r'}))
	if err != nil {
		return args, 0, ProtocolError("unbalanced quotes in request")
	}
	f.Reset()
	return append(args, split...), end + 1, nil
}
