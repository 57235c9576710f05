package resp

import (
	"bytes"
	"math"

	"github.com/kermes-db/kermes/encoding/number"
)

const (
	// tokenBytes is what a token counts for against a Writer's limit.
	tokenBytes = 24
	// idleTapeBytesMax bounds the memory that a Tape keeps over a Reset.
	idleTapeBytesMax = 1 << 20
)

// A Tape holds replies as typed tokens in wire order, so that a script reads a
// command's result without parsing it. The zero value is empty.
type Tape struct {
	tokens     []token
	text       []byte
	overflowed bool
}

type token struct {
	kind   Kind
	number int64
	end    int // of its text, which starts where the previous token's ends
}

// A Token is one value, or the header of an aggregate whose elements follow.
// Both of RESP2's nulls are KindNull.
type Token struct {
	Kind Kind
	// Int is an integer, a boolean as 1 or 0, or an aggregate's length (in
	// pairs for a map or attribute).
	Int   int64
	Float float64
	// Bytes is the text of a status, error, bulk string, big number or verbatim
	// string ("txt:..."). It is valid until the tape is reset.
	Bytes []byte
}

// Len returns the number of tokens.
func (t *Tape) Len() int { return len(t.tokens) }

// At returns token i.
func (t *Tape) At(i int) Token {
	at := t.tokens[i]
	if at.kind == KindDouble {
		return Token{Kind: KindDouble, Float: math.Float64frombits(uint64(at.number))}
	}
	return Token{Kind: at.kind, Int: at.number, Bytes: t.text[t.textStart(i):at.end:at.end]}
}

// Overflowed reports whether tokens were dropped for the Writer's limit.
func (t *Tape) Overflowed() bool { return t.overflowed }

// Reset empties the tape for reuse.
func (t *Tape) Reset() {
	if cap(t.tokens)*tokenBytes+cap(t.text) > idleTapeBytesMax {
		*t = Tape{}
	}
	t.truncate(Mark{})
}

func (t *Tape) textStart(i int) int {
	if i == 0 {
		return 0
	}
	return t.tokens[i-1].end
}

func (t *Tape) truncate(m Mark) {
	t.tokens, t.text, t.overflowed = t.tokens[:m.position], t.text[:t.textStart(m.position)], m.overflowed
}

func (t *Tape) admit(textBytes int, limit int64) bool {
	if limit > 0 && int64(len(t.tokens)*tokenBytes+len(t.text)+textBytes) > limit {
		t.overflowed = true
	}
	return !t.overflowed
}

// Record sends later replies to tape instead of the pending output, until it is
// called with nil. Mark, Truncate and Overflowed then refer to the tape.
func (w *Writer) Record(tape *Tape) {
	w.closeTail()
	w.tape = tape
}

func (w *Writer) record(kind Kind, n int64) {
	if t := w.tape; t.admit(0, w.limit) {
		t.tokens = append(t.tokens, token{kind, n, len(t.text)})
	}
}

func recordText[T text](w *Writer, kind Kind, parts ...T) {
	t := w.tape
	for _, part := range parts {
		if !t.admit(len(part), w.limit) {
			return
		}
		t.text = append(t.text, part...)
	}
	t.tokens = append(t.tokens, token{kind: kind, end: len(t.text)})
}

// recordEncoded records replies that the server itself encoded earlier.
func (w *Writer) recordEncoded(encoded []byte) {
	for len(encoded) > 0 {
		kind := Kind(encoded[0])
		var line []byte
		line, encoded, _ = bytes.Cut(encoded[1:], []byte(crlf))
		n, _ := number.ParseInt(line)
		switch {
		case kind == KindStatus || kind == KindError || kind == KindBigNumber:
			recordText(w, kind, line)
		case kind == KindDouble:
			w.DoubleText(line)
		case kind == KindBool:
			w.Bool(line[0] == 't')
		case kind != KindInt && n < 0:
			w.Null()
		case kind == KindBulk || kind == KindVerbatim:
			recordText(w, kind, encoded[:n])
			encoded = encoded[int(n)+len(crlf):]
		default:
			w.record(kind, n)
		}
	}
}
