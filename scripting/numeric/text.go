// Package numeric gives Lua's numbers the behaviour that they have in Redis,
// which is that of C on x86-64 with glibc.
package numeric

import (
	"math"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
)

// Digits is how many significant digits a number has when it becomes a string.
const Digits = 14

// Spaces is what C's isspace matches.
const Spaces = " \t\n\v\f\r"

// Parse converts a string to a number as tonumber and arithmetic do.
func Parse(text string) (float64, bool) {
	if value, ok := number.ParseFloat([]byte(text)); ok {
		return value, true
	}
	text = strings.Trim(UpToNUL(text), Spaces)
	if value, length := ParsePrefix(text); length > 0 && length == len(text) {
		return value, true
	}
	return 0, false
}

// ParsePrefix reads the longest number at the start of text, like C's strtod.
// The length is 0 if there is none.
func ParsePrefix(text string) (value float64, length int) {
	start := 0
	if text != "" && (text[0] == '-' || text[0] == '+') {
		start = 1
	}
	rest := text[start:]
	switch {
	case rest != "" && rest[0] > '0' && rest[0] <= '9':
		length = literalLength(rest, isDigit, 'e')
	case hasPrefixFold(rest, "nan"):
		length = start + len("nan")
		if inner, ok := strings.CutPrefix(text[length:], "("); ok {
			if end := span(inner, isWord); strings.HasPrefix(inner[end:], ")") {
				length += end + len("()")
			}
		}
		if text[0] == '-' {
			return math.Copysign(NaN(), -1), length
		}
		return NaN(), length
	case hasPrefixFold(rest, "infinity"):
		length = len("infinity")
	case hasPrefixFold(rest, "inf"):
		length = len("inf")
	case hasPrefixFold(rest, "0x") && literalLength(rest[2:], isHex, 'p') > 0:
		length = 2 + literalLength(rest[2:], isHex, 'p')
	default:
		length = literalLength(rest, isDigit, 'e')
	}
	if length == 0 {
		return 0, 0
	}
	value, _ = number.ParseFloatLenient([]byte(text[:start+length]))
	return value, start + length
}

// NaN returns C's positive quiet NaN. Go's has another bit set, which packing would show.
func NaN() float64 { return math.Float64frombits(0x7ff8 << 48) }

func literalLength(text string, digit func(byte) bool, exponentMark byte) int {
	end := span(text, digit)
	digits := end
	if end < len(text) && text[end] == '.' {
		fraction := span(text[end+1:], digit)
		digits, end = digits+fraction, end+1+fraction
	}
	if digits == 0 {
		return 0
	}
	if end+1 < len(text) && text[end]|0x20 == exponentMark {
		at := end + 1
		if text[at] == '-' || text[at] == '+' {
			at++
		}
		if n := span(text[at:], isDigit); n > 0 {
			end = at + n
		}
	}
	return end
}

func span(text string, accept func(byte) bool) int {
	n := 0
	for n < len(text) && accept(text[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return c-'0' <= 9 }
func isHex(c byte) bool   { return isDigit(c) || (c|0x20)-'a' < 6 }
func isWord(c byte) bool  { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' }

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && text[0]|0x20 == prefix[0] && strings.EqualFold(text[:len(prefix)], prefix)
}

// UpToNUL returns what C code sees of text.
func UpToNUL(text string) string {
	before, _, _ := strings.Cut(text, "\x00")
	return before
}

// Append appends value as C's "%.*g" does.
func Append(dst []byte, value float64, digits int) []byte {
	if digits == Digits && math.Abs(value) < 1e14 {
		if whole := int64(value); float64(whole) == value && (whole != 0 || !math.Signbit(value)) {
			return number.AppendInt(dst, whole)
		}
	}
	if IsFinite(value) {
		return strconv.AppendFloat(dst, value, 'g', digits, 64)
	}
	if math.Signbit(value) {
		dst = append(dst, '-')
	}
	if math.IsNaN(value) {
		return append(dst, "nan"...)
	}
	return append(dst, "inf"...)
}

// Format returns value as tostring does.
func Format(value float64) string {
	var buffer [number.FloatLenMax]byte
	return string(Append(buffer[:0], value, Digits))
}

// IsFinite reports whether value is neither infinite nor NaN.
func IsFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

// Int64 truncates value. What does not fit becomes the lowest integer, on every processor.
func Int64(value float64) int64 {
	if math.Abs(value) < 1<<63 {
		return int64(value)
	}
	return math.MinInt64
}

// Uint64 is C's conversion to an unsigned integer: negative values wrap.
func Uint64(value float64) uint64 {
	if value >= 1<<63 {
		return uint64(Int64(value-(1<<63))) ^ 1<<63
	}
	return uint64(Int64(value))
}
