package lzf

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// expand is the format read a byte at a time.
func expand(src []byte) (out []byte, ok bool) {
	for len(src) > 0 {
		kind, low := int(src[0]>>5), int(src[0]&31)
		src = src[1:]
		if kind == 0 {
			if low >= len(src) {
				return nil, false
			}
			out, src = append(out, src[:low+1]...), src[low+1:]
			continue
		}
		if kind == 7 && len(src) > 0 {
			kind, src = kind+int(src[0]), src[1:]
		}
		if len(src) == 0 || low<<8+int(src[0]) >= len(out) {
			return nil, false
		}
		for range kind + 2 {
			out = append(out, out[len(out)-1-low<<8-int(src[0])])
		}
		src = src[1:]
	}
	return out, true
}

func checkRoundTrip(t *testing.T, c *Compressor, text []byte) {
	packed, ok := c.Append(nil, text, 2*len(text))
	require.True(t, ok)
	plain, ok := expand(packed)
	require.True(t, ok && bytes.Equal(text, plain))
	clear(plain)
	require.True(t, Decompress(plain, packed) && bytes.Equal(text, plain))
}

func records(size int) []byte {
	var text []byte
	for random := rand.New(rand.NewPCG(1, 1)); len(text) < size; {
		text = fmt.Appendf(text, `{"id":%d,"name":"user%d","active":true}`, random.Int32(), random.IntN(999))
	}
	return text[:size]
}

func TestRoundTripWithAUsedTable(t *testing.T) {
	c, random := new(Compressor), rand.New(rand.NewPCG(3, 4))
	for range 600 {
		text := make([]byte, random.IntN(1<<random.IntN(18)))
		alphabet, period := 1<<random.IntN(9), []int{1, 7, distanceMax, distanceMax + 1, 1 << 16}[random.IntN(5)]
		for i := range text {
			if text[i] = byte(random.IntN(alphabet)); i >= period && random.IntN(300) > 0 {
				text[i] = text[i-period]
			}
		}
		checkRoundTrip(t, c, text)
	}
}

func TestLimit(t *testing.T) {
	text := records(4000)
	packed, _ := new(Compressor).Append(nil, text, len(text))
	require.Less(t, len(packed), len(text)/2)
	out, ok := new(Compressor).Append([]byte("x"), text, len(packed))
	require.True(t, ok)
	require.Equal(t, packed, out[1:])
	out, ok = new(Compressor).Append([]byte("x"), text, len(packed)-1)
	require.False(t, ok)
	require.Equal(t, "x", string(out))
}

func FuzzCodec(f *testing.F) {
	packed, _ := new(Compressor).Append(nil, records(200), 200)
	f.Add(packed, uint16(200))
	f.Add([]byte("\x00a\xe0\xff\x00"), uint16(265))
	f.Fuzz(func(t *testing.T, data []byte, size uint16) {
		checkRoundTrip(t, new(Compressor), data)
		want, valid := expand(data)
		require.LessOrEqual(t, len(want), len(data)*RatioMax)
		for _, size := range []int{int(size), len(want)} {
			got := make([]byte, size+32)
			ok := Decompress(got[:size], data)
			require.Equal(t, valid && size == len(want), ok)
			require.True(t, !ok || bytes.Equal(want, got[:size]))
			require.Equal(t, make([]byte, 32), got[size:])
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	c, text, noise := new(Compressor), records(64<<10), make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	packed, _ := c.Append(nil, text, len(text))
	out := make([]byte, 2*len(text))
	for name, run := range map[string]func(){
		"compress":   func() { c.Append(out[:0], text, len(text)) },
		"noise":      func() { c.Append(out[:0], noise, len(text)) },
		"decompress": func() { Decompress(out[:len(text)], packed) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				run()
			}
		})
	}
}
