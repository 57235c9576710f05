// Package snapshots makes and loads RDB snapshots inside a running server.
//
// The Walker runs the store's one walk as an executor job. The executor only
// encodes; it hands chunks to a goroutine that compresses each once and writes
// it to every destination. Few chunks exist, so a slow destination stops the
// walk instead of filling memory, and if old data then piles up behind the walk,
// writers are paced (pacer.go).
//
// The Saver is the Walker's client for the dump file.
package snapshots

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/executor"
)

// ErrCancelled is the outcome of a Job that was cancelled in time.
var ErrCancelled = errors.New("the snapshot was cancelled")

// Destination takes one copy of a snapshot, as a whole RDB file, on a goroutine
// other than the executor's. Its last call is Commit or Abort.
//
// If it is an io.WriterAt, and the rdb-version setting is auto, the file states
// the lowest version that holds the data. Otherwise auto means the highest.
type Destination interface {
	io.Writer
	// Commit follows the last byte. If it fails, it cleans up like Abort.
	Commit() error
	Abort()
}

// Request asks for a snapshot.
type Request struct {
	// Begin, if set, is called on the executor at the moment that the snapshot
	// shows. It may return fields for the file's header.
	Begin func() ([]rdb.Field, error)
	// Open is called after Begin, on the Destination's goroutine.
	Open func() (Destination, error)
	// Done, if set, is called once on the executor: between commands, or inside Wait.
	Done func(error)
	// AnyVersion ignores the rdb-version setting, for a copy that must not fail
	// because of what the data holds.
	AnyVersion bool
	// ForReplica shows it in INFO as a background save, as Redis does.
	ForReplica bool
	Shape
	// StatedVersion, if set, is what the header says, whatever the Format.
	StatedVersion int
	// Hurry, if set, is called when the executor is about to wait for the walk.
	// The Destination must not wait for the executor from then on.
	Hurry func()
}

// Shape is what requests must have in common to share a walk.
type Shape struct {
	// Format, if set, replaces the rdb-version setting.
	Format              rdbcodec.Format
	NoKeys, NoLibraries bool
}

// Job is a Request on its way.
type Job struct {
	request Request
	walker  *Walker
	walk    *walk // nil until it begins
	fields  []rdb.Field

	cancelled atomic.Bool
	err       error // set before settled is closed
	settled   chan struct{}
	reported  bool
}

// Walker belongs to the executor's goroutine.
type Walker struct {
	e       *executor.Executor
	current *walk  // the one that is encoding
	queued  []*Job // not begun
	open    []*Job // not reported
	pacer   pacer
}

// NewWalker adds a Walker to an executor that is not running yet.
func NewWalker(e *executor.Executor) *Walker {
	w := &Walker{e: e}
	e.AddJob(w)
	e.Hooks.BeforeReplies = append(e.Hooks.BeforeReplies, w.pace)
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, w.reviewDelay)
	return w
}

// reviewDelay lets go of the walks that were slowed, since there is no child process to kill instead.
func (w *Walker) reviewDelay() {
	for _, job := range w.open {
		if job.walk != nil && w.e.Config.RDBKeySaveDelay == 0 {
			job.walk.hurry()
		}
	}
}

// Active reports whether any snapshot is wanted and not over.
func (w *Walker) Active() bool {
	return slices.ContainsFunc(w.open, func(job *Job) bool { return !job.cancelled.Load() })
}

// Start makes a snapshot in the background. It begins at once unless another is
// being encoded or a transaction or script is running, so Begin always falls
// between two commits of the effect stream. Requests that wait share one walk.
func (w *Walker) Start(request Request) *Job { return w.StartTogether([]Request{request})[0] }

// StartTogether is Start for several requests.
func (w *Walker) StartTogether(requests []Request) (jobs []*Job) {
	for _, request := range requests {
		jobs = append(jobs, w.newJob(request))
	}
	w.queued = append(w.queued, jobs...)
	if w.current == nil && !w.e.Nested() && !w.e.Store.Effects.Pending() {
		w.beginQueued()
	}
	return jobs
}

// Save makes a snapshot while everyone waits.
func (w *Walker) Save(request Request) error { return w.newJob(request).Wait() }

// SaveServing is Save for a server that is starting, and so has no other snapshot. It calls serve now and then.
// If that returns false the server must stop, since the walk is left unfinished.
func (w *Walker) SaveServing(request Request, serve func() (goOn bool)) error {
	const servePeriod = 10 * time.Millisecond
	job, ticker := w.newJob(request), time.NewTicker(servePeriod)
	defer ticker.Stop()
	k := w.begin([]*Job{job})
	for encoded := false; ; {
		if !encoded {
			encoded = k.step()
			select {
			case <-ticker.C:
			default:
				continue
			}
		} else {
			select {
			case <-ticker.C:
			case <-job.settled:
				return job.Wait()
			}
		}
		if !serve() {
			job.Cancel()
			return job.Wait()
		}
	}
}

func (w *Walker) newJob(request Request) *Job {
	job := &Job{request: request, walker: w, settled: make(chan struct{})}
	w.open = append(w.open, job)
	return job
}

func (j *Job) shape() Shape {
	shape := j.request.Shape
	if !j.request.AnyVersion && shape.Format.Version == 0 {
		shape.Format.Version = j.walker.e.Config.RDBVersion
	}
	return shape
}

func (w *Walker) beginQueued() {
	shape, waiting := w.queued[0].shape(), w.queued
	var together []*Job
	w.queued = nil
	for _, job := range waiting {
		if job.shape() == shape {
			together = append(together, job)
		} else {
			w.queued = append(w.queued, job)
		}
	}
	w.current = w.begin(together)
	w.pacer.start(w.e.Store.Arena.Used())
}

// Pending implements executor.Job.
func (w *Walker) Pending() bool {
	if w.current == nil {
		return len(w.queued) > 0
	}
	return w.current.canStep()
}

// Run implements executor.Job.
func (w *Walker) Run(more func() bool) {
	if w.current == nil {
		w.beginQueued()
	}
	for w.current.canStep() {
		if w.current.step() {
			w.current = nil
			return
		}
		if !more() {
			return
		}
	}
}

// Close cancels all jobs and waits until they have cleaned up, without calling
// their Done. It is for a server that has stopped.
func (w *Walker) Close() {
	w.cancelAll()
	for _, job := range w.open {
		<-job.settled
	}
	w.open = nil
}

func (w *Walker) cancelAll() {
	for _, job := range w.open {
		job.Cancel()
	}
	w.hurryAll()
}

func (w *Walker) hurryAll() {
	for _, job := range w.open {
		if job.request.Hurry != nil && job.walk != nil {
			job.request.Hurry()
		}
	}
}

// abandon ends all jobs without finishing the walk, for data that is about to be dropped whole.
func (w *Walker) abandon() {
	for w.cancelAll(); len(w.open) > 0; w.cancelAll() {
		_ = w.open[0].Wait() // Done has dealt with the outcome.
	}
	w.current = nil
}

// Cancel gives the job up, unless its Destination is already committing.
func (j *Job) Cancel() {
	if j.cancelled.Swap(true) {
		return
	}
	if j.walk != nil {
		j.walk.poke()
	} else if j.dequeue() {
		j.settle(ErrCancelled)
	}
}

func (j *Job) dequeue() (wasQueued bool) {
	w := j.walker
	at := slices.Index(w.queued, j)
	if at >= 0 {
		w.queued = slices.Delete(w.queued, at, at+1)
	}
	return at >= 0
}

// Wait keeps the executor until the job is over, calls its Done and returns its
// outcome. After Cancel that is quick; otherwise Wait does the rest of the walk.
func (j *Job) Wait() error {
	switch w := j.walker; {
	case j.reported:
	case j.cancelled.Load():
		w.hurryAll()
	case j.walk == nil:
		j.dequeue()
		// An empty store, as after FLUSHALL, needs no walk and so waits for none.
		if w.e.Store.Len() > 0 {
			w.finishCurrent()
		}
		w.begin([]*Job{j}).finish()
	case j.walk == w.current:
		w.finishCurrent()
	}
	<-j.settled
	j.report()
	return j.err
}

func (w *Walker) finishCurrent() {
	if w.current != nil {
		w.hurryAll()
		w.current.hurry()
		w.current.finish()
		w.current = nil
	}
}

// Progress returns how many keys were passed, out of how many.
func (j *Job) Progress() (keys, total int) {
	if j.walk == nil {
		return 0, 0
	}
	return j.walk.encoder.Keys, j.walk.encoder.KeysTotal
}

// RetainedBytes returns the memory that the job's walk keeps old data in, now and at its peak.
func (j *Job) RetainedBytes() (now, peak int64) {
	if j.walk == nil {
		return 0, 0
	}
	if j.walk == j.walker.current {
		now = int64(j.walker.e.Store.HeldBytes())
	}
	return now, max(now, j.walk.retainedPeak)
}

// settle may be called on any goroutine, once.
func (j *Job) settle(err error) {
	j.err = err
	close(j.settled)
	j.walker.e.Post(j.report)
}

func (j *Job) report() {
	if j.reported {
		return
	}
	j.reported = true
	j.walker.open = slices.DeleteFunc(j.walker.open, func(other *Job) bool { return other == j })
	if j.request.Done != nil {
		j.request.Done(j.err)
	}
}
