package number

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIntegersAgreeWithStrconv(t *testing.T) {
	values := []int64{math.MinInt64, math.MaxInt64}
	for _, power := range powersOfTen[:19] {
		values = append(values, int64(power)-1, int64(power), -int64(power), 1-int64(power))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		values = append(values, int64(random.Uint64())>>random.IntN(64))
	}
	for _, value := range values {
		want := strconv.FormatInt(value, 10)
		require.Equal(t, "x"+want, string(AppendInt([]byte("x"), value)))
		require.Equal(t, strconv.FormatUint(uint64(value), 10), string(AppendUint(nil, uint64(value))))
		require.Equal(t, len(want), IntLen(value))
		parsed, ok := ParseInt([]byte(want))
		require.True(t, ok, want)
		require.Equal(t, value, parsed)
	}
}

func TestAppendIntLeavesFollowingBytesAlone(t *testing.T) {
	for _, power := range powersOfTen[:19] {
		buffer := []byte("########################")
		text := AppendInt(buffer[:0], int64(power))
		assert.Equal(t, "########################"[len(text):], string(buffer[len(text):]))
	}
}

func TestParseUint(t *testing.T) {
	for text, want := range map[string]uint64{
		"0": 0, "007": 7, "+7": 7, " \t7": 7, "-0": 0, "-01": math.MaxUint64, "18446744073709551615": math.MaxUint64,
	} {
		value, ok := ParseUint([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, value, text)
	}
	for _, text := range []string{"", " ", "+", "-1", "7 ", "0x7", "18446744073709551616", "99999999999999999999"} {
		_, ok := ParseUint([]byte(text))
		assert.False(t, ok, text)
	}
}

func FuzzParseInt(f *testing.F) {
	for _, seed := range []string{
		"", "-", "0", "-0", "00", "01", "+1", " 1", "1 ", "1.0", "--1", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == text
		if !canonical {
			want = 0
		}
		value, ok := ParseInt([]byte(text))
		require.Equal(t, canonical, ok)
		require.Equal(t, want, value)
	})
}

func BenchmarkAppendInt(b *testing.B) {
	var buffer [IntLenMax]byte
	for _, value := range []int64{32, 123456, 1798885772000} {
		b.Run(strconv.FormatInt(value, 10), func(b *testing.B) {
			for b.Loop() {
				AppendInt(buffer[:0], value)
			}
		})
		b.Run(strconv.FormatInt(value, 10)+"/strconv", func(b *testing.B) {
			for b.Loop() {
				strconv.AppendInt(buffer[:0], value, 10)
			}
		})
	}
}
