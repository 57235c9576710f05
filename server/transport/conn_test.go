package transport

import (
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// stalling is more output than the sockets of a loopback connection hold.
const stalling = "30000000"

func TestBadFrameEndsOnlyItsConnection(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		bystander := r.dial()
		for frame, message := range map[string]string{
			"*1\r\n$9223372036854775807\r\n":       "invalid bulk length",
			"*1\r\n$-2\r\n":                        "invalid bulk length",
			"*1\r\n$-1\r\n":                        "invalid bulk length",
			"*1\r\n$536870913\r\n":                 "invalid bulk length",
			"*1\r\n$04\r\nPING\r\n":                "invalid bulk length",
			"*2147483648\r\n":                      "invalid multibulk length",
			"*+1\r\n$4\r\nPING\r\n":                "invalid multibulk length",
			"*1\r\nPING\r\n":                       "expected '$', got 'P'",
			"$12 set string \"\r\n":                "unbalanced quotes in request",
			strings.Repeat("a", 65537):             "too big inline request",
			"*" + strings.Repeat("1", 65536):       "too big mbulk count string",
			"*1\r\n$" + strings.Repeat("1", 65536): "too big bulk count string",
		} {
			c := r.dial()
			c.send(command("PING") + frame)
			c.expect("+PONG\r\n-ERR Protocol error: " + message + "\r\n")
			c.expectClosed(nil)
		}
		bystander.ping()
	})
}

func TestOddFramesAreAccepted(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		for request, reply := range map[string]string{
			"*0\r\n*-1\r\n\r\n \nPING\n":            "+PONG\r\n",
			"*1\rx$4\ryPINGzz":                      "+PONG\r\n",
			"ECHO\t\"\\x41\\a\" '\\n' a\"b c\"\r\n": bulk("A\a") + bulk(`\n`) + bulk("ab c"),
			"$4 PING\r\n":                           ":2\r\n",
			strings.Repeat("a ", 10_000) + "\r\n":   ":10000\r\n",
		} {
			c.send(command("PING") + request + command("PING"))
			c.expect("+PONG\r\n" + reply + "+PONG\r\n")
		}
	})
}

func TestClaimedSizesReserveNothing(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.sendUnread("*2147483647\r\n$536870912\r\nabc")
		r.turn()
		require.Less(r, c.server.InputCap(), 2048)
		r.dial().ping()
	})
}

func TestFrameInsideValueIsNotACommand(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		head, tail, _ := strings.Cut(command("ECHO", command("QUIT")), command("QUIT"))
		c.sendUnread(head)
		r.turn()
		c.send(command("QUIT") + tail + command("PING"))
		c.expect(bulk(command("QUIT")) + "+PONG\r\n")
	})
}

func TestRandomStreamsInRandomPieces(t *testing.T) {
	text := pattern(1 << 20)
	onBothTransports(t, func(r *rig) {
		random := rand.New(rand.NewPCG(3, 4))
		clients := []*client{r.dial(), r.dial(), r.dial()}
		var requests, replies [3]string
		for i := range 600 {
			value := text[i:][:random.IntN(1<<random.IntN(19))]
			requests[i%3] += command("ECHO", value)
			replies[i%3] += bulk(value)
		}
		r.perTurn = 2
		for requests != [3]string{} {
			i := random.IntN(3)
			n := min(len(requests[i]), 1+random.IntN(1<<random.IntN(18)))
			clients[i].send(requests[i][:n])
			requests[i] = requests[i][n:]
		}
		for i, c := range clients {
			c.expect(replies[i])
			require.Zero(r, c.server.InputCap())
		}
	})
}

func TestPipelinesOfEverySize(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		for size := 0; size < 1100; size += 31 {
			value := pattern(size)
			c.sendUnread(strings.Repeat(command("ECHO", value), 20))
			c.expect(strings.Repeat(bulk(value), 20))
		}
	})
}

func TestHugeCommands(t *testing.T) {
	value := pattern(8 << 20)
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.send(command(slices.Repeat([]string{"arg"}, 200_000)...) + command("ECHO", value) + "*1")
		c.expect(":200000\r\n" + bulk(value))
		require.LessOrEqual(r, c.server.InputCap(), readBytesMax, "the large buffer is given back")
	})
}

func TestWholePipelineBeforeAnyRead(t *testing.T) {
	value := pattern(1000)
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		request, reply := strings.Repeat(command("ECHO", value), 50_000), strings.Repeat(bulk(value), 50_000)
		c.send(request)
		c.halfClose()
		c.expect(reply)
		c.expectClosed(io.EOF)
		require.EqualValues(r, len(request), r.hub.Stats().BytesIn)
		require.EqualValues(r, len(reply), r.hub.Stats().BytesOut)
		require.EqualValues(r, len(reply), c.server.BytesOut())
	})
}

func TestCommandsBeforeHalfCloseRun(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		r.perTurn = 1
		c.sendUnread(strings.Repeat(command("PING"), 500) + "*2\r\n")
		c.halfClose()
		c.expect(strings.Repeat("+PONG\r\n", 500))
		c.expectClosed(io.EOF)
	})
}

func TestNothingRunsAfterQuit(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.sendUnread(command("QUIT") + command("PING"))
		c.expect("+OK\r\n")
		c.expectClosed(nil)
	})
}

func TestRefusalOnOpening(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.onOpened = func(c *Conn) { c.Out.Error("ERR full"); c.CloseAfterReply() }
		c := r.dial()
		c.expect("-ERR full\r\n")
		c.expectClosed(nil)
	})
}

func TestUnauthenticatedLimits(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.locked = true
		many := command(slices.Repeat([]string{"a"}, 11)...)
		for frame, kind := range map[string]string{many: "multibulk", "*1\r\n$16385\r\n": "bulk"} {
			c := r.dial()
			c.send(frame)
			c.expect("-ERR Protocol error: unauthenticated " + kind + " length\r\n")
		}
		c, value := r.dial(), pattern(3<<20)
		c.send(command("AUTH") + many + command("ECHO", value))
		c.expect("+OK\r\n:11\r\n" + bulk(value))
	})
}

func TestBlockedClient(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.hub.Configure(Settings{QueryBufferMax: 100_000})
		block := func() *client {
			c := r.dial()
			c.send(command("PING") + command("BLOCK") + command("ECHO", "later"))
			c.expect("+PONG\r\n")
			return c
		}
		resumed, gone, flooding := block(), block(), block()

		require.NoError(r, gone.Close())
		require.ErrorIs(r, gone.closeReason(), io.EOF)

		flooding.send(strings.Repeat("PING\r\n", 17_000))
		flooding.expectClosed(ErrQueryLimit)
		require.EqualValues(r, 1, r.hub.Stats().QueryLimitDisconnections)

		delete(r.blocked, resumed.server)
		resumed.expect(bulk("later"))
	})
}

func TestBulkLimitReachesOpenConnections(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		r.hub.Configure(Settings{BulkLenMax: 5})
		c.send(command("ECHO", "12345") + command("ECHO", "123456"))
		c.expect(bulk("12345") + "-ERR Protocol error: invalid bulk length\r\n")
	})
}

func TestRewind(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.sendUnread(command("A") + command("ECHO", "b") + "PING\r\n*2\r\n$4\r\nECHO\r\n")
		var args [][]byte
		var marks [4]Mark
		for i := range marks {
			args, marks[i], _ = c.server.Next(args)
		}
		require.Len(r, args, 4)
		c.server.Rewind(marks[1])
		r.hub.Flush()
		c.send(bulk("c"))
		c.expect(bulk("b") + "+PONG\r\n" + bulk("c"))
	})
}

func TestHardOutputLimit(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.onOpened = func(c *Conn) { c.SetOutputLimit(1<<20, 0, 0) }
		huge, slow := r.dial(), r.dial()
		huge.send(command("FILL", "2000000"))
		huge.expectClosed(ErrOutputLimit)
		r.until(func() bool {
			slow.server.Out.Raw(make([]byte, 100_000))
			slow.server.WantFlush()
			return slow.server.Closing()
		})
		require.ErrorIs(r, slow.closeReason(), ErrOutputLimit)
		require.EqualValues(r, 2, r.hub.Stats().OutputLimitDisconnections)
	})
}

func TestSoftOutputLimit(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.server.SetOutputLimit(0, 1000, time.Hour)
		c.sendUnread(command("FILL", stalling))
		r.turn()
		c.server.CheckOutputLimit(time.Now().Add(time.Minute))
		require.False(r, c.server.Closing())
		c.server.CheckOutputLimit(time.Now().Add(2 * time.Hour))
		require.ErrorIs(r, c.closeReason(), ErrOutputLimit)
	})
}

func TestReadingGoesOnWhileStalled(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.server.Out.BulkBorrowed(make([]byte, 30<<20)) // One write, which cannot finish.
		c.server.Send()
		c.expect("$")
		for range 10 {
			c.sendUnread(command("PING"))
			r.turn()
		}
		require.Zero(r, c.server.InputLen())
	})
}

func TestResetWhileStalled(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.send(command("FILL", stalling) + command("QUIT"))
		c.expect("x")
		require.NoError(r, c.Close())
		require.Error(r, c.closeReason())
	})
}

func TestStalledWriteStopsAtTheLastFlush(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.sendUnread(command("FILL", stalling))
		r.turn()
		c.server.Out.Status("unlogged")
		c.server.WantFlush()
		go func() { _, _ = io.Copy(io.Discard, c.Conn) }()
		unlogged := len("+unlogged\r\n")
		r.repeat(func() { r.hub.Poll(0) }, func() bool { return c.server.OutputLen() <= unlogged })
		r.hub.Poll(0)
		require.Equal(r, unlogged, c.server.Out.Len())
		c.server.Send()
		r.repeat(func() { r.hub.Poll(0) }, func() bool { return c.server.OutputLen() == 0 })
	})
}

func TestBorrowedMemoryMayChangeOnceSettled(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c, text := r.dial(), pattern(10<<20)
		for _, settle := range []func(){r.hub.Settle, r.hub.Flush, c.server.Send} {
			value := []byte(text)
			c.server.Out.BulkBorrowed(value)
			c.server.WantFlush()
			settle()
			clear(value)
			c.expect(bulk(text))
		}
	})
}

func TestNestedTurnsLeaveTheOuterOneIntact(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		running, ahead, other := r.dial(), r.dial(), r.dial()
		value := pattern(20_000)
		running.sendUnread(command("RUN", value))
		ahead.sendUnread(command("ECHO", "ahead"))
		args, _, _ := running.server.Next(nil)
		args, mark, _ := ahead.server.Next(args)
		header := running.server.Out.Defer()
		running.server.WantFlush()
		running.server.Hold(true)
		r.blocked[running.server], r.blocked[ahead.server] = true, true

		noise := strings.Repeat("z", 50_000)
		for range 3 {
			r.hub.Nested(func() {
				running.send(command("ECHO", noise))
				other.send(command("ECHO", noise))
				other.expect(bulk(noise))
			})
		}
		r.hub.Nested(func() {
			running.halfClose()
			ahead.halfClose()
			r.until(func() bool { return running.server.eof && ahead.server.eof })
			r.turn()
		})
		require.Empty(r, r.closed)
		require.Equal(r, [][]byte{[]byte("RUN"), []byte(value), []byte("ECHO"), []byte("ahead")}, args)

		running.server.Out.SetArray(header, 0)
		running.server.Hold(false)
		ahead.server.Rewind(mark)
		clear(r.blocked)
		running.expect("*0\r\n" + strings.Repeat(bulk(noise), 3))
		ahead.expect(bulk("ahead"))
		running.expectClosed(io.EOF)
		ahead.expectClosed(io.EOF)
	})
}

func TestCloseWaitsForFlushAndHold(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.server.Out.OK()
		c.server.Hold(true)
		c.server.Close()
		r.turn()
		require.True(r, c.server.Closing())
		require.Empty(r, r.closed)
		c.server.Hold(false)
		c.expectClosed(nil)
	})
}

func TestFloodDoesNotStarveOthers(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		flooder, c := r.dial(), r.dial()
		go func() {
			for blanks := []byte(strings.Repeat("*0\r\n", 1<<18)); ; {
				if _, err := flooder.Write(blanks); err != nil {
					return
				}
			}
		}()
		r.until(func() bool { return flooder.server.BytesIn() > 1<<20 })
		c.ping()
		before := flooder.server.BytesIn()
		r.turn()
		require.LessOrEqual(r, flooder.server.BytesIn()-before, int64(readerBytesMax))
		r.hub.Close()
		require.ErrorIs(r, r.closed[flooder.server], net.ErrClosed)
	})
}
