package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// fuzzedRights keep the fuzzer to commands that touch no file, socket or setting, and do not run for as long as they like.
const fuzzedRights = "+@all -@admin -@dangerous -@connection -@pubsub -@scripting -@transaction " +
	"+multi +exec +sort +sort_ro +keys +delmatch +insight +command"

// FuzzCommands covers the parsers of the commands' arguments. Its input is command lines, which run in a
// transaction so that none blocks. Each must get one reply, and what they leave must survive DUMP and RESTORE.
func FuzzCommands(f *testing.F) {
	addTranscripts(f)
	server := harness.StartKermes(f, harness.Poller, "--proto-max-bulk-len", "1mb", "--client-output-buffer-limit", "normal 4mb 0 0")
	admin := server.Connect(f)
	admin.Call(harness.Split("ACL SETUSER fuzzer on nopass ~* " + fuzzedRights)...)
	var client *harness.Client
	f.Fuzz(func(t *testing.T, lines string) {
		if client == nil {
			var err error
			client, err = server.Dial()
			require.NoError(t, err)
			_, err = client.Call("AUTH", "fuzzer", "any")
			require.NoError(t, err)
		}
		_, err := admin.Client.Call("FLUSHALL")
		require.NoError(t, err)
		for line := range strings.Lines(lines) {
			args := harness.Split(line)
			// No rights can forbid these, and they would end the transaction or the user's limits.
			if len(args) == 0 || slices.Contains(strings.Fields("multi exec auth hello reset quit post host:"), strings.ToLower(args[0])) {
				continue
			}
			replies, err := client.Pipeline([]string{"MULTI"}, args, []string{"EXEC"})
			if harness.IsClosed(err) {
				require.Contains(t, server.Log(), "output buffer limits")
				client.Close()
				client = nil
				return
			}
			require.NoError(t, err)
			require.Equal(t, "OK", replies[0].Text)
			require.True(t, len(replies[2].Items) == 1 || strings.HasPrefix(replies[2].Text, "EXECABORT"), "%s: %s", line, replies[2])
		}
		reply, err := admin.Client.Call("EVAL", restoreAll, "0")
		require.NoError(t, err)
		require.True(t, reply.IsNull(), "key %s", reply)
	})
}

const restoreAll = `for _, key in ipairs(redis.call('KEYS', '*')) do
	local kind, payload = redis.call('TYPE', key).ok, redis.call('DUMP', key)
	redis.call('RESTORE', key, 0, payload, 'REPLACE')
	if kind ~= 'hash' and redis.call('TYPE', key).ok ~= kind then return key end -- A hash's fields may have expired.
end`

// addTranscripts seeds the fuzzer with the start of each case.
func addTranscripts(f *testing.F) {
	const linesMax, lineBytesMax = 10, 200
	files, err := Load("testdata")
	require.NoError(f, err)
	for _, file := range files {
		for _, c := range file.Cases {
			var seed strings.Builder
			for _, st := range c.steps[:min(len(c.steps), linesMax)] {
				if line := harness.Quote(st.command); len(line) <= lineBytesMax {
					seed.WriteString(line + "\n")
				}
			}
			f.Add(seed.String())
		}
	}
}
