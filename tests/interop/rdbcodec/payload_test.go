//go:build interop

// Package rdbcodec_test checks the RDB primitives against real servers.
package rdbcodec_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/tests/harness"
)

func TestStringsGoBothWays(t *testing.T) {
	texts := []string{"", "-0", "007", strconv.FormatInt(math.MinInt64, 10)}
	for shift := range 34 {
		texts = append(texts, strconv.Itoa(1<<shift), strconv.Itoa(1<<shift-1), strconv.Itoa(-1<<shift), strconv.Itoa(-1<<shift-1))
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		text, alphabet := make([]byte, 16+random.IntN(1<<random.IntN(20))), 1<<random.IntN(9)
		for i := range text {
			text[i] = byte(random.IntN(alphabet))
		}
		texts = append(texts, string(text))
	}

	for _, peer := range []harness.Peer{harness.Redis, harness.Valkey} {
		t.Run(string(peer), func(t *testing.T) {
			conn := harness.StartPeer(t, peer).Connect(t)
			var w rdbcodec.Writer
			var compressor rdbcodec.Compressor
			for i, text := range texts {
				w.Reset()
				w.Begin(rdbcodec.TypeString)
				w.String([]byte(text))
				conn.Call("RESTORE", "key", "0", string(rdbcodec.Seal(compressor.Append(nil, w.Chunk()), w.Needed())), "REPLACE")
				require.True(t, text == conn.Call("GET", "key").Text, i)

				body, format, err := rdbcodec.Open([]byte(conn.Call("DUMP", "key").Text))
				require.NoError(t, err)
				require.Equal(t, peer == harness.Valkey, format.Valkey())
				r := rdbcodec.NewReader(body, format)
				require.Equal(t, rdbcodec.TypeString, rdbcodec.Code(r.Byte()))
				require.True(t, text == string(r.String()), i)
				require.NoError(t, r.Err())
				require.Empty(t, r.Buffered())
			}
		})
	}
}
