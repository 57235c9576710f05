package blackbox

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kermes-db/kermes/tests/harness"
)

// withLapsed runs test with a log, a key k and a field f of h that have expired unnoticed.
func withLapsed(t *testing.T, test func(t *testing.T, conn harness.Conn)) {
	onEachServer(t, "--appendonly yes --enable-debug-command yes", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Call("DEBUG", "SET-ACTIVE-EXPIRE", "0")
		conn.Call("SET", "k", "old", "PX", "1")
		conn.Call("HSET", "h", "f", "5", "other", "1")
		conn.Call("HPEXPIRE", "h", "1", "FIELDS", "1", "f")
		conn.Call("DEBUG", "SLEEP", "0.005")
		test(t, conn)
	})
}

func TestAScriptCannotKeepAnExpiryOutOfTheLog(t *testing.T) {
	withLapsed(t, func(t *testing.T, conn harness.Conn) {
		conn.Call("EVAL", "redis.set_repl(redis.REPL_NONE) redis.call('get', 'k') redis.call('hget', 'h', 'f')", "0")
		conn.Call("RPUSH", "k", "new")
		conn.Call("HINCRBY", "h", "f", "1")
		conn.Call("DEBUG", "LOADAOF")
		assert.Equal(t, []string{"new"}, conn.Call("LRANGE", "k", "0", "-1").Strings())
		assert.Equal(t, "1", conn.Call("HGET", "h", "f").Text)
	})
}

func TestAReplayedSortMissesAnExpiredField(t *testing.T) {
	withLapsed(t, func(t *testing.T, conn harness.Conn) {
		conn.Call("RPUSH", "names", "h")
		conn.Call("SORT", "names", "BY", "nosort", "GET", "*->f", "STORE", "result")
		conn.Call("DEBUG", "LOADAOF")
		assert.Equal(t, []string{""}, conn.Call("LRANGE", "result", "0", "-1").Strings())
	})
}
