package syntax

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	key := Arg{Name: "key", Type: Key}
	field, value := Arg{Name: "field", Type: String}, Arg{Name: "value", Type: String}
	for text, want := range map[string][]Arg{
		"":                   nil,
		"key to:key...":      {key, {Name: "to", Type: Key, Multiple: true}},
		"key FIELDS field":   {key, {Name: "fields", Type: PureToken, Token: "FIELDS"}, field},
		"<field value>...":   {{Name: "field-value", Type: Block, Multiple: true, Args: []Arg{field, value}}},
		"[W w:float...]":     {{Name: "w", Type: Double, Token: "W", Optional: true, Multiple: true}},
		"[GET p:pattern]...": {{Name: "p", Type: Pattern, Token: "GET", Optional: true, Multiple: true, MultipleToken: true}},
		"[SET field value]":  {{Name: "set", Type: Block, Token: "SET", Optional: true, Args: []Arg{field, value}}},
		"<ON [value]>":       {{Name: "on", Type: Block, Token: "ON", Args: []Arg{{Name: "value", Type: String, Optional: true}}}},
		"[EX s:int|PXAT t:time | '|']": {{Name: "s-or-t-or-|", Type: OneOf, Optional: true, Args: []Arg{
			{Name: "s", Type: Integer, Token: "EX"},
			{Name: "t", Type: UnixTime, Token: "PXAT"},
			{Name: "|", Type: PureToken, Token: "|"},
		}}},
		"<BY <field|value>>": {{Name: "field-or-value", Type: OneOf, Token: "BY", Args: []Arg{field, value}}},
		"<IN key...>...": {{Name: "key", Type: Block, Multiple: true, Args: []Arg{
			{Name: "key", Type: Key, Token: "IN", Multiple: true},
		}}},
	} {
		got, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"[a":    `missing "]"`,
		"<a]":   `missing ">"`,
		"a]":    `at byte 1: unexpected "]"`,
		"a|b":   `unexpected "|"`,
		"[a|]":  "empty group",
		"a:num": `unknown type "num"`,
		"'a":    "unclosed quotes",
		"...":   "missing name",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("key [NX|IFEQ v] <'*'|id> [LIMIT a:int b:int]... <f v>...")
	f.Fuzz(func(t *testing.T, text string) {
		args, _ := Parse(text)
		for len(args) > 0 {
			arg := args[0]
			require.NotEmpty(t, arg.Name)
			require.Equal(t, arg.Type == Block || arg.Type == OneOf, len(arg.Args) > 0)
			args = append(args[1:], arg.Args...)
		}
	})
}
