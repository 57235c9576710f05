//go:build interop

package interop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

func TestEqualDataSeesEveryKindOfDifference(t *testing.T) {
	a, b := harness.StartPeer(t, harness.Redis), harness.StartPeer(t, harness.Redis)
	connA, connB := a.Connect(t), b.Connect(t)
	connA.Call("SELECT", "15")
	connB.Call("SELECT", "15")
	for _, change := range []string{
		"SET s a", "APPEND s b", "PEXPIREAT s 4000000000000", "EXPIRE s 1000",
		"RPUSH l a b", "LSET l 1 c", "SADD set a", "SADD set b", "ZADD z 1 a", "ZADD z 2 a",
		"HSET h f 1 g 2", "HSET h g 3", "HPEXPIREAT h 4000000000000 FIELDS 1 g",
		"XADD x 1-1 f v", "XSETID x 5-0", "XGROUP CREATE x g 0", "XGROUP CREATECONSUMER x g c",
		"XREADGROUP GROUP g c STREAMS x >", "XCLAIM x g c 0 1-1 RETRYCOUNT 2", "XCLAIM x g c 0 1-1 JUSTID TIME 5", "XACK x g 1-1",
		`FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)"`,
		`FUNCTION LOAD REPLACE "#!lua name=l\nredis.register_function('f', function() return 1 end)"`,
	} {
		connA.Call(harness.Split(change)...)
		require.Error(t, equal.Data(a, b, time.Minute), change)
		connB.Call(harness.Split(change)...)
		require.NoError(t, equal.Data(a, b, time.Minute), change)
	}
}
