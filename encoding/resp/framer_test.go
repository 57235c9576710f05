package resp

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// An outcome is what a stream comes to: its commands, with their words joined
// by "|", and then perhaps an error.
type outcome struct {
	commands []string
	err      error
}

type nextFunc func(*Framer, [][]byte, []byte) ([][]byte, int, error)

// feed gives stream to next in pieces of the given size.
func feed(next nextFunc, authenticated bool, stream string, piece int) (o outcome) {
	f := Framer{BulkLenMax: 512 << 20, Authenticated: authenticated}
	input, start := []byte(stream), 0
	for end := 0; end < len(input); {
		end = min(end+piece, len(input))
		for {
			args, size, err := next(&f, [][]byte{[]byte(">")}, input[start:end:end])
			if o.err = err; err != nil {
				return o
			}
			if size == 0 {
				break
			}
			if start += size; len(args) > 1 {
				o.commands = append(o.commands, string(bytes.Join(args, []byte("|")))[2:])
			}
		}
	}
	return o
}

var streams = []struct {
	stream   string
	commands []string
	err      ProtocolError
}{
	{"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*1\r\n$0\r\n\r\n", []string{"GET|k", ""}, ""},
	{"*1\r\n$12\r\nhello\r\nworld\r\n", []string{"hello\r\nworld"}, ""},
	{"*1\r\n$100\r\n" + strings.Repeat("v", 100) + "\r\n", []string{strings.Repeat("v", 100)}, ""},
	{"*0\r\n*-1\r\n*-9223372036854775808\r\n\r\n\nping\n", []string{"ping"}, ""},
	{"*2\rx$1\ryazz$1\r\nb\n\r", []string{"a|b"}, ""},
	{"set 'a b'\t\"\\x41\"\r\r\n$4 PING\r\n", []string{"set|a b|A", "$4|PING"}, ""},
	{"*2147483647\r\n$536870912\r\n", nil, ""},
	{"*1\r\nX\r", nil, ""},
	{"echo a\x00b\r\nping\r\n", nil, ""},
	{"*1\x00\r\n", nil, ""},
	{strings.Repeat("a", 65536), nil, ""},
	{strings.Repeat("a", 65537), nil, "too big inline request"},
	{"*" + strings.Repeat("1", 65536), nil, "too big mbulk count string"},
	{"*1\r\n$" + strings.Repeat("1", 65536), nil, "too big bulk count string"},
	{"ping\r\necho \"a\r\n", []string{"ping"}, "unbalanced quotes in request"},
	{"*\r\n", nil, "invalid multibulk length"},
	{"*-0\r\n", nil, "invalid multibulk length"},
	{"*01\r\n$4\r\nPING\r\n", nil, "invalid multibulk length"},
	{"*1\n$4\r\nPING\r\n", nil, "invalid multibulk length"},
	{"*2147483648\r\n", nil, "invalid multibulk length"},
	{"*1\r\n$\r\n", nil, "invalid bulk length"},
	{"*1\r\n$-1\r\n", nil, "invalid bulk length"},
	{"*1\r\n$004\r\nPING\r\n", nil, "invalid bulk length"},
	{"*1\r\n$4\x00\r\n", nil, "invalid bulk length"},
	{"*1\r\n$536870913\r\n", nil, "invalid bulk length"},
	{"*1\r\n\r\n", nil, "expected '$', got '\r'"},
	{"*1\r\n\xff\r\n", nil, "expected '$', got '\xff'"},
}

func TestStreams(t *testing.T) {
	for _, s := range streams {
		want := outcome{commands: s.commands}
		if s.err != "" {
			want.err = s.err
		}
		for _, piece := range []int{1, 7, len(s.stream)} {
			require.Equal(t, want, feed((*Framer).Next, true, s.stream, piece), "%.60q", s.stream)
		}
	}
}

func TestLimitsBeforeLogin(t *testing.T) {
	for stream, want := range map[string]error{
		"*10\r\n$16384\r\n":                           nil,
		"*11\r\n" + strings.Repeat("$1\r\na\r\n", 11): ProtocolError("unauthenticated multibulk length"),
		"*1\r\n$16385\r\n":                            ProtocolError("unauthenticated bulk length"),
		"*1\r\n$536870913\r\n":                        ProtocolError("invalid bulk length"),
	} {
		require.Equal(t, want, feed((*Framer).Next, false, stream, len(stream)).err)
	}
}

func TestErrorIsJudgedAgain(t *testing.T) {
	f := Framer{BulkLenMax: math.MaxInt64}
	frame := AppendCommand(nil, [][]byte{{'a'}, make([]byte, 20_000)})
	_, _, err := f.Next(nil, frame)
	require.EqualError(t, err, "Protocol error: unauthenticated bulk length")
	f.Authenticated = true
	_, size, err := f.Next(nil, frame)
	require.NoError(t, err)
	require.Len(t, frame, size)

	_, _, err = f.Next(nil, []byte("*1\r\n$9223372036854775807\r\n"))
	require.Equal(t, ProtocolError("invalid bulk length"), err)
}

// Spoiling what has been checked shows that it is not checked twice.
func TestUnfinishedFrameIsResumed(t *testing.T) {
	f := Framer{BulkLenMax: 100, Authenticated: true}
	frame := AppendCommand(nil, slices.Repeat([][]byte{[]byte("arg")}, 200_000))
	input := slices.Clone(frame)
	for end := 16 << 10; end < len(input); end += 16 << 10 {
		_, size, err := f.Next(nil, input[:end])
		require.NoError(t, err)
		require.Zero(t, size)
		clear(input[1 : end-16])
	}
	args, _, err := f.Next(nil, frame)
	require.NoError(t, err)
	require.Len(t, args, 200_000)
}

func FuzzFramer(f *testing.F) {
	for _, s := range streams {
		if len(s.stream) < 1000 {
			f.Add(s.stream, true, uint8(2))
		}
	}
	f.Fuzz(func(t *testing.T, stream string, authenticated bool, piece uint8) {
		stream = stream[:min(len(stream), lineBytesMax)] // Beyond it, the pieces matter.
		want := feed((*Framer).nextGuarded, authenticated, stream, len(stream))
		require.Equal(t, want, feed((*Framer).Next, authenticated, stream, len(stream)))
		require.Equal(t, want, feed((*Framer).Next, authenticated, stream, 1+int(piece)))

		if args, size := SlicePlain(nil, []byte(stream)); size > 0 {
			require.Equal(t, stream[:size], string(AppendCommand(nil, args)))
			parsed, err := redcon.Parse([]byte(stream[:size]))
			require.NoError(t, err)
			require.Equal(t, args, parsed.Args)
		}
	})
}

func BenchmarkGet(b *testing.B) {
	pipeline := bytes.Repeat([]byte("*2\r\n$3\r\nGET\r\n$16\r\nkey:000000123456\r\n"), 64)
	for name, next := range map[string]nextFunc{"plain": (*Framer).Next, "guarded": (*Framer).nextGuarded} {
		b.Run(name, func(b *testing.B) {
			f := Framer{BulkLenMax: 512 << 20}
			args, input := make([][]byte, 0, 2), pipeline
			for range b.N {
				_, size, _ := next(&f, args, input)
				if input = input[size:]; len(input) == 0 {
					input = pipeline
				}
			}
		})
	}
}
