package number

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
)

// ExtendedLenMax is the length in bytes of the longest text that ParseExtended
// reads, which is Redis's limit. Whatever Append writes is shorter.
const ExtendedLenMax = 5119

// ParseExtended reads the syntax of ParseFloat. It refuses numbers that overflow
// to infinity or underflow to zero.
func ParseExtended(text []byte) (Extended, bool) {
	if len(text) > ExtendedLenMax {
		return Extended{}, false
	}
	l, ok := scanLiteral(text)
	switch {
	case !ok:
		return Extended{}, false
	case l.infinite:
		return infinity(l.negative), true
	case !l.hex && l.exponent == 0 && len(l.whole) <= safeDigits && len(l.fraction) <= safeDigits:
		return l.shortExtended(), true
	}
	return l.longExtended()
}

// shortExtended converts a plain decimal whose halves each fit 64 bits, which
// covers what Append writes for anything under 1e19, by long division.
func (l *literal) shortExtended() Extended {
	high, _ := parseDigits(l.whole)
	rest, _ := parseDigits(l.fraction)
	if rest == 0 {
		return roundExtended(l.negative, high, 0, 0)
	}
	divisor, exponent := powersOfTen[len(l.fraction)], 0
	if high == 0 {
		high, rest = bits.Div64(rest, 0, divisor)
		exponent = -64
	}
	middle, rest := bits.Div64(rest, 0, divisor)
	low, rest := bits.Div64(rest, 0, divisor)
	shift := bits.LeadingZeros64(high)
	high, middle = high<<shift|middle>>(64-shift), middle<<shift|low>>(64-shift)
	return roundExtended(l.negative, high, middle|sticky(low<<shift|rest), exponent-shift)
}

func (l *literal) longExtended() (Extended, bool) {
	// A number of ExtendedLenMax digits is out of range beyond these exponents, so
	// they bound the arithmetic and refuse nothing valid.
	const decimalExponentMax, binaryExponentMax = 4951 + ExtendedLenMax, 4*ExtendedLenMax - exponentMin

	digits, written := l.appendSignificant(nil, ExtendedLenMax)
	if len(digits) == 0 {
		return Extended{}, true
	}
	numerator, denominator, exponent := new(big.Int), big.NewInt(1), 0
	switch distance := max(written, -written); {
	case l.hex && distance <= binaryExponentMax:
		numerator.SetString(string(digits), 16)
		exponent = int(written)
	case l.hex || distance > decimalExponentMax:
		return Extended{}, false
	case written < 0:
		numerator.SetString(string(digits), 10)
		denominator = bigPowerOfTen(int(distance))
	default:
		numerator.SetString(string(digits), 10)
		numerator.Mul(numerator, bigPowerOfTen(int(distance)))
	}

	// Scale so that the quotient has 127 or 128 bits.
	shift := 127 - numerator.BitLen() + denominator.BitLen()
	numerator.Lsh(numerator, uint(max(shift, 0)))
	denominator.Lsh(denominator, uint(max(-shift, 0)))
	quotient, remainder := numerator.QuoRem(numerator, denominator, new(big.Int))
	words := quotient.FillBytes(make([]byte, 16))
	high, low := binary.BigEndian.Uint64(words), binary.BigEndian.Uint64(words[8:])
	x := roundExtended(l.negative, high, low|uint64(remainder.Sign()), exponent-shift+64)
	if x.IsInf() || x.mantissa == 0 {
		return Extended{}, false
	}
	return x, true
}

// Append appends x as INCRBYFLOAT stores it: rounded to 17 decimals, without
// trailing zeros, an exponent or a negative zero.
func (x Extended) Append(dst []byte) []byte {
	const decimalsUnit = 1e17

	if x.IsNaN() {
		return append(dst, "nan"...)
	}
	exponent := int(x.scale) + exponentMin
	if exponent > 0 {
		return x.appendHuge(dst, uint(exponent))
	}
	point := uint(-exponent)
	whole := x.mantissa >> point
	high, low := bits.Mul64(x.mantissa-whole<<point, decimalsUnit)
	var decimals, rest uint64
	if point < 64 {
		decimals, rest = high<<(64-point)|low>>point, low<<(64-point)
	} else {
		decimals, rest = shiftRightSticky(high, low, point-64)
	}
	if roundsUp(decimals, rest) {
		if decimals++; decimals == decimalsUnit {
			whole, decimals = whole+1, 0
		}
	}

	if x.negative && whole|decimals != 0 {
		dst = append(dst, '-')
	}
	dst = AppendUint(dst, whole)
	if decimals == 0 {
		return dst
	}
	// A leading 1 keeps the zeros after the point, and then becomes the point.
	var buffer [IntLenMax]byte
	text := AppendUint(buffer[:0], decimalsUnit+decimals)
	text[0] = '.'
	return append(dst, bytes.TrimRight(text, "0")...)
}

// appendHuge appends a value of 2^64 or more in magnitude.
func (x Extended) appendHuge(dst []byte, exponent uint) []byte {
	if x.negative {
		dst = append(dst, '-')
	}
	if x.IsInf() {
		return append(dst, "inf"...)
	}
	whole := new(big.Int).SetUint64(x.mantissa)
	return append(dst, whole.Lsh(whole, exponent).Text(10)...)
}
