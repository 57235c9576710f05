package persistence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kermes-db/kermes/persist/aof"
	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store/effect"
)

const waysOut = "Choose a directory that can be written with '--dir PATH', or give this user the right to write to it, " +
	`or run without any files with '--save "" --appendonly no'`

// Start loads the data and opens the log, before the executor runs. Clients are
// told LOADING meanwhile. It returns nil also if a shutdown has interrupted it.
// Nothing on disk changes until all has been loaded.
func (k *Keeper) Start() error {
	start := k.startWithoutLog
	if k.e.Config.AppendOnly {
		start = k.startWithLog
	}
	if err := start(); errors.Is(err, errInterrupted) {
		return nil
	} else if err != nil {
		return err
	}
	k.reconfigure() // CONFIG SET is allowed during a load.
	k.describeRisk()
	return nil
}

func (k *Keeper) startWithoutLog() error {
	k.warnOfIgnoredLog()
	if len(k.e.Config.Save) > 0 {
		if err := k.tryDirectory(); err != nil {
			k.e.Log.Warningf("The directory %s cannot be written (%v), so saving will fail and writes will then be refused. %s.",
				k.e.Config.Dir, disk.Cause(err), waysOut)
		}
	}
	if err := k.loadDump(); err != nil {
		return err
	}
	k.state = off
	return nil
}

func (k *Keeper) tryDirectory() error {
	path := k.e.Config.Path(fmt.Sprintf("temp-%d-%d.probe", os.Getpid(), time.Now().UnixNano()))
	probe, err := disk.Replace(k.files, path, path)
	if err == nil {
		probe.Abort()
	}
	return err
}

func (k *Keeper) warnOfIgnoredLog() {
	dir, verdict := k.newDir(), aof.DumpIsNewer
	err := dir.Read()
	if err == nil && dir.Exists() {
		verdict, err = dir.Compare(k.saver.DumpPath())
	}
	if err != nil {
		k.e.Log.Warningf("appendonly is off, so the append-only log is ignored and left as it is. It cannot be read: %v", err)
	} else if verdict == aof.LogHoldsDump || verdict == aof.DumpIsOlder {
		k.e.Log.Warningf("appendonly is off, so the append-only log in %s is ignored, although it is newer than any dump. "+
			"It is left as it is. To load it, restart with '--appendonly yes'.", dir.Path())
	} else if dir.Exists() {
		k.e.Log.Warningf("The append-only log in %s is not kept up, yet a start with 'appendonly yes' would load it in place of the dump. "+
			"To turn the log on, run 'CONFIG SET appendonly yes' first.", dir.Path())
	}
}

func (k *Keeper) startWithLog() error {
	if err := k.lock(); errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf(`%w. Give each server its own '--dir PATH', or run this one without any files with '--save "" --appendonly no'`, err)
	} else if err != nil {
		return k.unwritable(err)
	}
	if err := k.dir.Read(); errors.Is(err, aof.ErrNoManifest) {
		return fmt.Errorf("%w. Restore the manifest, or move those files away to start without them", err)
	} else if err != nil {
		return err
	}
	k.ownPath = k.dir.Path()
	if !k.dir.Exists() {
		return k.startFromDump()
	}
	dump := k.saver.DumpPath()
	verdict, err := k.dir.Compare(dump)
	if err == nil && verdict == aof.DumpIsLevel {
		k.resumeFromDump()
	}
	switch {
	case !k.e.Config.PersistsByDefault():
		if verdict != aof.DumpIsNewer {
			break
		}
		k.e.Log.Warningf("appendonly is on, so the append-only log is loaded and not %s, which is newer or was put there since.", dump)
		// Redis's last dump is always later than its log, and holds nothing more.
		if k.dir.Paired() {
			return k.startPastDump(dump)
		}
	case err != nil:
		return fmt.Errorf("cannot tell whether the dump or the append-only log is the newer: %w", err)
	case verdict == aof.DumpIsNewer:
		k.e.Log.Warningf("%s is not the dump that the append-only log goes with, or is ahead of it, so the dump is loaded and the log is not.", dump)
		return k.startFromDump()
	case verdict == aof.DumpIsOlder:
		return k.startPastDump(dump)
	}
	return k.startFromLog()
}

func (k *Keeper) unwritable(err error) error {
	return fmt.Errorf("the directory %s cannot be written: %w. %s", k.e.Config.Dir, err, waysOut)
}

func (k *Keeper) startFromDump() error {
	if err := k.loadDump(); err != nil {
		return err
	}
	if k.dir.Exists() {
		if err := k.setAside(); err != nil {
			return err
		}
	}
	k.state, k.unrelated, k.effects = starting, true, k.e.Store.Effects.Attach(effect.AOF)
	if err := k.makeFirstLog(); errors.Is(err, snapshots.ErrCancelled) {
		return errInterrupted
	} else if err != nil {
		return k.unwritable(err)
	}
	k.rewrites.lastSeconds = -1
	k.e.Log.Noticef("Created the append-only log in %s", k.dir.Path())
	return nil
}

// makeFirstLog takes as long as a save, so clients are still told LOADING, if anything was loaded.
func (k *Keeper) makeFirstLog() error {
	if k.e.Store.Len() == 0 {
		return k.rewriteNow()
	}
	serve := func() bool {
		k.e.ServeOthers(executor.ErrLoading)
		return !k.e.Stopping()
	}
	return k.e.Load(func() error {
		return k.rewriteWith(func(request snapshots.Request) error { return k.saver.SaveServing(request, serve) })
	})
}

// startPastDump keeps a dump that may hold what the log lacks from being overwritten by the next save.
func (k *Keeper) startPastDump(dump string) error {
	if err := k.loadLog(); err != nil {
		return err
	}
	// Before the log is paired with it: from then on it would count as holding nothing new.
	kept := fmt.Sprintf("%s.set-aside-%d", dump, time.Now().UnixMilli())
	if err := errors.Join(k.files.Rename(dump, kept), k.files.SyncDir(filepath.Dir(dump))); err != nil {
		return k.unwritable(err)
	}
	k.e.Log.Warningf("The append-only log was loaded, and the dump, which may hold other data, is now %s. "+
		"To load it instead, stop the server, copy it back and move %s away.", kept, k.dir.Path())
	return k.continueLog()
}

func (k *Keeper) startFromLog() error {
	if err := k.loadLog(); err != nil {
		return err
	}
	return k.continueLog()
}

func (k *Keeper) continueLog() error {
	if err := k.resume(); err != nil {
		return k.unwritable(err)
	}
	if err := k.dir.Pair(k.saver.DumpPath()); err != nil {
		k.e.Log.Warningf("Failed to note the dump beside the AOF: %v", err)
	}
	return nil
}

func (k *Keeper) resume() error {
	current, err := k.dir.Resume()
	if err != nil {
		return err
	}
	k.effects = k.e.Store.Effects.Attach(effect.AOF)
	k.goOn(current)
	if k.e.Config.AppendFsync == config.FsyncAlways {
		_ = current.Sync() // What a killed server wrote last must be durable before anyone sees it.
		k.checkFiles()
	}
	return nil
}

func (k *Keeper) loadDump() error {
	path := k.saver.DumpPath()
	file, err := k.files.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	k.resumeFromDump()
	return k.whileLoading("disk", file.Size(), func(l *load) error {
		_, err := k.saver.LoadFile(path, l.snapshotOptions(0))
		return err
	})
}

func (k *Keeper) resumeFromDump() {
	// A dump that is damaged is reported if it is loaded.
	if header, err := k.saver.ReadHeader(k.saver.DumpPath()); err == nil {
		k.Resuming(header)
	}
}

// describeRisk says what a crash can cost.
func (k *Keeper) describeRisk() {
	cfg, log := k.e.Config, k.e.Log
	const safer = "Set 'appendonly yes' to keep every acknowledged write."
	switch {
	case cfg.PersistsByDefault():
		log.Noticef("Neither 'save' nor 'appendonly' is configured, so the append-only log is on, beside the default save points. " +
			`'--save ""' turns both off.`)
		fallthrough
	case cfg.AppendOnly:
		log.Noticef("A crash of the server loses no acknowledged write; a power cut loses %s.", map[config.Fsync]string{
			config.FsyncAlways: "none either", config.FsyncEverySecond: "about the last second",
			config.FsyncNo: "what the system has not written yet",
		}[cfg.AppendFsync])
	case len(cfg.Save) > 0:
		log.Warningf("appendonly is off: a crash loses all writes since the last dump (save %s). %s", strings.Join(cfg.Save, " "), safer)
	default:
		log.Noticef("Persistence is off: any stop loses all writes since the last SAVE or BGSAVE. %s", safer)
	}
}
