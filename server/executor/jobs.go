package executor

import (
	"time"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/tracking"
	"github.com/kermes-db/kermes/store"
)

// sliceTime is how long a job may keep clients waiting.
const sliceTime = 250 * time.Microsecond

// Job is background work that is done in slices between commands.
type Job interface {
	// Pending reports whether Run has anything to do. It is asked twice a turn.
	Pending() bool
	// Run takes short steps until it is done or more returns false.
	Run(more func() bool)
}

// AddJob is called before Run.
func (e *Executor) AddJob(job Job) { e.jobs = append(e.jobs, job) }

func (e *Executor) runJobs() {
	for _, job := range e.jobs {
		if job.Pending() {
			// Commands that take long may make work, such as garbage, in proportion.
			e.runJob(job, max(sliceTime, (e.clock.now-e.turn.began)/4))
		}
	}
}

func (e *Executor) runJob(job Job, slice time.Duration) {
	began := e.clock.sync()
	job.Run(func() bool { return e.Since(began) < slice })
	e.settle()
	event := diagnostics.BackgroundJob
	switch job {
	case e.Expiry:
		event = diagnostics.ExpireCycle
	case e.Memory:
		event = diagnostics.EvictionCycle
	case e.Compactor:
		event = diagnostics.DefragCycle
	}
	e.noteBackground(event, began)
}

func (e *Executor) noteBackground(event diagnostics.Event, began time.Duration) {
	took := e.clock.sync() - began
	e.Stats.BackgroundTime += took
	e.NoteLatency(event, took)
}

// idleTime is how long the next poll may wait.
func (e *Executor) idleTime() time.Duration {
	if e.readyAt < len(e.ready) || e.pacing.releasing() || e.turn.backlog {
		return 0
	}
	for _, job := range e.jobs {
		if job.Pending() {
			return 0
		}
	}
	wait := e.nextTick - e.clock.now
	if waiter, alarm := e.Waiting.Next(); waiter != nil && alarm-e.Store.Now() < wait.Milliseconds() {
		wait = time.Duration(alarm+1-e.Store.Now()) * time.Millisecond
	}
	if left := e.pacing.pauseEnd - e.Store.Now(); e.Paused() && left < wait.Milliseconds() {
		wait = time.Duration(left+1) * time.Millisecond
	}
	return max(wait, 0)
}

// TickPeriod is the time between two calls of the Tick hooks.
func (e *Executor) TickPeriod() time.Duration { return time.Second / time.Duration(e.Config.Hz) }

func (e *Executor) runTimers() {
	e.timeOutWaiters()
	if e.clock.now < e.nextTick {
		return
	}
	e.clock.followWallClock()
	if e.nextTick = e.clock.now + e.TickPeriod(); e.TicksPaused {
		return
	}
	defer e.noteBackground(diagnostics.PeriodicWork, e.clock.now)
	e.Expiry.Tick(e.TickPeriod(), e.Config.ActiveExpireEffort)
	e.checkSomeClients()
	e.releaseArguments()
	e.measureTables()
	e.Memory.Tick()
	e.Compactor.Tick(e.TickPeriod())
	for _, hook := range e.Hooks.Tick {
		hook()
	}
	e.settle()
}

// reaper frees large values and flushed databases.
type reaper struct{ store *store.Store }

func (r *reaper) Pending() bool { return r.store.HasGarbage() }

func (r *reaper) Run(more func() bool) {
	for goOn := true; goOn; {
		goOn = r.store.Reap() && more()
	}
}

// shedder keeps the tracked keys within tracking-table-max-keys.
type shedder struct {
	tracker *tracking.Tracker
	config  *config.Config
}

func (s *shedder) Pending() bool { return s.tracker.Over(s.config.TrackingTableMaxKeys) }

func (s *shedder) Run(more func() bool) {
	const keysPerStep = 100
	for goOn := true; goOn; goOn = s.Pending() && more() {
		s.tracker.Shed(s.config.TrackingTableMaxKeys, keysPerStep)
	}
}

// pageReleaser gives memory that has stayed free back to the system.
type pageReleaser struct {
	store   *store.Store
	pending bool
}

func (p *pageReleaser) tick() { p.pending = true }

func (p *pageReleaser) Pending() bool { return p.pending }

// Run releases first and ages afterwards, so a page that goes has been free for a whole period.
func (p *pageReleaser) Run(more func() bool) {
	for p.store.Arena.Release() {
		if !more() {
			return
		}
	}
	p.store.Arena.Age()
	p.pending = false
}
