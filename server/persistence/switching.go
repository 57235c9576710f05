package persistence

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/kermes-db/kermes/persist/aof"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store/effect"
)

func (k *Keeper) newDir() *aof.Dir {
	cfg := k.e.Config
	return aof.NewDir(k.files, cfg.Dir, cfg.AppendDirName, cfg.AppendFilename)
}

func (k *Keeper) lock() error {
	dir := k.newDir()
	if err := dir.Lock(); err != nil {
		dir.Unlock()
		return fmt.Errorf("the append-only log in %s cannot be opened: %w", dir.Path(), err)
	}
	k.dir = dir
	return nil
}

func (k *Keeper) release() {
	if k.dir != nil {
		k.dir.Unlock()
		k.dir = nil
	}
}

// claim gets ready to replace the log on disk, unless that is locked already.
func (k *Keeper) claim() error {
	if k.dir != nil {
		return nil
	}
	if err := k.lock(); err != nil {
		return err
	}
	// It may hold writes that exist nowhere else.
	if err := k.dir.Read(); err != nil || k.dir.Exists() && k.dir.Path() != k.ownPath {
		if err := k.setAside(); err != nil {
			k.release()
			return err
		}
	}
	k.ownPath, k.unrelated = k.dir.Path(), true
	return nil
}

func (k *Keeper) setAside() error {
	path, err := k.dir.SetAside()
	if err != nil {
		return fmt.Errorf("the append-only log in %s cannot be set aside: %w", k.dir.Path(), err)
	}
	k.e.Log.Warningf("The append-only log that was not loaded has been set aside in %s. To see its data, start a server with "+
		"'--dir %s --appenddirname %s --appendonly yes'.", path, filepath.Dir(path), filepath.Base(path))
	return nil
}

// Apply refuses a changed setting that cannot take effect. The Reconfigure hook does the rest.
func (k *Keeper) Apply(setting string) error {
	switch {
	case k.e.Loading():
	case setting == "dir" && k.dir != nil && k.newDir().Path() != k.dir.Path():
		k.e.Log.Warningf("The append-only log stays in %s. To move it, turn appendonly off and on again.", k.dir.Path())
	case setting != "appendonly" || k.state != off:
	case k.e.Config.AppendOnly:
		if err := k.claim(); err != nil {
			k.e.Log.Warningf("Redis needs to enable the AOF, but %v", err)
			return errors.New("Unable to turn on AOF. Check server logs.")
		}
	case k.rewrite == nil:
		k.release() // The change is being undone.
	}
	return nil
}

func (k *Keeper) reconfigure() {
	switch cfg := k.e.Config; {
	case k.state == unloaded || k.e.Loading():
		return
	case cfg.AppendOnly && k.state == off:
		k.switchOn()
	case !cfg.AppendOnly && k.state != off:
		k.switchOff()
	case k.state == on && k.rewrite == nil && !cfg.AOFDisableAutoGC:
		if err := k.dir.DeleteHistory(); err != nil {
			k.e.Log.Warningf("Failed to delete replaced AOF files: %v", err)
		}
	}
	k.updateGate()
}

func (k *Keeper) switchOn() {
	k.state, k.effects = starting, k.e.Store.Effects.Attach(effect.AOF)
	k.cancelRewrite() // It has no increment.
	k.sizes, k.rewrites.notBefore = sizes{}, time.Time{}
	k.rewriteIfDue()
}

func (k *Keeper) switchOff() {
	if k.rewrite != nil {
		k.e.Log.Noticef("Killing running AOF rewrite child: the log is being turned off")
		k.cancelRewrite()
	}
	k.closeLog()
	k.release()
	k.state, k.failure, k.rewrites.scheduled, k.e.GatherFor = off, nil, false, 0
}

// Suspend closes the log, for data that is about to be replaced. It stays on disk, with the old data.
func (k *Keeper) Suspend() {
	if k.state != off {
		k.switchOff()
	}
	k.updateGate()
}

// Resume makes a new log in the background, if one is wanted.
func (k *Keeper) Resume() { k.reconfigure() }

// Rebase makes a new log at once, for data that was replaced without any effects.
func (k *Keeper) Rebase() {
	if k.effects == nil || k.dir == nil {
		return
	}
	k.cancelRewrite()
	k.unrelated = true
	if err := k.rewriteNow(); err != nil && k.state == on {
		k.breakDown(err)
	}
}

// beforeShutdown completes a log that lacks some of the data.
func (k *Keeper) beforeShutdown(options config.ShutdownOptions) error {
	// These interrupt a script or a load, when memory holds a state that must not last.
	const abrupt = config.ShutdownNoSave | config.ShutdownForce
	if k.state != starting && k.state != broken || k.e.Busy() != nil || options&abrupt == abrupt {
		return nil
	}
	k.e.Log.Noticef("Writing the AOF before exiting.")
	if k.rewrite != nil && k.rewrite.job.Wait() == nil {
		return nil
	}
	err := k.claim()
	if err == nil {
		err = k.rewriteNow()
	}
	if err != nil && k.state == broken {
		k.e.Log.Warningf("The AOF still cannot be written: it ends where it failed.")
		return nil
	} else if err != nil {
		k.e.Log.Warningf("Writing initial AOF failed, can't exit: %v", err)
	}
	return err
}
