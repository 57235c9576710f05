package golang_test

import (
	"context"
	crand "crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

// The rest is the code of docs/patterns.md: go test -run TestPatternsPage -update

// Client is a single server, a Sentinel group or a cluster.
type Client = redis.UniversalClient

// Load reads a key's value from the database.
type Load func(ctx context.Context, key string) (string, error)

func GetAside(ctx context.Context, rdb Client, key string, ttl time.Duration, load Load) (string, error) {
	value, err := rdb.Get(ctx, key).Result()
	if !errors.Is(err, redis.Nil) {
		return value, err
	}
	if value, err = load(ctx, key); err == nil {
		rdb.Set(ctx, key, value, ttl) // If this fails, the next reader loads again.
	}
	return value, err
}

// Outbox is a database table of the keys that are still to be deleted, by row ID.
type Outbox interface {
	Pending(ctx context.Context) (map[int64]string, error)
	Remove(ctx context.Context, id int64) error
}

func Invalidate(ctx context.Context, rdb Client, outbox Outbox) error {
	pending, err := outbox.Pending(ctx)
	for id, key := range pending {
		if err := rdb.Del(ctx, key).Err(); err != nil {
			return err
		}
		err = errors.Join(err, outbox.Remove(ctx, id))
	}
	return err
}

var ErrCache = errors.New("the cache failed")

func ReadThrough(ctx context.Context, rdb Client, key string, ttl time.Duration, load Load) (string, error) {
	for {
		reply, err := rdb.Do(ctx, "LEASE.GET", key, 10_000, "BLOCK", 1000).Slice()
		switch {
		case err != nil:
			return "", errors.Join(ErrCache, err)
		case reply[0] == "hit":
			return reply[1].(string), nil
		case reply[0] == "fill":
			return fill(ctx, rdb, key, reply[1].(string), ttl, load)
		}
	}
}

// fill gives the lease back if the value cannot be loaded or stored, so that nobody waits for it to lapse.
func fill(ctx context.Context, rdb Client, key, token string, ttl time.Duration, load Load) (string, error) {
	value, err := load(ctx, key)
	ctx = context.WithoutCancel(ctx)
	if err != nil || rdb.Do(ctx, "LEASE.SET", key, token, value, "PX", ttl.Milliseconds()).Err() != nil {
		rdb.Do(ctx, "LEASE.RELEASE", key, token)
	}
	return value, err
}

func RefreshAhead(ctx context.Context, rdb Client, key string, ttl, loadTime time.Duration, load Load) (string, error) {
	for {
		reply, err := rdb.Do(ctx, "LEASE.GET", key, 10_000, "BLOCK", 1000, "EARLY", loadTime.Milliseconds()).Slice()
		switch {
		case err != nil:
			return "", errors.Join(ErrCache, err)
		case reply[0] == "hit":
			return reply[1].(string), nil
		case reply[0] == "fill":
			return fill(ctx, rdb, key, reply[1].(string), ttl, load)
		case reply[0] == "refresh":
			go func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
				defer cancel()
				fill(ctx, rdb, key, reply[1].(string), ttl, load)
			}()
			return reply[2].(string), nil
		}
	}
}

func ReadOrFallBack(ctx context.Context, rdb Client, key string, ttl time.Duration, load Load, slots chan struct{}) (string, error) {
	value, err := ReadThrough(ctx, rdb, key, ttl, load)
	if !errors.Is(err, ErrCache) {
		return value, err
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return load(ctx, key)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func NewCachingClient(options redis.Options) *redis.Client {
	options.Protocol = 3
	options.ClientSideCacheConfig = &redis.ClientSideCacheConfig{MaxEntries: 10_000, MaxStaleness: time.Minute}
	return redis.NewClient(&options)
}

func Prewarm(ctx context.Context, rdb Client, rows iter.Seq2[string, string], ttl time.Duration) error {
	pipe := rdb.Pipeline()
	for key, value := range rows {
		if pipe.SetNX(ctx, key, value, ttl-rand.N(ttl/5)); pipe.Len() == 1000 {
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

func KeyIn(ctx context.Context, rdb Client, namespace, name string) (string, error) {
	proposed := crand.Text()
	version, err := rdb.SetArgs(ctx, "version:"+namespace, proposed, redis.SetArgs{Mode: "NX", Get: true}).Result()
	if errors.Is(err, redis.Nil) {
		version, err = proposed, nil
	}
	return namespace + ":" + version + ":" + name, err
}

func DropNamespace(ctx context.Context, rdb Client, namespace string) error {
	return rdb.Del(ctx, "version:"+namespace).Err()
}

var setIfNewer = redis.NewScript(`
	if tonumber(ARGV[1]) > tonumber(redis.call('HGET', KEYS[1], 'version') or 0) then
		redis.call('HSET', KEYS[1], 'version', ARGV[1], 'value', ARGV[2])
		redis.call('PEXPIRE', KEYS[1], ARGV[3])
	end
	return 0`)

func WriteThrough(ctx context.Context, rdb Client, key, value string, ttl time.Duration, commit func() (version int64, err error)) error {
	version, err := commit()
	if err != nil {
		return err
	}
	return setIfNewer.Run(ctx, rdb, []string{key}, version, value, ttl.Milliseconds()).Err()
}

func WriteBehind(ctx context.Context, rdb Client, queue, key, value string) error {
	_, err := rdb.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.Set(ctx, key, value, 0)
		return tx.XAdd(ctx, &redis.XAddArgs{Stream: queue, Values: []string{"key", key}}).Err()
	})
	return err
}

func SaveNext(ctx context.Context, rdb Client, queue string, save func(key, value string) error) error {
	read, err := rdb.XRead(ctx, &redis.XReadArgs{Streams: []string{queue, "0"}, Count: 1, Block: 0}).Result() // Waits.
	if err != nil {
		return err
	}
	entry := read[0].Messages[0]
	key := entry.Values["key"].(string)
	value, err := rdb.Get(ctx, key).Result()
	if err == nil {
		err = save(key, value)
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	return rdb.XDel(ctx, queue, entry.ID).Err()
}

func Update(ctx context.Context, rdb Client, key string, change func(old string) string) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := rdb.Watch(ctx, func(tx *redis.Tx) error {
			old, err := tx.Get(ctx, key).Result()
			if err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
				return pipe.Set(ctx, key, change(old), redis.KeepTTL).Err()
			})
			return err
		}, key)
		if !errors.Is(err, redis.TxFailedErr) {
			return err
		}
		time.Sleep(rand.N(pause))
	}
}

func TryLock(ctx context.Context, rdb Client, key string, ttl time.Duration) (token string, taken bool, err error) {
	token = crand.Text()
	taken, err = rdb.SetNX(ctx, key, token, ttl).Result()
	return token, taken, err
}

func Unlock(ctx context.Context, rdb Client, key, token string) (stillHeld bool, err error) {
	return rdb.Do(ctx, "DELEX", key, "IFEQ", token).Bool()
}

func WithRedlock(ctx context.Context, nodes [5]Client, name string, ttl time.Duration, work func(context.Context) error) error {
	var pools []redsyncredis.Pool
	for _, node := range nodes {
		pools = append(pools, goredis.NewPool(node))
	}
	mutex := redsync.New(pools...).NewMutex(name, redsync.WithExpiry(ttl))
	if err := mutex.TryLockContext(ctx); err != nil {
		return err
	}
	defer mutex.UnlockContext(context.WithoutCancel(ctx))
	ctx, cancel := context.WithDeadline(ctx, mutex.Until())
	defer cancel()
	return work(ctx)
}

func Consume(ctx context.Context, rdb Client, stream, group, name string, patience time.Duration, handle func(redis.XMessage) error) error {
	for from, claimFrom := "0", "0"; ; {
		read, err := rdb.XReadGroup(ctx, &redis.XReadGroupArgs{
			Group: group, Consumer: name, Streams: []string{stream, from}, Count: 100, Block: time.Second,
		}).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		var entries []redis.XMessage
		if len(read) > 0 {
			entries = read[0].Messages
		}
		if from != ">" && len(entries) > 0 {
			from = entries[len(entries)-1].ID
		} else {
			claimed, next, err := rdb.XAutoClaim(ctx, &redis.XAutoClaimArgs{
				Stream: stream, Group: group, Consumer: name, MinIdle: patience, Start: claimFrom,
			}).Result()
			if err != nil {
				return err
			}
			from, claimFrom, entries = ">", next, append(claimed, entries...)
		}
		for _, entry := range entries {
			if handle(entry) == nil {
				rdb.XAck(ctx, stream, group, entry.ID) // If this fails, the entry comes again.
			}
		}
	}
}

const shards = 16

func Add(ctx context.Context, rdb Client, counter string, amount int64) error {
	return rdb.IncrBy(ctx, fmt.Sprint(counter, ":", rand.N(shards)), amount).Err()
}

func Total(ctx context.Context, rdb Client, counter string) (total int64, err error) {
	pipe, parts := rdb.Pipeline(), [shards]*redis.StringCmd{}
	for i := range parts {
		parts[i] = pipe.Get(ctx, fmt.Sprint(counter, ":", i))
	}
	pipe.Exec(ctx) // Each part has its own error.
	for _, part := range parts {
		amount, err := part.Int64()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		total += amount
	}
	return total, nil
}

func sessionKey(id string) string { return fmt.Sprintf("session:%x", sha256.Sum256([]byte(id))) }

func StartSession(ctx context.Context, rdb Client, user string, idle time.Duration) (id string, err error) {
	id = crand.Text()
	return id, rdb.Set(ctx, sessionKey(id), user, idle).Err()
}

func ResumeSession(ctx context.Context, rdb Client, id string, idle time.Duration) (user string, err error) {
	return rdb.GetEx(ctx, sessionKey(id), idle).Result()
}

func bucketOf(prefix string, id uint64) (key, field string) {
	return fmt.Sprint(prefix, ":", id/100), fmt.Sprint(id % 100)
}

func SetSmall(ctx context.Context, rdb Client, prefix string, id uint64, value string) error {
	key, field := bucketOf(prefix, id)
	return rdb.HSet(ctx, key, field, value).Err()
}

func GetSmall(ctx context.Context, rdb Client, prefix string, id uint64) (string, error) {
	key, field := bucketOf(prefix, id)
	return rdb.HGet(ctx, key, field).Result()
}
