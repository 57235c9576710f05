package golang_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoRedis(t *testing.T) {
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			ctx, client := t.Context(), connect(t, redis.Options{Protocol: protocol, DB: protocol, ClientName: "shop"})
			assert.Equal(t, "go-redis", must(client.ClientInfo(ctx).Result()).LibName[:8])
			assert.Contains(t, must(client.Command(ctx).Result()), "get")

			must(client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
				for i := range 1000 {
					pipe.ZAdd(ctx, "board", redis.Z{Score: float64(i) / 4, Member: i})
				}
				return nil
			}))
			assert.Equal(t, []redis.Z{{Score: 249.75, Member: "999"}}, must(client.ZRevRangeWithScores(ctx, "board", 0, 0).Result()))
			assert.Equal(t, 1000, must(redis.NewScript("return redis.call('ZCARD', KEYS[1])").Run(ctx, client, []string{"board"}).Int()))

			must(client.Set(ctx, "counter", 0, 0).Result())
			increment := func(tx *redis.Tx) error {
				next := must(tx.Get(ctx, "counter").Int()) + 1
				_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, "counter", next, 0).Err() })
				return err
			}
			inParallel(func() {
				for errors.Is(client.Watch(ctx, increment, "counter"), redis.TxFailedErr) {
				}
			})
			assert.Equal(t, parallelCalls, must(client.Get(ctx, "counter").Int()))

			must(client.XGroupCreateMkStream(ctx, "orders", "billing", "$").Result())
			id := must(client.XAdd(ctx, &redis.XAddArgs{Stream: "orders", Values: []string{"item", "tea"}}).Result())
			read := must(client.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "billing", Consumer: "one", Streams: []string{"orders", ">"}}).Result())
			assert.Equal(t, "tea", read[0].Messages[0].Values["item"])
			assert.Equal(t, id, must(client.XInfoStreamFull(ctx, "orders", 10).Result()).Groups[0].Pending[0].ID)

			subscription := client.Subscribe(ctx, "news")
			defer subscription.Close()
			must(subscription.Receive(ctx))
			must(client.Publish(ctx, "news", "hello").Result())
			assert.Equal(t, "hello", must(subscription.ReceiveMessage(ctx)).Payload)
		})
	}
}

func TestRedsync(t *testing.T) {
	ctx, client := t.Context(), connect(t, redis.Options{DB: 4})
	locks := redsync.New(goredis.NewPool(client))
	newMutex := func() *redsync.Mutex {
		return locks.NewMutex("lock", redsync.WithExpiry(time.Hour), redsync.WithTries(int(patience/tick)), redsync.WithRetryDelay(tick))
	}

	must(client.Set(ctx, "counter", 0, 0).Result())
	inParallel(func() {
		mutex := newMutex()
		assert.NoError(t, mutex.Lock())
		must(client.Set(ctx, "counter", must(client.Get(ctx, "counter").Int())+1, 0).Result())
		assert.True(t, must(mutex.Unlock()))
	})
	assert.Equal(t, parallelCalls, must(client.Get(ctx, "counter").Int()))

	holder := newMutex()
	require.NoError(t, holder.Lock())
	assert.Error(t, newMutex().TryLock())
	assert.True(t, must(holder.Extend()))
}

const parallelCalls = 40

func inParallel(call func()) {
	var group sync.WaitGroup
	for range parallelCalls {
		group.Go(call)
	}
	group.Wait()
}
