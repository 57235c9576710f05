package snapshots

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

// retryPause is the time between automatic saves while they fail.
const retryPause = 5 * time.Second

const (
	errSaving command.Error = "ERR Background save already in progress"
	errBusy   command.Error = "ERR Another child process is active (AOF?): can't BGSAVE right now. " +
		"Use BGSAVE SCHEDULE in order to schedule a BGSAVE whenever possible."
)

// Saver keeps the dump file: it saves on request, at save points and at
// shutdown, and loads. It belongs to the executor's goroutine.
type Saver struct {
	*Walker
	// Stamp is called at the moment that a dump shows. It may return further
	// fields, and a function to call, on another goroutine, once the dump is in place.
	Stamp func(path string) (fields []rdb.Field, saved func())
	// Position returns the fields that say where the data stands in replication.
	Position func() []rdb.Field
	// Replaced is called when the data has changed without any effects.
	Replaced func()

	files      disk.FS
	background *Job // nil unless one is under way
	scheduled  bool
	flushing   bool      // The data is ahead of its effects.
	began      time.Time // the last background save

	savedChanges int64 // the store's count at the moment of the last dump
	savedAt      time.Time
	failure      error // of the last background save, until any save succeeds

	saves, failuresInARow int
	lastSeconds           int64
	lastRetained          int64
	loaded                rdb.Loaded
}

// NewSaver adds a Saver, and its Walker, to an executor that is not running yet.
// The caller sets Stamp, Position and Replaced.
func NewSaver(e *executor.Executor, files disk.FS) *Saver {
	s := &Saver{Walker: NewWalker(e), files: files, savedAt: time.Now(), lastSeconds: -1}
	e.Hooks.Tick = append(e.Hooks.Tick, s.tick)
	e.Hooks.BeforeShutdown = append(e.Hooks.BeforeShutdown, s.saveAtShutdown)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { s.saves, s.failuresInARow = 0, 0 })
	e.Info.Add(info.Persistence, s.report)
	return s
}

// DumpPath is where the dump is.
func (s *Saver) DumpPath() string { return s.e.Config.Path(s.e.Config.DBFilename) }

// LastSave is when the last dump was completed, or else when the server started.
func (s *Saver) LastSave() time.Time { return s.savedAt }

// Saving reports whether a dump is being written in the background.
func (s *Saver) Saving() bool { return s.background != nil }

// tempPath is a name that no other server, in this process or container or another, has.
func tempPath(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("temp-%d-%08x.rdb", os.Getpid(), rand.Uint32()))
}

type dumpFile struct {
	*disk.Replacement
	saved func()
}

func (f dumpFile) Commit() error {
	err := f.Replacement.Commit()
	if err == nil && f.saved != nil {
		f.saved()
	}
	return err
}

// dumpRequest calls done once the bookkeeping of a success is over.
func (s *Saver) dumpRequest(done func(error)) Request {
	path, incremental := s.DumpPath(), s.e.Config.RDBSaveIncrementalFsync
	var changes int64
	var saved func()
	return Request{
		Begin: func() (fields []rdb.Field, _ error) {
			changes = s.e.Store.Changes()
			if fields, saved = s.Stamp(path); !s.flushing && !s.e.Store.Effects.Pending() {
				fields = append(fields, s.Position()...)
			}
			return append(fields, rdb.Field{Name: "aof-base", Value: "0"}), nil
		},
		Open: func() (Destination, error) {
			file, err := disk.Replace(s.files, tempPath(filepath.Dir(path)), path)
			if err == nil && incremental {
				file.SyncEvery = disk.IncrementalSyncBytes
			}
			return dumpFile{file, saved}, err
		},
		Done: func(err error) {
			if err == nil {
				s.e.Log.Noticef("DB saved on disk")
				s.savedChanges, s.savedAt, s.failure, s.failuresInARow = changes, time.Now(), nil, 0
			} else if !errors.Is(err, ErrCancelled) {
				s.e.Log.Warningf("Failed saving the DB to %s: %v", path, err)
			}
			done(err)
		},
	}
}

// SaveDump writes the dump while everyone waits, in place of any background save.
func (s *Saver) SaveDump() error {
	s.CancelBackground()
	s.saves++
	return s.Save(s.dumpRequest(func(error) {}))
}

// CancelBackground returns when the old dump can no longer replace a newer one.
func (s *Saver) CancelBackground() {
	if job := s.background; job != nil {
		job.Cancel()
		_ = job.Wait() // Done has dealt with the outcome.
	}
}

// SaveNow is SAVE.
func (s *Saver) SaveNow() error {
	if s.Saving() {
		return errSaving
	}
	return s.SaveDump()
}

// SaveInBackground is BGSAVE. It reports whether the save was put off instead of started.
func (s *Saver) SaveInBackground(maySchedule bool) (scheduled bool, err error) {
	cfg := s.e.Config
	switch {
	case s.Saving():
		return false, errSaving
	case s.e.Nested() || s.Active() && maySchedule:
		s.scheduled = true
		return true, nil
	case s.Active() && !cfg.PersistsByDefault():
		// In the default mode the caller knows of no log, so its save just waits its turn.
		return false, errBusy
	}
	s.startBackground()
	return false, nil
}

func (s *Saver) startBackground() {
	s.e.Log.Noticef("Background saving started")
	s.saves++
	s.scheduled, s.began = false, time.Now()
	s.background = s.Start(s.dumpRequest(s.endBackground))
}

func (s *Saver) endBackground(err error) {
	_, s.lastRetained = s.background.RetainedBytes()
	s.background, s.lastSeconds = nil, int64(time.Since(s.began).Seconds())
	switch {
	case err == nil:
		s.e.Log.Noticef("Background saving terminated with success")
	case errors.Is(err, ErrCancelled):
		s.e.Log.Noticef("Background saving was cancelled")
	default:
		s.e.Log.Warningf("Background saving error")
		s.failure = err
		s.failuresInARow++
	}
}

// Refusal is what writes are told because the dump cannot be saved, or nil.
func (s *Saver) Refusal() error {
	if cfg := s.e.Config; s.failure == nil || len(cfg.Save) == 0 || !cfg.StopWritesOnBgsaveError {
		return nil
	}
	return command.Error("MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. " +
		"Commands that may modify the data set are disabled, because this instance is configured to report errors during " +
		"writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details " +
		"about the RDB error.")
}

func (s *Saver) unsavedChanges() int64 { return s.e.Store.Changes() - s.savedChanges }

func (s *Saver) tick() {
	if s.Active() || s.e.Loading() || s.failure != nil && time.Since(s.began) < retryPause {
		return
	}
	if s.scheduled {
		s.startBackground()
		return
	}
	// A failed BGSAVE may have met no save point, and refused writes never will.
	if s.Refusal() != nil {
		s.e.Log.Noticef("Trying the failed save again...")
		s.startBackground()
		return
	}
	for point := range s.e.Config.SavePoints {
		if s.unsavedChanges() >= int64(point.Changes) && time.Since(s.savedAt).Seconds() > float64(point.Seconds) {
			s.e.Log.Noticef("%d changes in %d seconds. Saving...", point.Changes, point.Seconds)
			s.startBackground()
			return
		}
	}
}

// SaveSoon has the dump follow data that was replaced, if there are save points.
func (s *Saver) SaveSoon() { s.scheduled = s.scheduled || len(s.e.Config.Save) > 0 }

// AfterFlushAll keeps the flushed data from coming back from the dump.
func (s *Saver) AfterFlushAll() {
	// A FLUSHALL that is replayed from the log is older than the dump.
	if s.e.Loading() {
		return
	}
	if s.CancelBackground(); len(s.e.Config.Save) > 0 {
		s.flushing = true
		_ = s.SaveDump() // It is logged, and the next save point tries again.
		s.flushing = false
	}
}

func (s *Saver) saveAtShutdown(options config.ShutdownOptions) error {
	if !s.e.Config.SavesAtShutdown(options) {
		return nil
	}
	s.e.Log.Noticef("Saving the final RDB snapshot before exiting.")
	err := s.SaveDump()
	if err != nil && options&config.ShutdownForce != 0 {
		s.e.Log.Warningf("Error trying to save the DB. Exit anyway.")
	} else if err != nil {
		s.e.Log.Warningf("Error trying to save the DB, can't exit.")
	}
	return err
}

// report uses Redis's names for copy-on-write memory and the forked child's
// progress, for old data that the walk retains and the walk's progress.
func (s *Saver) report(w *info.Writer) {
	var retained, peak int64
	var keys, total int
	if at := slices.IndexFunc(s.open, func(job *Job) bool { return job.walk != nil && !job.cancelled.Load() }); at >= 0 {
		retained, peak = s.open[at].RetainedBytes()
		keys, total = s.open[at].Progress()
	}
	w.Int("current_cow_peak", peak)
	w.Int("current_cow_size", retained)
	w.Textf("current_fork_perc", "%.2f", 100*float64(keys)/float64(max(total, 1)))
	w.Count("current_save_keys_processed", keys)
	w.Count("current_save_keys_total", total)
	w.Int("rdb_changes_since_last_save", s.unsavedChanges())
	forReplica := func(job *Job) bool { return job.request.ForReplica && !job.cancelled.Load() }
	w.Bool("rdb_bgsave_in_progress", s.Saving() || slices.ContainsFunc(s.open, forReplica))
	w.Int("rdb_last_save_time", s.savedAt.Unix())
	status, seconds := "ok", int64(-1)
	if s.failure != nil {
		status = "err"
	}
	if s.Saving() {
		seconds = int64(time.Since(s.began).Seconds())
	}
	w.Text("rdb_last_bgsave_status", status)
	w.Int("rdb_last_bgsave_time_sec", s.lastSeconds)
	w.Int("rdb_current_bgsave_time_sec", seconds)
	w.Count("rdb_saves", s.saves)
	w.Count("rdb_saves_consecutive_failures", s.failuresInARow)
	w.Int("rdb_last_cow_size", s.lastRetained)
	w.Count("rdb_last_load_keys_expired", s.loaded.Expired)
	w.Count("rdb_last_load_keys_loaded", s.loaded.Keys)
}
