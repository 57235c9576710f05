package listpack

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// redisList is what Redis 8.8 dumps for a list of redisTexts.
const redisList = "620000001400" + "00017f01c08002dfff02cfff02d00002f1001003f1ff7f03f1008003f200800004f2ffff7f04" +
	"f200008004f30000800005f3ffffff7f05f30000008005f4000000800000000009f400000000000000800980018161028330303704ff"

var redisTexts = []string{
	"0", "127", "128", "-1", "4095", "-4096", "4096", "32767", "-32768", "32768", "8388607", "-8388608", "8388608",
	"2147483647", "-2147483648", "2147483648", "-9223372036854775808", "", "a", "007",
}

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(text)
	require.NoError(t, err)
	return data
}

func build(texts ...string) (body []byte) {
	for _, text := range texts {
		body = Append(body, FromBytes([]byte(text)))
	}
	return body
}

func decode(body []byte) (texts []string, offsets []int) {
	var scratch Scratch
	for offset := 0; offset < len(body); {
		e, next := At(body, offset)
		texts, offsets = append(texts, string(e.Text(&scratch))), append(offsets, offset)
		offset = next
	}
	return texts, append(offsets, len(body))
}

func TestBytesEqualRedis(t *testing.T) {
	assert.Equal(t, redisList, hex.EncodeToString(Wrap(nil, build(redisTexts...), len(redisTexts))))
	body, count, err := Unwrap(unhex(t, redisList))
	require.NoError(t, err)
	texts, _ := decode(body)
	assert.Equal(t, redisTexts, texts)
	assert.Equal(t, len(redisTexts), count)

	for length, ends := range map[int][2]string{
		63: {"bf", "40"}, 64: {"e040", "42"}, 125: {"e07d", "7f"}, 126: {"e07e", "0180"},
		4095: {"efff", "2081"}, 4096: {"f000100000", "2085"},
		16378: {"f0fa3f0000", "7fff"}, 16379: {"f0fb3f0000", "018080"},
		2097146: {"f0faff1f00", "7fffff"}, 2097147: {"f0fbff1f00", "01808080"},
	} {
		text := strings.Repeat("a", length)
		want := slices.Concat(unhex(t, ends[0]), []byte(text), unhex(t, ends[1]))
		assert.True(t, bytes.Equal(want, build(text)), length)
		assert.Equal(t, len(want), Next(want, 0), length)
		assert.Equal(t, 0, Prev(want, len(want)), length)
	}
}

func randomText(random *rand.Rand) string {
	switch random.IntN(4) {
	case 0:
		return strconv.FormatInt(int64(random.Uint64())>>random.IntN(64), 10)
	case 1:
		return strings.Repeat("x", random.IntN(1<<random.IntN(14)))
	}
	return string([]byte{"ab0-"[random.IntN(4)], "ab01"[random.IntN(4)], "a1"[random.IntN(2)]}[:random.IntN(4)])
}

func TestBodyAgainstSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		model := make([]string, 6*(1+random.IntN(4)))
		for i := range model {
			model[i] = randomText(random)
		}
		body := build(model...)
		texts, offsets := decode(body)
		require.Equal(t, model, texts)
		require.Equal(t, len(model), Count(body))
		for i, text := range model {
			e, _ := At(body, offsets[i])
			require.Equal(t, len(text), e.Len())
			require.Equal(t, offsets[i+1]-offsets[i], e.Size())
			require.Equal(t, offsets[i], Prev(body, offsets[i+1]))
			require.Equal(t, offsets[i+1], Seek(body, len(model), i+1))
			require.Equal(t, text == model[0], e.Equal(FromBytes([]byte(model[0]))))

			needle, stride, want := []string{text, randomText(random)}[i%2], 1+random.IntN(3), -1
			for j := len(model) - stride; j >= 0; j -= stride {
				if model[j] == needle {
					want = offsets[j]
				}
			}
			require.Equal(t, want, Find(body, FromBytes([]byte(needle)), stride))
		}
	}
}

func TestNilTextIsTheEmptyString(t *testing.T) {
	assert.Equal(t, build(""), Append(nil, FromBytes(nil)))
	assert.False(t, FromBytes(nil).Equal(FromInt(0)))
}

func TestUnwrapCountsLongListpacks(t *testing.T) {
	_, count, err := Unwrap(Wrap(nil, bytes.Repeat(build("1"), 70_000), 70_000))
	require.NoError(t, err)
	assert.Equal(t, 70_000, count)
}

func TestUnwrapRewritesOtherSpellings(t *testing.T) {
	long := strings.Repeat("a", 16378)
	for entry, text := range map[string]string{
		"82313203": "12", "f1050003": "5", "e0016103": "a",
		"f0fa3f0000" + hex.EncodeToString([]byte(long)) + "00ffff": long, // As Redis 7 writes it.
	} {
		body, _, err := Unwrap(Wrap(nil, append(unhex(t, entry), build("z")...), 2))
		require.NoError(t, err)
		assert.Equal(t, build(text, "z"), body)
	}
}

func TestUnwrapRefusesDamage(t *testing.T) {
	for _, entry := range []string{"01", "0102", "8161", "ff01", "f501", "f4000009", "e0", "e00161", "e0016183", "f0ffffffff05", "f000"} {
		_, _, err := Unwrap(Wrap(nil, unhex(t, entry), 1))
		require.ErrorIs(t, err, ErrCorrupt, entry)
	}
	for _, whole := range []string{"", "060000000000", "07000000000000", "080000000000ff", "070000000100ff"} {
		_, _, err := Unwrap(unhex(t, whole))
		require.ErrorIs(t, err, ErrCorrupt, whole)
	}
}

func TestNothingAllocates(t *testing.T) {
	body := build("field", "12345")
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var scratch Scratch
		var entry [16]byte
		needle := FromBytes([]byte("field"))
		value, _ := At(body, Find(body, needle, 2)+needle.Size())
		FromBytes(value.Text(&scratch)).Put(entry[:])
		FromBytes(nil).Put(entry[:])
	}))
}

func FuzzUnwrap(f *testing.F) {
	f.Add(build(redisTexts...))
	f.Add(build(strings.Repeat("a", 130), "b"))
	f.Add(unhex(f, "f0010000006106"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, whole := range [][]byte{data, Wrap(nil, data, countUnknown)} {
			body, count, err := Unwrap(whole)
			if err != nil {
				continue
			}
			texts, _ := decode(body)
			require.Len(t, texts, count)
			require.True(t, bytes.Equal(build(texts...), body))
		}
	})
}

func BenchmarkFindLastOf100Fields(b *testing.B) {
	var body []byte
	for i := range 100 {
		body = append(body, build("field:"+strconv.Itoa(100+i), "some value")...)
	}
	needle := FromBytes([]byte("field:199"))
	for b.Loop() {
		Find(body, needle, 2)
	}
}
