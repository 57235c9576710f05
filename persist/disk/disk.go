// Package disk is the few file operations that persistence needs, behind an
// interface so that tests can put a failing disk in their place.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Data files are for their owner only.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("it is in use by another server")

// FS is a file system. Any goroutine may use it.
type FS interface {
	// Open takes the flags of os.OpenFile.
	Open(path string, flags int) (File, error)
	Stat(path string) (fs.FileInfo, error)
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	Mkdir(dir string) error
	Rename(from, to string) error
	Remove(path string) error
	// SyncDir makes the names in a directory durable.
	SyncDir(dir string) error
	// Lock creates a file that only one holder can have, or fails with ErrLocked.
	// The lock ends with its holder's process; release also removes the file.
	Lock(path string) (release func(), err error)
}

// File is an open file. Sync may run beside the other methods.
type File interface {
	io.ReadWriteCloser
	io.ReaderAt
	io.WriterAt
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	// Sync makes the content durable. After a failure the system may have dropped
	// the unwritten data, so a later success proves nothing.
	Sync() error
}

// OS is the real file system.
type OS struct{}

// Open implements FS.
func (OS) Open(path string, flags int) (File, error) {
	file, err := os.OpenFile(path, flags, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

type osFile struct{ *os.File }

// Stat implements FS.
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Mkdir implements FS.
func (OS) Mkdir(dir string) error { return os.Mkdir(dir, dirMode) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements FS.
func (OS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) {
		err = nil // Some network and virtual file systems have nothing to sync in a directory.
	}
	return errors.Join(err, file.Close())
}

// Lock implements FS.
func (OS) Lock(path string) (release func(), err error) {
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
		if err != nil {
			return nil, err
		}
		current, err := lock(file)
		if current {
			return func() {
				_ = os.Remove(path) // A file that stays behind locks nothing.
				_ = file.Close()
			}, nil
		}
		if _ = file.Close(); err != nil {
			return nil, err
		}
	}
}

// lock reports whether the file is locked and still has its name, which its
// last holder may have removed since it was opened.
func lock(file *os.File) (current bool, err error) {
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return false, ErrLocked
	} else if err != nil {
		return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	opened, err := file.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Stat(file.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(opened, named), err
}

// Cause strips the operation and path from an error, for a message that gives its own.
func Cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
