// Package aof keeps Redis's multi-part append-only log.
//
// A log is a manifest and the files that it lists, in one directory that logs of
// other names may share: a base, which is a snapshot as RDB or as commands, and
// increments, which are the commands since. Replacing the manifest is the only
// step that changes which files count, so a crash leaves one whole log or the
// other (rewrite.go). Redis ignores the files that we add:
//
//	NAME.lock       held by the server that has the log open
//	NAME.first      there while the first manifest is still to be written
//	NAME.dump-note  which dump belongs with the log (pairing.go)
//	FILE.tail-N     what was cut from the end of FILE at offset N
//	set-aside-N/    a whole log that was not loaded
package aof

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/words"
)

const (
	// manifestLineBytesMax is Redis's limit.
	manifestLineBytesMax = 1024
	// manifestBytesMax has room for an increment from each of 100,000 failed rewrites.
	manifestBytesMax = 8 << 20
	// seqMax leaves room to count on.
	seqMax = math.MaxInt64 / 2
)

var errManifestFormat = errors.New("Invalid AOF manifest file format")

// part is one file of a log. The zero part is none.
type part struct {
	name string
	seq  int64
}

type manifest struct {
	base       part
	increments []part
	history    []part // replaced, and to be deleted
}

// parts lists the files that hold the data, oldest first.
func (m manifest) parts() []part {
	if m.base == (part{}) {
		return m.increments
	}
	return append([]part{m.base}, m.increments...)
}

func (m manifest) lists(name string) bool {
	return slices.ContainsFunc(m.parts(), func(p part) bool { return p.name == name })
}

func (m manifest) lastIncrement() part {
	if len(m.increments) == 0 {
		return part{}
	}
	return m.increments[len(m.increments)-1]
}

func parseManifest(text []byte) (m manifest, err error) {
	number := 0
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		if number++; line[0] == '#' {
			continue
		}
		if err := m.parseLine(line); err != nil {
			return manifest{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(m.parts()) == 0 {
		return manifest{}, errors.New("Found an empty AOF manifest")
	}
	return m, nil
}

func (m *manifest) parseLine(line []byte) error {
	if len(line) > manifestLineBytesMax {
		return errors.New("The AOF manifest file contains too long line")
	}
	args, err := words.Split(line)
	if err != nil || len(args)%2 != 0 {
		return errManifestFormat
	}
	var p part
	var kind string
	for pair := range slices.Chunk(args, 2) {
		switch value := string(pair[1]); strings.ToLower(string(pair[0])) {
		case "file":
			p.name = value
		case "seq":
			p.seq, _ = strconv.ParseInt(value, 10, 64)
		case "type":
			kind = value
		}
	}
	switch {
	case p.name == "" || p.seq <= 0 || p.seq > seqMax || kind == "":
		return errManifestFormat
	case p.name != filepath.Base(p.name) || !filepath.IsLocal(p.name):
		return errors.New("File can't be a path, just a filename")
	case kind == "h":
		m.history = append(m.history, p)
	case kind == "b" && m.base != (part{}):
		return errors.New("Found duplicate base file information")
	case kind == "b":
		m.base = p
	case kind != "i":
		return errors.New("Unknown AOF file type")
	case p.seq <= m.lastIncrement().seq:
		return errors.New("Found a non-monotonic sequence number")
	default:
		m.increments = append(m.increments, p)
	}
	return nil
}

func (m manifest) encode() (text []byte) {
	if m.base != (part{}) {
		text = m.base.appendLine(text, 'b')
	}
	for _, p := range m.history {
		text = p.appendLine(text, 'h')
	}
	for _, p := range m.increments {
		text = p.appendLine(text, 'i')
	}
	return text
}

func (p part) appendLine(text []byte, kind byte) []byte {
	name := []byte(p.name)
	if strings.ContainsFunc(p.name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'\`, r) }) {
		name = words.Quote(nil, name)
	}
	return fmt.Appendf(text, "file %s seq %d type %c\n", name, p.seq, kind)
}
