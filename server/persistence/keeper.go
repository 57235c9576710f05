// Package persistence keeps the append-only log of a running server, and decides
// at its start which files it loads.
//
// The effects of a turn are appended in one write before any of its replies
// leaves; with appendfsync always they are also synced, once for all clients.
// If that fails, the replies of the turn's writes become errors and the log is
// broken: it takes nothing more, writes are refused, and rewrites are tried until
// one has made a new log from memory.
package persistence

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/persist/aof"
	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
)

const (
	syncPeriod = time.Second
	// gatherTimeMax bounds the delay, and the memory, of waiting for more writes to share a sync.
	gatherTimeMax = 2 * time.Millisecond
	// retainedBytesMax is the largest buffer kept from one turn to the next.
	retainedBytesMax = 4 << 20
)

type state int

const (
	unloaded state = iota
	off
	// starting is a log that was switched on, and promises nothing until its first rewrite is over.
	starting
	on
	broken
)

// Keeper belongs to the executor's goroutine.
type Keeper struct {
	// Resuming is told the header of a dump that shows the data, before the start loads that.
	Resuming func(rdb.Header)

	e     *executor.Executor
	saver *snapshots.Saver
	files disk.FS
	types []store.Type

	state   state
	dir     *aof.Dir       // nil unless it is locked
	ownPath string         // of the last log that this server loaded or made
	effects *effect.Log    // nil unless the log is starting, on or broken
	current *aof.Increment // nil unless it is on
	failure error          // why it is broken
	brokeAt aof.Position
	// unrelated says that the data is not what the log on disk was recording.
	unrelated bool
	refusing  bool

	// These count the turns whose effects were written, and synced.
	appended int64
	synced   atomic.Int64

	syncing      atomic.Bool
	syncBegan    time.Time
	delayedSyncs int
	background   sync.WaitGroup
	flushDelay   time.Duration

	sizes    sizes
	rewrite  *rewrite // nil unless one is under way
	rewrites rewrites
	load     *load // nil unless one is under way
}

// sizes are in bytes.
type sizes struct {
	closed int64 // of the files before the current one
	base   int64 // what growth is measured from
}

// New adds a Keeper to an executor that is not running yet. types are the store's. The caller sets Resuming.
func New(e *executor.Executor, saver *snapshots.Saver, files disk.FS, types []store.Type) *Keeper {
	k := &Keeper{e: e, saver: saver, files: files, types: types, rewrites: rewrites{lastSeconds: -1}}
	saver.Stamp, saver.Replaced = k.stampDump, k.Rebase
	// Ahead of the Saver, so that one save after another cannot keep a rewrite waiting.
	e.Hooks.Tick = append([]func(){k.tick}, e.Hooks.Tick...)
	e.Hooks.BeforeReplies = append(e.Hooks.BeforeReplies, k.beforeReplies)
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, k.reconfigure)
	e.Hooks.BeforeShutdown = append(e.Hooks.BeforeShutdown, k.beforeShutdown)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { k.rewrites.count, k.delayedSyncs = 0, 0 })
	e.Info.Add(info.Persistence, k.report)
	bufferBytes := func() int { return cap(k.buffered()) }
	e.Hooks.UncountedBytes = append(e.Hooks.UncountedBytes, executor.Gauge{Name: "aof.buffer", Bytes: bufferBytes})
	e.Info.Add(info.Memory, func(w *info.Writer) { w.Count("mem_aof_buffer", bufferBytes()) })
	return k
}

func (k *Keeper) buffered() []byte {
	if k.effects == nil {
		return nil
	}
	return k.effects.Bytes
}

// Appended grows with each turn that has effects for the log.
func (k *Keeper) Appended() int64 {
	if len(k.buffered()) > 0 {
		return k.appended + 1
	}
	return k.appended
}

// Synced is the result of Appended up to which the log would outlast a power cut, or -1 if there is no such log.
func (k *Keeper) Synced() int64 {
	switch {
	case k.state != on || failed(k.current):
		return -1
	case !k.unsynced():
		return k.appended
	}
	return k.synced.Load()
}

// heir is the increment of a rewrite that may take over at any moment, and so must be synced too, or nil.
func (k *Keeper) heir() *aof.Increment {
	if next := k.nextIncrement(); next != nil && k.rewrite.files.Committing() {
		return next
	}
	return nil
}

// unsynced is for a log that is on.
func (k *Keeper) unsynced() bool {
	heir := k.heir()
	return k.current.Unsynced() || heir != nil && heir.Unsynced()
}

func (k *Keeper) beforeReplies() {
	if len(k.buffered()) > 0 {
		hid := k.e.DataHidden
		if k.flush(); k.e.DataHidden && !hid {
			k.e.CloseWitnesses()
		}
	}
	if k.state == broken {
		k.e.Disavow(command.Error(k.brokenText() + ". This change is in memory only, and is lost if the server stops first."))
	}
	k.updateGate()
}

func (k *Keeper) brokenText() string {
	return "MISCONF Errors writing to the AOF file: " + disk.Cause(k.failure).Error()
}

func (k *Keeper) refusal() error {
	if k.e.DataHidden {
		return command.Error(k.brokenText() + ". With 'appendfsync always', reads and writes are refused until the disk has taken a new log.")
	} else if k.state == broken {
		return command.Error(k.brokenText() + ". Writes are refused until the disk has taken a new log.")
	}
	return k.saver.Refusal()
}

func (k *Keeper) updateGate() {
	// That policy promises that nobody reads what a crash could take back.
	k.e.DataHidden = k.state == broken && k.e.Config.AppendFsync == config.FsyncAlways
	switch refusing := k.state == broken || k.saver.Refusal() != nil; {
	case refusing == k.refusing:
	case refusing:
		k.refusing = true
		k.e.RefuseWrites(k.refusal)
	default:
		k.refusing = false
		k.e.RefuseWrites(nil)
	}
}

// flush leaves errors with the files, where checkFiles finds them.
func (k *Keeper) flush() {
	began := time.Now()
	time.Sleep(k.flushDelay)
	data, timestamp, next := k.effects.Bytes, k.timestamp(), k.nextIncrement()
	if k.current != nil && !k.unsynced() {
		k.synced.Store(k.appended)
	}
	if k.appended++; k.current != nil {
		_ = k.current.Append(data, timestamp)
	}
	if next != nil {
		_ = next.Append(data[k.rewrite.inBase:], timestamp)
		k.rewrite.inBase = 0
	}
	if k.effects.Bytes = data[:0]; cap(data) > retainedBytesMax {
		k.effects.Bytes = nil
	}
	k.noteDiskTime(diagnostics.AOFWrite, time.Since(began))
	if k.e.GatherFor = 0; k.e.Config.AppendFsync == config.FsyncAlways && !k.sparingDisk() {
		began := time.Now()
		if k.current != nil {
			_ = k.current.Sync()
		}
		if heir := k.heir(); heir != nil {
			_ = heir.Sync()
		}
		took := time.Since(began)
		k.e.GatherFor = min(took, gatherTimeMax)
		k.noteDiskTime(diagnostics.AOFSyncAlways, took)
	}
	k.checkFiles()
}

func (k *Keeper) noteDiskTime(event diagnostics.Event, took time.Duration) {
	k.e.Stats.LogTime += took
	k.e.NoteLatency(event, took)
}

func (k *Keeper) timestamp() int64 {
	if !k.e.Config.AOFTimestampEnabled {
		return 0
	}
	return k.e.Store.Now() / 1000
}

func (k *Keeper) sparingDisk() bool { return k.e.Config.NoAppendFsyncOnRewrite && k.saver.Active() }

func failed(increment *aof.Increment) bool { return increment != nil && increment.Err() != nil }

func (k *Keeper) checkFiles() {
	// Only the end of the rewrite tells which of the two files counts.
	if failed(k.current) || failed(k.nextIncrement()) {
		k.cancelRewrite()
	}
	if failed(k.current) {
		k.breakDown(k.current.Err())
	}
}

func (k *Keeper) breakDown(cause error) {
	k.e.Log.Warningf("Error writing to the AOF file: %v. Writes are refused until a rewrite succeeds.", cause)
	if k.current != nil {
		k.brokeAt = aof.Beyond(k.current.End())
		k.sizes.closed += k.current.End().Offset
		k.background.Go(k.current.Abandon)
	}
	k.state, k.failure, k.current = broken, cause, nil
	k.rewrites.notBefore = time.Time{}
	k.updateGate()
}

func (k *Keeper) tick() {
	k.checkFiles()
	k.syncInBackground()
	k.rewriteIfDue()
}

func (k *Keeper) syncInBackground() {
	current := k.current
	if current == nil || !k.unsynced() || k.e.Config.AppendFsync == config.FsyncNo ||
		time.Since(k.syncBegan) < syncPeriod || k.sparingDisk() {
		return
	}
	if k.syncBegan = time.Now(); k.syncing.Swap(true) {
		k.delayedSyncs++
		return
	}
	appended, heir := k.appended, k.heir()
	k.background.Go(func() {
		if current.Sync() == nil && (heir == nil || heir.Sync() == nil) { // Otherwise checkFiles finds the error.
			k.synced.Store(appended)
			k.e.Hub.Wake()
		}
		k.syncing.Store(false)
	})
}

// stampDump lets a later start tell this server's dump from one that was put in its place.
func (k *Keeper) stampDump(path string) (fields []rdb.Field, saved func()) {
	var position aof.Position
	switch next := k.nextIncrement(); {
	case k.current != nil:
		position = k.current.End()
		position.Offset += int64(len(k.buffered())) // The dump shows those too.
	case k.state == broken && !k.unrelated:
		position = k.brokeAt // Not the next increment's end: a later try makes that file anew.
	case next != nil:
		position = next.End()
		position.Offset += int64(len(k.buffered()) - k.rewrite.inBase)
	default:
		return nil, nil
	}
	field, note := k.dir.Stamp(path, position)
	return []rdb.Field{field}, func() {
		if err := note(); err != nil {
			k.e.Log.Warningf("Failed to note the new dump beside the AOF: %v", err)
		}
	}
}

// closeLog writes and syncs what is left.
func (k *Keeper) closeLog() {
	if k.effects != nil {
		k.flush()
		k.e.Store.Effects.Detach(k.effects)
		k.effects = nil
	}
	if k.current != nil {
		if err := k.current.Sync(); err != nil {
			k.e.Log.Warningf("Fail to fsync the AOF file: %v", err)
		}
		k.current.Close()
		k.current = nil
	}
}

// Close is for a server that has stopped, and comes before the Saver's.
func (k *Keeper) Close() {
	k.cancelRewrite()
	k.saver.CancelBackground()
	k.closeLog()
	k.background.Wait()
	k.release()
}
