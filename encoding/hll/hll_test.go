package hll

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const defaultBytesMax = 3000

func sketchOf(t testing.TB, prefix string, count, bytesMax int) []byte {
	sketch := AppendEmpty(nil)
	for i := range count {
		var err error
		sketch, _, err = Add(sketch, strconv.AppendInt([]byte(prefix), int64(i), 10), bytesMax)
		require.NoError(t, err)
	}
	return sketch
}

func merged(t testing.TB, bytesMax int, sketches ...[]byte) []byte {
	var union Registers
	for _, sketch := range sketches {
		require.NoError(t, union.Merge(sketch))
	}
	sketch, err := union.Store(AppendEmpty(nil), slices.ContainsFunc(sketches, IsDense), bytesMax)
	require.NoError(t, err)
	return sketch
}

func TestBytesAndCountsEqualRedis(t *testing.T) {
	of := func(prefix string, count int) []byte { return sketchOf(t, prefix, count, defaultBytesMax) }
	x, large, longSparse := of("x", 900), of("e", 100_000), sketchOf(t, "e", 30_000, 100_000)
	for _, c := range []struct {
		sketch   []byte
		length   int
		checksum uint32
		count    int64
	}{
		{of("e", 0), 18, 0x1eabee9c, 0},
		{of("e", 3), 27, 0xe58f78da, 3},
		{of("e", 100), 285, 0x431dc335, 100},
		{of("e", 1500), 2719, 0x88b9fb86, 1509},
		{of("e", 2000), DenseSize, 0x75f9cb18, 2000},
		{large, DenseSize, 0x6f2fa982, 100853},
		{longSparse, 13562, 0x22cf42f5, 29797},
		{merged(t, 100_000, longSparse, x), 13580, 0x9f83d022, 30757},
		{merged(t, defaultBytesMax, x, of("y", 700)), 2869, 0xd7f73a6a, 1607},
		{merged(t, defaultBytesMax, x, of("e", 1500)), DenseSize, 0x9fa9b109, 2399},
		{merged(t, defaultBytesMax, x, large), DenseSize, 0x1ed3d490, 101700},
	} {
		assert.True(t, IsSketch(c.sketch))
		assert.Equal(t, c.length, len(c.sketch))
		assert.Equal(t, c.checksum, crc32.ChecksumIEEE(c.sketch), c.count)
		count, err := Count(c.sketch)
		require.NoError(t, err)
		assert.Equal(t, c.count, count)
	}
}

func TestRaisingAgainstArray(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		var model, got Registers
		sketch, spread := AppendEmpty(nil), 1<<(4+round%11)
		for range 300 {
			index, value := random.IntN(spread), uint8(1+random.IntN(1+round%sparseValueMax))
			editor := sparseEditor{sketch: sketch, bytesMax: defaultBytesMax}
			changed, err := editor.raise(index, value)
			require.NoError(t, err)
			require.Equal(t, value > model[index], changed)
			sketch, model[index] = editor.sketch, max(model[index], value)
		}
		editor := sparseEditor{sketch: sketch, bytesMax: defaultBytesMax}
		_, err := editor.raise(RegisterCount-1, sparseValueMax+1)
		require.NoError(t, err)
		model[RegisterCount-1] = sparseValueMax + 1
		require.True(t, IsDense(editor.sketch))
		require.NoError(t, got.Merge(editor.sketch))
		require.Equal(t, model, got)
	}
}

func TestPackingAgreesWithSingleRegisters(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var source, start, want Registers
	sketch := make([]byte, DenseSize)
	for i := range source {
		source[i], start[i] = uint8(random.IntN(64)), uint8(random.IntN(64))
		want[i] = max(source[i], start[i])
		raiseDense(sketch, i, source[i])
	}
	assert.Equal(t, make([]byte, HeaderSize), sketch[:HeaderSize])
	for _, packer := range []func(*packed, *Registers){pack, packPortable} {
		var got packed
		packer(&got, &source)
		assert.Equal(t, sketch[HeaderSize:], got[:])
	}
	for _, merger := range []func(*Registers, *packed){mergePacked, mergePackedPortable} {
		got := start
		merger(&got, (*packed)(sketch[HeaderSize:]))
		assert.Equal(t, want, got)
	}
}

func TestCachedCountLastsUntilAChange(t *testing.T) {
	sketch := sketchOf(t, "e", 10, 0)
	SetCachedCount(sketch, 10)
	for _, element := range []string{"e1", "new"} {
		covered := DenseCovers(sketch, []byte(element))
		_, changed, err := Add(sketch, []byte(element), 0)
		require.NoError(t, err)
		_, cached := CachedCount(sketch)
		assert.Equal(t, element == "e1", covered)
		assert.Equal(t, covered, !changed)
		assert.Equal(t, covered, cached)
	}
}

func TestForgedRegistersStillCount(t *testing.T) {
	for _, value := range []uint8{valueMax, valueMask} {
		var r Registers
		for i := range r {
			r[i] = value
		}
		assert.Equal(t, int64(math.MinInt64), r.Count())
	}
}

func TestDamage(t *testing.T) {
	empty := string(AppendEmpty(nil))
	for _, data := range []string{"", empty[:15], "hyll" + empty[4:], "HYLL\x00" + empty[5:], "HYLL\x02" + empty[5:]} {
		assert.False(t, IsSketch([]byte(data)), "%q", data)
	}
	for _, runs := range []string{"", "\x7f", "\x7f\xfe", "\x7f\xff\x00", "\x7f\xfe\x83"} {
		_, err := Count([]byte(empty[:HeaderSize] + runs))
		require.ErrorIs(t, err, ErrCorrupt, "%q", runs)
	}
	_, _, err := Add([]byte(empty[:HeaderSize]), []byte("a"), defaultBytesMax)
	require.ErrorIs(t, err, ErrCorrupt)
}

func FuzzSparseRuns(f *testing.F) {
	for _, count := range []int{0, 5, 300} {
		f.Add(sketchOf(f, "e", count, defaultBytesMax)[HeaderSize:], []byte("a"), uint16(defaultBytesMax))
	}
	f.Fuzz(func(t *testing.T, runs, element []byte, bytesMax uint16) {
		sketch := append(AppendEmpty(nil)[:HeaderSize], runs...)
		var want, got Registers
		damage := want.Merge(sketch)
		sketch, _, err := Add(sketch, element, int(bytesMax))
		if damage != nil {
			require.True(t, IsSketch(sketch))
			return
		}
		require.NoError(t, err)
		index, value := registerFor(element)
		want[index] = max(want[index], value)
		require.NoError(t, got.Merge(sketch))
		require.Equal(t, want, got)
		count, err := Count(sketch)
		require.NoError(t, err)
		require.Equal(t, want.Count(), count)
	})
}

func BenchmarkSketch(b *testing.B) {
	for name, count := range map[string]int{"sparse": 1000, "dense": 1_000_000} {
		sketch, element := sketchOf(b, "e", count, defaultBytesMax), []byte("e123")
		b.Run(name+"/add", func(b *testing.B) {
			for b.Loop() {
				element[3] = '0' + (element[3]+1)%10
				_, _, _ = Add(sketch, element, defaultBytesMax)
			}
		})
		b.Run(name+"/count", func(b *testing.B) {
			for b.Loop() {
				_, _ = Count(sketch)
			}
		})
	}
}
