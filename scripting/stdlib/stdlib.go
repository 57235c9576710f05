// Package stdlib is the part of Lua 5.1's standard library that Redis offers:
// the basic functions, string, table, math, coroutine and os.clock. Nothing here
// reaches a file, a process or bytecode, and every table is read-only.
package stdlib

import (
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/compile"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// Open returns the globals of the standard library, other than those that
// Globals adds, and gives strings their methods.
func Open(m *vm.Machine) []vm.Member {
	strings := openString(m)
	m.Strings = m.Library(vm.Member{Name: "__index", Value: strings})
	started := time.Now()
	return append(openBase(m),
		vm.Member{Name: "string", Value: strings},
		vm.Member{Name: "table", Value: openTable(m)},
		vm.Member{Name: "math", Value: openMath(m)},
		vm.Member{Name: "coroutine", Value: openCoroutine(m)},
		vm.Member{Name: "os", Value: m.Library(m.Builtin("clock", func(m *vm.Machine) int {
			return m.ReturnNumber(float64(time.Since(started).Microseconds()) / 1e6)
		}))},
	)
}

// Globals returns a strict table of members, with _G and the functions that compile code for it.
func Globals(m *vm.Machine, members []vm.Member) *table.Table {
	globals := Strict(m, members...)
	for _, member := range []vm.Member{
		{Name: "_G", Value: globals},
		m.Builtin("loadstring", func(m *vm.Machine) int {
			source := m.CheckString(1)
			return load(m, globals, m.OptString(2, source), source)
		}),
		m.Builtin("load", func(m *vm.Machine) int { return loadPieces(m, globals) }),
	} {
		globals.Set(m, lua.LString(member.Name), member.Value)
	}
	return globals
}

// Strict returns a read-only table of members in which reading anything else is an error.
func Strict(m *vm.Machine, members ...vm.Member) *table.Table {
	strict := m.Library(members...)
	strict.Meta = m.Library(m.Builtin("__index", func(m *vm.Machine) int {
		name, ok := vm.ToString(m.Arg(2))
		if !ok {
			m.Errorf("Second argument to luaProtectedTableError must be a string or number")
		}
		m.Errorf("Script attempted to access nonexistent global variable '%s'", numeric.UpToNUL(name))
		return 0
	}))
	return strict
}

func load(m *vm.Machine, globals *table.Table, name, source string) int {
	m.Allocate(len(source))
	function, err := compile.Load(m, globals, numeric.UpToNUL(name), source)
	if err != nil {
		return failure(m, lua.LString(err.Error()))
	}
	return m.Return(function)
}

func loadPieces(m *vm.Machine, globals *table.Table) int {
	name := m.OptString(2, "=(load)")
	reader := m.CheckFunction(1)
	source := m.Buffer()
	for {
		m.SetTop(0)
		m.Push(reader)
		if raised, ok := m.Protect(0); !ok {
			return failure(m, raised)
		}
		piece, ok := vm.ToString(m.Arg(1))
		if !ok && m.Arg(1) != nil {
			return failure(m, lua.LString(m.Where(1)+"reader function must return a string"))
		}
		if piece == "" {
			return load(m, globals, name, string(source.Finish()))
		}
		source.Add(piece)
	}
}

func failure(m *vm.Machine, reason lua.LValue) int {
	m.Push(nil)
	m.Push(reason)
	return 2
}
