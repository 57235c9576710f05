package number

// exponentMax is where a written exponent saturates. It is far beyond the
// length of any argument, so no run of zeros can bring such a number back into range.
const exponentMax = 1 << 40

// A literal is a floating-point number in the syntax of C's strtod, taken apart.
// NaN is not a literal, because no command accepts it.
type literal struct {
	whole, fraction []byte // The digits before and after the point.
	exponent        int64  // A power of ten, or of two if hex.
	negative        bool
	hex             bool
	infinite        bool
}

// scanLiteral takes all of text apart.
func scanLiteral(text []byte) (l literal, ok bool) {
	text, l.negative = cutSign(text)
	if equalFold(text, "inf") || equalFold(text, "infinity") {
		l.infinite = true
		return l, true
	}
	base, marker := byte(10), byte('e')
	if len(text) > 2 && equalFold(text[:2], "0x") {
		l.hex, base, marker, text = true, 16, 'p', text[2:]
	}
	l.whole, text = cutDigits(text, base)
	if len(text) > 0 && text[0] == '.' {
		l.fraction, text = cutDigits(text[1:], base)
	}
	if len(l.whole)+len(l.fraction) == 0 {
		return l, false
	}
	if len(text) == 0 {
		return l, true
	}
	if lower(text[0]) != marker {
		return l, false
	}
	text, negativeExponent := cutSign(text[1:])
	digits, rest := cutDigits(text, 10)
	for _, c := range digits {
		l.exponent = min(l.exponent*10+int64(c-'0'), exponentMax)
	}
	if negativeExponent {
		l.exponent = -l.exponent
	}
	return l, len(digits) > 0 && len(rest) == 0
}

// appendSignificant appends the digits from the first that is not zero, and
// returns the exponent that goes with them when they are read as an integer.
// Digits past limit collapse into a final 1, unless they are all zeros: enough
// to break a rounding tie. Nothing is appended for zero.
func (l *literal) appendSignificant(dst []byte, limit int) (digits []byte, exponent int64) {
	start, shift, sticky := len(dst), -int64(len(l.fraction)), false
	for _, part := range [...][]byte{l.whole, l.fraction} {
		for _, c := range part {
			switch kept := len(dst) - start; {
			case kept == limit:
				shift++
				sticky = sticky || c != '0'
			case kept > 0 || c != '0':
				dst = append(dst, c)
			}
		}
	}
	if sticky {
		dst = append(dst, '1')
		shift--
	}
	if l.hex {
		shift *= 4
	}
	return dst, l.exponent + shift
}

// scanShortDecimal reads the common case, such as "-12.5", in one pass: the
// value is mantissa / 10^decimals.
func scanShortDecimal(text []byte) (mantissa uint64, decimals int, negative, ok bool) {
	text, negative = cutSign(text)
	if len(text) == 0 || len(text) > safeDigits {
		return 0, 0, false, false
	}
	for i, c := range text {
		if c-'0' > 9 {
			fraction, ok := parseDigits(text[i+1:])
			decimals = len(text) - i - 1
			return mantissa*powersOfTen[decimals] + fraction, decimals, negative, ok && c == '.' && len(text) > 1
		}
		mantissa = mantissa*10 + uint64(c-'0')
	}
	return mantissa, 0, negative, true
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text []byte, base byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && (text[n]-'0' <= 9 || base == 16 && lower(text[n])-'a' < 6) {
		n++
	}
	return text[:n], text[n:]
}

// trimLeadingSpace drops what C's isspace matches.
func trimLeadingSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0]-'\t' <= '\r'-'\t') {
		text = text[1:]
	}
	return text
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

func equalFold(text []byte, lowercase string) bool {
	if len(text) != len(lowercase) {
		return false
	}
	for i, c := range text {
		if lower(c) != lowercase[i] {
			return false
		}
	}
	return true
}
