package blackbox

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func TestAWaiterThatHangsUpTakesNothing(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		producer, leaver, stayer := server.Connect(t), server.Connect(t), server.Connect(t)
		leaver.Send("BLPOP", "jobs", "0")
		leaver.Send("SET", "never", "run")
		awaitInfo(t, producer, "blocked_clients", 1)
		stayer.Send("BLPOP", "jobs", "0")
		awaitInfo(t, producer, "blocked_clients", 2)
		require.NoError(t, leaver.Client.Close())
		awaitInfo(t, producer, "blocked_clients", 1)

		producer.Call("RPUSH", "jobs", "a", "b")
		assert.Equal(t, []string{"jobs", "a"}, stayer.Read().Strings())
		assert.Equal(t, []string{"b"}, producer.Call("LRANGE", "jobs", "0", "-1").Strings())
		assert.Zero(t, producer.Call("EXISTS", "never").Int)
	})
}

func TestManyWaitersAreServedInOrder(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		producer, push := server.Connect(t), []string{"RPUSH", "jobs"}
		var waiters []harness.Conn
		for i := range 100 {
			waiter := server.Connect(t)
			waiter.Send("BLPOP", "other"+strconv.Itoa(i%7), "jobs", strconv.Itoa(i%3*1000))
			awaitInfo(t, producer, "blocked_clients", i+1)
			waiters, push = append(waiters, waiter), append(push, strconv.Itoa(i))
		}
		producer.Call(push...)
		for i, waiter := range waiters {
			assert.Equal(t, []string{"jobs", strconv.Itoa(i)}, waiter.Read().Strings())
		}
		awaitInfo(t, producer, "total_blocking_keys", 0)
		awaitInfo(t, producer, "clients_in_timeout_table", 0)
	})
}

func TestASlowSubscriberIsDroppedAndAQuickOneIsNot(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		publisher, slow, quick := server.Connect(t), server.Connect(t), server.Connect(t)
		publisher.Call("CONFIG", "SET", "client-output-buffer-limit", "pubsub 1mb 0 0")
		slow.Call("SUBSCRIBE", "news")
		quick.Call("PSUBSCRIBE", "n*")
		message, receivers := strings.Repeat("m", 100_000), int64(2)
		for sent := 0; receivers == 2; sent++ {
			require.Less(t, sent, 1000, "far more than the socket and the limit hold")
			receivers = publisher.Call("PUBLISH", "news", message).Int
			require.Len(t, quick.Read().Strings()[3], len(message))
		}
		assert.EqualValues(t, 1, receivers)
		assert.Equal(t, "1", publisher.Call("INFO").InfoField("client_output_buffer_limit_disconnections"))
	})
}

func TestSwapDBInvalidatesClientCaches(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		reader := server.Connect(t)
		reader.Call("HELLO", "3")
		reader.Call("CLIENT", "TRACKING", "ON")
		reader.Call("GET", "k")
		server.Connect(t).Call("SWAPDB", "0", "1")
		message := reader.Read()
		assert.Equal(t, "invalidate", message.Items[0].Text)
		assert.True(t, message.Items[1].IsNull())
	})
}

func TestASkippedReplyStaysSkippedAfterAWait(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		waiter, producer := server.Connect(t), server.Connect(t)
		waiter.Write("CLIENT REPLY SKIP\r\nBLPOP q 0.01\r\nECHO late\r\nCLIENT REPLY SKIP\r\nBLPOP q 0\r\nECHO served\r\n")
		require.Equal(t, "late", waiter.Read().Text)
		awaitInfo(t, producer, "blocked_clients", 1)
		producer.Call("RPUSH", "q", "job")
		assert.Equal(t, "served", waiter.Read().Text)
		assert.Zero(t, producer.Call("EXISTS", "q").Int)
	})
}

func TestAWaiterWithNoTouchLeavesTheFrequency(t *testing.T) {
	onEachServer(t, "--maxmemory-policy allkeys-lfu --lfu-decay-time 0", func(t *testing.T, server *harness.Server) {
		waiter, producer := server.Connect(t), server.Connect(t)
		waiter.Call("CLIENT", "NO-TOUCH", "ON")
		waiter.Send("BLPOP", "q", "0")
		awaitInfo(t, producer, "blocked_clients", 1)
		producer.Call("RPUSH", "q", "a", "b")
		assert.EqualValues(t, 5, producer.Call("OBJECT", "FREQ", "q").Int)
	})
}

func TestAHalfCloseKeepsTheCommandsAfterASlowFlush(t *testing.T) {
	onEachServer(t, "--enable-debug-command yes", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write("DEBUG POPULATE 100000\r\nFLUSHALL SYNC\r\nSET k v\r\nDBSIZE\r\n")
		require.NoError(t, conn.Client.Conn.(*net.TCPConn).CloseWrite())
		for range 3 {
			require.Equal(t, "OK", conn.Read().Text)
		}
		assert.EqualValues(t, 1, conn.Read().Int)
		requireClosed(t, conn)
	})
}

// The sleep makes the check for idle clients come in the turn in which the wait ends.
func TestTheEndOfALongWaitIsNotIdleness(t *testing.T) {
	onEachServer(t, "--enable-debug-command yes", func(t *testing.T, server *harness.Server) {
		waiter, other := server.Connect(t), server.Connect(t)
		waiter.Write("CONFIG SET timeout 1\r\nBLPOP q 1.1\r\n")
		waiter.Read()
		other.Send("DEBUG", "SLEEP", "1.3")
		reply := waiter.Read()
		assert.True(t, reply.IsNull(), reply)
	})
}

func TestReadingALongReplyIsNotIdleness(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		const values = 150
		conn := server.Connect(t)
		conn.Call("SETRANGE", "k", "999999", "x")
		conn.Write(strings.Repeat("GET k\r\n", values) + "CONFIG SET timeout 2\r\n")
		for range values {
			require.Len(t, conn.Read().Text, 1_000_000)
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func TestWatchSeesAnExpiryDuringAPause(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		first, second := server.Connect(t), server.Connect(t)
		first.Write("SET k v PX 200\r\nWATCH k\r\nCLIENT PAUSE 100000 WRITE\r\nEXISTS k\r\n")
		for range 3 {
			first.Read()
		}
		watchedAlive := first.Read().Int == 1
		eventually(t, "the key expires", func() bool { return second.Call("EXISTS", "k").Int == 0 })
		second.Call("WATCH", "k")
		first.Call("MULTI")
		assert.True(t, first.Call("EXEC").IsNull() || !watchedAlive)
		second.Call("MULTI")
		assert.False(t, second.Call("EXEC").IsNull())
	})
}

func TestAPausedClientThatHangsUpTakesItsCommandsWithIt(t *testing.T) {
	onEachServer(t, "--client-query-buffer-limit 2mb", func(t *testing.T, server *harness.Server) {
		admin, gone, bulk := server.Connect(t), server.Connect(t), server.Connect(t)
		admin.Call("CLIENT", "PAUSE", "100000", "WRITE")
		gone.Write(command("SET", "abandoned", "1") + command("SET", "abandoned", "2"))
		awaitInfo(t, admin, "blocked_clients", 1)
		require.NoError(t, gone.Client.Close())
		awaitInfo(t, admin, "connected_clients", 2)

		// One that sends more than the query limit is made to wait, and is not closed.
		const appends = 100
		written := make(chan error)
		go func() {
			_, err := bulk.Client.Conn.Write([]byte(strings.Repeat(command("APPEND", "k", filler(50_000)), appends)))
			written <- err
		}()
		eventually(t, "it has sent much", func() bool { return infoInt(t, admin, "total_net_input_bytes") > 1<<20 })
		admin.Call("CLIENT", "UNPAUSE")
		require.NoError(t, <-written)
		for range appends {
			require.Equal(t, harness.Integer, bulk.Read().Kind)
		}
		require.Equal(t, []string{"k"}, admin.Call("KEYS", "*").Strings())
	})
}
