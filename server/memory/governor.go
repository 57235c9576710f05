// Package memory keeps a server within maxmemory, and its resident size near
// what it uses.
//
// What counts against the limit is the arena's blocks, the clients' buffers,
// tracked keys and scripts. What a snapshot holds on to does not, nor do the
// buffers of the log and of replicas, since evicting more would only add to them.
//
// A command that finds the server over its ceiling evicts until it is under,
// which in steady state is about one key for each write. The ceiling is the
// limit, except after the limit was lowered: it then starts at the memory in
// use, and a background job brings it down. So no command pays for more than
// recent growth, and under an allkeys policy no write is refused.
package memory

import (
	"math"
	"time"

	"github.com/kermes-db/kermes/evict"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

// stepsPerLook is how many evictions pass between two looks at the clock.
const stepsPerLook = 16

// Governor enforces maxmemory.
type Governor struct {
	// arenaMark is the arena's share of the ceiling, which makes Over one comparison.
	arenaMark int64
	store     *store.Store
	config    *config.Config
	evictor   *evict.Evictor

	limit, ceiling int64
	outside        int64 // what counts, besides the arena
	behind         bool  // a command ran out of time, and left the rest to the job
	lowered        bool  // the limit is new, and the server was over it
	exhausted      bool  // nothing may be evicted
	refusing       bool  // and that left no room for the last command
	evicted        int64 // the store's count at the last tick
	overSince      time.Time

	// Paused stops the background's share of eviction.
	Paused bool
	Heap   Heap
	// OverTime is how long the server has been over its limit, up to overSince.
	OverTime time.Duration
}

// NewGovernor returns a Governor with no limit until it is reconfigured.
func NewGovernor(s *store.Store, cfg *config.Config) *Governor {
	return &Governor{store: s, config: cfg, evictor: evict.New(s), arenaMark: math.MaxInt64}
}

// Reconfigure takes over the settings. With unlimited, as on a replica, maxmemory does not count.
func (g *Governor) Reconfigure(unlimited bool) {
	cfg := g.config
	policy := evict.PolicyNamed(cfg.MaxMemoryPolicy)
	g.evictor.Configure(policy, cfg.MaxMemorySamples)
	g.store.TrackUsage(policy.Usage, cfg.LFULogFactor, cfg.LFUDecayTime)
	g.limit, g.exhausted, g.refusing, g.behind = int64(min(cfg.MaxMemory, math.MaxInt64)), false, false, false
	if unlimited {
		g.limit = 0
	}
	g.setCeiling(g.limit)
	g.lowered = g.Over()
}

// Forget drops the keys that wait to be evicted, for data that was exchanged.
func (g *Governor) Forget() { g.evictor.Forget() }

// Limit is maxmemory, or 0.
func (g *Governor) Limit() int64 { return g.limit }

// Used is used_memory, but for the buffers of the log and of replicas.
func (g *Governor) Used() int64 { return g.store.Arena.Used() + g.outside }

// Counted is the part of Used that is held against the limit.
func (g *Governor) Counted() int64 { return g.Used() - int64(g.store.HeldBytes()) }

// Charge adds memory outside the arena to Used, or takes it away.
func (g *Governor) Charge(bytes int64) {
	g.outside += bytes
	g.setCeiling(g.ceiling)
}

func (g *Governor) setCeiling(ceiling int64) {
	if g.ceiling, g.arenaMark = ceiling, ceiling-g.outside; g.limit == 0 {
		g.arenaMark = math.MaxInt64
	} else if g.refusing {
		g.arenaMark = math.MinInt64 // so that the next command decides anew
	}
}

// Over reports whether MakeRoom must be called before a command.
func (g *Governor) Over() bool { return g.store.Arena.Used() > g.arenaMark }

// MakeRoom evicts, and reports whether a command that adds data may run. Under an
// allkeys policy it may even if other clients' buffers have pushed all keys out:
// those come and go, and what it adds can be evicted.
func (g *Governor) MakeRoom(otherClients int64) bool {
	g.evictForGrowth()
	if g.exhausted || g.refusing {
		g.refusing = g.exhausted && (!g.evictor.Policy().AllKeys() || g.Counted()-otherClients > g.limit)
		g.setCeiling(g.ceiling)
	}
	return !g.refusing
}

func (g *Governor) evictForGrowth() {
	if !g.behind {
		g.behind = !g.evictInTime(g.ceiling) && !g.exhausted
	}
	if g.lowered && g.behind {
		g.behind = false
		g.setCeiling(g.Counted())
	}
	g.lowered = false
}

// Exhausted reports whether the running command began out of memory.
func (g *Governor) Exhausted() bool { return g.refusing }

// Strained reports whether writers add data faster than it can be evicted, and should wait.
func (g *Governor) Strained() bool {
	const slackShare = 64
	return g.behind && g.Counted() > g.ceiling+g.ceiling/slackShare
}

// commandTime is how long one command may evict: a slice's worth at the
// default tenacity of 10, then 15% more a step, and without end at 100.
func commandTime(tenacity int) time.Duration {
	const step, linearMax, unlimited = 25 * time.Microsecond, 10, 100
	switch {
	case tenacity <= linearMax:
		return step * time.Duration(tenacity)
	case tenacity < unlimited:
		return time.Duration(float64(step*linearMax) * math.Pow(1.15, float64(tenacity-linearMax)))
	}
	return math.MaxInt64
}

func (g *Governor) evictInTime(goal int64) (reached bool) {
	var began time.Time
	return g.evictTo(goal, func() bool {
		if began.IsZero() {
			began = time.Now()
		}
		return time.Since(began) < commandTime(g.config.MaxMemoryEvictionTenacity)
	})
}

// evictTo frees what is already dead before it evicts anything.
func (g *Governor) evictTo(goal int64, more func() bool) (reached bool) {
	g.exhausted = false
	for steps := 1; g.Counted() > goal; steps++ {
		reaping := g.store.HasGarbage()
		if reaping {
			g.store.Reap()
		} else if !g.evictor.EvictOne() {
			g.exhausted, g.behind = true, false
			g.setCeiling(g.limit)
			return false
		}
		if (reaping || steps%stepsPerLook == 0) && !more() {
			return g.Counted() <= goal
		}
	}
	return true
}

// Descending reports whether a lowered limit is still to be reached.
func (g *Governor) Descending() bool { return g.ceiling > g.limit }

// Pending implements executor.Job.
func (g *Governor) Pending() bool { return (g.behind || g.Descending()) && !g.Paused }

// Run implements executor.Job.
func (g *Governor) Run(more func() bool) {
	g.evictTo(g.limit, more)
	if counted := g.Counted(); counted <= g.ceiling {
		g.behind = false
		g.setCeiling(max(counted, g.limit))
	}
}

// Tick keeps the times for INFO, and evicts for growth that no command followed.
func (g *Governor) Tick() {
	if g.evicted == g.store.Stats.EvictedKeys {
		g.evictor.Forget()
	}
	if g.evicted = g.store.Stats.EvictedKeys; g.Over() && !g.Paused {
		g.evictForGrowth()
	} else {
		g.exhausted = false
	}
	switch over := g.limit > 0 && g.Counted() > g.limit; {
	case over && g.overSince.IsZero():
		g.overSince = time.Now()
	case !over:
		g.OverTime += g.OverFor()
		g.overSince = time.Time{}
	}
}

// OverFor is how long the server has now been over its limit.
func (g *Governor) OverFor() time.Duration {
	if g.overSince.IsZero() {
		return 0
	}
	return time.Since(g.overSince)
}
