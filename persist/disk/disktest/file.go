package disktest

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"
)

type node struct {
	isDir     bool
	data      []byte // what reads see
	synced    []byte // what is sure to last
	dirtyFrom int    // where data that a sync would store begins
	modified  time.Time
}

func resized(data []byte, size int) []byte {
	return append(data[:min(size, len(data))], make([]byte, max(size-len(data), 0))...)
}

func (n *node) resize(size int) {
	n.data, n.dirtyFrom, n.modified = resized(n.data, size), min(n.dirtyFrom, size), time.Now()
}

// remains is the synced content with some of the rest, which may end in zeros.
func (n *node) remains(random *rand.Rand) []byte {
	if random.IntN(3) == 0 {
		return slices.Clone(n.synced)
	}
	stored := n.dirtyFrom + random.IntN(len(n.data)-n.dirtyFrom+1)
	left := append(resized(slices.Clone(n.synced), n.dirtyFrom), n.data[n.dirtyFrom:stored]...)
	if random.IntN(2) == 0 {
		left = resized(left, len(n.data))
	}
	return left
}

func (n *node) info(path string) fs.FileInfo {
	return info{name: filepath.Base(path), size: int64(len(n.data)), isDir: n.isDir, modified: n.modified}
}

type info struct {
	name     string
	size     int64
	isDir    bool
	modified time.Time
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.isDir }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.isDir {
		return fs.ModeDir
	}
	return 0
}

type file struct {
	disk    *Disk
	node    *node
	path    string
	appends bool
	offset  int64
}

func (f *file) Read(into []byte) (int, error) {
	n, err := f.ReadAt(into, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *file) ReadAt(into []byte, offset int64) (int, error) {
	f.disk.mutex.Lock()
	defer f.disk.mutex.Unlock()
	n := copy(into, f.node.data[min(int(offset), len(f.node.data)):])
	if n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Write(data []byte) (int, error) {
	n, err := f.WriteAt(data, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	err := f.disk.begin(Write, f.path)
	defer f.disk.mutex.Unlock()
	if err != nil {
		data = data[:len(data)/2]
	}
	n, at := f.node, int(offset)
	if f.appends {
		at = len(n.data)
	}
	n.dirtyFrom = min(n.dirtyFrom, at)
	n.resize(max(len(n.data), at+len(data)))
	return copy(n.data[at:], data), err
}

func (f *file) Stat() (fs.FileInfo, error) {
	f.disk.mutex.Lock()
	defer f.disk.mutex.Unlock()
	return f.node.info(f.path), nil
}

func (f *file) Truncate(size int64) error {
	err := f.disk.begin(Truncate, f.path)
	defer f.disk.mutex.Unlock()
	if err == nil {
		f.node.resize(int(size))
	}
	return err
}

func (f *file) Sync() error {
	err := f.disk.begin(Sync, f.path)
	defer f.disk.mutex.Unlock()
	n := f.node
	if err == nil {
		n.synced = append(resized(n.synced, n.dirtyFrom), n.data[n.dirtyFrom:]...)
	}
	n.dirtyFrom = len(n.data)
	return err
}

func (f *file) Close() error { return nil }
