//go:build interop

package interop

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
	"github.com/kermes-db/kermes/tests/programs"
)

func countFromEnvironment(t *testing.T, name string, preset uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return preset
	}
	count, err := strconv.ParseUint(text, 10, 64)
	require.NoError(t, err, name)
	return count
}

func TestRandomLuaPrograms(t *testing.T) {
	const batchSize, failuresMax = 100, 10
	first, count := countFromEnvironment(t, "LUA_SEED", 1), countFromEnvironment(t, "LUA_PROGRAMS", 3000)
	redis := harness.StartPeer(t, harness.Redis).Connect(t)
	kermes := harness.StartProgram(t, harness.BuildKermes(t)).Connect(t)
	redis.Client.Timeout, kermes.Client.Timeout = 10*harness.Patience, 10*harness.Patience
	finished, lines, failures := uint64(0), 0, 0
	for start := first; start < first+count && failures < failuresMax; start += batchSize {
		end := min(start+batchSize, first+count)
		for seed := start; seed < end; seed++ {
			program := programs.Generate(seed)
			if count == 1 {
				t.Log(program)
			}
			redis.Client.Queue("EVAL", program, "0")
			kermes.Client.Queue("EVAL", program, "0")
		}
		require.NoError(t, kermes.Client.Flush())
		for seed := start; seed < end; seed++ {
			want, got := redis.Read(), kermes.Read()
			if want.Kind == harness.Array {
				finished, lines = finished+1, lines+len(want.Items)
			}
			if !got.Equal(want) {
				failures++
				want, got = firstDifference(want, got)
				t.Errorf("LUA_SEED=%d LUA_PROGRAMS=1 shows the program\nRedis:  %v\nKermes: %v", seed, want, got)
			}
		}
	}
	t.Logf("%d of %d programs ran to their end, and logged %d lines", finished, count, lines)
	if !t.Failed() {
		require.GreaterOrEqual(t, finished, count*4/5, "too many programs end early to say much")
	}
}

func firstDifference(a, b harness.Reply) (harness.Reply, harness.Reply) {
	for i := range min(len(a.Items), len(b.Items)) {
		if !a.Items[i].Equal(b.Items[i]) {
			return a.Items[i], b.Items[i]
		}
	}
	return a, b
}
