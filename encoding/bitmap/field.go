package bitmap

import "math"

// A Field is an integer stored in a bitmap, highest bit first.
type Field struct {
	Offset int // In bits.
	Width  int // In bits: 1 to 64 if signed, else 1 to 63.
	Signed bool
}

// Overflow is what to do with a value that does not fit a field.
type Overflow uint8

// The overflow modes of BITFIELD.
const (
	Wrap     Overflow = iota // Keep the low bits.
	Saturate                 // Take the nearest limit.
	Fail                     // Refuse the value.
)

// Span returns the bytes that the field touches.
func (f Field) Span() (offset, length int) {
	return f.Offset >> 3, (f.Offset&7 + f.Width + 7) >> 3
}

// Get returns the field's value.
func (f Field) Get(data []byte) int64 {
	var value uint64
	for bit, end := f.Offset, f.Offset+f.Width; bit < end; {
		taken := min(8-bit&7, end-bit)
		value <<= taken
		if bit>>3 < len(data) {
			value |= uint64(data[bit>>3] << (bit & 7) >> (8 - taken))
		}
		bit += taken
	}
	return f.wrap(int64(value))
}

// Set stores the low bits of value. The field must be inside data.
func (f Field) Set(data []byte, value int64) {
	for bit, end := f.Offset, f.Offset+f.Width; bit < end; {
		taken := min(8-bit&7, end-bit)
		shift := 8 - bit&7 - taken
		mask := byte(0xff) >> (8 - taken) << shift
		data[bit>>3] = data[bit>>3]&^mask | byte(value>>(end-bit-taken))<<shift&mask
		bit += taken
	}
}

// Fit returns what the field holds once set to value, or false if that fails.
func (f Field) Fit(value int64, overflow Overflow) (int64, bool) {
	lowest, highest := f.limits()
	if lowest <= value && value <= highest {
		return value, true
	}
	// Redis takes two kinds of negative value as too high: any for an unsigned
	// field, and one so low that its distance from the upper limit overflows.
	return f.resolve(value, value > 0 || !f.Signed || highest-value < 0, overflow)
}

// Add returns what a field that holds value becomes when incremented, or false
// if that fails.
func (f Field) Add(value, increment int64, overflow Overflow) (int64, bool) {
	lowest, highest := f.limits()
	sum := value + increment
	if lowest <= sum && sum <= highest && sum < value == (increment < 0) {
		return sum, true
	}
	return f.resolve(sum, increment > 0, overflow)
}

func (f Field) resolve(value int64, tooHigh bool, overflow Overflow) (int64, bool) {
	lowest, highest := f.limits()
	switch {
	case overflow != Saturate:
		return f.wrap(value), overflow == Wrap
	case tooHigh:
		return highest, true
	}
	return lowest, true
}

func (f Field) limits() (lowest, highest int64) {
	if f.Signed {
		return math.MinInt64 >> (64 - f.Width), math.MaxInt64 >> (64 - f.Width)
	}
	return 0, math.MaxInt64 >> (63 - f.Width)
}

func (f Field) wrap(value int64) int64 {
	unused := 64 - f.Width
	if f.Signed {
		return value << unused >> unused
	}
	return int64(uint64(value) << unused >> unused)
}
