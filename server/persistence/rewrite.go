package persistence

import (
	"errors"
	"time"

	"github.com/kermes-db/kermes/persist/aof"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/snapshots"
)

const (
	// recoveryPauseMin is the least time between tries while writes depend on a
	// rewrite. It grows to the time that a try takes to fail, since each fills the disk.
	recoveryPauseMin = 500 * time.Millisecond
	// As in Redis, automatic rewrites that keep failing wait a minute, then twice as long each time.
	failuresBeforePause = 3
	failurePauseMax     = time.Hour
)

type rewrite struct {
	job   *snapshots.Job // nil if the server waits for it
	files *aof.Rewrite   // nil until the snapshot's moment
	// inBase counts the buffered bytes from before that moment.
	inBase int
	began  time.Time
}

// rewrites is their schedule and history.
type rewrites struct {
	scheduled bool
	notBefore time.Time // for those that nobody asked for

	count, failuresInARow int
	lastSeconds           int64
	lastRetained          int64
}

func (k *Keeper) nextIncrement() *aof.Increment {
	if k.rewrite == nil || k.rewrite.files == nil {
		return nil
	}
	return k.rewrite.files.Increment
}

func (k *Keeper) size() int64 {
	if k.current == nil {
		return k.sizes.closed
	}
	return k.sizes.closed + k.current.End().Offset
}

func (k *Keeper) rewriteIfDue() {
	// A dump from before a new log must be in place when that log is paired with it.
	if k.rewrite != nil || k.saver.Saving() || k.e.Loading() {
		return
	}
	cfg, rested := k.e.Config, time.Now().After(k.rewrites.notBefore)
	switch growth := k.size()*100/max(k.sizes.base, 1) - 100; {
	case k.rewrites.scheduled, rested && (k.state == starting || k.state == broken):
	case rested && k.state == on && cfg.AutoAOFRewritePercentage > 0 &&
		k.size() > int64(cfg.AutoAOFRewriteMinSize) && growth >= int64(cfg.AutoAOFRewritePercentage):
		k.e.Log.Noticef("Starting automatic rewriting of AOF on %d%% growth", growth)
	default:
		return
	}
	if err := k.startRewrite(); err != nil {
		k.noteFailure(err, 0)
	}
}

func (k *Keeper) startRewrite() error {
	k.rewrites.scheduled = false
	if err := k.claim(); err != nil {
		return err
	}
	if k.worthLogging() {
		k.e.Log.Noticef("Background append only file rewriting started")
	}
	k.rewrites.count++
	r := &rewrite{began: time.Now()}
	k.rewrite = r
	r.job = k.saver.Start(k.request(r))
	return nil
}

// rewriteNow makes a new log while everyone waits.
func (k *Keeper) rewriteNow() error { return k.rewriteWith(k.saver.Save) }

func (k *Keeper) rewriteWith(save func(snapshots.Request) error) error {
	k.cancelRewrite()
	k.saver.CancelBackground()
	k.e.Store.Effects.Commit() // Inside a transaction, the base has its first part.
	try := func() error {
		k.rewrite = &rewrite{began: time.Now()}
		return save(k.request(k.rewrite))
	}
	err := try()
	if err != nil && k.e.Config.RDBVersion != 0 && !errors.Is(err, snapshots.ErrCancelled) {
		return try()
	}
	return err
}

func (k *Keeper) request(r *rewrite) snapshots.Request {
	return snapshots.Request{
		Begin: func() ([]rdb.Field, error) { return []rdb.Field{{Name: "aof-base", Value: "1"}}, k.beginRewrite(r) },
		Open:  func() (snapshots.Destination, error) { return r.files.Open() },
		Done:  k.endRewrite,
		// A log that cannot be rewritten grows without end and cannot recover, so a second try ignores rdb-version.
		AnyVersion: k.state != off && k.rewrites.failuresInARow > 0 || !k.e.Config.AOFUseRDBPreamble,
	}
}

func (k *Keeper) beginRewrite(r *rewrite) (err error) {
	cfg := k.e.Config
	options := aof.RewriteOptions{
		Appending: k.state != off, Unrelated: k.unrelated, DumpPath: k.saver.DumpPath(),
		IncrementalSync: cfg.AOFRewriteIncrementalFsync, KeepHistory: cfg.AOFDisableAutoGC,
	}
	if !cfg.AOFUseRDBPreamble {
		options.Commands = &aof.CommandForm{Databases: cfg.Databases, Types: k.types, Settings: k.e.Store.Settings, Timestamp: k.timestamp()}
	}
	if r.files, err = k.dir.BeginRewrite(options); err == nil && options.Appending {
		r.inBase = len(k.effects.Bytes)
		k.effects.Reselect()
	}
	return err
}

func (k *Keeper) cancelRewrite() {
	if r := k.rewrite; r != nil && r.job != nil {
		r.job.Cancel()
		_ = r.job.Wait() // endRewrite has dealt with the outcome.
	}
}

func (k *Keeper) endRewrite(err error) {
	r, next := k.rewrite, k.nextIncrement()
	k.rewrite, k.rewrites.lastSeconds = nil, int64(time.Since(r.began).Seconds())
	if r.job != nil {
		_, k.rewrites.lastRetained = r.job.RetainedBytes()
	}
	if err != nil && failed(next) {
		err = next.Err()
	}
	listed := r.files != nil && r.files.Finish()
	if err == nil {
		k.takeOver(r, next)
	} else if next != nil {
		k.background.Go(next.Close)
	}
	switch {
	case errors.Is(err, snapshots.ErrCancelled):
		k.e.Log.Noticef("Background AOF rewrite was cancelled")
	case err != nil:
		k.noteFailure(err, time.Since(r.began))
		if listed && k.state == on {
			k.breakDown(err)
		}
	}
	if k.state == off {
		k.release()
	}
}

// takeOver moves on to the log that the manifest now names.
func (k *Keeper) takeOver(r *rewrite, next *aof.Increment) {
	if k.current != nil {
		k.background.Go(k.current.Close)
	}
	k.rewrites.failuresInARow, k.rewrites.notBefore = 0, time.Time{}
	if r.job != nil {
		k.e.Log.Noticef("Background AOF rewrite finished successfully")
	}
	if next == nil {
		return
	}
	if k.state == broken {
		k.e.Log.Noticef("AOF write error looks solved, Redis can write again.")
	}
	k.effects.Bytes = k.effects.Bytes[r.inBase:]
	k.goOn(next)
	k.sizes.base = k.size()
}

func (k *Keeper) goOn(current *aof.Increment) {
	k.state, k.current, k.failure, k.unrelated = on, current, nil, false
	base, total, err := k.dir.Sizes()
	if err != nil {
		k.e.Log.Warningf("Unable to obtain the size of the AOF: %v", err)
	}
	k.sizes = sizes{closed: max(total-current.End().Offset, 0), base: base}
}

// worthLogging keeps the tries on a disk that stays full from filling the server's log as well.
func (k *Keeper) worthLogging() bool {
	const logEvery = 120
	return k.state == on || k.state == off || k.rewrites.failuresInARow%logEvery == 0
}

func (k *Keeper) noteFailure(err error, took time.Duration) {
	history := &k.rewrites
	if k.worthLogging() {
		k.e.Log.Warningf("AOF rewrite failed: %v", err)
	}
	history.failuresInARow++
	pause := max(recoveryPauseMin, took)
	if excess := history.failuresInARow - failuresBeforePause; k.state == on && excess >= 0 {
		pause = min(time.Minute<<min(excess, 10), failurePauseMax)
		k.e.Log.Warningf("Background AOF rewrite has repeatedly failed and triggered the limit, will retry in %d minutes", int(pause.Minutes()))
	}
	history.notBefore = time.Now().Add(pause)
}
