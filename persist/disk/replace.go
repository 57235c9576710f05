package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// IncrementalSyncBytes is how much a large file should gather between syncs, so
// that the last one does not hold up the disk for seconds.
const IncrementalSyncBytes = 4 << 20

// Replacement is a file that takes the place of another in one step, once it is whole.
type Replacement struct {
	// SyncEvery, if positive, is the number of bytes after which Write starts a
	// sync. It waits for the one before, so the disk and the writer work side by side.
	SyncEvery int64

	fs         FS
	file       File
	temp, path string
	unsynced   int64
	syncing    chan error // nil unless a sync was started and not waited for
}

// Replace starts a new content for path under the name temp, in the same directory.
func Replace(fsys FS, temp, path string) (*Replacement, error) {
	// A file that was left behind may have another mode, or be a link.
	if err := fsys.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := fsys.Open(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return &Replacement{fs: fsys, file: file, temp: temp, path: path}, nil
}

func (r *Replacement) Write(data []byte) (int, error) {
	n, err := r.file.Write(data)
	if r.unsynced += int64(n); err == nil && r.SyncEvery > 0 && r.unsynced >= r.SyncEvery {
		if r.unsynced, err = 0, r.awaitSync(); err == nil {
			syncing := make(chan error, 1)
			r.syncing = syncing
			go func() { syncing <- r.file.Sync() }()
		}
	}
	return n, err
}

func (r *Replacement) awaitSync() error {
	if r.syncing == nil {
		return nil
	}
	err := <-r.syncing
	r.syncing = nil
	return err
}

// WriteAt changes bytes that were written.
func (r *Replacement) WriteAt(data []byte, offset int64) (int, error) {
	return r.file.WriteAt(data, offset)
}

// Commit syncs the file, gives it its name and syncs the directory. After a
// failure the name has either the old content or the new one.
func (r *Replacement) Commit() error {
	err := errors.Join(r.awaitSync(), r.file.Sync(), r.file.Close())
	if err == nil {
		err = r.fs.Rename(r.temp, r.path)
	}
	if err != nil {
		_ = r.fs.Remove(r.temp) // The first error is the one to report.
		return err
	}
	return r.fs.SyncDir(filepath.Dir(r.path))
}

// Abort leaves the old content in place.
func (r *Replacement) Abort() {
	_, _ = r.awaitSync(), r.file.Close()
	_ = r.fs.Remove(r.temp)
}

// WriteFile replaces path's content in one step.
func WriteFile(fsys FS, temp, path string, data []byte) error {
	r, err := Replace(fsys, temp, path)
	if err != nil {
		return err
	}
	if _, err := r.Write(data); err != nil {
		r.Abort()
		return err
	}
	return r.Commit()
}
