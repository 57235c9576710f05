// Package disktest is a disk in memory that fails on request and, when the power
// is cut, forgets whatever was not synced.
//
// It promises only what POSIX does. A file's content lasts once the file is
// synced, and a name once its directory is; of the name changes since then, any
// may last. A failed sync drops the unsynced content for good, as Linux does,
// while reads still show it.
package disktest

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/kermes-db/kermes/persist/disk"
)

// Op is a kind of operation that changes the disk.
type Op string

// The operations.
const (
	Create   Op = "create"
	Write    Op = "write"
	Truncate Op = "truncate"
	Sync     Op = "sync"
	Mkdir    Op = "mkdir"
	Rename   Op = "rename"
	Remove   Op = "remove"
	SyncDir  Op = "syncdir"
)

// Disk implements disk.FS.
type Disk struct {
	mutex     sync.Mutex
	names     map[string]*node
	durable   map[string]*node
	changes   []change // to names, not yet durable
	locks     map[string]bool
	intercept func(Op, string) error
}

// change is one atomic change of a directory. An empty path means none.
type change struct {
	removed, added string
	node           *node
}

func (c change) apply(names map[string]*node) {
	if delete(names, c.removed); c.added != "" {
		names[c.added] = c.node
	}
}

func (c change) in(dir string) bool {
	return c.added != "" && filepath.Dir(c.added) == dir || c.added == "" && filepath.Dir(c.removed) == dir
}

// New returns a disk that holds one empty directory.
func New(dir string) *Disk {
	names := map[string]*node{dir: {isDir: true}}
	return &Disk{names: names, durable: maps.Clone(names), locks: map[string]bool{}}
}

// Intercept has f called before each change, on the caller's goroutine and with
// the disk free for use. An error fails the change; a write then stores half of its bytes.
func (d *Disk) Intercept(f func(op Op, path string) error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.intercept = f
}

// begin locks the disk, and returns the failure that the operation must have.
func (d *Disk) begin(op Op, path string) (err error) {
	d.mutex.Lock()
	if intercept := d.intercept; intercept != nil {
		d.mutex.Unlock()
		if cause := intercept(op, path); cause != nil {
			err = &fs.PathError{Op: string(op), Path: path, Err: cause}
		}
		d.mutex.Lock()
	}
	return err
}

// Kill returns a copy of the disk as it would be after the death of the process.
func (d *Disk) Kill() *Disk {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return copyOf(d.names, func(n *node) []byte { return slices.Clone(n.data) })
}

// CutPower returns a copy of the disk as it might be after a power cut.
func (d *Disk) CutPower(random *rand.Rand) *Disk {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	names := maps.Clone(d.durable)
	for _, c := range d.changes {
		if random.IntN(2) == 0 {
			c.apply(names)
		}
	}
	return copyOf(names, func(n *node) []byte { return n.remains(random) })
}

func copyOf(names map[string]*node, content func(*node) []byte) *Disk {
	paths := slices.Sorted(maps.Keys(names))
	copied := New(paths[0])
	for _, path := range paths[1:] {
		if n := names[path]; copied.names[filepath.Dir(path)] != nil {
			data := content(n)
			copied.names[path] = &node{isDir: n.isDir, data: data, synced: slices.Clone(data), dirtyFrom: len(data), modified: n.modified}
		}
	}
	copied.durable = maps.Clone(copied.names)
	return copied
}

func (d *Disk) record(c change) {
	c.apply(d.names)
	d.changes = append(d.changes, c)
}

func (d *Disk) find(op, path string) (*node, error) {
	if n := d.names[path]; n != nil {
		return n, nil
	}
	return nil, &fs.PathError{Op: op, Path: path, Err: syscall.ENOENT}
}

func (d *Disk) create(op Op, path string, n *node) error {
	err := d.begin(op, path)
	defer d.mutex.Unlock()
	if d.names[path] != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: syscall.EEXIST}
	}
	if err == nil {
		_, err = d.find(string(op), filepath.Dir(path))
	}
	if err == nil {
		n.modified = time.Now()
		d.record(change{added: path, node: n})
	}
	return err
}

// Open implements disk.FS.
func (d *Disk) Open(path string, flags int) (disk.File, error) {
	if _, missing := d.Stat(path); flags&os.O_EXCL != 0 || flags&os.O_CREATE != 0 && missing != nil {
		if err := d.create(Create, path, &node{}); err != nil {
			return nil, err
		}
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	n, err := d.find("open", path)
	if err != nil {
		return nil, err
	}
	if flags&os.O_TRUNC != 0 {
		n.resize(0)
	}
	return &file{disk: d, node: n, path: path, appends: flags&os.O_APPEND != 0}, nil
}

// Stat implements disk.FS.
func (d *Disk) Stat(path string) (fs.FileInfo, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	n, err := d.find("stat", path)
	if err != nil {
		return nil, err
	}
	return n.info(path), nil
}

// List implements disk.FS.
func (d *Disk) List(dir string) (names []string, err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, path := range slices.Sorted(maps.Keys(d.names)) {
		if filepath.Dir(path) == dir && path != dir {
			names = append(names, filepath.Base(path))
		}
	}
	_, err = d.find("open", dir)
	return names, err
}

// Mkdir implements disk.FS.
func (d *Disk) Mkdir(dir string) error { return d.create(Mkdir, dir, &node{isDir: true}) }

// Rename implements disk.FS, for files.
func (d *Disk) Rename(from, to string) error { return d.move(Rename, from, to) }

// Remove implements disk.FS.
func (d *Disk) Remove(path string) error {
	if names, _ := d.List(path); len(names) > 0 {
		return &fs.PathError{Op: "remove", Path: path, Err: syscall.ENOTEMPTY}
	}
	return d.move(Remove, path, "")
}

func (d *Disk) move(op Op, from, to string) error {
	failure := d.begin(op, from)
	defer d.mutex.Unlock()
	n, err := d.find(string(op), from)
	if err != nil {
		return err
	}
	if failure == nil {
		d.record(change{removed: from, added: to, node: n})
	}
	return failure
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	err := d.begin(SyncDir, dir)
	defer d.mutex.Unlock()
	if err != nil {
		return err
	}
	d.changes = slices.DeleteFunc(d.changes, func(c change) bool {
		if c.in(dir) {
			c.apply(d.durable)
		}
		return c.in(dir)
	})
	return nil
}

// Lock implements disk.FS. The lock has no file.
func (d *Disk) Lock(path string) (release func(), err error) {
	err = d.begin(Create, path)
	defer d.mutex.Unlock()
	if err == nil {
		_, err = d.find("open", filepath.Dir(path))
	}
	if err != nil {
		return nil, err
	}
	if d.locks[path] {
		return nil, disk.ErrLocked
	}
	d.locks[path] = true
	return func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		delete(d.locks, path)
	}, nil
}
