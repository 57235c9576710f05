// Package number converts between text and the three kinds of number that Redis
// knows: 64-bit integers, doubles, and x87 extended floats. It accepts and
// prints exactly what Redis does, which is not always what strconv does.
//
// No function keeps or leaks its slice arguments, so they may live on the stack.
package number

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// IntLenMax is the length in bytes of the longest int64, "-9223372036854775808".
const IntLenMax = 20

// safeDigits is how many decimal digits always fit in a uint64.
const safeDigits = 19

var powersOfTen = [20]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
	1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// ParseInt reads an integer in canonical form, the only one AppendInt writes:
// no plus sign, spaces, leading zeros or "-0".
func ParseInt(text []byte) (int64, bool) {
	negative := len(text) > 1 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > safeDigits {
		return 0, false
	}
	if text[0] == '0' {
		return 0, len(text) == 1 && !negative
	}
	magnitude, ok := parseDigits(text)
	if negative {
		if !ok || magnitude > -math.MinInt64 {
			return 0, false
		}
		return -int64(magnitude), true
	}
	if !ok || magnitude > math.MaxInt64 {
		return 0, false
	}
	return int64(magnitude), true
}

// ParseUint reads an unsigned integer as Redis reads the halves of a stream ID.
// That is looser than ParseInt: leading white space, a plus sign and leading
// zeros are allowed, and so is a minus sign on anything but a canonical int64,
// which wraps around as in C's strtoull.
func ParseUint(text []byte) (uint64, bool) {
	if value, ok := ParseInt(text); ok {
		return uint64(max(value, 0)), value >= 0
	}
	text, negative := cutSign(trimLeadingSpace(text))
	var value uint64
	for _, c := range text {
		high, low := bits.Mul64(value, 10)
		sum, carry := bits.Add64(low, uint64(c-'0'), 0)
		if c-'0' > 9 || high|carry != 0 {
			return 0, false
		}
		value = sum
	}
	if negative {
		value = -value
	}
	return value, len(text) > 0
}

// parseDigits reads at most safeDigits digits.
func parseDigits(text []byte) (value uint64, ok bool) {
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		value = value*10 + uint64(c-'0')
	}
	return value, true
}

// IntLen returns how many bytes AppendInt writes for value.
func IntLen(value int64) int {
	if value < 0 {
		return 1 + digitCount(-uint64(value))
	}
	return digitCount(uint64(value))
}

func digitCount(value uint64) int {
	value |= 1
	count := bits.Len64(value) * 1233 >> 12 // 1233/4096 is just under log10(2).
	if value >= powersOfTen[count] {
		count++
	}
	return count
}

// AppendInt appends value in decimal. It writes nothing past the returned
// length, so dst may be a window into other data.
func AppendInt(dst []byte, value int64) []byte {
	if value < 0 {
		return AppendUint(append(dst, '-'), -uint64(value))
	}
	return AppendUint(dst, uint64(value))
}

// AppendUint is AppendInt for an unsigned value.
func AppendUint(dst []byte, value uint64) []byte {
	switch {
	case value < 10:
		return append(dst, '0'+byte(value))
	case value < 100:
		return append(dst, '0'+byte(value/10), '0'+byte(value%10))
	case value >= 1e8:
		dst = AppendUint(dst, value/1e8)
		return binary.LittleEndian.AppendUint64(dst, eightDigits(value%1e8)|asciiZeros)
	}
	digits := eightDigits(value)
	padding := bits.TrailingZeros64(digits) / 8
	text := (digits | asciiZeros) >> (padding * 8 & 63)
	if padding == 5 {
		return append(dst, byte(text), byte(text>>8), byte(text>>16))
	}
	// Two stores, which may overlap, cover any length from four to eight.
	dst = binary.LittleEndian.AppendUint32(dst, uint32(text))
	return binary.LittleEndian.AppendUint32(dst[:len(dst)-padding], uint32((digits|asciiZeros)>>32))
}

const asciiZeros = 0x3030303030303030

// eightDigits spreads a value below 1e8 over eight bytes, first digit lowest,
// by halving all lanes at once. The multipliers divide by 100 and by 10.
func eightDigits(value uint64) uint64 {
	fours := value/1e4 | value%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f0000007f
	twos := hundreds | (fours-hundreds*100)<<16
	tens := twos * 103 >> 10 & 0x000f000f000f000f
	return tens | (twos-tens*10)<<8
}
