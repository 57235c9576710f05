package harness

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func clientReading(wire string) *Client { return &Client{in: bufio.NewReader(strings.NewReader(wire))} }

func TestReadKeepsEveryWireType(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	for wire, want := range map[string]string{
		"+" + long + "\r\n":           `{"status": "` + long + `"}`,
		"-ERR no\r\n":                 `{"error": "ERR no"}`,
		"$4\r\n\xff\r\n\"\r\n":        `"\u00ff\r\n\""`,
		"*3\r\n$-1\r\n*-1\r\n_\r\n":   `[{"nil": "bulk"}, {"nil": "array"}, null]`,
		"%1\r\n:-7\r\n~1\r\n,1.5\r\n": `{"map": [[-7, {"set": [{"double": "1.5"}]}]]}`,
		">2\r\n#t\r\n=5\r\ntxt:a\r\n": `{"push": [{"bool": "t"}, {"verbatim": "txt:a"}]}`,
	} {
		reply, err := clientReading(wire).Read()
		require.NoError(t, err)
		require.Equal(t, want, reply.String())
	}
}

func TestReadRejectsMalformedReplies(t *testing.T) {
	for _, wire := range []string{"", "\r\n", "+OK\n", "?1\r\n", ":x\r\n", "$1\r\nab\r\n", "*-2\r\n", "*2\r\n:1\r\n", "$99999999999\r\n"} {
		_, err := clientReading(wire).Read()
		require.Error(t, err, "%q", wire)
	}
}

func TestSplitFollowsRedisCli(t *testing.T) {
	require.Equal(t, []string{"SET", "a b\n\x00\"", "it's", ""}, Split(`SET "a b\n\x00\"" 'it\'s' ""`))
}

func FuzzQuoteThenSplit(f *testing.F) {
	f.Add("plain", "")
	f.Add("a 'b' \"c\"", "\\x41\xff\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		require.Equal(t, []string{a, b}, Split(Quote([]string{a, b})))
	})
}
