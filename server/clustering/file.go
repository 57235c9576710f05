package clustering

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/server/logging"
)

// fileBytesMax is more than the most nodes take with the longest names.
const fileBytesMax = 64 << 20

// backgroundPeriod keeps a reshard, which changes the file of every node all the time, from keeping their disks busy.
const backgroundPeriod = time.Second

// nodesFile is nodes.conf. Promises are written at once, on the executor, and all else in the background.
type nodesFile struct {
	files   disk.FS
	path    string
	log     *logging.Logger
	unlock  func()
	content func() []byte

	written time.Time
	stale   bool
	failing bool
	writing chan error // nil unless a write was started and not waited for
	// unkept is why a promise is not on disk. Meanwhile the node sends nothing and serves no key.
	unkept error
}

// openNodesFile locks a file beside it: a lock on the file itself would go with its first replacement.
func openNodesFile(files disk.FS, path string, log *logging.Logger) (f *nodesFile, text []byte, err error) {
	unlock, err := files.Lock(path + ".lock")
	if err != nil {
		return nil, nil, disk.Cause(err)
	}
	if text, err = readIfThere(files, path); err != nil {
		unlock()
		return nil, nil, disk.Cause(err)
	}
	return &nodesFile{files: files, path: path, log: log, unlock: unlock}, text, nil
}

func readIfThere(files disk.FS, path string) ([]byte, error) {
	switch info, err := files.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > fileBytesMax:
		return nil, fmt.Errorf("it is not a regular file of at most %d MB", fileBytesMax>>20)
	}
	file, err := files.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (f *nodesFile) write(text []byte) error {
	if err := disk.WriteFile(f.files, f.path+".tmp", f.path, text); err != nil {
		return fmt.Errorf("error saving the cluster node config: %w", disk.Cause(err))
	}
	return nil
}

func (f *nodesFile) save(urgency cluster.Urgency) {
	if f.stale = f.stale || urgency != cluster.Saved; urgency == cluster.SaveFirst {
		f.unkept = f.saveNow()
	}
}

func (f *nodesFile) saveNow() error {
	if f.writing != nil {
		f.finish(<-f.writing)
	}
	f.stale = false
	err := f.write(f.content())
	f.finish(err)
	return err
}

func (f *nodesFile) finish(err error) {
	if err != nil && !f.failing {
		f.log.Warningf("Failed to write %s, and will keep trying (%v).", f.path, err)
	} else if err == nil && f.failing {
		f.log.Noticef("%s can be written again.", f.path)
	}
	f.writing, f.written, f.failing, f.stale = nil, time.Now(), err != nil, f.stale || err != nil
}

// catchUp is called at each tick, and reports whether a promise has been kept at last.
func (f *nodesFile) catchUp() bool {
	if f.unkept != nil {
		f.unkept = f.saveNow()
		return f.unkept == nil
	}
	if len(f.writing) > 0 {
		f.finish(<-f.writing)
	}
	if f.stale && f.writing == nil && time.Since(f.written) >= backgroundPeriod {
		text, writing := f.content(), make(chan error, 1)
		f.stale, f.writing = false, writing
		go func() { writing <- f.write(text) }()
	}
	return false
}

func (f *nodesFile) close() {
	if f.stale || f.writing != nil {
		_ = f.saveNow() // It is logged.
	}
	f.unlock()
}
