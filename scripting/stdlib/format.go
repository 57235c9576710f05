package stdlib

// string.format follows C's printf, which Go's fmt resembles but does not match.

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/vm"
)

const (
	formatFlags = "-+ #0"
	// formattedBytesMax holds any number: 309 digits, a point and 99 decimals.
	formattedBytesMax = 512
)

// A directive is what lies between a % and its conversion letter.
type directive struct {
	flags     string
	width     int
	precision int // -1 if there is none.
}

func (d directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

func format(m *vm.Machine) int {
	rest, out := m.CheckString(1), m.Buffer()
	m.Work(len(rest))
	for argument := 1; ; {
		literal, after, found := strings.Cut(rest, "%")
		out.Add(literal)
		if !found {
			return m.Return(out.Finish())
		}
		if rest, found = strings.CutPrefix(after, "%"); found {
			out.AddByte('%')
			continue
		}
		if argument++; argument > m.Top() {
			m.ArgError(argument, "no value")
		}
		var d directive
		d, rest = cutDirective(m, rest)
		letter := rest[:min(len(rest), 1)]
		d.convert(m, &out, numeric.UpToNUL(letter), argument)
		rest = rest[len(letter):]
	}
}

func cutDirective(m *vm.Machine, text string) (d directive, rest string) {
	rest = strings.TrimLeft(text, formatFlags)
	if d.flags = text[:len(text)-len(rest)]; len(d.flags) > len(formatFlags) {
		m.Errorf("invalid format (repeated flags)")
	}
	cutNumber := func() (n int) {
		for digits := 0; rest != "" && isDigit(rest[0]); digits++ {
			if digits == 2 {
				m.Errorf("invalid format (width or precision too long)")
			}
			n, rest = n*10+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	d.width, d.precision = cutNumber(), -1
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = cutNumber()
	}
	return d, rest
}

func (d directive) convert(m *vm.Machine, out *vm.Buffer, letter string, argument int) {
	var scratch [formattedBytesMax]byte
	out.Reserve(formattedBytesMax)
	switch letter {
	case "c":
		start := len(out.Bytes)
		out.Bytes = d.pad(out.Bytes, "", append(scratch[:0], byte(m.CheckInt(argument))), false)
		if nul := bytes.IndexByte(out.Bytes[start:], 0); nul >= 0 {
			out.Bytes = out.Bytes[:start+nul]
		}
	case "d", "i":
		value := numeric.Int64(m.CheckNumber(argument))
		magnitude := uint64(value)
		if value < 0 {
			magnitude = -magnitude
		}
		out.Bytes = d.pad(out.Bytes, d.sign(value < 0), d.digits(scratch[:0], magnitude, 10), d.precision < 0)
	case "o", "u", "x", "X":
		out.Bytes = d.unsigned(out.Bytes, scratch[:0], numeric.Uint64(m.CheckNumber(argument)), letter)
	case "e", "E", "f", "g", "G":
		value := m.CheckNumber(argument)
		digits := d.float(scratch[:0], math.Abs(value), toLower(letter[0]))
		if letter == "E" || letter == "G" {
			for i, c := range digits {
				digits[i] = toUpper(c)
			}
		}
		out.Bytes = d.pad(out.Bytes, d.sign(math.Signbit(value)), digits, numeric.IsFinite(value))
	case "q":
		addQuoted(out, m.CheckString(argument))
	case "s":
		const paddedBytesMax = 99
		text := m.CheckString(argument)
		if d.precision < 0 && len(text) > paddedBytesMax {
			out.Add(text)
			return
		}
		if d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		}
		out.Bytes = d.pad(out.Bytes, "", append(scratch[:0], numeric.UpToNUL(text)...), false)
	default:
		m.Errorf("invalid option '%%%s' to 'format'", letter)
	}
}

func (d directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

func appendRepeated(dst []byte, c byte, n int) []byte {
	for range n {
		dst = append(dst, c)
	}
	return dst
}

func (d directive) pad(dst []byte, prefix string, body []byte, zerosAllowed bool) []byte {
	missing := d.width - len(prefix) - len(body)
	switch {
	case d.has('-'):
		return appendRepeated(append(append(dst, prefix...), body...), ' ', missing)
	case d.has('0') && zerosAllowed:
		return append(appendRepeated(append(dst, prefix...), '0', missing), body...)
	}
	return append(append(appendRepeated(dst, ' ', missing), prefix...), body...)
}

// digits appends value with at least as many digits as the precision.
func (d directive) digits(dst []byte, value uint64, base int) []byte {
	if value == 0 && d.precision == 0 {
		return dst
	}
	var scratch [64]byte
	digits := strconv.AppendUint(scratch[:0], value, base)
	return append(appendRepeated(dst, '0', d.precision-len(digits)), digits...)
}

func (d directive) unsigned(dst, scratch []byte, value uint64, letter string) []byte {
	base, prefix := 16, ""
	switch letter {
	case "o":
		base = 8
	case "u":
		base = 10
	}
	digits := d.digits(scratch, value, base)
	switch {
	case !d.has('#'):
	case base == 16 && value != 0:
		prefix = "0" + letter
	case base == 8 && (len(digits) == 0 || digits[0] != '0'):
		prefix = "0"
	}
	if letter == "X" {
		for i, c := range digits {
			digits[i] = toUpper(c)
		}
	}
	return d.pad(dst, prefix, digits, d.precision < 0)
}

// float appends a value without its sign, in style e, f or g.
func (d directive) float(dst []byte, value float64, style byte) []byte {
	precision := d.precision
	if precision < 0 {
		precision = 6
	}
	if style == 'g' {
		precision = max(precision, 1)
	}
	if !numeric.IsFinite(value) || style == 'g' && !d.has('#') {
		return numeric.Append(dst, value, precision)
	}
	if style == 'g' { // With #, trailing zeros stay.
		scientific := strconv.AppendFloat(dst, value, 'e', precision-1, 64)
		exponent, _ := strconv.Atoi(string(scientific[bytes.IndexByte(scientific, 'e')+1:]))
		if exponent >= -4 && exponent < precision {
			style, precision = 'f', precision-1-exponent
		} else {
			style, precision = 'e', precision-1
		}
	}
	dst = strconv.AppendFloat(dst, value, style, precision, 64)
	switch {
	case precision > 0 || !d.has('#'):
		return dst
	case style == 'f':
		return append(dst, '.')
	}
	dst = append(dst, 0)
	copy(dst[2:], dst[1:])
	dst[1] = '.'
	return dst
}

func addQuoted(out *vm.Buffer, text string) {
	out.AddByte('"')
	for i := range len(text) {
		switch c := text[i]; c {
		case '"', '\\', '\n':
			out.AddByte('\\')
			out.AddByte(c)
		case '\r':
			out.Add(`\r`)
		case 0:
			out.Add(`\000`)
		default:
			out.AddByte(c)
		}
	}
	out.AddByte('"')
}
