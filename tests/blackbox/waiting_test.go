package blackbox

import (
	"strconv"
	"strings"
	"testing"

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
