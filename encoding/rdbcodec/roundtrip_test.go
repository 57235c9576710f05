package rdbcodec

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/crc64"
)

// readers returns a Reader over data for each kind of input.
func readers(data []byte) map[string]*Reader {
	return map[string]*Reader{
		"slice":   NewReader(data, Format{}),
		"sized":   NewStreamReader(bytes.NewReader(data), int64(len(data))),
		"unsized": NewStreamReader(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data))), UnknownSize),
	}
}

func sampleStrings() [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	texts := [][]byte{{}, []byte("-0"), []byte("007"), []byte("+1"), []byte("1 "), []byte("-")}
	for shift := range 64 {
		for _, value := range []int64{1 << shift, 1<<shift - 1, -1 << shift, -1<<shift - 1} {
			texts = append(texts, strconv.AppendInt(nil, value, 10))
		}
	}
	for _, size := range []int{20, 21, 63, 64, 300, 16383, 16384, windowBytes - 3, 5 * windowBytes, 40} {
		for _, alphabet := range []int{1, 3, 256} {
			text := make([]byte, size)
			for i := range text {
				text[i] = 'a' + byte(random.IntN(alphabet))
			}
			texts = append(texts, text)
		}
	}
	return texts
}

func TestRoundTrip(t *testing.T) {
	texts := sampleStrings()
	var w Writer
	for i, text := range texts {
		w.Length(1<<(i%64) - uint64(i/64%2))
		w.String(text)
		w.StringOf(text[:len(text)/2], nil, text[len(text)/2:])
		w.Millis(int64(-i))
		w.Double(float64(i) / 3)
	}
	compressed := new(Compressor).Append(nil, w.Chunk())
	require.Less(t, len(compressed), w.Len()*2/3)

	for _, data := range [][]byte{w.Bytes(), compressed} {
		for name, r := range readers(data) {
			for i, text := range texts {
				require.Equal(t, 1<<(i%64)-uint64(i/64%2), r.Length(), name)
				require.True(t, bytes.Equal(text, r.String()), "%s %d", name, i)
				require.True(t, bytes.Equal(text, r.AppendString([]byte("x"))[1:]), "%s %d", name, i)
				require.Equal(t, int64(-i), r.Millis(), name)
				require.Equal(t, float64(i)/3, r.Double(), name)
			}
			require.NoError(t, r.Err(), name)
			require.Equal(t, int64(len(data)), r.Offset(), name)
			require.Equal(t, crc64.Update(0, data), r.Checksum(), name)
			require.Zero(t, r.Byte(), name)
			require.ErrorIs(t, r.Err(), io.ErrUnexpectedEOF, name)
		}
	}
}
