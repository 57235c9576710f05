package number

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustExtended(t testing.TB, text string) Extended {
	x, ok := ParseExtended([]byte(text))
	require.True(t, ok, text)
	return x
}

func TestIncrementsEqualRedis(t *testing.T) {
	for _, c := range [][3]string{
		{"0.1", "0.2", "0.3"},
		{"10.5", "0.1", "10.6"},
		{"1000", "1.8", "1001.79999999999999999"},
		{"5.0e3", "2.0e2", "5200"},
		{"0", "1e30", "1000000000000000000024696061952"},
		{"0", "0.000003814697265625", "0.00000381469726562"},
		{"0", "0.000011444091796875", "0.00001144409179688"},
		{"1", "-1e-18", "1"},
		{"0", "-1e-30", "0"},
		{"-1.5", "1.5", "0"},
		{"2e-4951", "0x1p-16445", "0"},
		{"0e99999999999999", strings.Repeat("0", ExtendedLenMax-1) + "1", "1"},
	} {
		assert.Equal(t, c[2], string(mustExtended(t, c[0]).Add(mustExtended(t, c[1])).Append(nil)))
	}
}

func TestParseExtendedRefuses(t *testing.T) {
	for _, text := range []string{
		"", " 1", "1 ", "1\x00", "nan", "1.2e4932", "1e-4951", "0x1p-16446", "1e999999999", "1e-999999999",
		"0x1p999999999", strings.Repeat("0", ExtendedLenMax+1),
	} {
		_, ok := ParseExtended([]byte(text))
		assert.False(t, ok, "%.30q", text)
	}
}

func TestExtendedLimits(t *testing.T) {
	largest, inf := MaxExtended(), mustExtended(t, "inf")
	assert.Equal(t, largest.Neg(), mustExtended(t, string(largest.Neg().Append(nil))))
	assert.Equal(t, largest, largest.Add(ExtendedFromInt(1)))
	assert.Equal(t, inf, largest.Add(largest))
	assert.Equal(t, "-inf", string(largest.Sub(inf).Append(nil)))
	assert.Equal(t, "nan", string(inf.Sub(inf).Add(largest).Append(nil)))
	assert.Equal(t, 1, inf.Cmp(largest))
	assert.Equal(t, 0, Extended{}.Neg().Cmp(Extended{}))
	assert.Equal(t, "-9223372036854775808", string(ExtendedFromInt(math.MinInt64).Append(nil)))
	assert.Equal(t, mustExtended(t, "0x1p-16382"), mustExtended(t, "0x1p-16383").Add(mustExtended(t, "0x1p-16383")))
}

func toBig(x Extended) *big.Float {
	value := new(big.Float).SetUint64(x.mantissa)
	if x.negative {
		value.Neg(value)
	}
	return value.SetMantExp(value, int(x.scale)+exponentMin)
}

func TestExtendedAgainstBigFloat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() Extended {
		digits := func() uint64 { return random.Uint64() >> random.IntN(65) }
		text := []string{"", "-"}[random.IntN(2)] + []string{
			fmt.Sprintf("%d.%0*d", digits(), random.IntN(21), digits()),
			fmt.Sprintf("%de%d", digits(), random.IntN(80)-50),
			fmt.Sprintf("0x%xp%d", uint64(random.IntN(5)-2)<<random.IntN(2), random.IntN(140)-130),
		}[random.IntN(3)]
		exact, ok := new(big.Rat).SetString(text)
		require.True(t, ok)
		x := mustExtended(t, text)
		require.Zero(t, new(big.Float).SetPrec(64).SetRat(exact).Cmp(toBig(x)), text)
		return x
	}
	for range 20_000 {
		x, y := draw(), draw()
		want := new(big.Float).SetPrec(64).Add(toBig(x), toBig(y))
		require.Zero(t, want.Cmp(toBig(x.Add(y))), "%v + %v", x, y)
		require.Equal(t, toBig(x).Cmp(toBig(y)), x.Cmp(y))
		text := strings.TrimSuffix(strings.TrimRight(want.Text('f', 17), "0"), ".")
		if text == "-0" {
			text = "0"
		}
		require.Equal(t, text, string(x.Add(y).Append(nil)))
	}
}

func FuzzParseExtended(f *testing.F) {
	for _, seed := range []string{"1.5", "0x1.8p3", "1e-4950", "1e4932", "123456789012345678901234567890"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if x, ok := ParseExtended([]byte(text)); ok {
			stored := string(x.Append(nil))
			require.Equal(t, stored, string(mustExtended(t, stored).Append(nil)))
		}
	})
}

func BenchmarkExtendedIncrement(b *testing.B) {
	var buffer [64]byte
	stored, increment := []byte("12345.67800000000000082"), []byte("0.25")
	for b.Loop() {
		x, _ := ParseExtended(stored)
		y, _ := ParseExtended(increment)
		x.Add(y).Append(buffer[:0])
	}
}
