package geohash

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrigonometryIsCloseToPackageMath(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		x := math.Ldexp(r.Float64(), -r.IntN(12))
		angle := (1 - 2*float64(r.IntN(2))) * math.Pi * x
		require.InDelta(t, math.Sin(angle), sin(angle), 3e-16)
		require.InDelta(t, math.Cos(angle), cos(angle), 3e-16)
		require.InEpsilon(t, math.Atan2(x, math.Sqrt((1-x)*(1+x))), asin(x), 1e-15)
	}
	require.Equal(t, math.Pi/2, asin(1))
	require.Zero(t, asin(0))
}

// Package math misses at least one function of each of these by a unit.
func TestTrigonometryRoundsAsC(t *testing.T) {
	for _, c := range []struct{ x, sin, cos, asin float64 }{
		{0.002, 0.0019999986666669333, 0.9999980000006666, 0.0020000013333357335},
		{0.218, 0.21627739302430377, 0.9763319564915464, 0.21976471191466196},
		{0.438, 0.4241291110672488, 0.9056017320794529, 0.45337270844436417},
		{0.652, 0.6067773618992848, 0.7948718343774324, 0.7102192154525816},
		{0.803, 0.7194429797923976, 0.6945515091247271, 0.932312017864341},
		{0.906, 0.7870424472171151, 0.6168988460667556, 1.1337362953962928},
		{0.997, 0.8398462937050597, 0.5428242836773928, 1.4933172818710156},
		{0.999, 0.8409302618566215, 0.5411435065615721, 1.526071239626163},
	} {
		require.Equal(t, c.sin, sin(c.x))
		require.Equal(t, c.cos, cos(c.x))
		require.Equal(t, c.asin, asin(c.x))
	}
}
