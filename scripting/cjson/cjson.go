// Package cjson is the JSON library of scripts, with the API of Lua CJSON 2.1.
package cjson

import (
	"fmt"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// stackDepthMax bounds nesting whatever the settings say, because it is recursion.
const stackDepthMax = vm.ResultsMax

// arrayMark, in a metatable, makes a table a JSON array even when it is empty.
var arrayMark = table.NewName("__is_cjson_array")

// The values of a switch. Only encode_invalid_numbers has the third.
const (
	off = iota
	on
	asNull
)

type settings struct {
	sparseConvert, sparseRatio, sparseSafe int
	encodeDepth, decodeDepth               int
	precision                              int
	encodeInvalid, decodeInvalid           int
	markArrays                             int
	keepBuffer                             int // Scripts can read it back. Buffers belong to the machine.
}

func defaults() settings {
	return settings{
		sparseRatio: 2, sparseSafe: 10,
		encodeDepth: 1000, decodeDepth: 1000,
		precision:     numeric.Digits,
		decodeInvalid: on, keepBuffer: on,
	}
}

// An instance is a library table with settings of its own.
type instance struct {
	settings
	shared  bool // All scripts use it, so changes end with the script.
	changed bool
}

// Open returns the library.
func Open(m *vm.Machine) lua.LValue {
	return m.Library((&instance{settings: defaults(), shared: true}).members(m)...)
}

func newInstance(m *vm.Machine) int {
	members := (&instance{settings: defaults()}).members(m)
	library := table.New(m, 0, len(members))
	for _, member := range members {
		library.Set(m, lua.LString(member.Name), member.Value)
	}
	return m.Return(library)
}

func (c *instance) members(m *vm.Machine) []vm.Member {
	return []vm.Member{
		{Name: "_NAME", Value: lua.LString("cjson")},
		{Name: "_VERSION", Value: lua.LString("2.1.0")},
		{Name: "null", Value: vm.Null{}},
		m.Builtin("new", newInstance),
		m.Builtin("encode", c.encode),
		m.Builtin("decode", c.decode),
		m.Builtin("encode_sparse_array", c.configure(
			choice(&c.sparseConvert), integer(&c.sparseRatio, 0, math.MaxInt32), integer(&c.sparseSafe, 0, math.MaxInt32))),
		m.Builtin("encode_max_depth", c.configure(integer(&c.encodeDepth, 1, math.MaxInt32))),
		m.Builtin("decode_max_depth", c.configure(integer(&c.decodeDepth, 1, math.MaxInt32))),
		m.Builtin("encode_number_precision", c.configure(integer(&c.precision, 1, numeric.Digits))),
		m.Builtin("encode_keep_buffer", c.configure(choice(&c.keepBuffer))),
		m.Builtin("encode_invalid_numbers", c.configure(choice(&c.encodeInvalid, "null"))),
		m.Builtin("decode_invalid_numbers", c.configure(choice(&c.decodeInvalid))),
		m.Builtin("decode_array_with_array_mt", c.configure(choice(&c.markArrays))),
	}
}

// An option takes its new value, unless that is nil, from an argument, and returns its value.
type option func(m *vm.Machine, argument int) lua.LValue

func (c *instance) configure(options ...option) vm.Builtin {
	return func(m *vm.Machine) int {
		if m.Top() > len(options) {
			m.ArgError(len(options)+1, "found too many arguments")
		}
		if c.shared && !c.changed {
			c.changed = true
			m.OnFinish(func() { c.settings, c.changed = defaults(), false })
		}
		m.SetTop(len(options))
		for i, option := range options {
			m.Push(option(m, i+1))
		}
		return len(options)
	}
}

func integer(setting *int, low, high int) option {
	return func(m *vm.Machine, argument int) lua.LValue {
		value := m.OptInt(argument, *setting)
		if value < low || value > high {
			m.ArgError(1, fmt.Sprintf("expected integer between %d and %d", low, high))
		}
		*setting = value
		return table.Integer(value)
	}
}

func choice(setting *int, more ...string) option {
	words := append([]string{off: "off", on: "on"}, more...)
	return func(m *vm.Machine, argument int) lua.LValue {
		word := words[off]
		if enabled, ok := m.Arg(argument).(lua.LBool); !ok {
			word = m.OptString(argument, words[*setting])
		} else if enabled {
			word = words[on]
		}
		value := slices.Index(words, word)
		if value < 0 {
			m.ArgError(argument, "invalid option '"+word+"'")
		}
		if *setting = value; value > on {
			return lua.LString(word)
		}
		return lua.LBool(value == on)
	}
}

func checkOneArgument(m *vm.Machine) {
	if m.Top() != 1 {
		m.ArgError(1, "expected 1 argument")
	}
}
