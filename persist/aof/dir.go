package aof

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/persist/disk"
)

// ErrNoManifest means that a log's files are there, but not the list of them.
var ErrNoManifest = errors.New("the manifest is missing, but the log's files are there")

// Dir is one log's place on disk. It belongs to one goroutine.
type Dir struct {
	fs           disk.FS
	parent, path string
	name         string

	manifest manifest
	// single is a log from before Redis 7: one file in the parent, which manifest lists as the base.
	single  bool
	pairing *pairing
	unlock  func()
	created bool // by Lock
}

// NewDir touches no file. The arguments are the settings dir, appenddirname and appendfilename.
func NewDir(fsys disk.FS, parent, dirName, name string) *Dir {
	d := &Dir{fs: fsys, parent: parent, path: filepath.Join(parent, dirName), name: name}
	d.pairing = &pairing{fs: fsys, path: d.file(name + ".dump-note"), temp: d.file("temp-" + name + ".dump-note")}
	return d
}

// Path is the directory's.
func (d *Dir) Path() string { return d.path }

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

func (d *Dir) manifestName() string { return d.name + ".manifest" }

func (d *Dir) firstMarker() string { return d.file(d.name + ".first") }

func (d *Dir) tempBase() string { return d.file("temp-" + d.name + ".base") }

func (d *Dir) pathOf(p part) string {
	if d.single && p == d.manifest.base {
		return filepath.Join(d.parent, p.name)
	}
	return d.file(p.name)
}

func (d *Dir) nextIncrement() part {
	seq := d.manifest.lastIncrement().seq + 1
	return part{fmt.Sprintf("%s.%d.incr.aof", d.name, seq), seq}
}

func (d *Dir) nextBase(format string) part {
	seq := d.manifest.base.seq + 1
	return part{fmt.Sprintf("%s.%d.base.%s", d.name, seq, format), seq}
}

// Lock claims the log for this server, or fails with disk.ErrLocked. It comes before any change.
func (d *Dir) Lock() error {
	err := d.fs.Mkdir(d.path)
	if d.created = err == nil; d.created {
		err = d.fs.SyncDir(d.parent)
	}
	if err == nil || errors.Is(err, fs.ErrExist) {
		d.unlock, err = d.fs.Lock(d.file(d.name + ".lock"))
	}
	return err
}

// Unlock undoes Lock, as far as it went.
func (d *Dir) Unlock() {
	d.pairing.forget()
	if d.unlock != nil {
		d.unlock()
		d.unlock = nil
	}
	if d.created {
		_ = d.fs.Remove(d.path) // It stays unless it is empty.
	}
}

func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// absent is false also for a file that cannot be looked at, so that using it reports why.
func (d *Dir) absent(path string) bool {
	_, err := d.fs.Stat(path)
	return missing(err)
}

func (d *Dir) remove(path string) error {
	if err := d.fs.Remove(path); !missing(err) {
		return err
	}
	return nil
}

func readSmallFile(fsys disk.FS, path string, bytesMax int64) ([]byte, error) {
	file, err := fsys.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, bytesMax+1))
	if int64(len(data)) > bytesMax {
		return nil, fmt.Errorf("it is larger than %d bytes", bytesMax)
	}
	return data, err
}

func (d *Dir) readManifest() (m manifest, err error) {
	path := d.file(d.manifestName())
	text, err := readSmallFile(d.fs, path, manifestBytesMax)
	if err == nil {
		m, err = parseManifest(text)
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w", path, disk.Cause(err))
	}
	return m, nil
}

func (d *Dir) writeManifest(m manifest) error {
	return disk.WriteFile(d.fs, d.file("temp-"+d.manifestName()), d.file(d.manifestName()), m.encode())
}

// Read finds out which files the log has. It changes nothing.
func (d *Dir) Read() (err error) {
	d.single = false
	if d.manifest, err = d.readManifest(); err != nil && !missing(err) {
		return err
	}
	// The second case is a move into the directory that was interrupted.
	single := part{d.name, 1}
	if parts := d.manifest.parts(); len(parts) == 0 || len(parts) == 1 && parts[0] == single && d.absent(d.file(d.name)) {
		if d.single = !d.absent(filepath.Join(d.parent, d.name)); d.single {
			d.manifest.base = single
		}
	}
	if err == nil || !d.absent(d.firstMarker()) {
		return nil
	}
	unlisted, err := d.dataFiles()
	if err == nil && len(unlisted) > 0 {
		err = fmt.Errorf("%s: %w: %s", d.file(d.manifestName()), ErrNoManifest, strings.Join(unlisted, ", "))
	}
	return err
}

// Exists reports whether Read found a log.
func (d *Dir) Exists() bool { return len(d.manifest.parts()) > 0 }

// dataFiles lists the files that have content and are named as this log's, listed or not.
func (d *Dir) dataFiles() ([]string, error) {
	names, err := d.fs.List(d.path)
	if missing(err) {
		return nil, nil
	}
	numbered := regexp.MustCompile(`^\.\d+\.(base\.rdb|base\.aof|incr\.aof)$`)
	return slices.DeleteFunc(names, func(name string) bool {
		if rest, ours := strings.CutPrefix(name, d.name); !ours || rest != "" && !numbered.MatchString(rest) {
			return true
		}
		info, err := d.fs.Stat(d.file(name))
		return err == nil && info.Size() == 0
	}), err
}

// moveSingleIn turns a single file into the base of a multi-part log, in Redis's order of steps.
func (d *Dir) moveSingleIn() error {
	if !d.single {
		return nil
	}
	if err := d.writeManifest(d.manifest); err != nil {
		return err
	}
	if err := d.fs.Rename(d.pathOf(d.manifest.base), d.file(d.name)); err != nil {
		return err
	}
	d.single = false
	return d.syncDirs(d.path, d.parent)
}

func (d *Dir) syncDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := d.fs.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

// SetAside moves the whole log into a directory of its own, and returns its
// path. The manifest goes last, so an interrupted move leaves a log that cannot
// be mistaken for a whole one, and the next call completes the same directory.
func (d *Dir) SetAside() (string, error) {
	if err := d.moveSingleIn(); err != nil {
		return "", err
	}
	names, err := d.dataFiles()
	if err != nil {
		return "", err
	}
	for _, p := range slices.Concat(d.manifest.parts(), d.manifest.history) {
		names = append(names, p.name)
	}
	aside := d.placeFor(names)
	if err := d.fs.Mkdir(aside); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := d.fs.SyncDir(d.path); err != nil {
		return "", err
	}
	for _, step := range [][]string{names, {d.manifestName()}} {
		for _, name := range step {
			if err := d.fs.Rename(d.file(name), filepath.Join(aside, name)); err != nil && !missing(err) {
				return "", err
			}
		}
		if err := d.syncDirs(aside, d.path); err != nil {
			return "", err
		}
	}
	d.manifest = manifest{}
	return aside, d.remove(d.pairing.path)
}

// placeFor returns the first directory that has no whole log, and in which the files would replace none.
func (d *Dir) placeFor(names []string) string {
	for n := 1; ; n++ {
		aside := d.file("set-aside-" + strconv.Itoa(n))
		there := func(name string) bool {
			_, err := d.fs.Stat(filepath.Join(aside, name))
			return err == nil
		}
		if !there(d.manifestName()) && !slices.ContainsFunc(names, func(name string) bool { return there(name) && !d.absent(d.file(name)) }) {
			return aside
		}
	}
}

// DeleteHistory removes the files that rewrites have replaced. No Rewrite may be under way.
func (d *Dir) DeleteHistory() (err error) {
	d.manifest, err = d.withoutHistory(d.manifest)
	return err
}

func (d *Dir) withoutHistory(m manifest) (manifest, error) {
	if len(m.history) == 0 {
		return m, nil
	}
	for _, p := range m.history {
		if m.lists(p.name) {
			continue
		}
		if err := d.remove(d.file(p.name)); err != nil {
			return m, err
		}
	}
	m.history = nil
	return m, d.writeManifest(m)
}

// removeLeftovers deletes what an interrupted rewrite may have made.
func (d *Dir) removeLeftovers() error {
	err := d.remove(d.tempBase())
	for _, p := range []part{d.nextBase("rdb"), d.nextBase("aof"), d.nextIncrement()} {
		if !d.manifest.lists(p.name) {
			err = errors.Join(err, d.remove(d.file(p.name)))
		}
	}
	return err
}
