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
	const failuresMax = 8
	first, count := countFromEnvironment(t, "LUA_SEED", 1), countFromEnvironment(t, "LUA_PROGRAMS", 3000)
	redis := harness.StartPeer(t, harness.Redis).Connect(t)
	kermes := harness.StartProgram(t, harness.BuildKermes(t)).Connect(t)
	failures, finished, lines := 0, uint64(0), 0
	for seed := first; seed < first+count && failures < failuresMax; seed++ {
		program := programs.Generate(seed)
		redis.Send("EVAL", program, "0")
		got, err := kermes.Client.Do("EVAL", program, "0")
		require.NoError(t, err, "seed %d", seed)
		want := redis.Read()
		if want.Kind == harness.Array {
			finished, lines = finished+1, lines+len(want.Items)
		}
		if got.Equal(want) {
			continue
		}
		for i := range min(len(got.Items), len(want.Items)) {
			if !got.Items[i].Equal(want.Items[i]) {
				got, want = got.Items[i], want.Items[i]
				break
			}
		}
		if failures++; count == 1 {
			t.Log(program)
		}
		t.Errorf("LUA_SEED=%d LUA_PROGRAMS=1 shows the program\nRedis:  %v\nKermes: %v", seed, want, got)
	}
	t.Logf("%d of %d programs ran to their end, and logged %d lines", finished, count, lines)
	require.GreaterOrEqual(t, finished, count*4/5, "too many programs end early to say much")
}
