package harness

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	wordPattern   = regexp.MustCompile(`"((?:\\.|[^"\\])*)"|'((?:\\'|[^'])*)'|(\S+)`)
	escapePattern = regexp.MustCompile(`\\(x[0-9a-fA-F]{2}|.)`)
	barePattern   = regexp.MustCompile(`^[!#-&(-\[\]-~]+$`)
)

// Split cuts a command line into words, with redis-cli's quoting.
func Split(line string) []string {
	var words []string
	for _, match := range wordPattern.FindAllStringSubmatch(line, -1) {
		doubleQuoted, singleQuoted, bare := match[1], match[2], match[3]
		words = append(words, escapePattern.ReplaceAllStringFunc(doubleQuoted, unescape)+
			strings.ReplaceAll(singleQuoted, `\'`, "'")+bare)
	}
	return words
}

func unescape(escape string) string {
	if code, err := strconv.ParseUint(escape[2:], 16, 8); err == nil {
		return string([]byte{byte(code)})
	}
	if i := strings.Index("nrtba", escape[1:]); i >= 0 {
		return "\n\r\t\b\a"[i : i+1]
	}
	return escape[1:]
}

// Quote is the inverse of Split.
func Quote(words []string) string {
	var line []byte
	for i, word := range words {
		if i > 0 {
			line = append(line, ' ')
		}
		if barePattern.MatchString(word) {
			line = append(line, word...)
			continue
		}
		line = append(line, '"')
		for _, b := range []byte(word) {
			switch {
			case b == '"' || b == '\\':
				line = append(line, '\\', b)
			case b < ' ' || b > '~':
				line = fmt.Appendf(line, `\x%02x`, b)
			default:
				line = append(line, b)
			}
		}
		line = append(line, '"')
	}
	return string(line)
}

// ClientLine returns the fields of c's line in the text of CLIENT LIST, or none if it has no line.
func ClientLine(clientList string, c *Client) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(clientList) {
		if !strings.Contains(line, " addr="+c.Conn.LocalAddr().String()+" ") {
			continue
		}
		for field := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
	}
	return fields
}
