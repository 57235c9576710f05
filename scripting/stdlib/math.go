package stdlib

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/vm"
)

func openMath(m *vm.Machine) lua.LValue {
	// A variable, so that it is rounded once, as C's is.
	radiansPerDegree := float64(math.Pi) / 180
	random := &generator{state: firstState}
	return m.Library(
		vm.Member{Name: "huge", Value: lua.LNumber(math.Inf(1))},
		vm.Member{Name: "pi", Value: lua.LNumber(math.Pi)},
		m.Builtin("abs", exact(math.Abs)),
		m.Builtin("acos", partial(math.Acos, numeric.NaN())),
		m.Builtin("asin", partial(math.Asin, numeric.NaN())),
		m.Builtin("atan", partial(math.Atan, numeric.Invalid())),
		m.Builtin("atan2", binary(math.Atan2)),
		m.Builtin("ceil", exact(math.Ceil)),
		m.Builtin("cos", partial(math.Cos, numeric.Invalid())),
		m.Builtin("cosh", partial(math.Cosh, numeric.Invalid())),
		m.Builtin("deg", exact(func(x float64) float64 { return x / radiansPerDegree })),
		m.Builtin("exp", exact(numeric.Exp)),
		m.Builtin("floor", exact(math.Floor)),
		m.Builtin("fmod", binary(math.Mod)),
		m.Builtin("frexp", frexp),
		m.Builtin("ldexp", func(m *vm.Machine) int {
			exponent := m.CheckInt(2)
			return m.ReturnNumber(math.Ldexp(m.CheckNumber(1), exponent))
		}),
		m.Builtin("log", exact(numeric.Log)),
		m.Builtin("log10", exact(numeric.Log10)),
		m.Builtin("max", extreme(1)),
		m.Builtin("min", extreme(-1)),
		m.Builtin("mod", binary(math.Mod)),
		m.Builtin("modf", modf),
		m.Builtin("pow", func(m *vm.Machine) int { return m.ReturnNumber(numeric.Pow(twoNumbers(m))) }),
		m.Builtin("rad", exact(func(x float64) float64 { return x * radiansPerDegree })),
		m.Builtin("random", random.draw),
		m.Builtin("randomseed", random.seed),
		m.Builtin("sin", partial(math.Sin, numeric.Invalid())),
		m.Builtin("sinh", partial(math.Sinh, numeric.Invalid())),
		m.Builtin("sqrt", partial(math.Sqrt, numeric.Invalid())),
		m.Builtin("tan", partial(math.Tan, numeric.Invalid())),
		m.Builtin("tanh", partial(math.Tanh, numeric.Invalid())),
	)
}

func exact(function func(float64) float64) vm.Builtin {
	return func(m *vm.Machine) int { return m.ReturnNumber(function(m.CheckNumber(1))) }
}

// partial is exact with the sign that C gives a NaN, which tostring shows.
func partial(function func(float64) float64, undefined float64) vm.Builtin {
	return exact(func(x float64) float64 {
		if math.IsNaN(x) {
			return x
		}
		if result := function(x); !math.IsNaN(result) {
			return result
		}
		return undefined
	})
}

// twoNumbers checks the second argument first, as Redis's usual build does.
func twoNumbers(m *vm.Machine) (x, y float64) {
	y = m.CheckNumber(2)
	return m.CheckNumber(1), y
}

func binary(function func(x, y float64) float64) vm.Builtin {
	return func(m *vm.Machine) int {
		x, y := twoNumbers(m)
		switch {
		case math.IsNaN(x) && (!math.IsNaN(y) || math.Signbit(y)): // Of two NaNs, a positive one wins.
			return m.ReturnNumber(x)
		case math.IsNaN(y):
			return m.ReturnNumber(y)
		}
		if result := function(x, y); !math.IsNaN(result) {
			return m.ReturnNumber(result)
		}
		return m.ReturnNumber(numeric.Invalid())
	}
}

func extreme(sign float64) vm.Builtin {
	return func(m *vm.Machine) int {
		best, winner := m.CheckNumber(1), 1
		for i := 2; i <= m.Top(); i++ {
			if x := m.CheckNumber(i); x*sign > best*sign {
				best, winner = x, i
			}
		}
		if value := m.Arg(winner); value.Type() == lua.LTNumber {
			return m.Return(value)
		}
		return m.ReturnNumber(best)
	}
}

func frexp(m *vm.Machine) int {
	fraction, exponent := math.Frexp(m.CheckNumber(1))
	return m.ReturnNumber(fraction) + m.ReturnNumber(float64(exponent))
}

func modf(m *vm.Machine) int {
	x := m.CheckNumber(1)
	whole, fraction := math.Modf(x)
	if math.IsInf(x, 0) {
		fraction = math.Copysign(0, x)
	} else if math.IsNaN(x) {
		fraction = x
	}
	return m.ReturnNumber(whole) + m.ReturnNumber(fraction)
}

// The parameters of POSIX's lrand48.
const (
	firstState = 0x1234ABCD330E
	multiplier = 0x5DEECE66D
	increment  = 0xB
)

// A generator runs on from script to script, except that a seed lasts only for the script that sets it.
type generator struct {
	state  uint64
	seeded bool
}

func (g *generator) seed(m *vm.Machine) int {
	seed := m.CheckInt(1)
	if !g.seeded {
		before := *g
		m.OnFinish(func() { *g = before })
	}
	*g = generator{state: uint64(uint32(seed))<<16 | firstState&0xFFFF, seeded: true}
	return 0
}

func (g *generator) draw(m *vm.Machine) int {
	g.state = (g.state*multiplier + increment) & (1<<48 - 1)
	fraction := float64(g.state>>17%math.MaxInt32) / math.MaxInt32
	low, count := 1, m.Top()
	switch count {
	case 0:
		return m.ReturnNumber(fraction)
	case 1:
	case 2:
		low = m.CheckInt(1)
	default:
		m.Errorf("wrong number of arguments")
	}
	high := m.CheckInt(count)
	if high < low {
		m.ArgError(count, "interval is empty")
	}
	return m.ReturnNumber(math.Floor(fraction*float64(int32(high-low+1))) + float64(low))
}
