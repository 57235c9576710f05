package insight

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

const (
	// nameBytesMax is how much of a key's name is kept. It is more than a screen shows.
	nameBytesMax = 256
	// prefixBytesMax is how far into a name a prefix may reach.
	prefixBytesMax = 96
)

// Key stands for a key in bounded room: its database, its name's length, a hash of
// the name's end, each in four bytes, and then the name's start.
type Key string

const keyHeaderSize = 12

func appendKey(dst []byte, db int, name []byte) []byte {
	var end uint32
	if len(name) > nameBytesMax {
		// Not all of it, since a name may have hundreds of megabytes.
		const hashedBytesMax = 4 << 10
		end = uint32(xxhash.Sum64(name[max(len(name)-hashedBytesMax, 0):]))
	}
	for _, n := range [...]uint32{uint32(db), uint32(len(name)), end} {
		dst = binary.LittleEndian.AppendUint32(dst, n)
	}
	return append(dst, name[:min(len(name), nameBytesMax)]...)
}

// KeyOf returns the Key for a name.
func KeyOf(db int, name []byte) Key { return Key(appendKey(nil, db, name)) }

func (k Key) number(at int) int { return int(binary.LittleEndian.Uint32([]byte(k[at : at+4]))) }

// DB is the number of the key's database.
func (k Key) DB() int { return k.number(0) }

// NameLen is the length of the whole name.
func (k Key) NameLen() int { return k.number(4) }

// Name is the name or, if it is Cut, its start.
func (k Key) Name() string { return string(k[keyHeaderSize:]) }

// Cut reports whether the name is too long to be kept.
func (k Key) Cut() bool { return k.NameLen() > nameBytesMax }

// Text is the Printable name, with a mark that tells those apart that are Cut.
func (k Key) Text() string {
	if k.Cut() {
		return fmt.Sprintf(`%s\… (%d bytes, %08x)`, Printable(k.Name()), k.NameLen(), k.number(8))
	}
	return Printable(k.Name())
}

// Printable turns any bytes into visible UTF-8, and different bytes into different text.
// It spells out what is invalid, invisible or would turn the direction of writing.
func Printable(raw string) string {
	var text strings.Builder
	for len(raw) > 0 {
		r, size := utf8.DecodeRuneInString(raw)
		switch {
		case r == '\\':
			text.WriteString(`\\`)
		case r != utf8.RuneError && unicode.IsPrint(r):
			text.WriteString(raw[:size])
		default:
			for _, b := range []byte(raw[:size]) {
				fmt.Fprintf(&text, `\x%02x`, b)
			}
		}
		raw = raw[size:]
	}
	return text.String()
}

// separatorsOf is the colon, or for a name without one the other usual marks.
func separatorsOf(name []byte) string {
	if bytes.IndexByte(name, ':') >= 0 {
		return ":"
	}
	return "/|._-"
}

// prefixOf is up to depth segments of a name, each with its separator. It ends before an identifier.
func prefixOf(name []byte, depth int) []byte {
	name = name[:min(len(name), prefixBytesMax)]
	end, separators := 0, separatorsOf(name)
	for ; depth > 0; depth-- {
		length := bytes.IndexAny(name[end:], separators)
		if length < 0 || isIdentifier(name[end:end+length]) {
			break
		}
		end += length + 1
	}
	return name[:end]
}

// isIdentifier tells "7" and "9f86d081" from "v2" and "oauth2".
func isIdentifier(segment []byte) bool {
	digits := 0
	for _, b := range segment {
		if '0' <= b && b <= '9' {
			digits++
		}
	}
	return digits > 2 || digits > 0 && digits == len(segment)
}

// parentOf is a prefix without its last segment.
func parentOf(prefix string) string {
	return prefix[:strings.LastIndexAny(prefix[:len(prefix)-1], separatorsOf([]byte(prefix)))+1]
}
