// Package expire deletes keys and fields whose deadline has passed although
// nobody asks for them. (A lookup deletes those that it meets by itself.)
//
// The tables know which of their segments may hold a passed deadline, so a
// sample is one such segment, and a database with none costs nothing. Each tick
// grants some time for sampling, and more while the samples are rich in expired
// keys. The time is spent in short slices between commands.
package expire

import (
	"time"

	"github.com/kermes-db/kermes/store"
)

// Shares of the executor's time, in percent, at the lowest effort. Each further
// step of active-expire-effort adds sharePerEffort to both.
const (
	// baseShare finds a few short deadlines among millions of long ones within seconds.
	baseShare = 10
	// richShare applies while at least one in richRatio of the deadlines examined has passed.
	richShare      = 25
	richRatio      = 10
	sharePerEffort = 2
)

// emptyDBsPerLook is how many databases without deadlines are passed between two looks at the clock.
const emptyDBsPerLook = 256

// Stats are the figures for INFO.
type Stats struct {
	Time time.Duration
	// CapReached counts the ticks whose time ran out with many keys still expired.
	CapReached int64
	// StalePercent estimates the share of expired keys among those with a deadline.
	StalePercent float64
}

// Cycle is a store's active expiry.
type Cycle struct {
	// Paused leaves expired keys to lookups.
	Paused bool
	Stats  Stats

	store          *store.Store
	base, rich     time.Duration // granted for this tick
	spent          time.Duration
	examined, gone int // in this tick
	lastRich       bool
	db             int
	quietDBs       int // how many in a row had nothing due
}

// NewCycle returns a Cycle that waits for its first Tick.
func NewCycle(s *store.Store) *Cycle { return &Cycle{store: s} }

// Tick starts a period. Effort goes from 1 to 10.
func (c *Cycle) Tick(period time.Duration, effort int) {
	if c.lastRich && c.spent >= c.rich {
		c.Stats.CapReached++
	}
	const smoothing = 0.05
	c.Stats.StalePercent += smoothing * (100*float64(c.gone)/float64(max(c.examined, 1)) - c.Stats.StalePercent)
	extra := time.Duration((effort - 1) * sharePerEffort)
	c.base, c.rich = period*(baseShare+extra)/100, period*(richShare+extra)/100
	c.spent, c.examined, c.gone, c.quietDBs, c.lastRich = 0, 0, 0, 0, false
}

// Pending reports whether Run has work, and time to do it in.
func (c *Cycle) Pending() bool {
	return c.quietDBs < len(c.store.DBs()) && (c.spent < c.base || c.lastRich && c.spent < c.rich) && !c.Paused
}

// Run works until more returns false or nothing is due.
func (c *Cycle) Run(more func() bool) {
	start, dbs := time.Now(), c.store.DBs()
	for goOn := true; goOn && c.quietDBs < len(dbs); {
		c.db = (c.db + 1) % len(dbs)
		if c.quietDBs++; dbs[c.db].HasDeadlines() {
			goOn = c.sweep(dbs[c.db], more)
		} else if c.db%emptyDBsPerLook == 0 {
			goOn = more()
		}
	}
	elapsed := time.Since(start)
	c.spent += elapsed
	c.Stats.Time += elapsed
}

// sweep stays with a database until nothing is due there, or the slice is over and it is the next one's turn.
func (c *Cycle) sweep(db *store.DB, more func() bool) (goOn bool) {
	for {
		keys, timers := db.SweepKeys(more), db.SweepTimers(more)
		if !keys.Due && !timers.Due {
			return more()
		}
		c.quietDBs = 0
		c.examined, c.gone = c.examined+keys.Examined, c.gone+keys.Expired
		c.lastRich = isRich(keys) || isRich(timers) || c.gone*richRatio > c.examined
		if !more() {
			return false
		}
	}
}

func isRich(sweep store.Sweep) bool { return sweep.Expired*richRatio > sweep.Examined }
