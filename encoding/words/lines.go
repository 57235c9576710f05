package words

import (
	"bytes"
	"errors"
	"strings"
)

// Lines splits a text file, whichever system saved it. The error goes after the file's name.
func Lines(text []byte) ([]string, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("has NUL bytes, as UTF-16 and binary files do: save it as UTF-8")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for i, line := range lines {
		// Files joined with cat have byte order marks on later lines too.
		lines[i] = strings.TrimPrefix(line, "\uFEFF")
	}
	return lines, nil
}
