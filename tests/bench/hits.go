package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/tests/harness"
)

// A hit ratio is that of a look-aside cache: GET, and SET on a miss. All servers get each batch in
// turn, so their clocks of last use see the same pace. Each starts with a low maxmemory, which is
// raised until its resident size is cacheBytes. Kermes grows in huge pages and so overshoots; the
// peers are then given as much.
const (
	cacheBytes       = 64 << 20
	cachedBytes      = 200 // of a value
	cacheKeys        = 2 * million
	cacheBatch       = 200
	warmUpBatches    = 5000
	countedBatches   = 5000
	batchesPerSizing = 100
	// residentSlack is how much larger than a peer Kermes may end up, and still count as equal.
	residentSlack = 1.005
)

// workload is a series of keys, of which the nth is key(n, rank) for a rank drawn from Zipf's law.
type workload struct {
	name, policy string
	key          func(n, rank int) int
}

func workloads() (all []workload) {
	const scanEvery, scanLength, shiftEvery, shift = 400_000, 100_000, 400_000, 20_000
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		all = append(all, workload{"hit ratio, Zipf, " + policy, policy, func(_, rank int) int { return rank }},
			workload{"hit ratio, Zipf with scans, " + policy, policy, func(n, rank int) int {
				if n%scanEvery < scanLength {
					return cacheKeys + n
				}
				return rank
			}},
			workload{"hit ratio, shifting hot set, " + policy, policy, func(n, rank int) int { return rank - n/shiftEvery*shift }})
	}
	return all
}

// cache is a server under a workload.
type cache struct {
	*contestant
	limit, evicted, resident float64
	hits                     int
}

func (b *bench) measureHits(rows []workload) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n## Hit ratio at equal resident size, about %d MB\n\nValues of %d bytes, among %d million keys.\n\n", cacheBytes>>20, cachedBytes, cacheKeys/million)
	printHeader(append([]string{"Work", "Target"}, b.servers...)...)
	for _, w := range rows {
		fmt.Fprintln(os.Stderr, "measuring", w.name)
		caches, err := b.runWorkload(w)
		if err != nil {
			printLine(w.name, b.describeFailure(err))
			continue
		}
		cells, own, best := []string{w.name, ""}, slices.Index(b.servers, kermes), true
		for i, c := range caches {
			cells = append(cells, fmt.Sprintf("**%.2f%%** in %.1f MB", 100*float64(c.hits)/(countedBatches*cacheBatch), c.resident/(1<<20)))
			if own >= 0 && i != own {
				best = best && caches[own].hits > c.hits && caches[own].resident <= c.resident*residentSlack
			}
		}
		if own >= 0 && len(caches) > 1 {
			cells[1] = b.judge("above each peer", best)
		}
		printLine(cells...)
	}
}

func (b *bench) runWorkload(w workload) (caches []*cache, err error) {
	for _, name := range b.servers {
		server, err := b.launchPinned(name)
		if err != nil {
			return nil, err
		}
		defer server.stop()
		c := &cache{contestant: server, limit: cacheBytes / 2}
		if err := c.load(limit(strconv.Itoa(int(c.limit)), w.policy)); err != nil {
			return nil, err
		}
		caches = append(caches, c)
	}
	const nearlyOne = 1.001 // Go's generator needs an exponent above 1.
	ranks, keys := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), nearlyOne, 1, cacheKeys-1), make([]string, cacheBatch)
	for batch := range warmUpBatches + countedBatches {
		for i := range keys {
			keys[i] = "key:" + strconv.Itoa(w.key(batch*cacheBatch+i, int(ranks.Uint64())))
		}
		for i, c := range caches {
			goal := float64(cacheBytes)
			if own := slices.Index(b.servers, kermes); own >= 0 && own != i {
				goal = max(goal, caches[own].resident)
			}
			if batch == warmUpBatches {
				c.hits = 0
			}
			if err = c.lookAside(keys); err == nil && (batch+1)%batchesPerSizing == 0 {
				err = c.resize(goal)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return caches, nil
}

func (c *cache) lookAside(keys []string) error {
	values, err := c.loader.Call(append([]string{"MGET"}, keys...)...)
	if err != nil {
		return err
	}
	misses, value := 0, strings.Repeat("v", cachedBytes)
	for i, found := range values.Items {
		if found.IsNull() {
			c.loader.Queue("SET", keys[i], value)
			misses++
		}
	}
	c.hits += len(keys) - misses
	for range misses {
		// A refused write costs its server a later miss, as it would in use.
		if reply, err := c.loader.Read(); err != nil || reply.Kind == harness.Error && !isOutOfMemory(reply.Err()) {
			return errors.Join(err, reply.Err())
		}
	}
	return nil
}

func isOutOfMemory(err error) bool { return strings.Contains(err.Error(), "OOM ") }

// resize raises the limit of a cache that has reached it. It never lowers one, since the peers would not shrink.
func (c *cache) resize(goal float64) error {
	evicted, err := c.infoNumber("stats", "evicted_keys")
	if err == nil {
		c.resident, err = c.residentBytes()
	}
	if err != nil || evicted == c.evicted || c.resident >= goal {
		return err
	}
	const damping = 0.7 // A byte of the limit costs more than one of resident size.
	c.limit += (goal - c.resident) * damping
	if _, err = c.admin.Call("CONFIG", "SET", "maxmemory", strconv.Itoa(int(c.limit))); err == nil {
		c.evicted, err = c.infoNumber("stats", "evicted_keys")
	}
	return err
}
