package compare

import (
	"bufio"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
)

func FuzzParseURL(f *testing.F) {
	f.Add("rediss://ann:", "@[::1]:7000/")
	f.Add("", "@host")
	f.Add("unix://", "@/run/s")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "Zq7-secret-Zq7"
		text := before + password + after
		if strings.Contains(text, "?") {
			t.Skip("its options would name files to read")
		}
		s, err := ParseURL(text)
		if err != nil {
			require.NotContains(t, err.Error(), password)
		} else if s.Network == "tcp" {
			_, port, err := net.SplitHostPort(s.Address)
			require.True(t, err != nil || port != "")
		}
	})
}

func FuzzRepliesOfAnyShape(f *testing.F) {
	f.Add("*3\r\n$1\r\na\r\n:1\r\n*1\r\n-\x1b\r\n*1\r\n$1\r\na\r\n", "a")
	f.Fuzz(func(t *testing.T, wire, name string) {
		var page both[resp.Reply]
		in := bufio.NewReader(strings.NewReader(wire))
		for side := range page {
			page[side], _ = resp.ReadReply(in, int64(len(wire)))
		}
		require.LessOrEqual(t, len(field(page[0], name)), 1)
		require.NotContains(t, describe(page[:]...), "\n")
		for width := 1; width <= 3; width++ {
			require.Len(t, texts(page[0].Elements, width), len(page[0].Elements)/width)
			differs := false
			for _, row := range rows(page, width) {
				differs = differs || same(row[0], row[1], "a row") != nil
			}
			require.Equal(t, same(page[0].Elements, page[1].Elements, "the page") != nil, differs)
		}
	})
}
