// Package words splits and quotes lines the way redis-cli, inline commands and
// redis.conf do.
package words

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
)

// ErrUnbalancedQuotes reports a quote that is never closed, or is closed in
// the middle of a word.
var ErrUnbalancedQuotes = errors.New("unbalanced quotes")

// A backslash and escapeLetters[i] stand for escapedBytes[i].
const (
	escapeLetters = "nrtab\"\\"
	escapedBytes  = "\n\r\t\a\b\"\\"
)

// Split returns the words of line, which share no memory with it. Double quotes
// allow \n \r \t \a \b and \xHH; single quotes allow only \'. A quote may open
// inside a word but must end it. As in Redis, a NUL byte ends the line.
func Split(line []byte) ([][]byte, error) {
	line, _, _ = bytes.Cut(line, []byte{0})
	var words [][]byte
	text := make([]byte, 0, len(line))
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return words, nil
		}
		start := len(text)
		var ok bool
		if text, line, ok = appendWord(text, line); !ok {
			return nil, ErrUnbalancedQuotes
		}
		words = append(words, text[start:len(text):len(text)])
	}
}

func appendWord(dst, line []byte) (extended, rest []byte, ok bool) {
	for i, c := range line {
		switch c {
		case ' ', '\t', '\r', '\n': // Redis skips \v and \f only between words.
			return dst, line[i:], true
		case '"', '\'':
			return appendQuoted(dst, line[i+1:], c)
		}
		dst = append(dst, c)
	}
	return dst, nil, true
}

func appendQuoted(dst, line []byte, quote byte) (extended, rest []byte, ok bool) {
	for len(line) > 0 {
		c, width := line[0], 1
		if c == quote {
			return dst, line[1:], len(line) == 1 || isSpace(line[1])
		}
		if c == '\\' && len(line) > 1 && (quote == '"' || line[1] == '\'') {
			c, width = unescape(line)
		}
		dst, line = append(dst, c), line[width:]
	}
	return dst, nil, false
}

// unescape decodes the escape that starts text, which has at least two bytes.
func unescape(text []byte) (c byte, width int) {
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
		return escapedBytes[i], 2
	}
	return text[1], 2
}

func isSpace(c byte) bool {
	return c == ' ' || '\t' <= c && c <= '\r'
}

// Quote appends word in double quotes and printable ASCII, so that Split reads
// it back as one word. It is the form that MONITOR and redis-cli print.
func Quote(dst, word []byte) []byte {
	dst = append(dst, '"')
	for at, c := range word {
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(escapedBytes, c); i >= 0 {
			dst = append(dst, '\\', escapeLetters[i])
		} else {
			dst = hex.AppendEncode(append(dst, '\\', 'x'), word[at:at+1])
		}
	}
	return append(dst, '"')
}
