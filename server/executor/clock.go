package executor

import (
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

// clock keeps the store's time and the commands' running times.
//
// Reading the time costs a fifth of a GET. So a series of calls of one brief
// command is timed as a whole, which still gives exact totals, and the wall
// clock is worked out from the monotonic one between ticks.
type clock struct {
	store      *store.Store
	origin     time.Time
	wallOrigin time.Duration // since 1970
	now        time.Duration // since origin, when last read
	published  time.Duration // since 1970: the store's time, unrounded
	timed      *command.Spec // what has been running since then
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

// switchTo charges the time so far to the command that was running, and the
// time to come to next, which may be nil.
func (c *clock) switchTo(next *command.Spec) {
	now := time.Since(c.origin)
	if c.timed != nil {
		c.timed.Stats.Nanoseconds += int64(now - c.now)
	}
	c.now, c.timed = now, next
}

// publish lets the store's time catch up. That must not happen inside a command.
func (c *clock) publish() {
	c.published = c.wallOrigin + c.now
	c.store.SetNow(c.published.Milliseconds())
}

func (c *clock) sync() time.Duration {
	c.switchTo(nil)
	c.publish()
	return c.now
}
