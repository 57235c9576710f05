package words

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSplit(t *testing.T) {
	for line, want := range map[string][]string{
		"":                       nil,
		" \t\v\r\n":              nil,
		"set\ta  b\r\n":          {"set", "a", "b"},
		"\va\vb":                 {"a\vb"},
		`a"b c" '' ""`:           {"ab c", "", ""},
		`"\x41\xfF\xg1\a\b\q\""`: {"A\xffxg1\a\bq\""},
		`'\n\'' \n`:              {`\n'`, `\n`},
		"a b\x00 c":              {"a", "b"},
	} {
		split, err := Split([]byte(line))
		require.NoError(t, err, "%q", line)
		var got []string
		for _, word := range split {
			got = append(got, string(word))
		}
		require.Equal(t, want, got, "%q", line)
	}
	for _, line := range []string{`"a`, `'a`, `"a"b`, `'a''b'`, `"a\"`, `"a\`, "\"a\x00\""} {
		_, err := Split([]byte(line))
		require.ErrorIs(t, err, ErrUnbalancedQuotes, "%q", line)
	}
}

func TestQuote(t *testing.T) {
	require.Equal(t, `x"a b\"\\\n\a\x00\xff'"`, string(Quote([]byte("x"), []byte("a b\"\\\n\a\x00\xff'"))))
}

func FuzzQuoteInvertsSplit(f *testing.F) {
	f.Add([]byte(`set "a\x41\n" 'b\'' c`))
	f.Fuzz(func(t *testing.T, line []byte) {
		want, _ := Split(line)
		want = append(want, append([]byte{}, line...))
		var quoted []byte
		for _, word := range want {
			quoted = append(Quote(quoted, word), ' ')
		}
		got, err := Split(quoted)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
