package memory

import (
	"math"
	"time"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

// When compaction runs. A walk costs time in proportion to all the data, so it
// waits until it can win a share of that. Shares are one part in so many.
const (
	reclaimableMin = 1 << 20 // bytes
	usualShare     = 20
	// After calmTicks without a change in size, one walk is made for a small gain, which will last.
	calmShare = 100
	calmTicks = 10
	// Once the slabs exceed maxmemory by urgentShare, a smaller gain will do and
	// there is no bound on the time. Writers are paced to keep them within strainedShare.
	urgentShare     = 50
	urgentGainShare = 64
	strainedShare   = 16
	// restTicks follow a walk that won little, as when a snapshot holds the blocks.
	restTicks = 10
)

// Compactor is the job that empties sparse slabs.
type Compactor struct {
	// Time is how long it has worked.
	Time time.Duration

	store    *store.Store
	config   *config.Config
	governor *Governor

	walk       *store.Compaction
	hopedFor   int64 // bytes
	beganAt    int64 // the slabs' size when the walk began
	timeLeft   time.Duration
	unchanged  int // ticks for which the blocks' size has been usedAtTick
	usedAtTick int64
	resting    int
	lookedAt   int64 // the slabs' size when a walk was last considered
	wantedOnce bool
	// tolerated is the limit, or after that was lowered the least that the slabs have been since.
	tolerated, limit int64
}

// NewCompactor returns a Compactor that starts at its first Tick.
func NewCompactor(s *store.Store, cfg *config.Config, g *Governor) *Compactor {
	return &Compactor{store: s, config: cfg, governor: g}
}

// Running reports whether a walk is under way.
func (c *Compactor) Running() bool { return c.walk != nil }

// Abandon drops the walk, for data that was exchanged.
func (c *Compactor) Abandon() { c.walk = nil }

// Request asks for a walk however little it wins, even with activedefrag off.
func (c *Compactor) Request() { c.wantedOnce = true }

// Tick grants the time for a period.
func (c *Compactor) Tick(period time.Duration) {
	c.timeLeft = period * time.Duration(c.config.ActiveDefragCycleMax) / 100
	c.resting, c.unchanged = max(c.resting-1, 0), c.unchanged+1
	if used := c.store.Arena.Used(); used != c.usedAtTick {
		c.usedAtTick, c.unchanged = used, 0
	}
	c.consider()
}

// urgent leaves it to eviction if the blocks themselves are over the limit.
func (c *Compactor) urgent() bool {
	return c.exceeds(max(c.governor.limit, c.store.Arena.Used()), urgentShare)
}

func (c *Compactor) exceeds(size, share int64) bool {
	return c.governor.limit > 0 && c.store.Arena.Active()-size > size/share
}

func (c *Compactor) consider() {
	a := c.store.Arena
	if c.lookedAt = a.Active(); c.walk != nil {
		return
	}
	share := int64(usualShare)
	if c.unchanged == calmTicks {
		share = calmShare
	} else if c.urgent() {
		share = urgentGainShare
	}
	c.hopedFor = a.Reclaimable()
	// Garbage and a lowered limit are about to change which slabs are sparse.
	worthwhile := c.hopedFor >= max(reclaimableMin, a.Used()/share) && c.resting == 0 && !c.store.HasGarbage() && !c.governor.Descending()
	if c.wantedOnce || worthwhile && c.config.ActiveDefrag {
		c.walk, c.beganAt, c.wantedOnce = c.store.BeginCompaction(false), a.Active(), false
	}
}

// Strained reports whether writers must wait for the walk, to keep the process
// near maxmemory. Slabs empty only as it ends, so the room that is left until
// then is handed out as it advances: writers slow down instead of stopping.
func (c *Compactor) Strained() bool {
	if c.walk == nil || !c.exceeds(c.tolerated, urgentShare) {
		return false
	}
	most := c.tolerated + c.tolerated/strainedShare
	first := max(c.beganAt, c.tolerated+c.tolerated/urgentShare)
	// Even slabs that began too large may grow, though by less than the walk will win.
	room := max(most-first, min(c.hopedFor/2, c.tolerated/urgentGainShare))
	return c.store.Arena.Active() > first+int64(float64(room)*c.walk.Progress())
}

// Pending implements executor.Job.
func (c *Compactor) Pending() bool {
	if c.limit != c.governor.limit {
		c.limit, c.tolerated = c.governor.limit, math.MaxInt64
	}
	c.tolerated = max(min(c.tolerated, c.store.Arena.Active()), c.limit)
	urgent := c.urgent()
	if urgent && c.store.Arena.Active() > c.lookedAt {
		c.consider()
	}
	return c.walk != nil && (c.timeLeft > 0 || urgent)
}

// Run implements executor.Job.
func (c *Compactor) Run(more func() bool) {
	began := time.Now()
	for goOn := true; goOn; goOn = c.walk != nil && more() {
		if c.walk.Step() {
			c.finish()
		}
	}
	elapsed := time.Since(began)
	c.Time, c.timeLeft = c.Time+elapsed, c.timeLeft-elapsed
}

func (c *Compactor) finish() {
	if c.walk.Missed() > c.hopedFor/2 {
		c.resting = restTicks
	}
	c.walk, c.lookedAt = nil, 0
}

// MoveEverything finishes any walk, and makes one that moves every block. It is for tests.
func (c *Compactor) MoveEverything() {
	if c.walk != nil {
		c.walk.Finish()
		c.walk = nil
	}
	c.store.BeginCompaction(true).Finish()
}
