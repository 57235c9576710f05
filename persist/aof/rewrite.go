package aof

// A rewrite makes a second log beside the first: a base from a snapshot, and an
// increment with the commands from the snapshot's moment on. Until the manifest
// lists them, the old increment gets those commands too. So at every moment the
// manifest names a whole log, and a rewrite that fails leaves no trace.
//
// Redis instead lists the new increment at once and stops writing to the old one.
// That saves the second write, but has the server wait for two syncs, and a power
// cut can keep the new increment and lose the end of the old one.

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/kermes-db/kermes/persist/disk"
)

// RewriteOptions say what a rewrite makes.
type RewriteOptions struct {
	// Appending says that the log goes on, and so gets an increment.
	Appending bool
	// Unrelated says that the data does not come from the old log. The new one is then paired with the dump at DumpPath.
	Unrelated bool
	DumpPath  string
	// Commands, if set, makes the base commands rather than RDB.
	Commands        *CommandForm
	IncrementalSync bool
	KeepHistory     bool
}

// Rewrite is a new log in the making. Open and what it returns are for one other goroutine.
type Rewrite struct {
	// Increment takes the commands since the snapshot's moment. It is nil unless Appending.
	Increment *Increment

	dir        *Dir
	options    RewriteOptions
	manifest   manifest
	superseded dumpFacts // the dump that an Unrelated log replaces
	committing atomic.Bool
	listed     bool // the manifest on disk names the new files, durably or not
}

// Destination takes a base as RDB. Its last call is Commit or Abort.
type Destination interface {
	io.Writer
	Commit() error
	Abort()
}

// BeginRewrite is called at the snapshot's moment.
func (d *Dir) BeginRewrite(options RewriteOptions) (*Rewrite, error) {
	if err := d.prepareRewrite(); err != nil {
		return nil, err
	}
	format := "rdb"
	if options.Commands != nil {
		format = "aof"
	}
	replaced := slices.Clone(d.manifest.parts())
	slices.Reverse(replaced)
	r := &Rewrite{dir: d, options: options, manifest: manifest{base: d.nextBase(format), history: append(replaced, d.manifest.history...)}}
	var err error
	if options.Appending {
		if r.Increment, err = d.openIncrement(d.nextIncrement(), os.O_CREATE|os.O_EXCL); err != nil {
			return nil, err
		}
		r.manifest.increments = []part{r.Increment.part}
	} else if options.Unrelated {
		// This log takes nothing more, so a dump that is saved from now on is ahead of it.
		if r.superseded, err = inspectDump(d.fs, options.DumpPath); err != nil {
			return nil, err
		}
	}
	if options.Unrelated {
		d.pairing.renew(r.manifest.base.seq, options.DumpPath)
	}
	return r, nil
}

func (d *Dir) prepareRewrite() error {
	if d.absent(d.path) { // Somebody deleted it, and the lock with it.
		if d.unlock != nil {
			d.unlock()
			d.unlock = nil
		}
		if err := d.Lock(); err != nil {
			return err
		}
	}
	if err := errors.Join(d.moveSingleIn(), d.removeLeftovers()); err != nil || d.Exists() {
		return err
	}
	marker, err := d.fs.Open(d.firstMarker(), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return errors.Join(marker.Close(), d.fs.SyncDir(d.path))
}

// Committing reports whether the new log may take over at any moment. What was
// appended before a call that says no is synced before then.
func (r *Rewrite) Committing() bool { return r.committing.Load() }

// Open starts the base.
func (r *Rewrite) Open() (Destination, error) {
	d := r.dir
	file, err := disk.Replace(d.fs, d.tempBase(), d.file(r.manifest.base.name))
	if err != nil {
		return nil, err
	}
	if r.options.IncrementalSync {
		file.SyncEvery = disk.IncrementalSyncBytes
	}
	if r.options.Commands != nil {
		return r.options.Commands.translateInto(base{file, r}), nil
	}
	return base{file, r}, nil
}

type base struct {
	*disk.Replacement
	rewrite *Rewrite
}

func (b base) Commit() error {
	// This also makes the increment's name durable.
	if err := b.Replacement.Commit(); err != nil {
		return err
	}
	return b.rewrite.commit()
}

func (r *Rewrite) supersedeDump() (err error) {
	if r.options.Appending {
		if r.superseded, err = inspectDump(r.dir.fs, r.options.DumpPath); err != nil {
			return err
		}
	}
	return r.dir.pairing.adopt(r.superseded)
}

func (r *Rewrite) commit() error {
	d := r.dir
	if r.Increment != nil {
		// Twice, so that the long one is over before anybody may have to wait for it.
		_ = r.Increment.Sync()
		r.committing.Store(true)
		if err := r.Increment.Sync(); err != nil {
			return err
		}
	}
	if r.options.Unrelated {
		if err := r.supersedeDump(); err != nil {
			return err
		}
	}
	if err := d.writeManifest(r.manifest); err != nil {
		found, unread := d.readManifest()
		r.listed = found.base == r.manifest.base || unread != nil && !missing(unread)
		return err
	}
	r.listed = true
	// The rest is tidying, which the next rewrite or start does again.
	_ = d.remove(d.firstMarker())
	if !r.options.KeepHistory {
		r.manifest, _ = d.withoutHistory(r.manifest)
	}
	return nil
}

// Finish is called once the Destination has ended or will never be opened, and
// reports whether the manifest names the new files. If it does although Commit
// failed, a power cut may yet bring back the old one, so both logs are kept and
// neither may be relied on. If it does not, Finish removes the new files.
func (r *Rewrite) Finish() (listed bool) {
	if r.listed {
		r.dir.manifest = r.manifest
	} else {
		_ = r.dir.removeLeftovers() // The next rewrite tries again.
	}
	return r.listed
}
