package number

// Grisu2, from Florian Loitsch, "Printing Floating-Point Numbers Quickly and
// Accurately with Integers" (PLDI 2010).
//
// A double stands for the interval between the midpoints to its neighbours.
// Grisu2 scales that interval by a cached power of ten into 64-bit fixed point,
// narrows it by the rounding error, and takes the shortest decimal inside. The
// result always reads back as the same double, but about one in a thousand is
// longer, or further from the value, than the best one. strconv always finds the
// best, and so would print scores that differ from Redis's in the last digits.

import (
	"math"
	"math/big"
	"math/bits"
)

// A cachedPower is a power of ten, rounded to mantissa * 2^exponent.
type cachedPower struct {
	mantissa uint64
	exponent int
}

// The spacing of the cache and the window for the binary point decide where
// rounding errors fall, so they have to be the ones Redis uses.
const (
	cachedPowerFirst = -348
	cachedPowerStep  = 8
	cachedPowerCount = 87
	fractionBitsMin  = 32
	fractionBitsMax  = 60
)

var cachedPowers = computeCachedPowers()

func computeCachedPowers() (powers [cachedPowerCount]cachedPower) {
	for i := range powers {
		decimal := cachedPowerFirst + i*cachedPowerStep
		exact := new(big.Rat).SetInt(bigPowerOfTen(max(decimal, -decimal)))
		if decimal < 0 {
			exact.Inv(exact)
		}
		rounded := new(big.Float).SetPrec(64).SetRat(exact)
		powers[i].exponent = rounded.MantExp(nil) - 64
		powers[i].mantissa, _ = rounded.SetMantExp(rounded, -powers[i].exponent).Uint64()
	}
	return powers
}

func bigPowerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

// scaleFor picks the power 10^decimal that leaves a 64-bit mantissa with the
// given binary exponent with a number of fraction bits inside the window. Where
// two powers would do, the starting estimate decides.
func scaleFor(exponent int) (mantissa uint64, decimal int, fractionBits uint) {
	i := (int(float64(-exponent-87)*(math.Ln2/math.Ln10)) - cachedPowerFirst) / cachedPowerStep
	for {
		switch fraction := -(exponent + cachedPowers[i].exponent + 64); {
		case fraction > fractionBitsMax:
			i++
		case fraction < fractionBitsMin:
			i--
		default:
			return cachedPowers[i].mantissa, cachedPowerFirst + i*cachedPowerStep, uint(fraction)
		}
	}
}

// grisu2 returns a decimal, significand * 10^exponent, for a positive finite value.
func grisu2(value float64) (significand uint64, exponent int) {
	const hiddenBit = 1 << 52
	raw := math.Float64bits(value)
	mantissa, binaryExponent := raw%hiddenBit, -1074
	if biased := int(raw / hiddenBit); biased > 0 {
		mantissa, binaryExponent = mantissa+hiddenBit, biased-1075
	}
	shift := bits.LeadingZeros64(mantissa)
	centre := mantissa << shift
	gapAbove := uint64(1) << (shift - 1)
	gapBelow := gapAbove
	if mantissa == hiddenBit {
		gapBelow /= 2
	}

	scale, decimal, fractionBits := scaleFor(binaryExponent - shift)
	upper := multiplyRounded(centre+gapAbove, scale) - 1
	lower := multiplyRounded(centre-gapBelow, scale) + 1
	significand, exponent = shortestBelow(upper, upper-lower, upper-multiplyRounded(centre, scale), fractionBits)
	return significand, exponent - decimal
}

func multiplyRounded(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high + low>>63
}

// shortestBelow finds the decimal with the fewest digits that is at most width
// below upper, and among those the nearest to the point target below upper. All
// three are in fixed point.
func shortestBelow(upper, width, target uint64, fractionBits uint) (significand uint64, exponent int) {
	unit := uint64(1) << fractionBits // The worth of the last digit kept.
	significand, rest := upper>>fractionBits, upper&(unit-1)
	if rest <= width {
		for significand >= 10 && rest+significand%10*unit <= width {
			rest += significand % 10 * unit
			significand /= 10
			unit *= 10
			exponent++
		}
	} else {
		for rest >= width {
			rest, width, target = rest*10, width*10, target*10
			significand = significand*10 + rest>>fractionBits
			rest &= unit - 1
			exponent--
		}
	}
	for rest < target && width-rest >= unit && (rest+unit < target || target-rest > rest+unit-target) {
		significand--
		rest += unit
	}
	return significand, exponent
}
