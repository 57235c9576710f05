package stdlib

// A backtracking matcher for the patterns of section 5.4.1 of the Lua manual.
// A pattern is interpreted as it is matched, so a malformed part is an error only
// when it is reached. Matching can take exponential time, so every step is metered.

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

const (
	capturesMax = 32
	// choicesMax bounds pending alternatives, one for each quantifier or capture
	// passed, because each is a frame on the Go stack.
	choicesMax = 100_000

	noMatch = -1
)

// Lengths of a capture that holds no text.
const (
	unfinished = -1
	position   = -2
)

type capture struct{ start, length int }

type matcher struct {
	m        *vm.Machine
	subject  string
	pattern  string
	count    int
	captures [capturesMax]capture
}

func isDigit(c byte) bool { return c-'0' <= 9 }
func isAlpha(c byte) bool { return toLower(c)-'a' < 26 }

// inClass reports whether c belongs to the class written %letter.
func inClass(c, letter byte) bool {
	var member bool
	switch toLower(letter) {
	case 'a':
		member = isAlpha(c)
	case 'c':
		member = c < ' ' || c == 0x7f
	case 'd':
		member = isDigit(c)
	case 'l':
		member = c-'a' < 26
	case 'p':
		member = c > ' ' && c < 0x7f && !isAlpha(c) && !isDigit(c)
	case 's':
		member = c == ' ' || c-'\t' <= '\r'-'\t'
	case 'u':
		member = c-'A' < 26
	case 'w':
		member = isAlpha(c) || isDigit(c)
	case 'x':
		member = isDigit(c) || toLower(c)-'a' < 6
	case 'z':
		member = c == 0
	default:
		return c == letter
	}
	return member == (letter >= 'a')
}

// inSet reports whether c belongs to a set, given with its brackets.
func inSet(c byte, set string) bool {
	i, end := 1, len(set)-1
	wanted := set[i] != '^'
	if !wanted {
		i++
	}
	for ; i < end; i++ {
		var member bool
		switch {
		case set[i] == '%':
			i++
			member = inClass(c, set[i])
		case set[i+1] == '-' && i+2 < end:
			member = set[i] <= c && c <= set[i+2]
			i += 2
		default:
			member = set[i] == c
		}
		if member {
			return wanted
		}
	}
	return !wanted
}

// accepts reports whether the subject has a character at a position, and it belongs to class.
func (x *matcher) accepts(class string, at int) bool {
	if at >= len(x.subject) {
		return false
	}
	x.m.Work(len(class))
	switch c := x.subject[at]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(c, class[1])
	case '[':
		return inSet(c, class)
	default:
		return c == class[0]
	}
}

// cutClass splits off the single-character class at the start of pattern.
func (x *matcher) cutClass(pattern string) (class, rest string) {
	end := 1
	switch pattern[0] {
	case '%':
		if end++; end > len(pattern) {
			x.m.Errorf("malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern[end:], "^") {
			end++
		}
		for first := true; ; first = false {
			if end >= len(pattern) {
				x.m.Errorf("malformed pattern (missing ']')")
			}
			c := pattern[end]
			if end++; c == ']' && !first {
				break
			}
			if c == '%' {
				end++
			}
		}
		x.m.Work(end)
	}
	return pattern[:end], pattern[end:]
}

// matchAt returns the end of a match that starts at a position, or noMatch.
func (x *matcher) matchAt(at int) int {
	x.count = 0
	return x.match(at, x.pattern, 0)
}

func (x *matcher) match(at int, pattern string, choices int) int {
	if choices++; choices > choicesMax {
		x.m.Errorf("pattern too complex")
	}
	x.m.Work(vm.InstructionWork)
	for pattern != "" && at != noMatch {
		switch {
		case pattern[0] == '(':
			return x.openCapture(at, pattern[1:], choices)
		case pattern[0] == ')':
			return x.closeCapture(at, pattern[1:], choices)
		case pattern == "$":
			if at < len(x.subject) {
				return noMatch
			}
			return at
		case pattern[0] == '%' && len(pattern) > 1 && (pattern[1] == 'b' || pattern[1] == 'f' || isDigit(pattern[1])):
			at, pattern = x.special(at, pattern[1], pattern[2:])
			continue
		}
		class, rest := x.cutClass(pattern)
		quantifier := byte(0)
		if rest != "" {
			quantifier = rest[0]
		}
		switch quantifier {
		case '?':
			if x.accepts(class, at) {
				if end := x.match(at+1, rest[1:], choices); end != noMatch {
					return end
				}
			}
			pattern = rest[1:]
		case '*':
			return x.longest(at, at, class, rest[1:], choices)
		case '+':
			return x.longest(at, at+1, class, rest[1:], choices)
		case '-':
			return x.shortest(at, class, rest[1:], choices)
		default:
			if !x.accepts(class, at) {
				return noMatch
			}
			at, pattern = at+1, rest
		}
	}
	return at
}

// longest repeats class as often as the rest allows, and at least up to the position least.
func (x *matcher) longest(at, least int, class, rest string, choices int) int {
	for x.accepts(class, at) {
		at++
	}
	for ; at >= least; at-- {
		if end := x.match(at, rest, choices); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (x *matcher) shortest(at int, class, rest string, choices int) int {
	for ; ; at++ {
		if end := x.match(at, rest, choices); end != noMatch || !x.accepts(class, at) {
			return end
		}
	}
}

func (x *matcher) openCapture(at int, pattern string, choices int) int {
	if x.count == capturesMax {
		x.m.Errorf("too many captures")
	}
	x.captures[x.count] = capture{at, unfinished}
	if rest, ok := strings.CutPrefix(pattern, ")"); ok {
		x.captures[x.count].length, pattern = position, rest
	}
	x.count++
	end := x.match(at, pattern, choices)
	if end == noMatch {
		x.count--
	}
	return end
}

func (x *matcher) closeCapture(at int, pattern string, choices int) int {
	i := x.count - 1
	for i >= 0 && x.captures[i].length != unfinished {
		i--
	}
	if i < 0 {
		x.m.Errorf("invalid pattern capture")
	}
	x.captures[i].length = at - x.captures[i].start
	end := x.match(at, pattern, choices)
	if end == noMatch {
		x.captures[i].length = unfinished
	}
	return end
}

// special matches %bxy, %f[set] or a back reference, given what follows its letter.
func (x *matcher) special(at int, letter byte, pattern string) (end int, rest string) {
	switch letter {
	case 'b':
		if len(pattern) < 2 {
			x.m.Errorf("unbalanced pattern")
		}
		return x.balanced(at, pattern[0], pattern[1]), pattern[2:]
	case 'f':
		if !strings.HasPrefix(pattern, "[") {
			x.m.Errorf("missing '[' after '%%f' in pattern")
		}
		set, rest := x.cutClass(pattern)
		if inSet(x.byteAt(at-1), set) || !inSet(x.byteAt(at), set) {
			return noMatch, rest
		}
		return at, rest
	}
	i := int(letter) - '1'
	if i < 0 || i >= x.count || x.captures[i].length == unfinished {
		x.m.Errorf("invalid capture index")
	}
	earlier := x.captures[i]
	x.m.Work(max(earlier.length, 1))
	if earlier.length == position || !strings.HasPrefix(x.subject[at:], x.subject[earlier.start:][:earlier.length]) {
		return noMatch, pattern
	}
	return at + earlier.length, pattern
}

// byteAt returns NUL outside the subject.
func (x *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(x.subject) {
		return 0
	}
	return x.subject[at]
}

func (x *matcher) balanced(at int, opening, closing byte) int {
	if at >= len(x.subject) || x.subject[at] != opening {
		return noMatch
	}
	for depth, i := 1, at+1; i < len(x.subject); i++ {
		x.m.Work(1)
		switch x.subject[i] {
		case closing:
			if depth--; depth == 0 {
				return i + 1
			}
		case opening:
			depth++
		}
	}
	return noMatch
}

// capture returns capture i, from 0. Without any, the whole match is capture 0.
func (x *matcher) capture(i, start, end int) lua.LValue {
	if i >= x.count {
		if i > 0 {
			x.m.Errorf("invalid capture index")
		}
		return lua.LString(x.subject[start:end])
	}
	c := x.captures[i]
	switch c.length {
	case unfinished:
		x.m.Errorf("unfinished capture")
	case position:
		return table.Integer(c.start + 1)
	}
	return lua.LString(x.subject[c.start:][:c.length])
}

func (x *matcher) pushCaptures(count, start, end int) int {
	for i := range count {
		x.m.Push(x.capture(i, start, end))
	}
	return count
}

// search returns the first match at or after a position. The end is noMatch if there is none.
func (x *matcher) search(at int, anchored bool) (start, end int) {
	for ; at <= len(x.subject); at++ {
		if end = x.matchAt(at); end != noMatch || anchored {
			return at, end
		}
	}
	return at, noMatch
}

// prepare sets the matcher up. As in Lua 5.1, a pattern ends at a NUL.
func (x *matcher) prepare(m *vm.Machine, subject, pattern string) (anchored bool) {
	m.Work(len(pattern))
	x.m, x.subject = m, subject
	x.pattern, anchored = strings.CutPrefix(numeric.UpToNUL(pattern), "^")
	return anchored
}

func searchArguments(m *vm.Machine) (subject, pattern string, at int) {
	subject, pattern = m.CheckString(1), m.CheckString(2)
	return subject, pattern, min(max(absolute(m.OptLong(3, 1), subject)-1, 0), len(subject))
}

func find(m *vm.Machine) int {
	subject, pattern, at := searchArguments(m)
	var x matcher
	start, end := 0, noMatch
	if vm.Truthy(m.Arg(4)) || !strings.ContainsAny(numeric.UpToNUL(pattern), "^$*+?.([%-") {
		if i := strings.Index(subject[at:], pattern); i >= 0 {
			start, end = at+i, at+i+len(pattern)
			m.Work(end - at)
		} else {
			m.Work(len(subject) - at + len(pattern))
		}
	} else {
		start, end = x.search(at, x.prepare(m, subject, pattern))
	}
	if end == noMatch {
		return m.Return(nil)
	}
	m.Push(table.Integer(start + 1))
	m.Push(table.Integer(end))
	return 2 + x.pushCaptures(x.count, start, end)
}

func match(m *vm.Machine) int {
	subject, pattern, at := searchArguments(m)
	var x matcher
	start, end := x.search(at, x.prepare(m, subject, pattern))
	if end == noMatch {
		return m.Return(nil)
	}
	return x.pushCaptures(max(x.count, 1), start, end)
}

func gmatch(m *vm.Machine) int {
	x := &matcher{m: m, subject: m.CheckString(1), pattern: numeric.UpToNUL(m.CheckString(2))}
	at := 0
	return m.Return(m.Function(func(*vm.Machine) int {
		start, end := x.search(at, false)
		if end == noMatch {
			return 0
		}
		at = max(end, start+1)
		return x.pushCaptures(max(x.count, 1), start, end)
	}))
}

func gsub(m *vm.Machine) int {
	var x matcher
	anchored := x.prepare(m, m.CheckString(1), m.CheckString(2))
	replacement, limit := m.Arg(3), m.OptInt(4, len(x.subject)+1)
	switch replacement.(type) {
	case lua.LString, *lua.LFunction, *table.Table:
	case lua.LNumber:
		replacement = lua.LString(vm.Describe(replacement))
	default:
		m.ArgError(3, "string/function/table expected")
	}
	if anchored {
		limit = min(limit, 1)
	}
	out, count, copied := m.Buffer(), 0, 0
	for at := 0; count < limit; count++ {
		start, end := x.search(at, anchored)
		if end == noMatch {
			break
		}
		out.Add(x.subject[copied:start])
		x.replace(&out, replacement, start, end)
		at, copied = max(end, start+1), end
	}
	out.Add(x.subject[copied:])
	m.Push(out.Finish())
	m.Push(table.Integer(count))
	return 2
}

func (x *matcher) replace(out *vm.Buffer, replacement lua.LValue, start, end int) {
	var value lua.LValue
	switch replacement := replacement.(type) {
	case lua.LString:
		x.expand(out, string(replacement), start, end)
		return
	case *table.Table:
		value = x.m.Index(replacement, x.capture(0, start, end))
	default:
		top := x.m.Top()
		x.m.Push(replacement)
		x.m.Call(x.pushCaptures(max(x.count, 1), start, end), 1)
		value = x.m.Arg(-1)
		x.m.SetTop(top)
	}
	text, ok := vm.ToString(value)
	if !vm.Truthy(value) {
		text = x.subject[start:end]
	} else if !ok {
		x.m.Errorf("invalid replacement value (a %s)", vm.TypeName(value))
	}
	out.Add(text)
}

func (x *matcher) expand(out *vm.Buffer, template string, start, end int) {
	x.m.Work(len(template))
	for {
		literal, rest, found := strings.Cut(template, "%")
		out.Add(literal)
		switch {
		case !found:
			return
		case rest == "":
			out.AddByte(0) // Lua takes the string's terminator for the escaped character.
			return
		case rest[0] == '0':
			out.Add(x.subject[start:end])
		case isDigit(rest[0]):
			out.Add(vm.Describe(x.capture(int(rest[0]-'1'), start, end)))
		default:
			out.AddByte(rest[0])
		}
		template = rest[1:]
	}
}
