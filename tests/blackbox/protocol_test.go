package blackbox

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func TestABadFrameEndsOnlyItsOwnConnection(t *testing.T) {
	const overLineLimit = 64<<10 + 1
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		bystander := server.Connect(t)
		for _, row := range [][2]string{
			{"*1\r\n$9223372036854775807\r\n", "invalid bulk length"},
			{"*1\r\n$536870913\r\n", "invalid bulk length"},
			{"*1\r\n$-2\r\n", "invalid bulk length"},
			{"*1\r\n$-1\r\n", "invalid bulk length"},
			{"*1\r\n$04\r\nPING\r\n", "invalid bulk length"},
			{"*2147483648\r\n", "invalid multibulk length"},
			{"*+1\r\n$4\r\nPING\r\n", "invalid multibulk length"},
			{"*1\r\n+PING\r\n", "expected '$', got '+'"},
			{"$12 set string \"\r\n", "unbalanced quotes in request"},
			{filler(overLineLimit), "too big inline request"},
			{"*" + filler(overLineLimit), "too big mbulk count string"},
			{"*1\r\n$" + filler(overLineLimit), "too big bulk count string"},
		} {
			conn := server.Connect(t)
			conn.Write(command("INCR", "before") + row[0])
			count := conn.Read()
			require.Equal(t, harness.Integer, count.Kind, "the command before the bad one runs")
			assert.Equal(t, "ERR Protocol error: "+row[1], conn.Read().Text)
			requireClosed(t, conn)
			assert.Equal(t, strconv.FormatInt(count.Int, 10), bystander.Call("GET", "before").Text)
		}
	})
}

func TestOddButValidInput(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		for input, want := range map[string]string{
			"*0\r\n*-1\r\n\r\n\nPING\r\n":                  "PONG",
			"*1\r\n$4\r\nPINGxx":                           "PONG",
			"ECHO\t\"\\x41\\a\\b\"\n":                      "A\a\b",
			"ECHO '\\n'\r\n":                               `\n`,
			"ECHO a\"b c\"\r\n":                            "ab c",
			"$4 PING\r\n":                                  "ERR unknown command '$4', with args beginning with: 'PING' ",
			command("a\r\n+OK"):                            "ERR unknown command 'a  +OK'",
			"PING" + strings.Repeat(" a", 10_000) + "\r\n": "ERR wrong number of arguments for 'ping' command",
		} {
			conn.Write(input)
			assert.Equal(t, want, conn.Read().Text, "%.40q", input)
		}
	})
}

func TestAnnouncedSizesCostNothingUntilTheyArrive(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		observer, conn := server.Connect(t), server.Connect(t)
		const header = "*2147483647\r\n$536870912\r\n"
		conn.Write(header)
		eventually(t, "it is read", func() bool { return fieldsOf(observer, conn)["tot-net-in"] == strconv.Itoa(len(header)) })
		assert.Less(t, infoInt(t, observer, "mem_clients_normal"), 4<<20)
	})
}

func TestNothingRunsAfterQuitOrAnHTTPRequest(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write("QUIT\r\nSET k v\r\n")
		assert.Equal(t, "OK", conn.Read().Text)
		requireClosed(t, conn)
		for _, line := range []string{"POST / HTTP/1.1", "Host: localhost"} {
			conn = server.Connect(t)
			conn.Write(line + "\r\nSET k v\r\n")
			requireClosed(t, conn)
		}
		assert.Zero(t, server.Connect(t).Call("DBSIZE").Int)
	})
}

func TestACommandMayArriveInPieces(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		for _, b := range command("SET", "k", "v") {
			conn.Write(string(b))
		}
		assert.Equal(t, "OK", conn.Read().Text)

		const keyCount = 200_000
		huge := command(strings.Fields("EXISTS" + strings.Repeat(" k", keyCount))...)
		for ; huge != ""; huge = huge[min(16<<10, len(huge)):] {
			conn.Write(huge[:min(16<<10, len(huge))])
		}
		assert.EqualValues(t, keyCount, conn.Read().Int)
	})
}

func TestAClientMayWriteAWholePipelineBeforeItReads(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		const count = 50_000 // 50 MB each way, far more than the sockets hold
		conn, value := server.Connect(t), filler(1000)
		conn.Write(strings.Repeat(command("ECHO", value), count))
		for range count {
			if reply := conn.Read(); reply.Text != value {
				require.Equal(t, value, reply.Text)
			}
		}
	})
}

func TestBuffersShrinkAfterALargeValue(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		observer, conn, value := server.Connect(t), server.Connect(t), filler(8<<20)
		require.True(t, conn.Call("ECHO", value).Text == value)
		eventually(t, "they shrink", func() bool { return infoInt(t, observer, "mem_clients_normal") < 1<<20 })
	})
}

func TestRepliesBeforeABlockingCommandAreSent(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write("PING\r\nBLPOP q 0\r\nECHO after\r\n")
		assert.Equal(t, "PONG", conn.Read().Text)
		server.Connect(t).Call("RPUSH", "q", "job")
		assert.Equal(t, []string{"q", "job"}, conn.Read().Strings())
		assert.Equal(t, "after", conn.Read().Text)
	})
}

func TestHelloSwitchesTheProtocolInTheMiddleOfAPipeline(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write("GET k\r\nLPOP k 1\r\nHELLO 3\r\nGET k\r\nDEBUG PROTOCOL attrib\r\n")
		assert.Equal(t, harness.NullBulk, conn.Read().Kind)
		assert.Equal(t, harness.NullArray, conn.Read().Kind)
		hello := conn.Read()
		assert.Equal(t, harness.Map, hello.Kind)
		assert.Equal(t, "8.8.0", hello.Field("version").Text)
		assert.EqualValues(t, 3, hello.Field("proto").Int)
		assert.Equal(t, harness.Null, conn.Read().Kind)
		assert.Equal(t, harness.Attribute, conn.Read().Kind)
	})
}
