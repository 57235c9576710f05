package crash

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// ledger is one client's writes, in a database of its own. They are numbered
// steps, and the data after any number of them is known, so a recovered server
// shows how far it got and whether anything before that is lost, doubled or half done.
type ledger struct {
	db int
	// Steps up to acknowledged must survive, and those beyond sent cannot exist.
	acknowledged, sent atomic.Int64
}

// recent is how many steps the collections remember. It is beyond the sizes at which they stay packed.
const recent = 150

const stepScript = `local n = redis.call('INCR', 'count')
redis.call('RPUSH', 'list', n) redis.call('LTRIM', 'list', -ARGV[1], -1)
redis.call('ZINCRBY', 'zset', 1, n % ARGV[1]) redis.call('SET', 'key:' .. n % ARGV[1], n, 'EX', 100000)`

func step(n int64) [][]string {
	slot, text := strconv.FormatInt(n%recent, 10), strconv.FormatInt(n, 10)
	if n%2 == 0 {
		return [][]string{{"EVAL", stepScript, "0", strconv.Itoa(recent)}}
	}
	return [][]string{
		{"MULTI"}, {"INCR", "count"}, {"RPUSH", "list", text}, {"LTRIM", "list", strconv.Itoa(-recent), "-1"},
		{"ZINCRBY", "zset", "1", slot}, {"SET", "key:" + slot, text, "EX", "100000"}, {"EXEC"},
	}
}

// advance takes some steps in one pipeline.
func (l *ledger) advance(c *harness.Client, steps int64) error {
	commands, last := [][]string{{"SELECT", strconv.Itoa(l.db)}}, l.acknowledged.Load()+steps
	for n := last - steps + 1; n <= last; n++ {
		commands = append(commands, step(n)...)
	}
	l.sent.Store(last)
	replies, err := c.Pipeline(commands...)
	for _, reply := range replies {
		if err == nil {
			err = reply.Err()
		}
	}
	if err == nil {
		l.acknowledged.Store(last)
	}
	return err
}

// count checks that the server's data is that of some number of steps, and returns it.
func (l *ledger) count(t *testing.T, conn harness.Conn) int64 {
	t.Helper()
	conn.Call("SELECT", strconv.Itoa(l.db))
	count, _ := strconv.ParseInt(conn.Call("GET", "count").Text, 10, 64)
	numbers, keys, scores := []string{}, []string{"MGET"}, []string{"ZMSCORE", "zset"}
	var visits []string
	for n := max(count-recent, 0) + 1; n <= count; n++ {
		numbers, visits = append(numbers, fmt.Sprint(n)), append(visits, fmt.Sprint((n-1)/recent+1))
		keys, scores = append(keys, fmt.Sprint("key:", n%recent)), append(scores, fmt.Sprint(n%recent))
	}
	if count == 0 {
		require.Zero(t, conn.Call("DBSIZE").Int)
		return 0
	}
	require.Equal(t, numbers, conn.Call("LRANGE", "list", "0", "-1").Strings())
	require.Equal(t, numbers, conn.Call(keys...).Strings())
	require.Equal(t, visits, conn.Call(scores...).Strings())
	require.Positive(t, conn.Call("TTL", keys[1]).Int)
	return count
}

// audit checks a recovered server, and goes on from where that is.
func (l *ledger) audit(t *testing.T, conn harness.Conn) {
	t.Helper()
	count := l.count(t, conn)
	require.GreaterOrEqual(t, count, l.acknowledged.Load(), "an acknowledged write is lost")
	require.LessOrEqual(t, count, l.sent.Load())
	l.acknowledged.Store(count)
}
