package resp

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const testReplyBytesMax = 4096

func readReplyFrom(input string) (Reply, error) {
	return ReadReply(bufio.NewReaderSize(strings.NewReader(input), 32), testReplyBytesMax)
}

func TestReadReply(t *testing.T) {
	long := strings.Repeat("a\r\n", 100)
	reply, err := readReplyFrom("*6\r\n+OK\r\n-ERR no\r\n:-3\r\n$300\r\n" + long + "\r\n$-1\r\n*2\r\n*-1\r\n*0\r\n")
	require.NoError(t, err)
	require.Equal(t, Reply{Kind: KindArray, Elements: []Reply{
		{Kind: KindStatus, Text: "OK"}, {Kind: KindError, Text: "ERR no"}, {Kind: KindInt, Int: -3}, {Kind: KindBulk, Text: long},
		{Kind: KindNull}, {Kind: KindArray, Elements: []Reply{{Kind: KindNull}, {Kind: KindArray}}},
	}}, reply)

	for input, want := range map[string]error{
		"\n": ErrMalformedReply, "HTTP/1.1 400\r\n": ErrMalformedReply, "$-2\r\n": ErrMalformedReply, "$1\r\nabc": ErrMalformedReply,
		"$5000\r\n": ErrReplyTooLarge, "*100\r\n" + strings.Repeat(":1\r\n", 100): ErrReplyTooLarge,
		strings.Repeat("*1\r\n", 20): ErrReplyTooLarge, "$5\r\nab": io.ErrUnexpectedEOF,
	} {
		_, err := readReplyFrom(input)
		require.ErrorIs(t, err, want, "%q", input)
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add("*2\r\n$1\r\na\r\n*1\r\n:1\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		if reply, err := readReplyFrom(input); err == nil {
			require.LessOrEqual(t, len(reply.Text)+len(reply.Elements), min(len(input), testReplyBytesMax))
		}
	})
}
