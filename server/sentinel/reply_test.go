package sentinel

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
	protocol "github.com/kermes-db/kermes/replication/sentinel"
)

const everyKind = "*6\r\n+OK\r\n-ERR no\r\n:-3\r\n$4\r\na\r\nb\r\n$-1\r\n*-1\r\n"

func TestReadReply(t *testing.T) {
	reply, err := readReply(bufio.NewReader(iotest.OneByteReader(strings.NewReader(everyKind))))
	require.NoError(t, err)
	assert.Equal(t, []protocol.Reply{
		{Kind: resp.KindStatus, Text: "OK"}, {Kind: resp.KindError, Text: "ERR no"}, {Kind: resp.KindInt, Int: -3},
		{Kind: resp.KindBulk, Text: "a\r\nb"}, {Kind: resp.KindNull}, {Kind: resp.KindNull},
	}, reply.Elements)
}

func TestReadReplyRefuses(t *testing.T) {
	half := "$3000000\r\n" + strings.Repeat("x", 3_000_000) + "\r\n"
	for input, want := range map[string]error{
		"\n": errMalformed, "+OK\n": errMalformed, ":x\r\n": errMalformed, "%1\r\n": errMalformed, "$-2\r\n": errMalformed,
		"$1\r\nabc": errMalformed, "*1\r\n*0\r\n": errMalformed,
		"$9223372036854775807\r\n": errTooLarge, "*65\r\n": errTooLarge, "*2\r\n" + half + half: errTooLarge,
		"+" + strings.Repeat("x", 5000): bufio.ErrBufferFull, "$5\r\nab": io.EOF,
	} {
		_, err := readReply(bufio.NewReader(strings.NewReader(input)))
		assert.ErrorIs(t, err, want, "%.20q", input)
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(everyKind)
	f.Fuzz(func(t *testing.T, input string) {
		whole, wholeErr := readReply(bufio.NewReader(strings.NewReader(input)))
		pieces, piecesErr := readReply(bufio.NewReader(iotest.OneByteReader(strings.NewReader(input))))
		require.Equal(t, wholeErr, piecesErr)
		require.Equal(t, whole, pieces)
		require.LessOrEqual(t, len(whole.Elements), elementsMax)
	})
}
