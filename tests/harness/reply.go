package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Kind is a reply's RESP type. Every type on the wire has its own, the three nulls included,
// because strict clients tell them apart.
type Kind uint8

// The zero Kind, Closed, stands for the end of the connection in place of a reply.
const (
	Closed Kind = iota
	Status
	Error
	Integer
	Bulk
	NullBulk
	NullArray
	Null
	Double
	Bool
	BigNumber
	Verbatim
	Array
	Map
	Set
	Push
	Attribute
)

// String is the name that transcripts use for the type.
func (k Kind) String() string {
	return [...]string{
		Closed: "closed", Status: "status", Error: "error", Integer: "int", Bulk: "str",
		NullBulk: "nil", NullArray: "nil", Null: "NoneType", Double: "double", Bool: "bool",
		BigNumber: "bignum", Verbatim: "verbatim", Array: "list", Map: "map", Set: "set",
		Push: "push", Attribute: "attribute",
	}[k]
}

// Reply is one RESP2 or RESP3 value.
type Reply struct {
	Kind  Kind
	Text  string  // Of every scalar but an Integer, exactly as sent.
	Int   int64   // Of an Integer.
	Items []Reply // Of an aggregate. A Map alternates keys and values, like its RESP2 form.
}

// IsNull reports whether r is any of the three nulls.
func (r Reply) IsNull() bool {
	return r.Kind == Null || r.Kind == NullBulk || r.Kind == NullArray
}

// Err returns an Error reply as an error, and nil for any other.
func (r Reply) Err() error {
	if r.Kind != Error {
		return nil
	}
	return fmt.Errorf("server replied: %s", r.Text)
}

// Strings returns the Text of each item.
func (r Reply) Strings() []string {
	texts := make([]string, len(r.Items))
	for i, item := range r.Items {
		texts[i] = item.Text
	}
	return texts
}

// Field returns the value under name in a Map or its flat RESP2 form, or the zero Reply.
func (r Reply) Field(name string) Reply {
	for i := 0; i+1 < len(r.Items); i += 2 {
		if r.Items[i].Text == name {
			return r.Items[i+1]
		}
	}
	return Reply{}
}

// InfoField returns the value on the "name:value" line of a reply to INFO, or "".
func (r Reply) InfoField(name string) string {
	_, rest, _ := strings.Cut(r.Text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Equal reports whether both replies have the same types and contents.
func (r Reply) Equal(other Reply) bool { return Compare(r, other) == 0 }

// Compare orders replies, so that unordered aggregates can be sorted.
func Compare(a, b Reply) int {
	if order := cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Int, b.Int), strings.Compare(a.Text, b.Text)); order != 0 {
		return order
	}
	return slices.CompareFunc(a.Items, b.Items, Compare)
}

// Sorted returns r with its items sorted in runs of width: 1 for a set, 2 for fields and values.
// Items that do not divide into such runs stay as they are.
func (r Reply) Sorted(width int) Reply {
	if len(r.Items)%width != 0 {
		return r
	}
	runs := slices.Collect(slices.Chunk(r.Items, width))
	slices.SortFunc(runs, func(a, b []Reply) int { return slices.CompareFunc(a, b, Compare) })
	r.Items = slices.Concat(runs...)
	return r
}

// String renders r as a transcript does: JSON in which each byte is one Latin-1 character.
func (r Reply) String() string { return string(r.appendJSON(nil)) }

func (r Reply) appendJSON(out []byte) []byte {
	switch r.Kind {
	case Closed:
		return append(out, `{"closed": true}`...)
	case Integer:
		return strconv.AppendInt(out, r.Int, 10)
	case Bulk:
		return appendJSONString(out, r.Text)
	case Null:
		return append(out, "null"...)
	case NullBulk:
		return append(out, `{"nil": "bulk"}`...)
	case NullArray:
		return append(out, `{"nil": "array"}`...)
	case Array:
		return appendJSONList(out, r.Items)
	}
	out = append(appendJSONString(append(out, '{'), r.Kind.String()), ": "...)
	switch r.Kind {
	case Map, Attribute:
		var pairs []Reply
		for pair := range slices.Chunk(r.Items, 2) {
			pairs = append(pairs, Reply{Kind: Array, Items: pair})
		}
		out = appendJSONList(out, pairs)
	case Set, Push:
		out = appendJSONList(out, r.Items)
	default:
		out = appendJSONString(out, r.Text)
	}
	return append(out, '}')
}

func appendJSONList(out []byte, items []Reply) []byte {
	out = append(out, '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ", "...)
		}
		out = item.appendJSON(out)
	}
	return append(out, ']')
}

func appendJSONString(out []byte, text string) []byte {
	const special, escaped = "\"\\\n\r\t\b\f", `"\nrtbf`
	out = append(out, '"')
	for _, b := range []byte(text) {
		if i := strings.IndexByte(special, b); i >= 0 {
			out = append(out, '\\', escaped[i])
		} else if b < ' ' || b > '~' {
			out = fmt.Appendf(out, `\u%04x`, b)
		} else {
			out = append(out, b)
		}
	}
	return append(out, '"')
}
