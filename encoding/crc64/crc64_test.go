package crc64

import (
	"hash/crc64"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckValue(t *testing.T) {
	require.Equal(t, uint64(0xe9c6d914c4b8d9ca), Update(0, []byte("123456789")))
}

func TestAgreesWithStandardLibrary(t *testing.T) {
	table, random := crc64.MakeTable(polynomial), rand.NewChaCha8([32]byte{})
	data := make([]byte, 1<<20)
	_, _ = random.Read(data)
	sizes := []int{256<<10 - 1, 256 << 10, 256<<10 + 127, 256<<10 + 128, 1_000_001}
	for size := range 600 {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		start, part := random.Uint64(), data[size%17:][:size]
		want := ^crc64.Update(^start, table, part)
		require.Equal(t, want, Update(start, part), size)
		require.Equal(t, want, updateByTables(start, part), size)
	}
}

func BenchmarkUpdate(b *testing.B) {
	data := make([]byte, 256<<10)
	for name, update := range map[string]func(uint64, []byte) uint64{"best": Update, "tables": updateByTables} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				update(1, data)
			}
		})
	}
}

func TestExtendEqualsUpdatingWithZeros(t *testing.T) {
	crc := Update(0, []byte("123456789"))
	for _, n := range []int64{0, 1, 2, 7, 64, 1000, 1<<20 + 3} {
		require.Equal(t, Update(crc, make([]byte, n)), Extend(crc, n), n)
	}
}
