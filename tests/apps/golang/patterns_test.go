package golang_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDatabase = errors.New("the database failed")

func emptyServer(t *testing.T) (context.Context, *redis.Client) {
	client := connect(t, redis.Options{PoolSize: 2 * parallelCalls})
	must(client.FlushAll(t.Context()).Result())
	return t.Context(), client
}

// downServer is a client of a server that can never be reached.
func downServer(t *testing.T) *redis.Client {
	return connect(t, redis.Options{MaxRetries: -1, DialerRetries: 1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the server is down")
	}})
}

func returning(value string, err error) Load {
	return func(context.Context, string) (string, error) { return value, err }
}

func await(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, tick)
}

type outboxTable map[int64]string

func (o outboxTable) Pending(context.Context) (map[int64]string, error) { return maps.Clone(o), nil }

func (o outboxTable) Remove(_ context.Context, id int64) error {
	delete(o, id)
	return nil
}

func TestPatternCacheAside(t *testing.T) {
	ctx, rdb := emptyServer(t)
	assert.Equal(t, "old", must(GetAside(ctx, rdb, "k", time.Hour, returning("old", nil))))
	outbox := outboxTable{1: "k"}
	require.Error(t, Invalidate(ctx, downServer(t), outbox))
	assert.Equal(t, "old", must(GetAside(ctx, rdb, "k", time.Hour, returning("new", nil))))
	require.NoError(t, Invalidate(ctx, rdb, outbox))
	assert.Equal(t, "new", must(GetAside(ctx, rdb, "k", time.Hour, returning("new", nil))))
	assert.Empty(t, outbox)
}

func TestPatternReadThrough(t *testing.T) {
	ctx, rdb := emptyServer(t)
	_, err := ReadThrough(ctx, rdb, "k", time.Hour, returning("", errDatabase))
	require.ErrorIs(t, err, errDatabase)
	assert.Contains(t, must(rdb.Info(ctx, "stats").Result()), "leases_active:0")

	must(ReadThrough(ctx, rdb, "k", time.Hour, func(context.Context, string) (string, error) {
		return "stale", rdb.Del(ctx, "k").Err()
	}))
	var loads atomic.Int64
	inParallel(func() {
		assert.Equal(t, "fresh", must(ReadThrough(ctx, rdb, "k", time.Hour, func(context.Context, string) (string, error) {
			loads.Add(1)
			time.Sleep(5 * tick)
			return "fresh", nil
		})))
	})
	assert.EqualValues(t, 1, loads.Load())
	assert.Positive(t, must(rdb.TTL(ctx, "k").Result()))
}

func TestPatternReadThroughOnAFullServer(t *testing.T) {
	ctx, rdb := emptyServer(t)
	must(rdb.ConfigSet(ctx, "maxmemory", "1").Result())
	defer rdb.ConfigSet(ctx, "maxmemory", "0")
	assert.Equal(t, "v", must(ReadThrough(ctx, rdb, "k", time.Hour, returning("v", nil))))
	assert.Zero(t, must(rdb.Exists(ctx, "k").Result()))
	assert.Contains(t, must(rdb.Info(ctx, "stats").Result()), "leases_active:0", "the next reader would wait")
}

func TestPatternRefreshAhead(t *testing.T) {
	ctx, rdb := emptyServer(t)
	const agesToLoad = 200 * 365 * 24 * time.Hour
	assert.Equal(t, "old", must(RefreshAhead(ctx, rdb, "k", time.Hour, time.Millisecond, returning("old", nil))))
	var loads atomic.Int64
	loaded := make(chan struct{})
	inParallel(func() {
		assert.Equal(t, "old", must(RefreshAhead(ctx, rdb, "k", time.Hour, agesToLoad, func(context.Context, string) (string, error) {
			loads.Add(1)
			<-loaded
			return "new", nil
		})))
	})
	close(loaded)
	await(t, func() bool { return rdb.Get(ctx, "k").Val() == "new" })
	assert.EqualValues(t, 1, loads.Load())
}

func TestPatternFallingBack(t *testing.T) {
	ctx, rdb := emptyServer(t)
	down, slots := downServer(t), make(chan struct{}, 3)
	var loading atomic.Int64
	inParallel(func() {
		assert.Equal(t, "v", must(ReadOrFallBack(ctx, down, "k", time.Hour, func(context.Context, string) (string, error) {
			assert.LessOrEqual(t, loading.Add(1), int64(cap(slots)))
			defer loading.Add(-1)
			time.Sleep(time.Millisecond)
			return "v", nil
		}, slots)))
	})
	must(rdb.Set(ctx, "k", "cached", 0).Result())
	assert.Equal(t, "cached", must(ReadOrFallBack(ctx, rdb, "k", time.Hour, returning("", errDatabase), slots)))
}

func TestPatternLocalCache(t *testing.T) {
	ctx, writer := emptyServer(t)
	reader := NewCachingClient(redis.Options{Addr: address(t), DialTimeout: patience, ReadTimeout: patience})
	defer reader.Close()
	for _, price := range []string{"1", "2"} {
		must(writer.Set(ctx, "price", price, 0).Result())
		// Less than MaxStaleness, after which the value would be read again untold.
		require.Eventually(t, func() bool {
			hits := reader.CSCStats().Hits
			return must(reader.Get(ctx, "price").Result()) == price && reader.CSCStats().Hits > hits
		}, patience/2, tick)
	}
}

func TestPatternPrewarming(t *testing.T) {
	ctx, rdb := emptyServer(t)
	rows := map[string]string{}
	for i := range 2500 {
		rows[fmt.Sprint("row:", i)] = "warm"
	}
	must(rdb.Set(ctx, "row:0", "live", 0).Result())
	require.NoError(t, Prewarm(ctx, rdb, maps.All(rows), 100*time.Hour))
	assert.EqualValues(t, len(rows), must(rdb.DBSize(ctx).Result()))
	assert.Equal(t, "live", must(rdb.Get(ctx, "row:0").Result()))
	var hours []float64
	for i := 1; i < 500; i++ {
		hours = append(hours, must(rdb.TTL(ctx, fmt.Sprint("row:", i)).Result()).Hours())
	}
	assert.InDelta(t, 80, slices.Min(hours), 1)
	assert.InDelta(t, 100, slices.Max(hours), 1)
}

func TestPatternVersionedNamespaces(t *testing.T) {
	ctx, rdb := emptyServer(t)
	shop, blog := must(KeyIn(ctx, rdb, "shop", "home")), must(KeyIn(ctx, rdb, "blog", "home"))
	assert.Equal(t, shop, must(KeyIn(ctx, rdb, "shop", "home")))
	require.NoError(t, DropNamespace(ctx, rdb, "shop"))
	assert.NotEqual(t, shop, must(KeyIn(ctx, rdb, "shop", "home")))
	assert.Equal(t, blog, must(KeyIn(ctx, rdb, "blog", "home")))
}

func TestPatternWriteThrough(t *testing.T) {
	ctx, rdb := emptyServer(t)
	require.NoError(t, WriteThrough(ctx, rdb, "k", "overtaken", time.Hour, func() (int64, error) {
		return 9, WriteThrough(ctx, rdb, "k", "latest", time.Hour, func() (int64, error) { return 10, nil })
	}))
	require.ErrorIs(t, WriteThrough(ctx, rdb, "k", "uncommitted", time.Hour, func() (int64, error) { return 11, errDatabase }), errDatabase)
	assert.Equal(t, "latest", must(rdb.HGet(ctx, "k", "value").Result()))
	assert.Positive(t, must(rdb.TTL(ctx, "k").Result()))
}

func TestPatternWriteBehind(t *testing.T) {
	ctx, rdb := emptyServer(t)
	writes := [][2]string{{"a", "1"}, {"b", "2"}, {"a", "3"}}
	for _, write := range writes {
		require.NoError(t, WriteBehind(ctx, rdb, "dirty", write[0], write[1]))
	}
	require.ErrorIs(t, SaveNext(ctx, rdb, "dirty", func(string, string) error { return errDatabase }), errDatabase)
	saved := map[string]string{}
	for range writes {
		require.NoError(t, SaveNext(ctx, rdb, "dirty", func(key, value string) error {
			saved[key] = value
			return nil
		}))
	}
	assert.Equal(t, map[string]string{"a": "3", "b": "2"}, saved)
	assert.Zero(t, must(rdb.XLen(ctx, "dirty").Result()))
}

func TestPatternWatchLoop(t *testing.T) {
	ctx, rdb := emptyServer(t)
	inParallel(func() { assert.NoError(t, Update(ctx, rdb, "k", func(old string) string { return old + "x" })) })
	assert.Len(t, must(rdb.Get(ctx, "k").Result()), parallelCalls)
}

func TestPatternTokenLock(t *testing.T) {
	ctx, rdb := emptyServer(t)
	lock := func(ttl time.Duration) (string, bool) {
		token, taken, err := TryLock(ctx, rdb, "lock", ttl)
		require.NoError(t, err)
		return token, taken
	}
	overran, taken := lock(time.Millisecond)
	require.True(t, taken)
	time.Sleep(tick)
	successor, taken := lock(time.Hour)
	require.True(t, taken)
	assert.False(t, must(Unlock(ctx, rdb, "lock", overran)))
	_, taken = lock(time.Hour)
	assert.False(t, taken)
	assert.True(t, must(Unlock(ctx, rdb, "lock", successor)))
}

func TestPatternRedlock(t *testing.T) {
	var nodes [5]Client
	ports := strings.Fields(os.Getenv("KERMES_NODE_PORTS"))
	require.Len(t, ports, len(nodes), "KERMES_NODE_PORTS must name the ports of five servers under test")
	for i, port := range ports {
		nodes[i] = redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, DialTimeout: patience, ReadTimeout: patience})
		defer nodes[i].Close()
	}
	for down := range 4 {
		worked := false
		err := WithRedlock(t.Context(), nodes, "job", time.Hour, func(ctx context.Context) error {
			worked = true
			assert.Error(t, WithRedlock(ctx, nodes, "job", time.Hour, func(context.Context) error { return nil }), "it is held")
			return nil
		})
		assert.Equal(t, down <= 2, worked && err == nil, "%d nodes down: %v", down, err)
		nodes[down] = downServer(t)
	}
}

func TestPatternStreamConsumer(t *testing.T) {
	ctx, rdb := emptyServer(t)
	must(rdb.XGroupCreateMkStream(ctx, "orders", "billing", "0").Result())
	add := func(id string) {
		must(rdb.XAdd(ctx, &redis.XAddArgs{Stream: "orders", ID: id, Values: []string{"f", "v"}}).Result())
	}
	for id, crashed := range []string{"restarted", "gone", "slow"} {
		add(fmt.Sprint(id+1, "-0"))
		must(rdb.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "billing", Consumer: crashed, Streams: []string{"orders", ">"}}).Result())
	}
	must(rdb.Do(ctx, "XCLAIM", "orders", "billing", "gone", 0, "2-0", "IDLE", 2*time.Hour.Milliseconds()).Result())
	add("4-0")
	add("5-0")

	var handled []string
	running, stop := context.WithCancel(ctx)
	defer stop()
	assert.ErrorIs(t, Consume(running, rdb, "orders", "billing", "restarted", time.Hour, func(entry redis.XMessage) error {
		if handled = append(handled, entry.ID); entry.ID == "5-0" {
			stop()
			return errDatabase
		}
		return nil
	}), context.Canceled)
	assert.Equal(t, []string{"1-0", "2-0", "4-0", "5-0"}, handled)
	assert.Equal(t, map[string]int64{"slow": 1, "restarted": 1}, must(rdb.XPending(ctx, "orders", "billing").Result()).Consumers)
}

func TestPatternShardedCounters(t *testing.T) {
	ctx, rdb := emptyServer(t)
	assert.Zero(t, must(Total(ctx, rdb, "views")))
	inParallel(func() { assert.NoError(t, Add(ctx, rdb, "views", 3)) })
	assert.EqualValues(t, 3*parallelCalls, must(Total(ctx, rdb, "views")))
	assert.Greater(t, must(rdb.DBSize(ctx).Result()), int64(1))
	_, err := Total(ctx, downServer(t), "views")
	assert.Error(t, err)
}

func TestPatternSlidingSessions(t *testing.T) {
	ctx, rdb := emptyServer(t)
	id := must(StartSession(ctx, rdb, "ada", time.Hour))
	assert.NotContains(t, must(rdb.RandomKey(ctx).Result()), id)
	must(rdb.Expire(ctx, sessionKey(id), 10*time.Minute).Result())
	assert.Equal(t, "ada", must(ResumeSession(ctx, rdb, id, time.Hour)))
	assert.Greater(t, must(rdb.TTL(ctx, sessionKey(id)).Result()), 50*time.Minute)

	id = must(StartSession(ctx, rdb, "bob", time.Millisecond))
	time.Sleep(tick)
	_, err := ResumeSession(ctx, rdb, id, time.Hour)
	assert.ErrorIs(t, err, redis.Nil)
}

func TestPatternBuckets(t *testing.T) {
	ctx, rdb := emptyServer(t)
	for id := range uint64(300) {
		require.NoError(t, SetSmall(ctx, rdb, "owner", id, fmt.Sprint(id*7)))
	}
	assert.Equal(t, "1400", must(GetSmall(ctx, rdb, "owner", 200)))
	assert.EqualValues(t, 3, must(rdb.DBSize(ctx).Result()))
	assert.Equal(t, "listpack", must(rdb.ObjectEncoding(ctx, "owner:1").Result()))

	must(rdb.Set(ctx, "owner:id:200", 1400, 0).Result())
	assert.Less(t, must(rdb.MemoryUsage(ctx, "owner:2").Result()), 100*must(rdb.MemoryUsage(ctx, "owner:id:200").Result())/2)
}
