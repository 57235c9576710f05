package aof

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/rdb"
)

// Target is what a log is loaded into.
type Target interface {
	// BeginFile is told how many bytes the files before this one have. Each starts in database 0.
	BeginFile(path string, bytesBefore int64)
	// LoadSnapshot reads the RDB at the start of a file of that size.
	LoadSnapshot(r *rdbcodec.Reader, fileSize int64) error
	// Run runs commands, which start at those offsets, and returns how many came before an error.
	Run(commands [][][]byte, offsets []int64) (int, error)
}

// Tolerance says what the end of the last file may look like.
type Tolerance struct {
	// Torn accepts an unfinished command or transaction, and zeros.
	Torn bool
	// DamagedBytesMax accepts so many bytes of anything.
	DamagedBytesMax int64
}

// Tail is the end of a file that was not loaded. The zero Tail is none.
type Tail struct {
	Path         string
	Offset, Size int64
	// Damaged is more than torn: it may hold writes that were acknowledged.
	Damaged bool
}

// Sizes returns the bytes of the base and of the whole log.
func (d *Dir) Sizes() (base, total int64, err error) {
	for _, p := range d.manifest.parts() {
		info, err := d.fs.Stat(d.pathOf(p))
		if missing(err) {
			return 0, 0, fmt.Errorf("The AOF file %s doesn't exist: No such file or directory", d.pathOf(p))
		} else if err != nil {
			return 0, 0, err
		}
		if total += info.Size(); p == d.manifest.base {
			base = info.Size()
		}
	}
	return base, total, nil
}

// Load feeds the log to a Target, and changes nothing on disk.
func (d *Dir) Load(target Target, tolerance Tolerance) (tail Tail, err error) {
	var loaded int64
	parts := d.manifest.parts()
	for i, p := range parts {
		f := fileLoad{path: d.pathOf(p), target: target, last: i == len(parts)-1, tolerance: tolerance}
		target.BeginFile(f.path, loaded)
		if tail, err = f.run(d.fs); err != nil {
			return Tail{}, err
		}
		loaded += f.size
	}
	return tail, nil
}

type fileLoad struct {
	path      string
	size      int64
	last      bool
	target    Target
	tolerance Tolerance
}

func openToRead(fsys disk.FS, path string) (disk.File, os.FileInfo, error) {
	file, err := fsys.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func (f *fileLoad) run(fsys disk.FS) (Tail, error) {
	file, info, err := openToRead(fsys, f.path)
	if err != nil {
		return Tail{}, err
	}
	defer file.Close()
	f.size = info.Size()
	r := reader{file: file}
	if r.base, err = f.loadSnapshot(file); err != nil {
		return Tail{}, err
	}
	if r.end, err = endOfContent(file, f.size); err != nil {
		return Tail{}, err
	}
	r.end = max(r.end, r.base)
	for err = r.next(); err == nil; err = r.next() {
		if ran, err := f.target.Run(r.commands, r.offsets); err != nil {
			return Tail{}, f.errorAt(r.offsets[min(ran, len(r.offsets)-1)], err)
		}
	}
	return f.judgeEnd(r.offset(), err)
}

// loadSnapshot returns where the commands start.
func (f *fileLoad) loadSnapshot(file disk.File) (int64, error) {
	start := make([]byte, len("VALKEY"))
	if n, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	} else if !rdb.HasSignature(start[:n]) {
		return 0, nil
	}
	ahead := rdb.NewReadAhead(file)
	defer ahead.Close()
	r := rdbcodec.NewStreamReader(ahead, f.size)
	if err := f.target.LoadSnapshot(r, f.size); err != nil {
		return 0, f.errorAt(r.Offset(), fmt.Errorf("%w, in the snapshot of the append only file", err))
	}
	return r.Offset(), nil
}

func (f *fileLoad) errorAt(offset int64, err error) error {
	return fmt.Errorf("%w %s at offset %d", err, f.path, offset)
}

func (f *fileLoad) judgeEnd(offset int64, err error) (Tail, error) {
	tail := Tail{Path: f.path, Offset: offset, Size: f.size - offset, Damaged: errors.Is(err, errFormat)}
	switch {
	case errors.Is(err, io.EOF) && tail.Size == 0:
		return Tail{}, nil
	case errors.Is(err, io.EOF):
		err = errShort
	case !tail.Damaged && !errors.Is(err, errShort):
		return Tail{}, f.errorAt(offset, err)
	}
	switch err = f.errorAt(offset, err); {
	case !f.last:
		return Tail{}, fmt.Errorf("%w, which is not the last file of the log. Restore it from a backup", err)
	case tail.Damaged && tail.Size > f.tolerance.DamagedBytesMax:
		return Tail{}, fmt.Errorf("%w. Restore it from a backup or, to do without the %d bytes from there on, "+
			"start once with 'aof-load-corrupt-tail-max-size %[2]d'", err, tail.Size)
	case !tail.Damaged && !f.tolerance.Torn:
		return Tail{}, fmt.Errorf("%w. To do without the %d bytes from there on, set 'aof-load-truncated yes'", err, tail.Size)
	}
	return tail, nil
}

// CutTail moves a Tail into a file of its own, and returns that file's path.
func (d *Dir) CutTail(tail Tail) (string, error) {
	file, err := d.fs.Open(tail.Path, os.O_RDWR)
	if err != nil {
		return "", err
	}
	defer file.Close()
	kept := fmt.Sprintf("%s.tail-%d", tail.Path, tail.Offset)
	for taken, n := kept, 2; ; n++ {
		if _, err := d.fs.Stat(kept); err != nil {
			break
		}
		kept = fmt.Sprintf("%s.%d", taken, n)
	}
	side, err := disk.Replace(d.fs, tail.Path+".tail", kept)
	if err != nil {
		return "", err
	}
	if _, err := io.Copy(side, io.NewSectionReader(file, tail.Offset, tail.Size)); err != nil {
		side.Abort()
		return "", err
	}
	if err := side.Commit(); err != nil {
		return "", err
	}
	if err := file.Truncate(tail.Offset); err != nil {
		return "", err
	}
	return kept, file.Sync()
}

// Resume opens a log that was loaded, and has no Tail left, for appending.
func (d *Dir) Resume() (*Increment, error) {
	if err := errors.Join(d.moveSingleIn(), d.removeLeftovers(), d.remove(d.firstMarker())); err != nil {
		return nil, err
	}
	// What the last server wrote may still be in memory only, the manifest's name too.
	if err := d.fs.SyncDir(d.path); err != nil {
		return nil, err
	}
	if last := d.manifest.lastIncrement(); last != (part{}) {
		return d.openIncrement(last, 0)
	}
	m := d.manifest
	m.increments = slices.Concat(m.increments, []part{d.nextIncrement()})
	increment, err := d.openIncrement(m.lastIncrement(), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err = d.fs.SyncDir(d.path); err == nil {
		err = d.writeManifest(m)
	}
	if err != nil {
		increment.Close()
		return nil, err
	}
	d.manifest = m
	return increment, nil
}
