//go:build interop && linux

package soak

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/differential"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

var (
	duration = flag.Duration("duration", 0, "how long to go on; there is always one round of each kind")
	seed     = flag.Uint64("seed", 1, "for the commands and the faults")
	rate     = flag.Int("rate", 1000, "the most moves a second; the cache gets up to twice as many commands")
)

const (
	movesPerRound      = 3000
	movesPerShortRound = 600
)

// soak has three servers. The anchor is a primary from start to end, so that neither a restart nor a full sync
// can hide a leak in it. The second lives as long, on the other transport, and changes its role. The mortal is killed.
type soak struct {
	*rand.Rand
	t                      *testing.T
	anchor, second, mortal *node
	workload               *differential.Workload
	moves                  int // in a round
	maxmemory              string
	rounds, kills          int
	cacheCommands          int
}

func TestSoak(t *testing.T) {
	program := harness.BuildKermes(t)
	s := &soak{Rand: rand.New(rand.NewPCG(*seed, 0)), t: t, moves: movesPerRound, maxmemory: "12mb"}
	if *duration == 0 {
		s.moves, s.maxmemory = movesPerShortRound, "4mb"
	}
	s.anchor = startNode(t, "anchor", program, harness.Poller)
	s.second = startNode(t, "second", program, harness.Goroutines)
	s.mortal = startNode(t, "mortal", program, harness.Poller)
	redis := harness.StartPeer(t, harness.Redis)
	var err error
	s.workload, err = differential.NewWorkload(redis, s.anchor.Server)
	require.NoError(t, err)
	s.workload.Omit = func(words []string) bool {
		// The cache must last. Under other thresholds for encodings, the same data takes more or less memory after a full sync.
		return words[0] == "FLUSHALL" || words[0] == "CONFIG"
	}
	empty := s.anchor.figure("allocator_allocated")
	s.fillCache()

	kinds := []func(){s.killReplica, s.killBusyPrimary, s.killReplica, s.promoteSecond, s.killReplica, s.killRestingPrimary}
	var anchorUse, secondUse usage
	for end := time.Now().Add(*duration); s.rounds == 0 || time.Now().Before(end); {
		for _, round := range kinds {
			round()
			if s.rounds++; s.rounds%2 == 1 { // The anchor has led, so the roles are the same in each sample.
				anchorUse.sample(s.anchor)
				secondUse.sample(s.second)
			}
		}
	}
	s.lead(s.anchor, s.second, s.mortal)
	digest := s.agree(s.anchor, s.second, s.mortal)
	require.NoError(t, equal.Replica(s.anchor.Server, s.second.Server))
	require.NoError(t, equal.Replica(s.anchor.Server, s.mortal.Server))
	t.Logf("%d rounds, %d random and %d cache commands, %d kills; all three end with digest %s",
		s.rounds, s.workload.Sent, s.cacheCommands, s.kills, digest)

	for _, field := range []string{"evicted_keys", "expired_keys", "leases_filled", "aof_rewrites", "rdb_saves", "sync_full", "sync_partial_ok"} {
		t.Logf("anchor %s: %d", field, s.anchor.figure(field))
		assert.Positive(t, s.anchor.figure(field), field)
	}
	anchorUse.assertFlat(t, s.anchor)
	secondUse.assertFlat(t, s.second)
	s.anchor.call("FLUSHALL")
	s.anchor.await("has freed all its data", func() bool { return s.anchor.figure("allocator_allocated") <= empty })
}

// fillCache writes at full speed until the anchor evicts.
func (s *soak) fillCache() {
	s.anchor.call("CONFIG", "SET", "maxmemory", s.maxmemory, "maxmemory-policy", "allkeys-lru")
	c := newCache(s.t, s.anchor, s.Uint64())
	defer c.client.Close()
	for s.anchor.figure("evicted_keys") == 0 {
		require.NoError(s.t, c.sendBatch(1000))
	}
}

func (s *soak) killReplica() {
	s.lead(s.anchor, s.second, s.mortal)
	s.load(s.anchor, func() error {
		s.kill("--replicaof", "127.0.0.1", strconv.Itoa(s.anchor.Port))
		return nil
	})
	s.agree(s.anchor, s.second, s.mortal)
}

func (s *soak) promoteSecond() {
	s.lead(s.second, s.mortal)
	s.load(s.second, func() error {
		s.kill("--replicaof", "127.0.0.1", strconv.Itoa(s.second.Port))
		return nil
	})
	s.agree(s.second, s.mortal)
}

var errPrimaryKilled = errors.New("the primary was killed")

// killBusyPrimary shows that a replica does not go on with a history that its primary has partly lost.
func (s *soak) killBusyPrimary() {
	s.lead(s.mortal, s.second)
	s.load(s.mortal, func() error {
		s.kill()
		return errPrimaryKilled
	})
	s.agree(s.mortal, s.second)
}

// killRestingPrimary shows that the log restores all the data, also with a rewrite under way.
func (s *soak) killRestingPrimary() {
	s.lead(s.mortal, s.second)
	s.load(s.mortal, func() error { return nil })
	before := s.agree(s.mortal, s.second)
	s.mortal.await("has a log again after its full sync", func() bool {
		return s.mortal.figure("aof_rewrite_in_progress")+s.mortal.figure("aof_rewrite_scheduled") == 0
	})
	s.mortal.call("BGREWRITEAOF")
	time.Sleep(time.Duration(s.IntN(50)) * time.Millisecond)
	s.kill()
	assert.Equal(s.t, before, s.agree(s.mortal, s.second), "round %d: the digest after a restart", s.rounds)
}

func (s *soak) kill(args ...string) {
	s.kills++
	s.mortal.restart(append(args, "--io-threads", s.pick("1", "2"), "--appendfsync", s.pick("always", "everysec", "no"))...)
}

func (s *soak) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s *soak) lead(primary *node, replicas ...*node) {
	primary.call("REPLICAOF", "NO", "ONE")
	primary.call("CONFIG", "SET", "repl-diskless-sync", s.pick("yes", "no"), "aof-use-rdb-preamble", s.pick("yes", "no"))
	for _, replica := range replicas {
		replica.call("REPLICAOF", "127.0.0.1", strconv.Itoa(primary.Port))
	}
	for _, replica := range replicas {
		replica.catchUp(primary)
	}
}

// load plays a round on the primary, with the fault at a random move.
func (s *soak) load(primary *node, fault func() error) {
	primary.call("CONFIG", "SET", "maxmemory", s.maxmemory,
		"maxmemory-policy", s.pick("allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-ttl"))
	primary.call("EVAL", "for db = 0, ARGV[1] - 1 do redis.call('SELECT', db) redis.call('FLUSHDB') end", "0", cacheDB)
	stopCache := newCache(s.t, primary, s.Uint64()).run(2 * *rate)
	pace := time.NewTicker(movesPerPause * time.Second / time.Duration(*rate))
	defer pace.Stop()
	move, faultAt := 0, 1+s.IntN(s.moves)
	between := func() error {
		if move++; move%movesPerPause == 0 {
			<-pace.C
		}
		if move%(s.moves/4) == 0 {
			s.disturb(primary, move/(s.moves/4))
		}
		if move == faultAt {
			return fault()
		}
		return nil
	}
	err := s.workload.Round(primary.Server, *seed<<32+uint64(s.rounds), s.moves, between, func() error { return nil })
	sent, cacheErr := stopCache()
	s.cacheCommands += sent
	if errors.Is(err, errPrimaryKilled) && (cacheErr == nil || harness.IsClosed(cacheErr)) {
		return
	}
	require.NoError(s.t, errors.Join(err, cacheErr), "round %d\n%s", s.rounds, primary.logEnd())
}

const (
	movesPerPause = 20
	tick          = 100 * time.Millisecond
)

// disturb starts one kind of background work in each quarter of a round. A refusal means that some is under way.
func (s *soak) disturb(primary *node, quarter int) {
	commands := []string{"DELMATCH nothing:*", "BGREWRITEAOF", "CLIENT KILL TYPE replica", "BGSAVE SCHEDULE"}
	client, err := primary.Dial()
	require.NoError(s.t, err)
	defer client.Close()
	_, err = client.Pipeline([]string{"SELECT", cacheDB}, harness.Split(commands[quarter%len(commands)]))
	require.NoError(s.t, err)
}

// unsignZeros hides a difference that Redis has too: a score of -0 keeps its sign in a skiplist and not in a
// listpack, and the encoding of a sorted set may change in a reload or a full sync.
const unsignZeros = `for db = 0, ARGV[1] - 1 do
	redis.call('SELECT', db)
	for _, key in ipairs(redis.call('SCAN', 0, 'TYPE', 'zset', 'COUNT', 1000000)[2]) do
		for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, 0, 0)) do redis.call('ZADD', key, 'XX', 1, member, 0, member) end
	end
end`

// agree waits until the replicas have all that the primary wrote, and returns the digest that all must then have.
func (s *soak) agree(primary *node, replicas ...*node) (digest string) {
	primary.call("CONFIG", "SET", "maxmemory", "0") // The checks' own buffers must not evict.
	primary.call("EVAL", unsignZeros, "0", cacheDB)
	time.Sleep(shortTTLMax)
	// Two ticks of active expiry that find nothing show that it is over.
	for expired := -1; expired != primary.expired(); time.Sleep(2 * tick) {
		expired = primary.expired()
	}
	for _, replica := range replicas {
		// A digest includes what has expired. That differs until the primary has deleted it and said so.
		var err error
		for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(shortTTLMax) {
			replica.catchUp(primary)
			if digest = primary.call("DEBUG", "DIGEST").Text; digest == replica.call("DEBUG", "DIGEST").Text {
				err = equal.Streams(primary.Server, replica.Server, 0, "seen-time", "active-time", "iids-duplicates", "radix-tree-keys")
			} else {
				err = errors.Join(fmt.Errorf("the digests differ:\n%s%s", primary.call("INFO", "keyspace").Text, replica.call("INFO", "keyspace").Text),
					equal.Values(primary.Server, replica.Server))
			}
			if err == nil {
				break
			}
		}
		assert.NoError(s.t, err, "round %d: %s against its replica %s\n%s", s.rounds, primary.name, replica.name, replica.logEnd())
		require.Zero(s.t, replica.figure("unexpected_error_replies"), replica.logEnd())
	}
	return digest
}
