//go:build interop

package apps

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func testCLI(t *testing.T, program string) {
	s := harness.StartProgram(t, program)
	cli := func(args ...string) *exec.Cmd {
		return command(t, redisProgram(t, "cli"), append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(s.Port)}, args...)...)
	}

	var load []byte
	var evenKeys []string
	for i := range 20_000 {
		key := fmt.Sprintf("%s:%d", []string{"even", "odd"}[i%2], i)
		load = harness.AppendCommand(load, "SET", key, "v")
		if i%2 == 0 {
			evenKeys = append(evenKeys, key)
		}
	}
	pipe := cli("--pipe")
	pipe.Stdin = bytes.NewReader(append(load, "RPUSH queue a b c\r\n"...))
	require.Contains(t, run(t, pipe), "errors: 0, replies: 20001")

	scanned := strings.Fields(run(t, cli("--scan", "--pattern", "even:*")))
	assert.Equal(t, slices.Sorted(slices.Values(evenKeys)), slices.Compact(slices.Sorted(slices.Values(scanned))))

	assert.Regexp(t, `Biggest +list found "queue" has 3 items`, run(t, cli("--bigkeys")))
	assert.Regexp(t, `Biggest +list found "queue" has [1-9]\d* bytes`, run(t, cli("--memkeys")))

	script := filepath.Join(t.TempDir(), "push.lua")
	require.NoError(t, os.WriteFile(script, []byte("return {redis.call('RPUSH', KEYS[1], unpack(ARGV)), #KEYS}"), 0o600))
	assert.Equal(t, "5\n1\n", run(t, cli("--eval", script, "queue", ",", "d", "e")))

	// The least, greatest and mean time, then the number of samples.
	assert.Regexp(t, `^[\d.]+ [\d.]+ [\d.]+ [1-9]\d*\n$`, run(t, cli("--latency", "--raw", "-i", "0.2")))

	run(t, cli("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() end)"))
	for flag, keys := range map[string]int{"--rdb": 20001, "--functions-rdb": 0} {
		dir := t.TempDir()
		run(t, cli(flag, filepath.Join(dir, "dump.rdb")))
		loaded := harness.StartPeer(t, harness.Redis, "--dir", dir).Connect(t)
		assert.EqualValues(t, keys, loaded.Call("DBSIZE").Int)
		assert.Len(t, loaded.Call("FUNCTION", "LIST").Items, 1)
	}

	replica := cli("--replica")
	stream, err := replica.StdoutPipe()
	require.NoError(t, err)
	start(t, replica)
	require.NoError(t, s.AwaitInfo("repl_backlog_active", "1"))
	run(t, cli("SET", "even:0", "new"))
	effects := bufio.NewScanner(stream)
	for effects.Scan() && effects.Text() != `"SET","even:0","new"` {
		continue
	}
	require.Equal(t, `"SET","even:0","new"`, effects.Text())

	stat := cli("--stat", "-i", "0.01")
	output, err := stat.StdoutPipe()
	require.NoError(t, err)
	start(t, stat)
	lines := bufio.NewScanner(output)
	for range 3 { // Two lines of headings come first.
		require.True(t, lines.Scan())
	}
	// Keys, memory, clients, blocked clients, requests and connections. A missing INFO field shows as a negative number.
	assert.Regexp(t, `^20001 +[\d.]+[KM] +[1-9]\d* +0 +\d{5,} \(\+0\) +[1-9]\d* *$`, lines.Text())
}
