package crash

import (
	"flag"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

var (
	kills = flag.Int("kills", 30, "how many times TestKill kills a busy server")
	seed  = flag.Uint64("seed", 1, "for the random moments and commands")
)

// ballastKeys make a snapshot last long enough to be interrupted.
const ballastKeys = 20_000

func TestKill(t *testing.T) {
	program, dir, random := harness.BuildKermes(t), t.TempDir(), rand.New(rand.NewPCG(*seed, 0))
	ledgers := []*ledger{{db: 1}, {db: 2}, {db: 3}}
	var inSave, inRewrite, inStart int
	var inBlockingSave bool
	for round := 0; round <= *kills; round++ {
		if random.IntN(4) == 0 && killWhileStarting(t, program, dir, time.Duration(random.IntN(15_000))*time.Microsecond) {
			inStart++
		}
		server, err := harness.Launch(program, harness.DefaultPersistence, "--dir", dir, "--auto-aof-rewrite-min-size", "0",
			"--appendfsync", pick(random, "always", "everysec", "no"), "--io-threads", pick(random, "1", "2"),
			"--aof-use-rdb-preamble", pick(random, "yes", "yes", "no"), "--aof-timestamp-enabled", pick(random, "yes", "no"))
		require.NoError(t, err, "round %d", round)
		conn := server.Connect(t)
		if round == 0 {
			conn.Call("EVAL", "for i = 1, ARGV[1] do redis.call('SET', 'ballast:' .. i, i) end", "0", strconv.Itoa(ballastKeys))
		}
		require.EqualValues(t, ballastKeys, conn.Call("DBSIZE").Int)
		for _, l := range ledgers {
			l.audit(t, conn)
		}
		conn.Client.Close()
		// SAVE includes its turn's writes before the log has them, and a dump that is ahead of the log replaces it.
		if !inBlockingSave {
			require.NotContains(t, server.Log(), "set aside")
		}
		if round < *kills {
			inBlockingSave = killUnderLoad(t, server, ledgers, random)
		}
		require.NoError(t, server.Close())

		log := server.Log()
		inSave += strings.Count(log, "saving started") - strings.Count(log, "saving terminated")
		inRewrite += strings.Count(log, "rewriting started") - strings.Count(log, "rewrite finished")
	}
	t.Logf("%d kills under load, %d of them in a background save and %d in a rewrite; %d more while starting; %d steps",
		*kills, inSave, inRewrite, inStart, ledgers[0].acknowledged.Load()+ledgers[1].acknowledged.Load()+ledgers[2].acknowledged.Load())
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func killWhileStarting(t *testing.T, program, dir string, after time.Duration) (interrupted bool) {
	var log strings.Builder
	cmd := exec.Command(program, "--dir", dir, "--port", "0", "--unixsocket", filepath.Join(dir, "s"))
	cmd.Stdout = &log
	require.NoError(t, cmd.Start())
	time.Sleep(after)
	require.NoError(t, cmd.Process.Kill())
	require.ErrorContains(t, cmd.Wait(), "killed", log.String())
	return !strings.Contains(log.String(), "Ready to accept")
}

func killUnderLoad(t *testing.T, server *harness.Server, ledgers []*ledger, random *rand.Rand) (inBlockingSave bool) {
	var clients sync.WaitGroup
	repeat := func(work func(*harness.Client, *rand.Rand) error) {
		client, err := server.Dial()
		require.NoError(t, err)
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		clients.Go(func() {
			defer client.Close()
			for err == nil {
				err = work(client, own)
			}
			assert.True(t, harness.IsClosed(err), "%v", err)
		})
	}
	for _, l := range ledgers {
		repeat(func(c *harness.Client, own *rand.Rand) error { return l.advance(c, 1+own.Int64N(8)) })
	}
	repeat(func(c *harness.Client, own *rand.Rand) error {
		time.Sleep(time.Duration(own.IntN(15_000)) * time.Microsecond)
		command := pick(own, "BGSAVE", "BGREWRITEAOF", "BGREWRITEAOF", "SAVE")
		_, err := c.Do(command) // One may be under way already.
		inBlockingSave = command == "SAVE"
		return err
	})
	time.Sleep(time.Duration(random.IntN(80_000)) * time.Microsecond)
	require.NoError(t, server.Process.Kill())
	clients.Wait()
	return inBlockingSave
}
