package glob

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern string
		yes, no []string
	}{
		{"", []string{""}, []string{"a"}},
		{"*", []string{"a", "*"}, []string{""}},
		{"user:*", []string{"user:", "user:1"}, []string{"user", "User:1"}},
		{"a**b*", []string{"ab", "axbxb"}, []string{"a", "xab"}},
		{"*ab", []string{"aab", "abab"}, []string{"aba"}},
		{"h?t", []string{"hat"}, []string{"ht", "heat"}},
		{"[^a-c]", []string{"d", "^"}, []string{"b"}},
		{"[c-a]", []string{"b"}, []string{"d", "-"}},
		{"[a-]", []string{"]", "_", "a"}, []string{"-"}},
		{"[ab", []string{"a", "b"}, []string{"[ab"}},
		{"[", nil, []string{"[", "a"}},
		{"[^", []string{"a"}, []string{"ab"}},
		{"[]a]", nil, []string{"a", "]", "a]"}},
		{`[\]]`, []string{"]"}, []string{`\`}},
		{`[\`, []string{`\`}, []string{"["}},
		{"[a-\xff]", []string{"0", "\xff"}, []string{"b", "\x80"}},
		{`\*\a`, []string{"*a"}, []string{"xa"}},
		{`a\`, []string{`a\`}, []string{"a"}},
	} {
		for _, text := range c.yes {
			assert.True(t, Match([]byte(c.pattern), []byte(text)), "%q %q", c.pattern, text)
		}
		for _, text := range c.no {
			assert.False(t, Match([]byte(c.pattern), []byte(text)), "%q %q", c.pattern, text)
		}
	}
}

func TestMatchFold(t *testing.T) {
	assert.True(t, MatchFold([]byte(`*MEM[N-P][R]\Y`), []byte("maxmemory")))
	assert.False(t, MatchFold([]byte(`[\A]`), []byte("a")))
	assert.False(t, MatchFold([]byte("@"), []byte("`")))
}

func TestLiteralPrefix(t *testing.T) {
	for pattern, want := range map[string]string{"": "", "abc": "abc", "a*c": "a", "ab?": "ab", "[a]": "", `a\*`: "a"} {
		assert.Equal(t, want, string(LiteralPrefix([]byte(pattern))))
	}
}

// A matcher that retried every star would not finish this.
func TestManyStars(t *testing.T) {
	text := bytes.Repeat([]byte("a"), 20_000)
	assert.False(t, Match([]byte(strings.Repeat("a*", 10_000)+"b"), text))
	assert.True(t, Match([]byte(strings.Repeat("*?", 10_000)), text))
}

// matchEveryWay tries every length for every star.
func matchEveryWay(pattern, text []byte) bool {
	switch {
	case len(pattern) == 0:
		return len(text) == 0
	case pattern[0] == '*':
		return matchEveryWay(pattern[1:], text) || len(text) > 0 && matchEveryWay(pattern, text[1:])
	case len(text) == 0:
		return false
	case pattern[0] == '[':
		next, ok := matchClass(pattern, 1, text[0], false)
		return ok && matchEveryWay(pattern[next:], text[1:])
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[1] == text[0] && matchEveryWay(pattern[2:], text[1:])
	}
	return (pattern[0] == '?' || pattern[0] == text[0]) && matchEveryWay(pattern[1:], text[1:])
}

func FuzzMatch(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(alphabet string) []byte {
		text := make([]byte, 1+random.IntN(6))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return text
	}
	for range 2000 {
		f.Add(draw(`aab***?[]^-\`), draw("aab"))
	}
	f.Fuzz(func(t *testing.T, pattern, text []byte) {
		if len(text) == 0 || len(text)+len(pattern) > 24 {
			t.Skip("outside what the model handles")
		}
		matched := Match(pattern, text)
		require.Equal(t, matchEveryWay(pattern, text), matched)
		require.True(t, !matched || bytes.HasPrefix(text, LiteralPrefix(pattern)))
	})
}

func BenchmarkMatchPrefix(b *testing.B) {
	pattern, text := []byte("session:*"), []byte("session:0123456789abcdef")
	for b.Loop() {
		Match(pattern, text)
	}
}
