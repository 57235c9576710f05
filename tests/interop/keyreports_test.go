//go:build interop

package interop

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func TestRedisCliFindsBigAndHotKeys(t *testing.T) {
	server := harness.StartKermes(t, harness.Poller, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0")
	conn := server.Connect(t)
	conn.Call("DEBUG", "POPULATE", "2000")
	conn.Call("SET", "long", strings.Repeat("v", 100_000))
	for _, line := range []string{"RPUSH list a b c", "HSET hash f v", "SADD set a b", "ZADD zset 1 a", "XADD stream * f v"} {
		conn.Call(harness.Split(line)...)
	}
	for range 50 {
		conn.Call("GET", "key:7")
	}
	cli, err := harness.Redis.Program("cli")
	require.NoError(t, err)
	for flag, lines := range map[string][]string{
		"--bigkeys": {`Sampled 2006 keys`, `Biggest string found "long" has 100000 bytes`, `list found "list" has 3 items`, `stream found "stream" has 1 entries`},
		"--memkeys": {`Sampled 2006 keys`, `Biggest string found "long" has 1\d{5} bytes`, `hash found "hash" has \d\d bytes`},
		"--hotkeys": {`Sampled 2006 keys`, `counter: 5\d\s+keyname: "key:7"`},
	} {
		output, err := exec.Command(cli, "-p", strconv.Itoa(server.Port), flag).CombinedOutput()
		require.NoError(t, err, "%s", output)
		for _, line := range lines {
			require.Regexp(t, line, string(output))
		}
	}
}
