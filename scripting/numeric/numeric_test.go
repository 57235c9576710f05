package numeric

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWholePowersAreCorrectlyRounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		x, n := 0.5+random.Float64()*2, random.IntN(300)
		exact := new(big.Float).SetPrec(2000).SetInt64(1)
		for range n {
			exact.Mul(exact, big.NewFloat(x))
		}
		want, _ := exact.Float64()
		require.Equal(t, want, Pow(x, float64(n)), "%v^%d", x, n)
		want, _ = exact.Quo(big.NewFloat(1), exact).Float64()
		require.Equal(t, want, Pow(x, float64(-n)), "%v^-%d", x, n)
		require.Equal(t, math.Sqrt(x), Pow(x, 0.5), "%v^0.5", x)
	}
}

func TestExactLogarithms(t *testing.T) {
	for n := range 23 {
		assert.Equal(t, float64(n), Log10(math.Pow10(n)))
	}
	assert.Equal(t, math.E, Exp(1))
	assert.Equal(t, math.Ln2, Log(2))
	assert.Equal(t, math.Ln10, Log(10))
	assert.Zero(t, Log(1))
}

func TestParsePrefixStopsWhereStrtodDoes(t *testing.T) {
	for text, length := range map[string]int{
		"1e": 1, "1e+": 1, "1e+5x": 4, "0x": 1, "0x.p1": 1, "0x1p": 3, "-.5.": 3, ".": 0, "-": 0, "": 0,
		"infin": 3, "-Infinity": 9, "nan(": 3, "nan(a1)": 7,
	} {
		_, got := ParsePrefix(text)
		assert.Equal(t, length, got, text)
	}
}
