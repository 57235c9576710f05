package rdbcodec

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/crc64"
)

func TestClaimedLengthsAllocateNothing(t *testing.T) {
	const terabyte = "\x81\x00\x00\x01\x00\x00\x00\x00\x00"
	for _, input := range []string{terabyte, "\x81" + strings.Repeat("\xff", 8), "\xc3" + terabyte + "\x05", "\xc3\x02" + terabyte, "\xc3\x02\x40\xb1"} {
		for _, read := range []func(*Reader) int{(*Reader).Count, (*Reader).StringHeader} {
			for name, r := range readers([]byte(input + "\x00a")) {
				require.Zero(t, read(r), "%s %q", name, input)
				require.Error(t, r.Err(), "%s %q", name, input)
				require.LessOrEqual(t, cap(r.window), windowBytes)
			}
		}
	}
}

func TestInflatedLimit(t *testing.T) {
	for limit, size := range map[uint64]int{0: 265, 265: 265, 264: 0} {
		r := NewReader([]byte("\xc3\x05\x41\x09\x00a\xe0\xff\x00"), Format{})
		r.InflatedBytesMax = limit
		require.Len(t, r.String(), size)
		require.Equal(t, size == 0, r.Err() != nil)
	}
}

func TestFirstFailureStays(t *testing.T) {
	for name, r := range readers([]byte("\x01a\xc4\x01b\x01c\x01d\x01e")) {
		r.String()
		require.Nil(t, r.String(), name)
		r.Fail(io.ErrClosedPipe)
		require.Zero(t, r.Byte())
		require.Zero(t, r.Millis())
		require.Nil(t, r.Raw(0))
		require.EqualError(t, r.Err(), "invalid length encoding at offset 3", name)
	}
}

func TestSourceErrorIsKept(t *testing.T) {
	broken := errors.New("disk on fire")
	for _, size := range []int64{UnknownSize, 1 << 20} {
		r := NewStreamReader(io.MultiReader(strings.NewReader("\x80\x00\x08\x00\x00abc"), iotest.ErrReader(broken)), size)
		require.Empty(t, r.AppendString(nil))
		require.Zero(t, r.Byte())
		require.ErrorIs(t, r.Err(), broken)
	}
}

func TestSizedReaderLeavesTheRest(t *testing.T) {
	source := strings.NewReader("\x01abREST")
	r := NewStreamReader(source, 3)
	require.Equal(t, "a", string(r.String()))
	require.Equal(t, "b", string(r.Buffered()))
	require.Equal(t, len("REST"), source.Len())
}

func TestOldForms(t *testing.T) {
	r := NewReader([]byte("\x04-1.5\xfe\xff\xfd\x00\x01\x00\x00\x01x"), Format{})
	require.Equal(t, []float64{-1.5, math.Inf(1), math.Inf(-1)}, []float64{r.TextDouble(), r.TextDouble(), r.TextDouble()})
	require.True(t, math.IsNaN(r.TextDouble()))
	require.Equal(t, int64(256), r.Seconds())
	require.Zero(t, r.TextDouble())
	require.ErrorAs(t, r.Err(), new(*CorruptError))
}

// FuzzReader runs one series of reads on every kind of input and expects the same results.
func FuzzReader(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5, 6}, []byte("\xc3\x05\x41\x09\x00a\xe0\xff\x00\xc1\x01\x02\x40\x01\x80\x00\x00\x00\x0112345678\x031.5x"))
	f.Fuzz(func(t *testing.T, reads, data []byte) {
		var want []byte
		for name, r := range readers(data) {
			var seen Writer
			for _, read := range reads {
				failed, before := r.Err() != nil, r.Offset()
				switch read % 7 {
				case 0:
					seen.String(r.String())
				case 1:
					seen.String(r.AppendString(nil))
				case 2:
					seen.Length(r.Length())
				case 3:
					seen.Int(int64(r.Count()))
				case 4:
					seen.Millis(r.Millis())
				case 5:
					seen.Double(r.TextDouble())
				case 6:
					seen.String(r.Raw(int(read / 7)))
				}
				require.True(t, !failed || r.Offset() == before, name)
			}
			seen.Int(r.Offset())
			require.Equal(t, crc64.Update(0, data[:r.Offset()]), r.Checksum(), name)
			if want == nil {
				want = seen.Bytes()
			}
			require.True(t, bytes.Equal(want, seen.Bytes()), name)
		}
	})
}
