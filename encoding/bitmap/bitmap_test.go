package bitmap

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomBytes(random *rand.Rand, length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

func TestBitOrder(t *testing.T) {
	data := make([]byte, 2)
	Flip(data, 1)
	Flip(data, 15)
	assert.Equal(t, []byte{0x40, 0x01}, data)
	assert.Equal(t, []int{0, 1, 1, 0}, []int{Get(data, 0), Get(data, 1), Get(data, 15), Get(data, 16)})
}

func TestCountAndPositionAgainstGet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 1500 {
		data := randomBytes(random, 1+random.IntN(1<<random.IntN(15)))
		if round%3 > 0 {
			data = bytes.Repeat([]byte{byte(round%3 - 2)}, len(data))
			Flip(data, random.IntN(8*len(data)))
		}
		last := random.IntN(8 * len(data))
		first := random.IntN(last + 1)
		count, positions := 0, [2]int{-1, -1}
		for offset := last; offset >= first; offset-- {
			count += Get(data, offset)
			positions[Get(data, offset)] = offset
		}
		require.Equal(t, count, Count(data, first, last))
		require.Equal(t, positions, [2]int{Position(data, 0, first, last), Position(data, 1, first, last)})
	}
	const large = 1<<20 + 5
	assert.Equal(t, 8*large, Count(bytes.Repeat([]byte{0xff}, large), 0, 8*large-1))
}

func TestCombineAgainstGet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 320 {
		operation, length := Operation(round%8), 0
		sources := make([][]byte, 1+random.IntN(4))
		if Diff <= operation && operation <= AndOr {
			sources = append(sources, nil)
		}
		for i := range sources {
			sources[i] = randomBytes(random, random.IntN([]int{2, 300, 3 * blockBytes}[random.IntN(3)]))
			length = max(length, len(sources[i]))
		}
		want := make([]byte, length)
		for offset := range 8 * length {
			x, others := Get(sources[0], offset), 0
			for _, source := range sources[1:] {
				others += Get(source, offset)
			}
			if [...]bool{
				And: x+others == len(sources), Or: x+others > 0, Xor: (x+others)%2 == 1, Diff: x == 1 && others == 0,
				Diff1: x == 0 && others > 0, AndOr: x == 1 && others > 0, One: x+others == 1, Not: x == 0,
			}[operation] {
				Flip(want, offset)
			}
		}
		got := randomBytes(random, length)
		Combine(got, operation, sources)
		require.True(t, bytes.Equal(want, got), "round %d", round)

		inPlace := slices.MaxFunc(sources, func(a, b []byte) int { return len(a) - len(b) })
		Combine(inPlace, operation, sources)
		require.True(t, bytes.Equal(want, inPlace), "round %d, in place", round)
	}
}

func TestFieldsAgainstBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		f := Field{Offset: random.IntN(24), Width: 1 + random.IntN(64)}
		f.Signed = f.Width == 64 || random.IntN(2) == 0
		data := randomBytes(random, 12)
		value := f.Get(data)
		modulus, lowest := new(big.Int).Lsh(big.NewInt(1), uint(f.Width)), new(big.Int)
		if f.Signed {
			lowest.Rsh(modulus, 1).Neg(lowest)
		}
		increment := int64(random.Uint64()) >> random.IntN(64)
		sum := new(big.Int).Add(big.NewInt(value), big.NewInt(increment))
		wrapped := new(big.Int).Sub(sum, lowest)
		wrapped.Mod(wrapped, modulus).Add(wrapped, lowest)
		saturated := sum.Int64()
		if order := sum.Cmp(wrapped); order != 0 {
			saturated = lowest.Int64() + int64(max(order, 0))*(int64(1)<<f.Width-1)
		}

		_, ok := f.Add(value, increment, Fail)
		require.Equal(t, sum.Cmp(wrapped) == 0, ok)
		got, _ := f.Add(value, increment, Saturate)
		require.Equal(t, saturated, got)
		got, _ = f.Add(value, increment, Wrap)
		require.Equal(t, wrapped.Int64(), got)

		want := slices.Clone(data)
		for i := range f.Width {
			if Get(want, f.Offset+i) != int(got>>(f.Width-1-i)&1) {
				Flip(want, f.Offset+i)
			}
		}
		f.Set(data, got)
		require.Equal(t, want, data)
		offset, length := f.Span()
		require.Equal(t, got, f.Get(data[:offset+length]))
	}
}

func TestFitSaturatesAsRedisDoes(t *testing.T) {
	for _, c := range []struct {
		signed      bool
		value, want int64
	}{
		{true, 5, 5}, {true, 200, 127}, {true, -200, -128}, {true, math.MinInt64 + 128, -128},
		{true, math.MinInt64 + 127, 127}, {false, 300, 255}, {false, -1, 255},
	} {
		got, ok := Field{Width: 8, Signed: c.signed}.Fit(c.value, Saturate)
		assert.True(t, ok)
		assert.Equal(t, c.want, got, c.value)
	}
}

func TestFieldPastTheEndReadsZeros(t *testing.T) {
	assert.Equal(t, int64(0xf000), Field{Offset: 4, Width: 16}.Get([]byte{0xff}))
}

func BenchmarkLarge(b *testing.B) {
	const size = 16 << 20
	x, y, dst := bytes.Repeat([]byte{0xff}, size), bytes.Repeat([]byte{0x5a}, size), make([]byte, size)
	for name, run := range map[string]func(){
		"count":    func() { Count(x, 0, 8*size-1) },
		"position": func() { Position(x, 0, 0, 8*size-1) },
		"and":      func() { Combine(dst, And, [][]byte{x, y}) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				run()
			}
		})
	}
}
