package listpack

import (
	"encoding/binary"
	"errors"
	"math"
)

const (
	headerSize = 6
	terminator = 0xff

	// countUnknown in a header means that the entries have to be counted.
	countUnknown = math.MaxUint16

	// Overhead is how many bytes a whole listpack has beyond its body. Redis's
	// size thresholds include them.
	Overhead = headerSize + 1
)

// ErrCorrupt is the error for bytes that are not a listpack.
var ErrCorrupt = errors.New("corrupt listpack")

// Wrap appends the whole listpack for a body of count entries. The format
// limits the result to under 4 GB.
func Wrap(dst, body []byte, count int) []byte {
	header, end := Frame(body, count)
	return append(append(append(dst, header[:]...), body...), end[:]...)
}

// Frame returns what Wrap puts before and after a body.
func Frame(body []byte, count int) (header [headerSize]byte, end [1]byte) {
	return FrameOfSize(len(body), count)
}

// FrameOfSize is Frame for a body that is not in one piece.
func FrameOfSize(size, count int) (header [headerSize]byte, end [1]byte) {
	binary.LittleEndian.PutUint32(header[:], uint32(size+Overhead))
	binary.LittleEndian.PutUint16(header[4:], uint16(min(count, countUnknown)))
	return header, [1]byte{terminator}
}

// Unwrap checks an untrusted listpack in full and returns its body and entry
// count. The body is part of whole, unless some entry was valid but not
// canonical; then it is a rewritten copy.
func Unwrap(whole []byte) (body []byte, count int, err error) {
	if len(whole) < Overhead || int(binary.LittleEndian.Uint32(whole)) != len(whole) || whole[len(whole)-1] != terminator {
		return nil, 0, ErrCorrupt
	}
	body = whole[headerSize : len(whole)-1 : len(whole)-1]
	allCanonical := true
	for offset := 0; ; count++ {
		passed := 0
		if offset, passed = passWords(body, offset); offset == len(body) {
			count += passed
			break
		}
		size := checkedSize(body[offset:])
		if size == 0 {
			return nil, 0, ErrCorrupt
		}
		e, _ := At(body, offset)
		allCanonical = allCanonical && e.Size() == size && canonical(e).IsInt() == e.IsInt()
		offset, count = offset+size, count+passed
	}
	if stated := int(binary.LittleEndian.Uint16(whole[4:])); stated != countUnknown && stated != count {
		return nil, 0, ErrCorrupt
	}
	if !allCanonical {
		body = rewrite(body)
	}
	return body, count, nil
}

// passWords passes the usual entries: sound short strings that cannot be numbers.
func passWords(body []byte, offset int) (end, count int) {
	for ; offset+1 < len(body); count++ {
		backAt := offset + 1 + int(body[offset]-tagString6)
		if body[offset]-tagString6 > string6Max || body[offset+1] <= '9' || backAt >= len(body) || int(body[backAt]) != backAt-offset {
			break
		}
		offset = backAt + 1
	}
	return offset, count
}

// checkedSize returns the size of the entry that data starts with, or 0 unless
// it is whole and its back length leads to its start.
func checkedSize(data []byte) int {
	tag := data[0]
	if size := int(entrySizes[tag]); size != 0 {
		if size > len(data) || int(data[size-1]) != size-1 {
			return 0
		}
		return size
	}
	if tag > tagString32 || len(data) < 2 || tag == tagString32 && len(data) < 5 {
		return 0
	}
	_, size := longString(data)
	end := size + backLengthSize(size)
	if size < len(data) && data[size] == 0 {
		end++ // Redis 7 puts a zero group before the back lengths 2^14-1, 2^21-1 and 2^28-1.
	}
	if end > len(data) {
		return 0
	}
	stated := 0
	for i, c := range data[size:end] {
		if (c >= 0x80) != (i > 0) {
			return 0
		}
		stated = stated<<7 | int(c&0x7f)
	}
	if stated != size {
		return 0
	}
	return end
}

func canonical(e Element) Element {
	if e.IsInt() {
		return e
	}
	return FromBytes(e.text)
}

func rewrite(body []byte) []byte {
	rewritten := make([]byte, 0, len(body))
	for ; len(body) > 0; body = body[checkedSize(body):] {
		e, _ := At(body, 0)
		rewritten = Append(rewritten, canonical(e))
	}
	return rewritten
}
