package golang_test

import (
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRueidisClientSideCache(t *testing.T) {
	for mode, tracking := range map[string][]string{"opt-in": nil, "broadcast": {"BCAST", "PREFIX", "price:"}} {
		t.Run(mode, func(t *testing.T) {
			ctx, writer := t.Context(), connect(t, redis.Options{DB: 5})
			must(writer.Set(ctx, "price:tea", "1", 0).Result())
			client := must(rueidis.NewClient(rueidis.ClientOption{
				InitAddress: []string{address(t)}, SelectDB: 5, ClientTrackingOptions: tracking,
				Dialer: net.Dialer{Timeout: patience}, ConnWriteTimeout: patience,
				PipelineMultiplex: -1, // Each connection has a cache of its own.
			}))
			defer client.Close()
			read := func() rueidis.RedisResult {
				return client.DoCache(ctx, client.B().Get().Key("price:tea").Cache(), time.Hour)
			}
			awaitCached := func(want string) {
				t.Helper()
				require.Eventually(t, func() bool {
					result := read()
					value, _ := result.ToString() // A missing key reads as "".
					return result.IsCacheHit() && value == want
				}, patience, tick)
			}

			assert.False(t, read().IsCacheHit())
			awaitCached("1")
			must(writer.Set(ctx, "price:tea", "2", 0).Result())
			awaitCached("2")
			must(writer.PExpire(ctx, "price:tea", tick).Result())
			awaitCached("")
			must(writer.Set(ctx, "price:tea", "3", 0).Result())
			awaitCached("3")
			must(writer.FlushDB(ctx).Result())
			awaitCached("")
		})
	}
}
