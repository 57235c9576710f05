package cjson

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

type tokenKind int

const (
	malformed tokenKind = iota
	objectStart
	objectEnd
	arrayStart
	arrayEnd
	colon
	comma
	end
	stringToken
	numberToken
	boolToken
	nullToken
)

type decoder struct {
	*settings
	m    *vm.Machine
	text string
	at   int

	// The present token.
	kind       tokenKind
	fault      string // Of a malformed token.
	start      int
	characters string     // Of a string.
	scalar     lua.LValue // Nil unless the token is a number, a boolean or null.
}

func (c *instance) decode(m *vm.Machine) int {
	checkOneArgument(m)
	d := decoder{settings: &c.settings, m: m, text: m.CheckString(1)}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		m.Errorf("JSON parser does not support UTF-16 or UTF-32")
	}
	m.Work(len(d.text))
	d.next()
	value := d.value(0)
	if d.next(); d.kind != end {
		d.expected("the end")
	}
	return m.Return(value)
}

func (d *decoder) expected(what string) {
	names := [...]string{
		malformed: d.fault, objectStart: "T_OBJ_BEGIN", objectEnd: "T_OBJ_END", arrayStart: "T_ARR_BEGIN", arrayEnd: "T_ARR_END",
		colon: "T_COLON", comma: "T_COMMA", end: "T_END",
		stringToken: "T_STRING", numberToken: "T_NUMBER", boolToken: "T_BOOLEAN", nullToken: "T_NULL",
	}
	d.m.Errorf("Expected %s but found %s at character %d", what, names[d.kind], d.start+1)
}

// value returns the value that starts with the present token.
func (d *decoder) value(depth int) lua.LValue {
	d.m.Allocate(32)
	if d.scalar != nil {
		return d.scalar
	}
	if d.kind == stringToken {
		return lua.LString(d.characters)
	}
	if d.kind != objectStart && d.kind != arrayStart {
		d.expected("value")
	}
	if depth++; depth > min(d.decodeDepth, stackDepthMax) {
		d.m.Errorf("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	if d.kind == objectStart {
		return d.object(depth)
	}
	return d.array(depth)
}

// more passes a comma and returns true, or meets the closing token.
func (d *decoder) more(closing tokenKind, expectation string) bool {
	if d.next(); d.kind == closing {
		return false
	}
	if d.kind != comma {
		d.expected(expectation)
	}
	d.next()
	return true
}

func (d *decoder) object(depth int) lua.LValue {
	var names [table.RecordFieldsMax]string
	var values [table.RecordFieldsMax]lua.LValue
	count := 0
	d.next()
	more := d.kind != objectEnd
	for ; more && count < len(names); count++ {
		names[count], values[count], more = d.member(depth)
	}
	object := d.m.Shapes.Record(d.m, names[:count], values[:count])
	for more {
		names[0], values[0], more = d.member(depth)
		object.Set(d.m, lua.LString(names[0]), values[0])
	}
	return object
}

func (d *decoder) member(depth int) (name string, value lua.LValue, more bool) {
	if d.kind != stringToken {
		d.expected("object key string")
	}
	name = d.characters
	if d.next(); d.kind != colon {
		d.expected("colon")
	}
	d.next()
	value = d.value(depth)
	return name, value, d.more(objectEnd, "comma or object end")
}

func (d *decoder) array(depth int) lua.LValue {
	const expectation = "comma or array end"
	var values [16]lua.LValue // A short array is made in one step.
	count := 0
	d.next()
	more := d.kind != arrayEnd
	for ; more && count < len(values); count, more = count+1, d.more(arrayEnd, expectation) {
		values[count] = d.value(depth)
	}
	array := table.NewList(d.m, count)
	copy(array.Items(), values[:count])
	for ; more; more = d.more(arrayEnd, expectation) {
		count++
		array.SetAt(d.m, count, d.value(depth))
	}
	if d.markArrays == on {
		array.Meta = d.m.Library(vm.Member{Name: vm.Describe(arrayMark.Key()), Value: lua.LTrue})
	}
	return array
}

// peek returns the byte at an index, or the NUL that ends the text.
func (d *decoder) peek(at int) byte {
	if at < len(d.text) {
		return d.text[at]
	}
	return 0
}

func (d *decoder) next() {
	c := d.peek(d.at)
	for ; c == ' ' || c == '\t' || c == '\n' || c == '\r'; c = d.peek(d.at) {
		d.at++
	}
	d.start, d.scalar = d.at, nil
	switch c {
	case 0:
		d.kind = end
		return
	case '{':
		d.kind = objectStart
	case '}':
		d.kind = objectEnd
	case '[':
		d.kind = arrayStart
	case ']':
		d.kind = arrayEnd
	case ':':
		d.kind = colon
	case ',':
		d.kind = comma
	case '"':
		d.string()
	default:
		d.word(d.text[d.at:])
		return
	}
	d.at++
}

func (d *decoder) found(kind tokenKind, value lua.LValue, length int) {
	d.kind, d.scalar = kind, value
	d.at += length
}

func (d *decoder) word(rest string) {
	numeral := rest[0] == '-' || rest[0]-'0' <= 9
	switch {
	case numeral && (d.decodeInvalid == on || !isExtendedNumber(rest)),
		d.decodeInvalid == on && isExtendedNumber(rest):
		d.kind, d.fault = malformed, "invalid number"
		if value, length := numeric.ParsePrefix(rest); length > 0 {
			d.found(numberToken, vm.Number(value), length)
		}
	case numeral:
		d.kind, d.fault = malformed, "invalid number"
	case strings.HasPrefix(rest, "true"):
		d.found(boolToken, lua.LTrue, len("true"))
	case strings.HasPrefix(rest, "false"):
		d.found(boolToken, lua.LFalse, len("false"))
	case strings.HasPrefix(rest, "null"):
		d.found(nullToken, vm.Null{}, len("null"))
	default:
		d.kind, d.fault = malformed, "invalid token"
	}
}

// isExtendedNumber reports whether text starts like a number that C reads and JSON forbids.
func isExtendedNumber(text string) bool {
	if text[0] == '+' {
		return true
	}
	text = strings.TrimPrefix(text, "-")
	if len(text) >= 2 && text[0] == '0' {
		return text[1]|0x20 == 'x' || text[1]-'0' <= 9
	}
	return len(text) >= 3 && (strings.EqualFold(text[:3], "inf") || strings.EqualFold(text[:3], "nan"))
}

// plainEnd returns the index of the next byte that a string does not simply contain.
func (d *decoder) plainEnd(at int) int {
	for ; at < len(d.text); at++ {
		if c := d.text[at]; c == '"' || c == '\\' || c == 0 {
			break
		}
	}
	return at
}

// string reads up to the closing quote.
func (d *decoder) string() {
	start := d.at + 1
	if d.at = d.plainEnd(start); d.peek(d.at) == '"' {
		d.kind, d.characters = stringToken, d.text[start:d.at]
		return
	}
	out := d.m.Buffer()
	for {
		out.Add(d.text[start:d.at])
		if d.peek(d.at) == '"' {
			d.kind, d.characters = stringToken, string(out.Finish())
			return
		}
		if fault := d.escape(&out); fault != "" {
			d.kind, d.fault, d.start = malformed, fault, d.at
			return
		}
		start, d.at = d.at, d.plainEnd(d.at)
	}
}

func (d *decoder) escape(out *vm.Buffer) (fault string) {
	const unitBytes = len(`\u0000`)
	if d.peek(d.at) == 0 {
		return "unexpected end of string"
	}
	if short := strings.IndexByte(escapeLetters, d.peek(d.at+1)); short >= 0 {
		out.AddByte(escaped[short])
		d.at += 2
		return ""
	}
	if d.peek(d.at+1) != 'u' {
		return "invalid escape code"
	}
	unit := func(at int) rune {
		if at+unitBytes <= len(d.text) && d.text[at:at+2] == `\u` {
			if code, err := strconv.ParseUint(d.text[at+2:at+unitBytes], 16, 16); err == nil {
				return rune(code)
			}
		}
		return -1
	}
	character, length := unit(d.at), unitBytes
	paired := utf16.IsSurrogate(character)
	if paired {
		character, length = utf16.DecodeRune(character, unit(d.at+unitBytes)), 2*unitBytes
	}
	if character < 0 || paired && character == utf8.RuneError {
		return "invalid unicode escape code"
	}
	out.Reserve(utf8.UTFMax)
	out.Bytes = utf8.AppendRune(out.Bytes, character)
	d.at += length
	return ""
}
