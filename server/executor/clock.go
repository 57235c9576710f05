package executor

import (
	"time"

	"github.com/kermes-db/kermes/store"
)

// clock keeps the store's time. Only the monotonic clock is read between ticks,
// and the wall clock is worked out from it.
type clock struct {
	store      *store.Store
	origin     time.Time
	wallOrigin time.Duration // since 1970
	now        time.Duration // since origin, when last read
	published  time.Duration // since 1970: the store's time, unrounded
}

func (c *clock) start(s *store.Store) {
	c.store, c.origin = s, time.Now()
	c.followWallClock()
}

// followWallClock takes over any step of the system's time.
func (c *clock) followWallClock() {
	now := time.Now()
	c.wallOrigin = time.Duration(now.UnixNano()) - now.Sub(c.origin)
	c.sync()
}

func (c *clock) read() time.Duration {
	c.now = time.Since(c.origin)
	return c.now
}

func (c *clock) wall() time.Duration { return c.wallOrigin + c.now }

// sync reads the clock and lets the store's time catch up. That must not happen inside a command.
func (c *clock) sync() time.Duration {
	c.read()
	c.published = c.wall()
	c.store.SetNow(c.published.Milliseconds())
	return c.now
}

// readClock is sync between commands, and read inside one.
func (e *Executor) readClock() time.Duration {
	if e.frames.depth > 0 || e.busy != nil {
		return e.clock.read()
	}
	return e.clock.sync()
}

// WallTime is the time of day. Inside a transaction or script it stands still, with the store's.
func (e *Executor) WallTime() time.Time {
	if e.Nested() {
		return time.Unix(0, int64(e.clock.published))
	}
	return time.Now()
}

// LastReading is the time since 1970 when the clock was last read: for a Watcher, when the call started or ended.
func (e *Executor) LastReading() time.Duration { return e.clock.wall() }

// Began is when the running command started, for Since. It costs nothing, and is
// right for a command that is neither Fast nor Brief, before it makes any Call.
func (e *Executor) Began() time.Duration { return e.clock.now }

// Since is the time that has passed since a result of Began. Unlike the store's time, it goes on during a script.
func (e *Executor) Since(began time.Duration) time.Duration {
	return time.Since(e.clock.origin) - began
}
