package intset

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func build(values ...int64) (body []byte, width Width) {
	width = Width16
	for _, value := range values {
		if wider := WidthOf(value); wider > width {
			count := Count(body, width)
			body = append(body, make([]byte, count*int(wider-width))...)
			Widen(body, count, width, wider)
			width = wider
		}
		if index, found := Search(body, width, value); !found {
			body = slices.Insert(body, index*int(width), make([]byte, width)...)
			Put(body, width, index, value)
		}
	}
	return body, width
}

func decode(body []byte, width Width) []int64 {
	values := make([]int64, Count(body, width))
	for i := range values {
		values[i] = At(body, width, i)
	}
	return values
}

func TestBytesEqualRedis(t *testing.T) {
	for want, values := range map[string][]int64{
		"0200000003000000feff01000300":                     {3, -2, 1},
		"040000000200000090eefeff01000000":                 {1, -70000},
		"080000000200000001000000000000000000000000010000": {1, 1 << 40},
	} {
		body, width := build(values...)
		whole := Wrap(nil, body, width)
		assert.Equal(t, want, hex.EncodeToString(whole))
		unwrapped, unwrappedWidth, err := Unwrap(whole)
		require.NoError(t, err)
		assert.Equal(t, body, unwrapped)
		assert.Equal(t, width, unwrappedWidth)
	}
}

func TestAgainstSortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		model, shift := make([]int64, random.IntN(40)), random.IntN(60)
		for i := range model {
			model[i] = int64(random.Uint64()) >> (shift + random.IntN(64-shift))
		}
		body, width := build(model...)
		slices.Sort(model)
		model = slices.Compact(model)
		require.Equal(t, model, decode(body, width))

		value := int64(random.Uint64()) >> random.IntN(64)
		wantIndex, wantFound := slices.BinarySearch(model, value)
		index, found := Search(body, width, value)
		require.Equal(t, wantIndex, index)
		require.Equal(t, wantFound, found)
	}
}

func TestUnwrapRefusesDamage(t *testing.T) {
	for _, text := range []string{
		"", "0200000000000000", "0300000001000000010000", "02010000010000000100", "02000000020000000100",
		"020000000200000001000100", "020000000200000002000100", "08000000010000200100000000000000",
	} {
		whole, err := hex.DecodeString(text)
		require.NoError(t, err)
		_, _, err = Unwrap(whole)
		require.ErrorIs(t, err, ErrCorrupt, text)
	}
}

func FuzzUnwrap(f *testing.F) {
	body, width := build(1, 2, 70000)
	f.Add(Wrap(nil, body, width))
	f.Fuzz(func(t *testing.T, whole []byte) {
		if body, width, err := Unwrap(whole); err == nil {
			require.Equal(t, whole, Wrap(nil, body, width))
			require.True(t, slices.IsSorted(decode(body, width)))
		}
	})
}
