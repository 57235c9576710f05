package rdbcodec

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/encoding/lzf"
	"github.com/kermes-db/kermes/encoding/number"
)

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.at == len(r.window) && !r.require(1) {
		return 0
	}
	r.at++
	return r.window[r.at-1]
}

// Raw reads n bytes. It returns nil after a failure.
func (r *Reader) Raw(n int) []byte {
	if uint(n-1) >= uint(len(r.window)-r.at) && !r.require(n) {
		return nil
	}
	r.at += n
	return r.window[r.at-n : r.at : r.at]
}

// Length reads an unsigned number. Use Count for one that sizes anything.
func (r *Reader) Length() uint64 { return r.lengthFrom(r.Byte()) }

// lengthFrom reads the rest of the length that began with first.
func (r *Reader) lengthFrom(first byte) uint64 {
	switch {
	case first < length14:
		return uint64(first)
	case first < length32:
		if low := r.Byte(); r.err == nil {
			return uint64(first-length14)<<8 | uint64(low)
		}
	case first == length32:
		if raw := r.Raw(4); raw != nil {
			return uint64(binary.BigEndian.Uint32(raw))
		}
	case first == length64:
		if raw := r.Raw(8); raw != nil {
			return binary.BigEndian.Uint64(raw)
		}
	default:
		r.Corrupt("invalid length encoding")
	}
	return 0
}

// Count reads the number of items that follow. Each takes a byte or more, so it
// fails unless that many bytes remain.
func (r *Reader) Count() int { return r.checked(r.Length()) }

func (r *Reader) checked(n uint64) int {
	if n > uint64(len(r.window)-r.at) && !r.exists(n) {
		return 0
	}
	return int(n)
}

// Millis reads a time, or any other signed number of 8 bytes.
func (r *Reader) Millis() int64 { return r.signed(8) }

// Seconds reads the 4-byte time that follows OpExpireSeconds.
func (r *Reader) Seconds() int64 { return r.signed(4) }

func (r *Reader) signed(size int) int64 {
	switch raw := r.Raw(size); len(raw) {
	case 1:
		return int64(int8(raw[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(raw)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(raw)))
	case 8:
		return int64(binary.LittleEndian.Uint64(raw))
	}
	return 0
}

// Double reads a binary double, which may be NaN.
func (r *Reader) Double() float64 { return math.Float64frombits(uint64(r.Millis())) }

// TextDouble reads a score of TypeZSet, which may be NaN: a byte that is either
// a special value or the size of the decimal text after it.
func (r *Reader) TextDouble() float64 {
	const notANumber, plusInfinity, minusInfinity = 253, 254, 255
	size := r.Byte()
	switch size {
	case notANumber:
		return math.NaN()
	case plusInfinity:
		return math.Inf(1)
	case minusInfinity:
		return math.Inf(-1)
	}
	value, ok := number.ParseFloat(r.Raw(int(size)))
	if !ok {
		r.Corrupt("invalid double")
		return 0
	}
	return value
}

// openString is a string whose header has been read.
type openString struct {
	size int
	form byte   // 0 while plain bytes wait in the input.
	held []byte // An integer's digits, or LZF data.
}

// String reads a string in any form, without copying it if it is plain.
func (r *Reader) String() []byte {
	if rest := r.window[r.at:]; len(rest) > 0 && rest[0] < length14 && int(rest[0]) < len(rest) {
		end := 1 + int(rest[0])
		r.at += end
		return rest[1:end:end]
	}
	size := r.StringHeader()
	switch {
	case r.opened.form == 0:
		return r.Raw(size)
	case r.opened.form != formLZF:
		return r.opened.held
	}
	r.inflated = slices.Grow(r.inflated[:0], size)[:size]
	if r.StringInto(r.inflated); r.err != nil {
		return nil
	}
	return r.inflated
}

// AppendString reads a string and appends it to dst, where it outlives the next
// read: a field while its value is read, for one.
func (r *Reader) AppendString(dst []byte) []byte {
	start, size := len(dst), r.StringHeader()
	dst = slices.Grow(dst, size)[:start+size]
	if r.StringInto(dst[start:]); r.err != nil {
		return dst[:start]
	}
	return dst
}

// SkipString passes over a string without decompressing it.
func (r *Reader) SkipString() {
	if size := r.StringHeader(); r.opened.form == 0 {
		r.Raw(size)
	}
}

// StringHeader opens a string in any form and returns its size, which the input
// is long enough to supply. The next read must be StringInto.
func (r *Reader) StringHeader() int {
	r.opened = openString{}
	switch first := r.Byte(); first {
	case formInt8, formInt16, formInt32:
		if value := r.signed(1 << (first - formInt8)); r.err == nil {
			digits := number.AppendInt(r.digits[:0], value)
			r.opened = openString{len(digits), first, digits}
		}
	case formLZF:
		r.openCompressed()
	default:
		r.opened.size = r.checked(r.lengthFrom(first))
	}
	return r.opened.size
}

func (r *Reader) openCompressed() {
	packedSize, size := r.Count(), r.Length()
	limit := min(cmp.Or(r.InflatedBytesMax, inflatedBytesDefault), math.MaxInt)
	switch packed := r.Raw(packedSize); {
	case r.err != nil:
	case size == 0 || size > uint64(packedSize)*lzf.RatioMax:
		r.Corrupt("impossible size for a compressed string")
	case size > limit:
		r.Corrupt("compressed string of more than " + strconv.FormatUint(limit, 10) + " bytes")
	default:
		r.opened = openString{int(size), formLZF, packed}
	}
}

// StringInto reads the string that StringHeader opened into dst, which must be
// of its size. A huge string goes there directly.
func (r *Reader) StringInto(dst []byte) {
	dst = dst[:r.opened.size]
	switch {
	case r.err != nil:
	case r.opened.form == 0:
		r.rawInto(dst)
	case r.opened.form != formLZF:
		copy(dst, r.opened.held)
	case !lzf.Decompress(dst, r.opened.held):
		r.Corrupt("invalid LZF data")
	}
}
