package number

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppendFloatEqualsRedis(t *testing.T) {
	for want, value := range map[string]float64{
		"0": 0, "-0": math.Copysign(0, -1), "inf": math.Inf(1), "-inf": math.Inf(-1), "nan": math.NaN(),
		"-12.5": -12.5, "0.1": 0.1, "0.000001": 1e-6, "1e-7": 1e-7, "0.0012345678": 0.0012345678,
		"1.2345678e-4": 0.00012345678, "1234.1234567": 1234.1234567, "1.23451234567e+4": 12345.1234567,
		"4611686018427387904": 1 << 62, "4611686018427389000": 1<<62 + 1024, "1e+19": 1e19,
		"12345678901230000000": 1.234567890123e19, "1.25e+19": 1.25e19,
		"5e-324": math.SmallestNonzeroFloat64, "1.7976931348623157e+308": math.MaxFloat64,
		// Grisu2 misses the shortest or the nearest digits for these.
		"3.5792562541257298e-308": 3.57925625412573e-308, "1.0781974861523391e+96": 1.078197486152339e+96,
		"2.1078284121406073e+181": 2.1078284121406072e+181, "2.3008151119277173e+178": 2.3008151119277174e+178,
	} {
		assert.Equal(t, want, string(AppendFloat(nil, value)))
	}
}

func TestFloatsSurviveText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		for _, value := range []float64{
			math.Float64frombits(random.Uint64N(0x7ff << 52)),
			-float64(random.IntN(1e9)) / math.Pow10(random.IntN(12)),
		} {
			text := AppendFloat(nil, value)
			require.LessOrEqual(t, len(text), FloatLenMax)
			parsed, ok := ParseFloat(text)
			require.True(t, ok)
			require.Equal(t, math.Float64bits(value), math.Float64bits(parsed), "%s", text)
		}
	}
}

func TestParseFloat(t *testing.T) {
	zeros, inf := strings.Repeat("0", 20_000), math.Inf(1)
	strict := map[string]float64{
		"1.": 1, "+.5": 0.5, "1E5": 1e5, "0x10": 16, "0X.8p1": 1, "+inf": inf, "-INFINITY": -inf,
		"0e999999999999999999999": 0, "2e308": inf, "1e-342": 0, "0." + zeros + "1e20001": 1,
		"9007199254740993": 1 << 53, "9007199254740993." + zeros + "1": 1<<53 + 2,
	}
	lenientOnly := map[string]float64{"": 0, " 1": 1, "1\x00a": 1, "1e309": inf, "1e-343": 0, "0x1p-1080": 0}
	for text, want := range strict {
		value, ok := ParseFloat([]byte(text))
		assert.True(t, ok, "%.30q", text)
		assert.Equal(t, math.Float64bits(want), math.Float64bits(value), "%.30q", text)
	}
	for text, want := range lenientOnly {
		_, ok := ParseFloat([]byte(text))
		assert.False(t, ok, text)
		value, ok := ParseFloatLenient([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, math.Float64bits(want), math.Float64bits(value), text)
	}
	for _, text := range []string{" ", "1 ", ".", "-", "+-1", "1e", "1e+", "0x", "1_0", "1..", "nan", "infi", "1d5"} {
		_, ok := ParseFloatLenient([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var buffer [64]byte
		ParseInt(AppendInt(buffer[:0], -1234567890123))
		ParseFloat(AppendFloat(buffer[:0], 1.2345678901234567e-100))
		x, _ := ParseExtended([]byte("12345.67800000000000082"))
		ParseExtended(x.Add(x).Append(buffer[:0]))
	}))
}

func FuzzParseFloat(f *testing.F) {
	for _, seed := range []string{"1.5", "-0", "0x1.8p3", "1e-320", "inf", "123456789012345678901234567890"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, ok := ParseFloatLenient([]byte(text))
		want, err := strconv.ParseFloat(text, 64)
		if err == nil && !math.IsNaN(want) && !strings.Contains(text, "_") && len(text) < 1000 {
			require.True(t, ok)
			require.Equal(t, math.Float64bits(want), math.Float64bits(value))
		}
	})
}

func BenchmarkFloatText(b *testing.B) {
	var buffer [FloatLenMax]byte
	for _, text := range []string{"1234", "1234.5", "0.6046602879796196"} {
		data := []byte(text)
		value, _ := ParseFloat(data)
		b.Run("parse/"+text, func(b *testing.B) {
			for b.Loop() {
				ParseFloat(data)
			}
		})
		b.Run("append/"+text, func(b *testing.B) {
			for b.Loop() {
				AppendFloat(buffer[:0], value)
			}
		})
	}
}

func TestIsPlainFloat(t *testing.T) {
	for _, text := range []string{"1", "-1.5", "+.5", "1e99", "1E-99", "inf", "-inf"} {
		require.True(t, IsPlainFloat([]byte(text)), text)
	}
	for _, text := range []string{"", " 1", "1\x00", "0x10", "2e308", "1e-330", "1" + strings.Repeat("0", 309)} {
		require.False(t, IsPlainFloat([]byte(text)), text)
	}
}
