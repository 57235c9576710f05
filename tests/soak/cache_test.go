//go:build interop && linux

package soak

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	// cacheDB is beyond those that the differential tester selects.
	cacheDB     = "20"
	shortTTLMax = 100 * time.Millisecond
	// keysPerType makes the cache many times larger than maxmemory.
	keysPerType = 20_000
)

// cache is a client whose keys outlast the rounds, so that there is always something to evict, expire and compact.
// Its key names, scripts and lease tokens keep changing, as a leak needs.
type cache struct {
	*rand.Rand
	client *harness.Client
	fills  [][]string // for the leases that the last batch got
}

func newCache(t *testing.T, n *node, seed uint64) *cache {
	client, err := n.Dial()
	require.NoError(t, err)
	_, err = client.Call("SELECT", cacheDB)
	require.NoError(t, err)
	return &cache{Rand: rand.New(rand.NewPCG(seed, 0)), client: client}
}

// run sends up to rate commands a second until stop is called.
func (c *cache) run(rate int) (stop func() (sent int, err error)) {
	const batchSize = 50
	stopped, ended, sent := make(chan struct{}), make(chan error, 1), 0
	go func() {
		defer c.client.Close()
		pace := time.NewTicker(batchSize * time.Second / time.Duration(rate))
		defer pace.Stop()
		for ; ; sent += batchSize {
			select {
			case <-stopped:
				ended <- nil
				return
			case <-pace.C:
			}
			if err := c.sendBatch(batchSize); err != nil {
				ended <- err
				return
			}
		}
	}()
	return func() (int, error) {
		close(stopped)
		err := <-ended
		return sent, err
	}
}

func (c *cache) sendBatch(size int) error {
	batch := c.fills
	for len(batch) < size {
		batch = append(batch, c.next()...)
	}
	replies, err := c.client.Pipeline(batch...)
	c.fills = nil
	for i, reply := range replies {
		switch {
		case reply.Kind == harness.Error && !strings.HasPrefix(reply.Text, "OOM "):
			return fmt.Errorf("%.200s: %w", harness.Quote(batch[i]), reply.Err())
		case batch[i][0] == "LEASE.GET" && reply.Items[0].Text == "fill" && c.IntN(10) > 0: // The others lapse.
			c.fills = append(c.fills, []string{"LEASE.SET", batch[i][1], reply.Items[1].Text, c.value(), "PX", c.ttl()})
		}
	}
	return err
}

// next returns a write and what gives its key a deadline. A few keys of each type are hot, and grow large.
func (c *cache) next() [][]string {
	kind := []string{"string", "leased", "script", "hash", "list", "set", "zset", "stream"}[c.IntN(8)]
	key, member := kind+":"+strconv.Itoa(c.IntN(keysPerType)), strconv.Itoa(c.IntN(1000))
	ttl := c.ttl()
	if c.IntN(5) == 0 {
		key, ttl = kind+":hot:"+strconv.Itoa(c.IntN(3)), longTTL
	}
	expire := []string{"PEXPIRE", key, ttl}
	switch kind {
	case "string":
		return [][]string{{"SET", key, c.value(), "PX", ttl}}
	case "leased":
		return [][]string{{"LEASE.GET", key, "500"}}
	case "script":
		return [][]string{{"EVAL", "redis.call('SET', KEYS[1], cjson.encode{ARGV[1], " + member + "})", "1", key, c.value()}, expire}
	case "hash":
		return [][]string{{"HSETEX", key, "PX", c.ttl(), "FIELDS", "1", member, c.value()}, expire}
	case "list":
		return [][]string{{"MULTI"}, {"LPUSH", key, c.value()}, {"LTRIM", key, "0", "500"}, expire, {"EXEC"}}
	case "set":
		return [][]string{{"SADD", key, member}, expire}
	case "zset":
		return [][]string{{"ZINCRBY", key, "1.5", member}, expire}
	}
	return [][]string{{"XADD", "stream:" + strconv.Itoa(c.IntN(50)), "MAXLEN", "~", "100", "*", "field", member}}
}

const longTTL = "86400000"

func (c *cache) ttl() string {
	if c.IntN(5) == 0 {
		return strconv.FormatInt(1+c.Int64N(shortTTLMax.Milliseconds()), 10)
	}
	return longTTL
}

// value has one of many sizes, so that slabs of many classes fill and empty.
func (c *cache) value() string {
	return strings.Repeat(strconv.Itoa(1000+c.IntN(9000)), 1+c.IntN(1<<c.IntN(12)))
}
