package blackbox

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func idOf(conn harness.Conn) string { return strconv.FormatInt(conn.Call("CLIENT", "ID").Int, 10) }

func TestClientListTellsEachClientsState(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		observer := server.Connect(t)
		for commands, want := range map[string]string{
			"PING": "flags=N db=0 multi=-1 cmd=ping redir=-1 resp=2 user=default tot-net-in=14 tot-net-out=7 tot-cmds=1",
			"HELLO 3 SETNAME n; SELECT 2; CLIENT SETINFO lib-name l; CLIENT SETINFO lib-ver 1": "name=n db=2 resp=3 lib-name=l lib-ver=1 cmd=client|setinfo",
			"WATCH a b; SET a 1; MULTI; GET a":                                                 "flags=xd multi=1 watch=2",
			"SUBSCRIBE a; PSUBSCRIBE b; PSUBSCRIBE c":                                          "flags=P sub=1 psub=2 ssub=0",
			"CLIENT TRACKING on BCAST PREFIX elsewhere":                                        "flags=tB redir=0",
		} {
			conn := server.Connect(t)
			for line := range strings.SplitSeq(commands, ";") {
				conn.Call(strings.Fields(line)...)
			}
			fields := fieldsOf(observer, conn)
			assert.Equal(t, server.Addr(), fields["laddr"])
			for field := range strings.FieldsSeq(want) {
				name, value, _ := strings.Cut(field, "=")
				assert.Equal(t, value, fields[name], "%s after %s", name, commands)
			}
		}
		assert.Equal(t, 1, strings.Count(observer.Call("CLIENT", "LIST", "TYPE", "pubsub").Text, "\n"))
		assert.Regexp(t, "^id=2 .*\nid=1 .*\n$", observer.Call("CLIENT", "LIST", "ID", "2", "1").Text)
	})
}

func TestClientKill(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		killer, byID, byAddress, rest := server.Connect(t), server.Connect(t), server.Connect(t), server.Connect(t)
		id := idOf(byID)
		byAddress.Call("PING")
		rest.Send("BLPOP", "q", "0")
		awaitInfo(t, killer, "blocked_clients", 1)

		killer.Write(strings.Repeat(command("CLIENT", "KILL", "ID", id), 2))
		assert.Equal(t, []int64{1, 0}, []int64{killer.Read().Int, killer.Read().Int})
		requireClosed(t, byID)

		killer.Call("CLIENT", "KILL", byAddress.Client.Conn.LocalAddr().String())
		requireClosed(t, byAddress)

		killer.Write(command("CLIENT", "KILL", "LADDR", server.Addr()) + "RPUSH q job\r\nLLEN q\r\n")
		assert.Equal(t, []int64{1, 1, 1}, []int64{killer.Read().Int, killer.Read().Int, killer.Read().Int})
		requireClosed(t, rest)

		assert.EqualValues(t, 1, killer.Call("CLIENT", "KILL", "USER", "default", "SKIPME", "no").Int)
		requireClosed(t, killer)
	})
}

func TestClientUnblock(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn, waiter := server.Connect(t), server.Connect(t)
		id := idOf(waiter)
		assert.Zero(t, conn.Call("CLIENT", "UNBLOCK", id).Int)
		for reason, want := range map[string]harness.Kind{"TIMEOUT": harness.NullArray, "ERROR": harness.Error} {
			waiter.Send("BLPOP", "q", "0")
			eventually(t, "it blocks", func() bool { return fieldsOf(conn, waiter)["flags"] == "b" })
			assert.EqualValues(t, 1, conn.Call("CLIENT", "UNBLOCK", id, reason).Int)
			assert.Equal(t, want, waiter.Read().Kind)
		}
	})
}

func TestClientReply(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write("CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\n")
		assert.EqualValues(t, 2, conn.Read().Int)
		conn.Write("CLIENT REPLY SKIP\r\nCLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\n")
		assert.EqualValues(t, 4, conn.Read().Int)
		conn.Write("CLIENT REPLY OFF\r\nINCR n\r\nNOSUCH\r\nCLIENT REPLY SKIP\r\nCLIENT REPLY ON\r\nINCR n\r\n")
		assert.Equal(t, "OK", conn.Read().Text)
		assert.EqualValues(t, 6, conn.Read().Int)
		conn.Write("CLIENT REPLY OFF\r\nRESET\r\n")
		assert.Equal(t, "RESET", conn.Read().Text)

		conn.Call("MULTI")
		conn.Call("CLIENT", "REPLY", "OFF")
		conn.Call("PING")
		assert.Equal(t, []string{"OK", "PONG"}, conn.Call("EXEC").Strings())
	})
}

func TestInfoCountsAndResetStatClears(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		empty := infoInt(t, conn, "used_memory")
		conn.Call("SET", "k", filler(1<<20), "EX", "1000")
		conn.Call("GET", "none")
		conn.Call("STRLEN", "k")
		conn.Do("INCR", "k")
		conn.Do("INCR")

		report := conn.Call("INFO", "all")
		for field, want := range map[string]string{
			"redis_version": `^8\.8\.0$`, "server_name": "^kermes$", "tcp_port": strconv.Itoa(server.Port),
			"keyspace_hits": "^1$", "keyspace_misses": "^1$", "total_commands_processed": "^5$", "errorstat_ERR": "^count=2$",
			"cmdstat_incr": `^calls=1,usec=\d+,usec_per_call=[\d.]+,rejected_calls=1,failed_calls=1$`,
			"db0":          `^keys=1,expires=1,avg_ttl=\d+,subexpiry=0$`,
		} {
			assert.Regexp(t, want, report.InfoField(field), field)
		}
		assert.InDelta(t, 1<<20, infoInt(t, conn, "used_memory")-empty, 1<<17)
		assert.Greater(t, infoInt(t, conn, "total_net_input_bytes"), 1<<20)
		eventually(t, "the polling shows", func() bool { return infoInt(t, conn, "instantaneous_ops_per_sec") > 0 })

		conn.Call("DEL", "k")
		conn.Call("CONFIG", "RESETSTAT")
		report = conn.Call("INFO", "all")
		assert.Equal(t, "0", report.InfoField("keyspace_hits"))
		assert.Empty(t, report.InfoField("cmdstat_incr")+report.InfoField("errorstat_ERR"))
		assert.Less(t, infoInt(t, conn, "total_net_input_bytes"), 100)
		assert.Greater(t, infoInt(t, conn, "used_memory_peak"), 1<<20)
	})
}

func TestEveryCommandIsDocumented(t *testing.T) {
	conn := harness.StartKermes(t, harness.Poller).Connect(t)
	require.Len(t, conn.Call("COMMAND").Items, int(conn.Call("COMMAND", "COUNT").Int))
	for _, name := range conn.Call("COMMAND", "LIST").Strings() {
		assert.NotEmpty(t, conn.Call("COMMAND", "DOCS", name).Field(name).Field("summary").Text, name)
	}
	assert.Equal(t, `[["name", "key", "type", "key", "display_text", "key", "key_spec_index", 0], `+
		`["name", "newkey", "type", "key", "display_text", "newkey", "key_spec_index", 1]]`,
		conn.Call("COMMAND", "DOCS", "rename").Field("rename").Field("arguments").String())
}
