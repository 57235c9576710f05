package slot

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/glob"
)

func naive(key string) int {
	if open := strings.IndexByte(key, '{'); open >= 0 {
		if length := strings.IndexByte(key[open+1:], '}'); length > 0 {
			key = key[open+1:][:length]
		}
	}
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			if crc&0x8000 != 0 {
				crc = crc<<1 ^ 0x1021
			} else {
				crc <<= 1
			}
		}
	}
	return int(crc) % Count
}

func randomText(random *rand.Rand, alphabet string, lenMax int) []byte {
	text := make([]byte, random.IntN(lenMax+1))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return text
}

func TestKnownSlots(t *testing.T) {
	for key, want := range map[string]int{"": 0, "123456789": 0x31c3, "foo": 12182, "{foo}bar": 12182, "a{foo}{b}": 12182} {
		assert.Equal(t, want, Of([]byte(key)), key)
	}
}

func TestAgreesWithTheDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		key := randomText(random, "{}z|\x00\x01\xfb\xffabcdefghij", 40)
		require.Equal(t, naive(string(key)), Of(key), "%q", key)
	}
}

func TestPatternsWithOneSlot(t *testing.T) {
	for pattern, want := range map[string]bool{
		"foo": true, "{foo}*": true, "a{foo}[bc]": true, "{}": true,
		"*{foo}": false, "{fo?}": false, "{}{foo}*": false, `\{foo}`: false, "{foo*": false,
	} {
		_, single := OfPattern([]byte(pattern))
		assert.Equal(t, want, single, pattern)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 200_000 {
		pattern, key := randomText(random, "{}a*?", 5), randomText(random, "{}a", 6)
		if slot, single := OfPattern(pattern); single && glob.Match(pattern, key) {
			require.Equal(t, Of(key), slot, "%q matches %q", pattern, key)
		}
	}
}

func BenchmarkOf(b *testing.B) {
	for _, key := range []string{"user:7", "key:000000123456", "key:{06S}:000000123456", strings.Repeat("k", 60)} {
		b.Run(key, func(b *testing.B) {
			for text := []byte(key); b.Loop(); {
				Of(text)
			}
		})
	}
}

func FuzzHashTags(f *testing.F) {
	f.Add("a{user}*", "a{user}:7")
	f.Add(`\{a}[{]?}`, "{a}{b}")
	f.Fuzz(func(t *testing.T, pattern, key string) {
		require.Equal(t, naive(key), Of([]byte(key)))
		if slot, single := OfPattern([]byte(pattern)); single && glob.Match([]byte(pattern), []byte(key)) {
			require.Equal(t, naive(key), slot)
		}
	})
}
