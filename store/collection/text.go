// Package collection is what sets, hashes and sorted sets have in common: a
// counted listpack inline while they are small, and a boxed table after that.
package collection

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store/effect"
)

// Text is a member, field or value in the form that it was found in: bytes, or
// the integer that they spell. Unlike a listpack.Element its bytes may spell an
// integer too, so nothing is converted until another form is needed. It borrows
// the bytes, and is valid until the collection changes.
type Text struct {
	bytes   []byte // nil for an integer
	integer int64
}

// FromBytes borrows bytes.
func FromBytes(bytes []byte) Text {
	if bytes == nil {
		bytes = []byte{}
	}
	return Text{bytes: bytes}
}

// FromInt is the text that spells an integer.
func FromInt(integer int64) Text { return Text{integer: integer} }

// FromElement is the text of a listpack's element.
func FromElement(e listpack.Element) Text { return Text{e.Bytes(), e.Int()} }

// Form returns the bytes, or nil and the integer.
func (t Text) Form() (bytes []byte, integer int64) { return t.bytes, t.integer }

// Bytes returns the text as a client sees it. An integer is spelled out in scratch.
func (t Text) Bytes(scratch *listpack.Scratch) []byte {
	if t.bytes == nil {
		return number.AppendInt(scratch[:0], t.integer)
	}
	return t.bytes
}

// Int returns the integer that the text spells, if it does.
func (t Text) Int() (integer int64, ok bool) {
	if t.bytes == nil {
		return t.integer, true
	}
	return number.ParseInt(t.bytes)
}

// Element returns the text as a listpack holds it.
func (t Text) Element() listpack.Element {
	if t.bytes == nil {
		return listpack.FromInt(t.integer)
	}
	return listpack.FromBytes(t.bytes)
}

// Len is the length of Bytes.
func (t Text) Len() int {
	if t.bytes == nil {
		return number.IntLen(t.integer)
	}
	return len(t.bytes)
}

// Save writes the text as an RDB string.
func (t Text) Save(w *rdbcodec.Writer) {
	if t.bytes == nil {
		w.Int(t.integer)
	} else {
		w.String(t.bytes)
	}
}

// Propagate adds the text to an effect.
func (t Text) Propagate(b effect.Builder) {
	if t.bytes == nil {
		b.Int(t.integer)
	} else {
		b.Arg(t.bytes)
	}
}

// Buffer is a slice of texts that one command after another reuses.
type Buffer struct{ texts []Text }

// Empty returns the slice, to append to.
func (b *Buffer) Empty() []Text { return b.texts[:0] }

// Keep takes the slice back, unless it has grown too large to hold on to.
func (b *Buffer) Keep(texts []Text) []Text {
	const retainedMax = 1 << 14
	if cap(texts) <= retainedMax {
		b.texts = texts
	}
	return texts
}

// WorthListing reports whether that many random draws among count members are
// quicker once all are in a slice. A draw walks half of a listpack, and takes a
// few tries in a table.
func WorthListing(boxed bool, count, draws int) bool {
	const listpackDrawsMin, listedMax = 4, 1 << 20
	if boxed {
		return draws >= count && count <= listedMax
	}
	return draws >= listpackDrawsMin
}
