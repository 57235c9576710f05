//go:build interop

package interop

// These are the forms that the random workload of TestPairings seldom or never makes.

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/replication/compare"
	"github.com/kermes-db/kermes/tests/harness"
)

func startPair(t *testing.T, program string, primaryKind, replicaKind harness.Peer) (primary, replica *node) {
	primary, replica = startNode(t, primaryKind, program), startNode(t, replicaKind, program)
	replica.follow(t, primary)
	require.NoError(t, replica.catchUp(primary))
	return primary, replica
}

func requireReplicated(t *testing.T, primary, replica *node, lines ...string) {
	t.Helper()
	for _, line := range lines {
		primary.conn.Call(harness.Split(line)...)
		require.NoError(t, replica.holdsDataOf(primary), line)
	}
}

func TestValkeysOwnFormsAreApplied(t *testing.T) {
	t.Parallel()
	valkey, kermes := startPair(t, harness.BuildKermes(t, "invariants"), harness.Valkey, ownKind)
	requireReplicated(t, valkey, kermes,
		"SET k 1", "SET k 2 IFEQ 1 KEEPTTL", "DELIFEQ k 2", "MSETEX 2 a 1 b 2 NX EX 1000",
		"HSETEX h NX EX 1000 FIELDS 2 f 1 g 2", "HSETEX h XX KEEPTTL FIELDS 2 f 2 plain 3", "HINCRBY h f 1",
		"HEXPIRE h 500 XX LT FIELDS 2 f plain", "HEXPIRE h 2000 GT XX FIELDS 2 g plain",
		`FUNCTION LOAD "#!lua name=l\nserver.register_function{function_name='f', flags={'no-writes'}, callback=function() return server.call('ping') end}"`)
	assert.Equal(t, "PONG", kermes.conn.Do("FCALL", "f", "0").Text)
	valkey.conn.Call("RESTORE", "copy", "100000", valkey.conn.Call("DUMP", "h").Text)
	require.NoError(t, kermes.holdsDataOf(valkey))

	random := rand.New(rand.NewPCG(*seed, 0))
	point := func(spread float64) string {
		return fmt.Sprintf(" %f %f", 10+spread*(2*random.Float64()-1), 40+spread*(2*random.Float64()-1))
	}
	for i := range 500 {
		valkey.conn.Call(harness.Split(fmt.Sprint("GEOADD places", point(10), " m", i))...)
	}
	for i := range 60 {
		vertices := 3 + i%5
		line := fmt.Sprint("GEOSEARCHSTORE found places BYPOLYGON ", vertices)
		for range vertices {
			line += point(float64(2 + i/2))
		}
		requireReplicated(t, valkey, kermes, line+[]string{"", " COUNT 5", " DESC COUNT 9"}[i%3])
	}

	valkey.conn.Call("HPEXPIREAT", "h", "9000000000000000000", "FIELDS", "1", "f")
	require.NoError(t, kermes.catchUp(valkey))
	assert.Equal(t, "[281474976710655]", kermes.conn.Call("HPEXPIRETIME", "h", "FIELDS", "1", "f").String())
}

func TestWhatOnlyRedisLetsThroughIsApplied(t *testing.T) {
	t.Parallel()
	program := harness.BuildKermes(t, "invariants")
	redis, kermes := startPair(t, program, harness.Redis, ownKind)
	requireReplicated(t, redis, kermes, "RPUSH l a b a", "LSET l 4294967297 c")

	redis, kermes = startPair(t, program, harness.Redis70, ownKind)
	requireReplicated(t, redis, kermes, "RPUSH l a b a", "LREM l -9223372036854775808 a", "XADD x 5 f v", "XDEL x 5")
	redis.conn.Call("XSETID", "x", "3")
	redis.conn.Call("XADD", "x", "4", "f", "v")
	require.NoError(t, kermes.catchUp(redis))
	assert.Equal(t, "3-0", kermes.conn.Call("XINFO", "STREAM", "x").Field("max-deleted-entry-id").Text)
	assert.EqualValues(t, 1, kermes.conn.Call("XLEN", "x").Int)
	assert.Zero(t, kermes.counter("unexpected_error_replies"))
}

func TestNewFormsReachOlderReplicas(t *testing.T) {
	t.Parallel()
	program := harness.BuildKermes(t, "invariants")
	for _, kind := range []harness.Peer{harness.Redis, harness.Valkey, harness.Redis70} {
		kermes, replica := startPair(t, program, ownKind, kind)
		requireReplicated(t, kermes, replica,
			"SADD set a b", "XADD x 1 f v", "XADD x 2 f v", "XADD x 3 f v", "XADD x 4 f v", "XGROUP CREATE x g 0", "XREADGROUP GROUP g c STREAMS x >",
			"XACKDEL x g IDS 1 2", "XACK x g 3", "XTRIM x MAXLEN 0 ACKED", "XTRIM x MAXLEN 1 DELREF",
			"HSET h f 1 g 2", `FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)"`)
		if kind != harness.Redis70 {
			requireReplicated(t, kermes, replica, "HEXPIRE h 1000 FIELDS 1 f", "HINCRBYFLOAT h f 0.1")
		}
		for _, key := range []string{"set", "x", "h"} {
			kermes.conn.Call("RESTORE", key+"-copy", "100000", kermes.conn.Call("DUMP", key).Text)
		}
		libraries := kermes.conn.Call("FUNCTION", "DUMP").Text
		kermes.conn.Call("FUNCTION", "FLUSH")
		kermes.conn.Call("FUNCTION", "RESTORE", libraries)

		// The destination is each of the sources in turn, and none.
		for _, operation := range strings.Fields("DIFF DIFF1 ANDOR ONE") {
			for _, keys := range []string{"d a b", "a a b", "b a b", "a a a", "d a b c", "a a b c", "c a b c", "d absent b", "d a absent", "a absent absent"} {
				kermes.conn.Call("MSET", "a", "\x0f\x33", "b", "\x55\x0f\xf0", "c", "\x3c")
				requireReplicated(t, kermes, replica, "BITOP "+operation+" "+keys)
			}
		}
	}
}

func TestCompareWaitsForTheReplica(t *testing.T) {
	t.Parallel()
	primary, replica := startPair(t, harness.BuildKermes(t, "invariants"), harness.Redis70, ownKind)
	const longerThanAllLooks = 3 * time.Second
	time.AfterFunc(longerThanAllLooks, replica.relay.Sever())
	primary.conn.Call("SET", "k", "v")
	var output strings.Builder
	require.Zero(t, compare.Main([]string{primary.Addr(), replica.Addr()}, &output, &output), &output)
}
