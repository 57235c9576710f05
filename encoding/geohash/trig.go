package geohash

// Redis takes its sines from the C library, which nearly always returns the
// nearest double. Package math is often one unit off, and that shows in stored
// distances and sometimes in a reply's last decimal. So these functions work
// with some 15 spare bits: a table holds the sine and cosine of evenly spaced
// angles as two doubles each, and short series cover the small remainder.

import (
	"math"
	"math/big"
)

// wide is the unrounded sum of two doubles, the second much the smaller.
type wide struct{ high, low float64 }

func (w wide) negated() wide { return wide{-w.high, -w.low} }

type angle struct{ sine, cosine wide }

const (
	anglesPerRadian = 128
	angleCount      = 4 * anglesPerRadian // The largest angle asked for is pi.
)

var angles = computeAngles()

// computeAngles turns by one step after another, at a precision that makes the
// accumulated error negligible.
func computeAngles() (table [angleCount]angle) {
	const precision, terms = 160, 20
	number := func(x float64) *big.Float { return big.NewFloat(x).SetPrec(precision) }
	times := func(x, y *big.Float) *big.Float { return number(0).Mul(x, y) }
	split := func(x *big.Float) wide {
		high, _ := x.Float64()
		low, _ := number(0).Sub(x, number(high)).Float64()
		return wide{high, low}
	}
	// The terms of the exponential series alternate between the two, and in sign.
	stepCosine, stepSine, term := number(0), number(0), number(1)
	for n := range terms {
		if n%2 == 0 {
			stepCosine.Add(stepCosine, term)
		} else {
			stepSine.Add(stepSine, term)
			term.Neg(term)
		}
		term.Quo(term, number(float64((n+1)*anglesPerRadian)))
	}
	sine, cosine := number(0), number(1)
	for i := range table {
		table[i] = angle{split(sine), split(cosine)}
		sine, cosine = number(0).Add(times(sine, stepCosine), times(cosine, stepSine)),
			number(0).Sub(times(cosine, stepCosine), times(sine, stepSine))
	}
	return table
}

// nearest returns the table's angle nearest to x, which is not negative, and the exact rest.
func nearest(x float64) (a *angle, rest float64) {
	index := int(x*anglesPerRadian + 0.5)
	return &angles[index], x - float64(index)/anglesPerRadian
}

// turn returns value*cos(rest) + slope*sin(rest) for a small rest.
func turn(value, slope wide, rest float64) wide {
	square := rest * rest
	cosineTail := square * (-1.0/2 + square*(1.0/24-square*(1.0/720)))
	sineTail := rest * square * (-1.0/6 + square*(1.0/120-square*(1.0/5040)))
	rise := float64(slope.high * rest)
	high := value.high + rise
	lost := (value.high - high) + rise + math.FMA(slope.high, rest, -rise)
	return wide{high, lost + value.low + slope.low*rest + slope.high*sineTail + value.high*cosineTail}
}

// sin takes an angle of at most pi either way, as cos does.
func sin(x float64) float64 {
	a, rest := nearest(math.Abs(x))
	w := turn(a.sine, a.cosine, rest)
	return math.Copysign(1, x) * (w.high + w.low)
}

func cos(x float64) float64 {
	a, rest := nearest(math.Abs(x))
	w := turn(a.cosine, a.sine.negated(), rest)
	return w.high + w.low
}

// asin takes a sine from 0 to 1.
func asin(x float64) float64 {
	const seriesMax = 1.0 / 128 // 100 km
	if x < seriesMax {
		square := x * x
		return x + x*square*(1.0/6+square*(3.0/40+square*(15.0/336+square*(105.0/3456))))
	}
	if x == 1 {
		return math.Pi / 2
	}
	// One step of Newton's method. The estimate is not math.Asin's, which loses digits near 1.
	cosine := math.Sqrt((1 - x) * (1 + x))
	estimate := math.Atan(x / cosine)
	a, rest := nearest(estimate)
	sine := turn(a.sine, a.cosine, rest)
	return estimate + (x-sine.high-sine.low)/cosine
}
