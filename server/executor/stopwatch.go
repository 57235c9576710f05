package executor

import "time"

// Began is when the running command started, for Since. It costs nothing, and is
// right for a command that is neither Fast nor Brief, before it makes any Call.
func (e *Executor) Began() time.Duration { return e.clock.now }

// Since is the time that has passed since a result of Began. Unlike the store's time, it goes on during a script.
func (e *Executor) Since(began time.Duration) time.Duration {
	return time.Since(e.clock.origin) - began
}

// WallTime is the time of day. Inside a transaction or script it stands still, with the store's.
func (e *Executor) WallTime() time.Time {
	if e.Nested() {
		return time.Unix(0, int64(e.clock.published))
	}
	return time.Now()
}
