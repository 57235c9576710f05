package numeric

// glibc's pow, exp and log nearly always return the double nearest to the true
// result; Go's may be off by several units, which shows in a stored backoff or
// score. These versions work in pairs of doubles (about 100 bits) and round once.

import "math"

// Mod is Lua's % operator.
func Mod(a, b float64) float64 {
	return a - float64(math.Floor(a/b)*b) // The conversion forbids a fused multiply-add.
}

// A wide is the unevaluated sum of a double and a much smaller one.
type wide struct{ high, low float64 }

var (
	ln2       = wide{0.6931471805599453, 2.3190468138462996e-17}
	log10OfE  = wide{0.4342944819032518, 1.098319650216765e-17}
	taylorExp = func() (terms [14]wide) { // Element n is 1/n!.
		factorial := 1.0
		for n := range terms {
			terms[n] = wide{factorial, 0}.inverse()
			factorial *= float64(n + 1)
		}
		return terms
	}()
)

func normalized(high, low float64) wide {
	sum := high + low
	return wide{sum, low - (sum - high)}
}

func (a wide) plus(b wide) wide {
	sum := a.high + b.high
	part := sum - a.high
	return normalized(sum, (a.high-(sum-part))+(b.high-part)+(a.low+b.low))
}

func (a wide) times(b wide) wide {
	product := float64(a.high * b.high)
	return normalized(product, math.FMA(a.high, b.high, -product)+(a.high*b.low+a.low*b.high))
}

func (a wide) inverse() wide {
	guess := 1 / a.high
	return normalized(guess, guess*(math.FMA(-a.high, guess, 1)-a.low*guess))
}

// expMinusOne returns e^x - 1 for x within ±0.4.
func expMinusOne(x wide) wide {
	const halvings = 3
	x = wide{x.high / (1 << halvings), x.low / (1 << halvings)}
	sum := taylorExp[len(taylorExp)-1]
	for n := len(taylorExp) - 2; n > 0; n-- {
		sum = sum.times(x).plus(taylorExp[n])
	}
	sum = sum.times(x)
	for range halvings {
		sum = sum.times(sum.plus(wide{2, 0}))
	}
	return sum
}

func exp(x wide) float64 {
	twos := math.Round(x.high / ln2.high)
	return math.Ldexp(expMinusOne(x.plus(ln2.times(wide{-twos, 0}))).plus(wide{1, 0}).high, int(twos))
}

// log improves Go's logarithm of a positive finite x by one step of Newton's method.
func log(x float64) wide {
	fraction, twos := math.Frexp(x)
	if fraction < math.Sqrt2/2 {
		fraction, twos = fraction*2, twos-1
	}
	guess := math.Log(fraction)
	residue := expMinusOne(wide{-guess, 0}).times(wide{fraction, 0}).plus(wide{fraction - 1, 0})
	return residue.plus(wide{guess, 0}).plus(ln2.times(wide{float64(twos), 0}))
}

// Invalid returns the NaN that x86 makes of an operation without a result. It prints as -nan.
func Invalid() float64 { return math.Copysign(NaN(), -1) }

// Exp returns e^x.
func Exp(x float64) float64 {
	if math.Abs(x) < 750 {
		return exp(wide{x, 0})
	}
	return math.Exp(x)
}

// Log returns the natural logarithm of x.
func Log(x float64) float64 {
	switch {
	case x < 0:
		return NaN()
	case x == 0:
		return math.Inf(-1)
	case !IsFinite(x):
		return x
	}
	return log(x).high
}

// Log10 returns the decimal logarithm of x.
func Log10(x float64) float64 {
	if x <= 0 || !IsFinite(x) {
		return Log(x)
	}
	return log(x).times(log10OfE).high
}

// Pow is Lua's ^ operator.
func Pow(x, y float64) float64 {
	whole := y == math.Trunc(y)
	odd := whole && math.Abs(y) < 1<<53 && int64(y)&1 == 1
	switch {
	case y == 0 || x == 1:
		return 1
	case math.IsNaN(x) && odd:
		return math.Abs(x)
	case math.IsNaN(x) || math.IsNaN(y):
		return x + y
	case x == 0 || !IsFinite(x) || !IsFinite(y):
		return math.Pow(x, y)
	case x < 0 && !whole:
		return Invalid()
	case x < 0 && odd:
		return -positivePow(-x, y, whole)
	}
	return positivePow(math.Abs(x), y, whole)
}

func positivePow(x, y float64, whole bool) float64 {
	const squaringsExponentMax, safeBitsMax = 64, 900
	if _, twos := math.Frexp(x); whole && math.Abs(y) <= squaringsExponentMax &&
		(math.Abs(float64(twos))+1)*math.Abs(y) < safeBitsMax {
		result, square := wide{1, 0}, wide{x, 0}
		for n := int(math.Abs(y)); n > 0; n >>= 1 {
			if n&1 == 1 {
				result = result.times(square)
			}
			square = square.times(square)
		}
		if y < 0 {
			result = result.inverse()
		}
		return result.high
	}
	logarithm := log(x)
	if estimate := logarithm.high * y; math.Abs(estimate) >= 750 || estimate == 0 {
		return math.Exp(estimate)
	}
	return exp(logarithm.times(wide{y, 0}))
}
