package blackbox

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// purgedKeys is more than DELMATCH gets through in one turn.
const purgedKeys = 100_000

func stallPurge(t *testing.T, server *harness.Server, conn, caller harness.Conn) {
	t.Helper()
	conn.Call("DEBUG", "POPULATE", strconv.Itoa(purgedKeys))
	stallPurgeOf(t, server, conn, caller, "key:*")
}

// stallPurgeOf has caller start a DELMATCH that a pause stops halfway. It uses a
// blocked client, whose next command runs in the turn that wakes it.
func stallPurgeOf(t *testing.T, server *harness.Server, conn, caller harness.Conn, pattern string) {
	t.Helper()
	pauser := server.Connect(t)
	caller.Write("BLPOP go 0\r\nDELMATCH " + pattern + "\r\n")
	awaitInfo(t, conn, "blocked_clients", 1)
	pauser.Write("BLPOP go 0\r\nCLIENT PAUSE 1000000 WRITE\r\n")
	awaitInfo(t, conn, "blocked_clients", 2)
	conn.Call("RPUSH", "go", "1", "2")
	caller.Read()
	pauser.Read()
	pauser.Read()
	require.Equal(t, 1, infoInt(t, conn, "delmatch_in_progress"))
}

func TestDelMatchDeletesWhatMatches(t *testing.T) {
	server, conn := startOne(t, "--notify-keyspace-events Eg")
	callAll(conn, "MSET a:1 x a:2 x b:1 x", "HSET a:3 f v", `SET "" x`)
	effects, events := followEffects(t, server), server.Connect(t)
	events.Call("SUBSCRIBE", "__keyevent@0__:del")
	for line, want := range map[string]string{
		"DELMATCH * TYPE":           "ERR syntax error",
		"DELMATCH * COUNT 1":        "ERR syntax error",
		"DELMATCH * TYPE strnig":    "ERR unknown type name 'strnig'",
		"DELMATCH " + filler(1<<17): "ERR the pattern is longer than 64 KB",
	} {
		assert.Equal(t, want, do(conn, line).Text)
	}
	assert.EqualValues(t, 1, conn.Call("DELMATCH", "a:*", "type", "HASH").Int)
	assert.Equal(t, "a:3", events.Read().Items[2].Text)
	assert.EqualValues(t, 2, conn.Call("DELMATCH", "a:[0-9]").Int)
	assert.Zero(t, conn.Call("DELMATCH", "a:*").Int)
	assert.ElementsMatch(t, []string{"DEL a:1", "DEL a:2", "DEL a:3"}, effects())

	callAll(conn, "DEBUG SET-ACTIVE-EXPIRE 0", "SET expired x PX 1")
	time.Sleep(3 * time.Millisecond)
	assert.EqualValues(t, 2, conn.Call("DELMATCH", "*").Int)
	assert.Zero(t, conn.Call("DBSIZE").Int)
}

func TestDelMatchPropagatesEachDelete(t *testing.T) {
	server, conn := startOne(t, "")
	conn.Call("DEBUG", "POPULATE", "10000")
	effects := followEffects(t, server)
	assert.EqualValues(t, 1000, conn.Call("DELMATCH", "key:*7").Int)
	lines := effects()
	assert.Len(t, lines, 1000)
	assert.Contains(t, lines, "DEL key:9997")

	callAll(conn, "MULTI", "DELMATCH key:*8", `EVAL "return redis.call('delmatch', 'key:*9')" 0`, "DBSIZE")
	assert.Equal(t, "[1000, 1000, 7000]", conn.Call("EXEC").String())
	lines = effects()
	require.Len(t, lines, 2002)
	assert.Equal(t, []string{"MULTI", "EXEC"}, []string{lines[0], lines[2001]})
}

func TestDelMatchHoldsUpOnlyItsCallerAndWaitsOutAPause(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn, caller := server.Connect(t), server.Connect(t)
		stallPurge(t, server, conn, caller)
		caller.Send("DBSIZE")
		left := conn.Call("DBSIZE").Int
		assert.Zero(t, conn.Call("CLIENT", "UNBLOCK", fieldsOf(conn, caller)["id"]).Int)
		time.Sleep(20 * time.Millisecond)
		assert.Equal(t, left, conn.Call("DBSIZE").Int)
		conn.Call("CLIENT", "UNPAUSE")
		assert.EqualValues(t, purgedKeys, caller.Read().Int)
		assert.Equal(t, "0", caller.Read().String())
	})
}

func TestDelMatchOutlivesItsCaller(t *testing.T) {
	server, conn := startOne(t, "")
	caller := server.Connect(t)
	stallPurge(t, server, conn, caller)
	callAll(conn, "CLIENT KILL ID "+fieldsOf(conn, caller)["id"], "CLIENT UNPAUSE")
	awaitInfo(t, conn, "delmatch_in_progress", 0)
	assert.Zero(t, conn.Call("DBSIZE").Int)
}

func TestDelMatchMissesNoKeyAcrossAReload(t *testing.T) {
	server, conn := startOne(t, "")
	caller := server.Connect(t)
	stallPurge(t, server, conn, caller)
	callAll(conn, "DEBUG RELOAD", "CLIENT UNPAUSE")
	assert.EqualValues(t, purgedKeys, caller.Read().Int)
	assert.Zero(t, conn.Call("DBSIZE").Int)
}

func TestDelMatchFollowsItsKeysThroughASwap(t *testing.T) {
	server, conn := startOne(t, "")
	callAll(conn, "SELECT 1", "SET key:new x", "SELECT 0")
	caller := server.Connect(t)
	stallPurge(t, server, conn, caller)
	conn.Write("CLIENT UNPAUSE\r\nSWAPDB 0 1\r\n") // in one turn
	conn.Read()
	conn.Read()
	assert.EqualValues(t, purgedKeys, caller.Read().Int)
	assert.Equal(t, []string{"key:new"}, conn.Call("KEYS", "*").Strings())
	conn.Call("SELECT", "1")
	assert.Zero(t, conn.Call("DBSIZE").Int)
}

func TestDelMatchSlicesACostlyPattern(t *testing.T) {
	server, conn := startOne(t, "")
	callAll(conn, "DEBUG POPULATE 100", "LEASE.GET key:1007 1000000")
	caller := server.Connect(t)
	stallPurgeOf(t, server, conn, caller, "*["+strings.Repeat("7", 30_000)+"]")
	conn.Call("CLIENT", "UNPAUSE")
	assert.EqualValues(t, 10, caller.Read().Int)
	assert.Zero(t, infoInt(t, conn, "leases_active"))
}

func TestDelMatchesRunSideBySide(t *testing.T) {
	server, conn := startOne(t, "")
	conn.Call("DEBUG", "POPULATE", strconv.Itoa(purgedKeys))
	var callers []harness.Conn
	for digit := range 5 {
		callers = append(callers, server.Connect(t))
		callers[digit].Send("DELMATCH", "key:*"+strconv.Itoa(digit))
	}
	conn.Call("DEBUG", "POPULATE", strconv.Itoa(purgedKeys), "growth")
	for _, caller := range callers {
		assert.EqualValues(t, purgedKeys/10, caller.Read().Int)
	}
	assert.EqualValues(t, purgedKeys*3/2, conn.Call("DBSIZE").Int)
}

func TestDelMatchFollowsACLs(t *testing.T) {
	server, conn := startOne(t, "")
	callAll(conn, "MSET own:1 x read:1 x selected:1 x unselected:1 x other x",
		`ACL SETUSER app on nopass +@all ~own:* ~go ~key:* %R~read:* "(+delmatch %W~selected:*)" "(+del ~unselected:*)"`)
	app := server.Connect(t)
	app.Call("AUTH", "app", "")
	assert.EqualValues(t, 1, do(app, `EVAL "return redis.call('delmatch', 'o*')" 0`).Int)
	assert.EqualValues(t, 1, app.Call("DELMATCH", "*").Int)
	assert.ElementsMatch(t, []string{"read:1", "unselected:1", "other"}, conn.Call("KEYS", "*").Strings())

	stallPurge(t, server, conn, app)
	left := conn.Call("DBSIZE").Int
	callAll(conn, "ACL SETUSER app clearselectors -@dangerous", "CLIENT UNPAUSE")
	assert.Regexp(t, `^NOPERM .* stopped after `+strconv.FormatInt(purgedKeys+3-left, 10)+` keys`, app.Read().Text)
	assert.Equal(t, left, conn.Call("DBSIZE").Int)
}
