package syntax

import (
	"fmt"
	"strings"

	"github.com/kermes-db/kermes/scripting/numeric"
)

// Kinds of token that are not spelled one way. Keywords and symbols are their own kind.
const (
	tokenName   = "<name>"
	tokenNumber = "<number>"
	tokenString = "<string>"
	tokenEnd    = "<eof>"
)

type token struct {
	kind   string
	text   string // A name, a string's value, or a number as written.
	quote  string // What opened a string.
	number float64
}

// shown returns the token as an error quotes it.
func (t token) shown() string {
	switch {
	case t.kind == tokenName || t.kind == tokenNumber:
		return t.text
	case t.kind == tokenString:
		return t.quote + t.text + strings.ReplaceAll(t.quote, "[", "]")
	case t.kind[0] < ' ' || t.kind[0] == 0x7f:
		return fmt.Sprintf("char(%d)", t.kind[0])
	}
	return t.kind
}

type lexer struct {
	source string
	at     int
	line   int
}

func (l *lexer) fail(message, near string) {
	panic(&Error{l.line, fmt.Sprintf("%s near '%s'", message, numeric.UpToNUL(near))})
}

// peek returns the byte at an offset from the present one, or 0 past the end.
func (l *lexer) peek(offset int) byte {
	if l.at+offset < len(l.source) {
		return l.source[l.at+offset]
	}
	return 0
}

func (l *lexer) done() bool { return l.at >= len(l.source) }

func isNewline(c byte) bool  { return c == '\n' || c == '\r' }
func isDigit(c byte) bool    { return c-'0' <= 9 }
func isNamePart(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' }

func isKeyword(name string) bool {
	switch name {
	case "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in",
		"local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while":
		return true
	}
	return false
}

// skipNewline passes LF, CR, CRLF or LFCR.
func (l *lexer) skipNewline() {
	if next := l.peek(1); isNewline(next) && next != l.peek(0) {
		l.at++
	}
	l.at++
	l.line++
}

func (l *lexer) scan() token {
	for !l.done() {
		switch c := l.peek(0); {
		case isNewline(c):
			l.skipNewline()
		case c == ' ' || c == '\t' || c == '\v' || c == '\f':
			l.at++
		case c == '-' && l.peek(1) == '-':
			l.skipComment()
		case c == '"' || c == '\'':
			return l.quotedString()
		case c == '[' && (l.peek(1) == '[' || l.peek(1) == '='):
			opening, ok := l.longBracket()
			if !ok {
				l.fail("invalid long string delimiter", opening)
			}
			return token{kind: tokenString, quote: opening, text: l.longString(opening, "string")}
		case isDigit(c) || c == '.' && isDigit(l.peek(1)):
			return l.numeral()
		case isNamePart(c):
			return l.word()
		default:
			return l.symbol()
		}
	}
	return token{kind: tokenEnd}
}

func (l *lexer) skipComment() {
	l.at += len("--")
	if l.peek(0) == '[' {
		if opening, ok := l.longBracket(); ok {
			l.longString(opening, "comment")
			return
		}
	}
	for !l.done() && !isNewline(l.peek(0)) {
		l.at++
	}
}

func (l *lexer) symbol() token {
	length := 1
	for _, long := range [...]string{"...", "..", "==", "~=", "<=", ">="} {
		if strings.HasPrefix(l.source[l.at:], long) {
			length = len(long)
			break
		}
	}
	l.at += length
	return token{kind: l.source[l.at-length : l.at]}
}

func (l *lexer) word() token {
	start := l.at
	for isNamePart(l.peek(0)) {
		l.at++
	}
	text := l.source[start:l.at]
	if isKeyword(text) {
		return token{kind: text}
	}
	return token{kind: tokenName, text: text}
}

func (l *lexer) numeral() token {
	start := l.at
	for isDigit(l.peek(0)) || l.peek(0) == '.' {
		l.at++
	}
	if l.peek(0)|0x20 == 'e' && (l.peek(1) == '-' || l.peek(1) == '+') {
		l.at += 2
	}
	for isNamePart(l.peek(0)) {
		l.at++
	}
	text := l.source[start:l.at]
	value, ok := numeric.Parse(text)
	if !ok {
		l.fail("malformed number", text)
	}
	return token{kind: tokenNumber, text: text, number: value}
}

// longBracket passes "[", any number of "=" and, if it is there, a second "[".
func (l *lexer) longBracket() (opening string, ok bool) {
	start := l.at
	for l.at++; l.peek(0) == '='; {
		l.at++
	}
	if ok = l.peek(0) == '['; ok {
		l.at++
	}
	return l.source[start:l.at], ok
}

func (l *lexer) longString(opening, what string) string {
	closing := strings.ReplaceAll(opening, "[", "]")
	if isNewline(l.peek(0)) {
		l.skipNewline()
	}
	var text strings.Builder
	for !strings.HasPrefix(l.source[l.at:], closing) {
		switch c := l.peek(0); {
		case l.done():
			l.fail("unfinished long "+what, tokenEnd)
		case isNewline(c):
			text.WriteByte('\n')
			l.skipNewline()
		default:
			text.WriteByte(c)
			l.at++
		}
	}
	l.at += len(closing)
	return text.String()
}

func (l *lexer) quotedString() token {
	quote := l.source[l.at : l.at+1]
	l.at++
	var text strings.Builder
	for {
		c := l.peek(0)
		switch {
		case l.done():
			l.fail("unfinished string", tokenEnd)
		case isNewline(c):
			l.fail("unfinished string", quote+text.String())
		}
		l.at++
		if c == quote[0] {
			return token{kind: tokenString, quote: quote, text: text.String()}
		}
		if c == '\\' && !l.done() {
			value := l.escape()
			if value > 0xff {
				l.fail("escape sequence too large", quote+text.String())
			}
			c = byte(value)
		}
		text.WriteByte(c)
	}
}

// escape reads what follows a backslash.
func (l *lexer) escape() int {
	c := l.peek(0)
	if isNewline(c) {
		l.skipNewline()
		return '\n'
	}
	if isDigit(c) {
		value := 0
		for digits := 0; digits < 3 && isDigit(l.peek(0)); digits++ {
			value = value*10 + int(l.peek(0)-'0')
			l.at++
		}
		return value
	}
	l.at++
	if i := strings.IndexByte("abtnvfr", c); i >= 0 {
		return '\a' + i
	}
	return int(c)
}
