package number

import (
	"cmp"
	"math/bits"
)

// An Extended is an x87 80-bit float: C's long double on x86-64, which Redis
// uses for INCRBYFLOAT and its kin. Adding 0.1 to 0.2 prints 0.3 there only
// because of its 64-bit mantissa, so a double cannot stand in. Arithmetic is in
// integers, rounds to nearest even, and is the same on every platform.
//
// The zero value is 0.
type Extended struct {
	// The magnitude is mantissa * 2^(scale+exponentMin). The top bit of mantissa
	// is set unless scale is 0, so magnitudes order as (scale, mantissa).
	mantissa uint64
	scale    int32
	negative bool
}

const (
	topBit = 1 << 63

	exponentMin = -16445 // The worth of the smallest subnormal, as a power of two.
	scaleMax    = 16320 - exponentMin
	scaleInf    = scaleMax + 1
	scaleNaN    = scaleMax + 2
)

// ExtendedFromInt converts value, which is always exact.
func ExtendedFromInt(value int64) Extended {
	magnitude := uint64(value)
	if value < 0 {
		magnitude = -magnitude
	}
	return roundExtended(value < 0, magnitude, 0, 0)
}

// MaxExtended returns the largest finite value, about 1.19e4932.
func MaxExtended() Extended { return Extended{mantissa: 1<<64 - 1, scale: scaleMax} }

func infinity(negative bool) Extended { return Extended{topBit, scaleInf, negative} }

// IsInf reports whether x is an infinity of either sign.
func (x Extended) IsInf() bool { return x.scale == scaleInf }

// IsNaN reports whether x is not a number, as the sum of opposite infinities is.
func (x Extended) IsNaN() bool { return x.scale == scaleNaN }

// Neg returns -x.
func (x Extended) Neg() Extended {
	x.negative = !x.negative
	return x
}

// Cmp returns -1, 0 or 1 as x is below, equal to or above y. Neither may be NaN.
func (x Extended) Cmp(y Extended) int {
	order := x.cmpMagnitude(y)
	if x.negative != y.negative && x.mantissa|y.mantissa != 0 {
		order = 1
	}
	if x.negative {
		return -order
	}
	return order
}

func (x Extended) cmpMagnitude(y Extended) int {
	if x.scale != y.scale {
		return cmp.Compare(x.scale, y.scale)
	}
	return cmp.Compare(x.mantissa, y.mantissa)
}

// Sub returns x - y.
func (x Extended) Sub(y Extended) Extended { return x.Add(y.Neg()) }

// Add returns x + y.
func (x Extended) Add(y Extended) Extended {
	if x.cmpMagnitude(y) < 0 {
		x, y = y, x
	}
	if x.scale > scaleMax {
		if y.IsInf() && x.negative != y.negative {
			x.scale = scaleNaN
		}
		return x
	}
	exponent := int(x.scale) + exponentMin
	high, low := shiftRightSticky(y.mantissa, 0, uint(x.scale-y.scale))
	if x.negative != y.negative {
		low, borrow := bits.Sub64(0, low, 0)
		return roundExtended(x.negative, x.mantissa-high-borrow, low, exponent)
	}
	high, carry := bits.Add64(x.mantissa, high, 0)
	if carry != 0 {
		high, low = shiftRightSticky(high, low, 1)
		high |= topBit
		exponent++
	}
	return roundExtended(x.negative, high, low, exponent)
}

// roundExtended rounds high.low * 2^exponent, where low is 64 bits of fraction.
// If the true value has more bits, the caller sets the lowest bit of low (the
// sticky bit) and keeps high near enough to full that it stays out of the result.
// A zero result is always positive, since no command can tell the difference.
func roundExtended(negative bool, high, low uint64, exponent int) Extended {
	if high == 0 {
		if low == 0 {
			return Extended{}
		}
		high, low, exponent = low, 0, exponent-64
	}
	shift := bits.LeadingZeros64(high)
	high, low = high<<shift|low>>(64-shift), low<<shift
	scale := exponent - shift - exponentMin
	if scale < 0 {
		high, low = shiftRightSticky(high, low, uint(-scale))
		scale = 0
	}
	if roundsUp(high, low) {
		if high++; high == 0 {
			high, scale = topBit, scale+1
		}
	}
	if scale > scaleMax {
		return infinity(negative)
	}
	return Extended{high, int32(scale), negative}
}

// roundsUp reports whether the nearest integer to whole.fraction is the one
// above, with ties going to the even one.
func roundsUp(whole, fraction uint64) bool { return fraction|whole&1 > topBit }

// shiftRightSticky shifts 128 bits right, and sets the lowest if any were lost.
func shiftRightSticky(high, low uint64, count uint) (uint64, uint64) {
	switch {
	case count < 64:
		return high >> count, high<<(64-count) | low>>count | sticky(low<<(64-count))
	case count < 128:
		return 0, high>>(count-64) | sticky(high<<(128-count)|low)
	}
	return 0, sticky(high | low)
}

func sticky(lost uint64) uint64 { return min(lost, 1) }
