// Package bit is the library of bitwise operations on 32-bit integers, with the API of LuaBitOp.
package bit

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/vm"
)

// Open returns the library.
func Open(m *vm.Machine) lua.LValue {
	return m.Library(
		m.Builtin("tobit", unary(func(x uint32) uint32 { return x })),
		m.Builtin("bnot", unary(func(x uint32) uint32 { return ^x })),
		m.Builtin("bswap", unary(bits.ReverseBytes32)),
		m.Builtin("band", folded(func(x, y uint32) uint32 { return x & y })),
		m.Builtin("bor", folded(func(x, y uint32) uint32 { return x | y })),
		m.Builtin("bxor", folded(func(x, y uint32) uint32 { return x ^ y })),
		m.Builtin("lshift", shift(func(x uint32, n int) uint32 { return x << n })),
		m.Builtin("rshift", shift(func(x uint32, n int) uint32 { return x >> n })),
		m.Builtin("arshift", shift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) })),
		m.Builtin("rol", shift(bits.RotateLeft32)),
		m.Builtin("ror", shift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) })),
		m.Builtin("tohex", toHex),
	)
}

// argument rounds to an integer and keeps its low 32 bits. Adding 2^52 + 2^51
// does both, and decides what becomes of numbers too large for that.
func argument(m *vm.Machine, n int) uint32 {
	return uint32(math.Float64bits(m.CheckNumber(n) + (1<<52 + 1<<51)))
}

func result(m *vm.Machine, x uint32) int { return m.ReturnNumber(float64(int32(x))) }

func unary(operation func(uint32) uint32) vm.Builtin {
	return func(m *vm.Machine) int { return result(m, operation(argument(m, 1))) }
}

func folded(operation func(x, y uint32) uint32) vm.Builtin {
	return func(m *vm.Machine) int {
		x := argument(m, 1)
		for n := m.Top(); n > 1; n-- {
			x = operation(x, argument(m, n))
		}
		return result(m, x)
	}
}

func shift(operation func(x uint32, n int) uint32) vm.Builtin {
	return func(m *vm.Machine) int { return result(m, operation(argument(m, 1), int(argument(m, 2)&31))) }
}

func toHex(m *vm.Machine) int {
	const digitsMax = 8
	x, digits, layout := argument(m, 1), digitsMax, "%08x"
	if m.Top() > 1 {
		digits = int(int32(argument(m, 2)))
	}
	if digits < 0 {
		digits, layout = -digits, "%08X"
	}
	return m.Return(lua.LString(fmt.Sprintf(layout, x)[digitsMax-min(digits, digitsMax):]))
}
