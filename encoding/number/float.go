package number

import (
	"bytes"
	"math"
	"strconv"
)

// FloatLenMax is a buffer size in bytes that holds anything AppendFloat writes.
const FloatLenMax = 32

// floatDigitsMax is how many digits can affect a double: the midpoint between
// two doubles has at most 768.
const floatDigitsMax = 780

// ParseFloat reads a score or another double argument. It takes decimal and
// hexadecimal numbers and infinities. It refuses NaN, white space, and numbers
// that overflow to infinity or underflow to zero, save for those that Redis lets
// through (see rangeUnchecked).
func ParseFloat(text []byte) (float64, bool) {
	// Both operands are exact, so the division rounds once and correctly.
	if mantissa, decimals, negative, ok := scanShortDecimal(text); ok && mantissa <= 1<<53 {
		value := float64(int64(mantissa))
		if decimals > 0 {
			value /= float64(int64(powersOfTen[decimals]))
		}
		if negative {
			value = -value
		}
		return value, true
	}
	l, ok := scanLiteral(text)
	if !ok {
		return 0, false
	}
	value, inRange := l.float()
	if !inRange {
		return 0, false
	}
	return value, true
}

// IsPlainFloat reports whether a text that was accepted is sure to be so by
// every server. Valkey refuses hexadecimal, and only Redis 8 lets a number leave the range.
func IsPlainFloat(text []byte) bool {
	const exponentLenMax = len("e-99")
	for i, b := range text {
		switch {
		case '+' <= b && b <= '9':
		case (b == 'e' || b == 'E') && len(text)-i <= exponentLenMax && (len(text)-i < exponentLenMax || text[i+1] < '0'):
		default:
			return i <= 1 && string(text[i:]) == "inf"
		}
	}
	return 0 < len(text) && len(text) <= FloatLenMax
}

// ParseFloatLenient reads one end of a score range, after any "(". Redis uses a
// bare strtod there: leading white space is skipped, a NUL ends the text, empty
// text is zero, and a number out of range becomes infinity or zero.
func ParseFloatLenient(text []byte) (float64, bool) {
	if value, ok := ParseFloat(text); ok {
		return value, true
	}
	if end := bytes.IndexByte(text, 0); end >= 0 {
		text = text[:end]
	}
	l, ok := scanLiteral(trimLeadingSpace(text))
	if !ok {
		return 0, len(text) == 0
	}
	value, _ := l.float()
	return value, true
}

// float rounds the literal to a double. strconv does the arithmetic, on a
// respelling: it wants an exponent on hex, and misreads huge ones that zeros offset.
func (l *literal) float() (value float64, inRange bool) {
	value, inRange = math.Inf(1), true
	if !l.infinite {
		prefix, marker := "", byte('e')
		if l.hex {
			prefix, marker = "0x", 'p'
		}
		var buffer [FloatLenMax]byte
		text, exponent := l.appendSignificant(append(buffer[:0], prefix...), floatDigitsMax)
		value = 0
		if len(text) > len(prefix) {
			var err error
			value, err = strconv.ParseFloat(string(AppendInt(append(text, marker), exponent)), 64)
			inRange = err == nil && value != 0 || !l.hex && rangeUnchecked(len(text), exponent)
		}
	}
	if l.negative {
		value = -value
	}
	return value, inRange
}

// rangeUnchecked reports whether Redis's quick decimal parser takes this many
// digits times 10^exponent. It has no range check: 2e308 is a valid infinity
// and 1e-330 a valid zero, though 1e309 and 1e-400 are errors.
func rangeUnchecked(digits int, exponent int64) bool {
	return digits <= safeDigits && -342 <= exponent && exponent <= 308
}

// AppendFloat appends value as Redis prints a double, in either protocol.
func AppendFloat(dst []byte, value float64) []byte {
	if math.IsNaN(value) {
		return append(dst, "nan"...)
	}
	if math.Signbit(value) {
		dst, value = append(dst, '-'), -value
	}
	if value <= 1<<62 {
		if whole := int64(value); float64(whole) == value {
			return AppendUint(dst, uint64(whole))
		}
	} else if math.IsInf(value, 1) {
		return append(dst, "inf"...)
	}
	return appendShortest(dst, value)
}

// AppendFloatShort is AppendFloat without its special case for integers, so
// 100000000 is "1e+8". Redis prints scores so in digests.
func AppendFloatShort(dst []byte, value float64) []byte {
	switch {
	case value == 0 || math.IsInf(value, 0) || math.IsNaN(value):
		return AppendFloat(dst, value)
	case value < 0:
		return appendShortest(append(dst, '-'), -value)
	}
	return appendShortest(dst, value)
}

func appendShortest(dst []byte, value float64) []byte {
	significand, exponent := grisu2(value)
	var buffer [IntLenMax]byte
	return appendDecimal(dst, AppendUint(buffer[:0], significand), exponent)
}

// appendDecimal lays out digits * 10^exponent, choosing notation as Redis does.
func appendDecimal(dst, digits []byte, exponent int) []byte {
	const zeros = "0000000"
	point := len(digits) + exponent
	scientific := point - 1
	switch {
	case exponent >= 0 && exponent <= len(zeros):
		return append(append(dst, digits...), zeros[:exponent]...)
	case exponent < 0 && (exponent > -7 || -4 < scientific && scientific < 4):
		if point <= 0 {
			return append(append(append(dst, "0."...), zeros[:-point]...), digits...)
		}
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if scientific >= 0 {
		dst = append(dst, '+')
	}
	return AppendInt(dst, int64(scientific))
}
