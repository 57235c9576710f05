package disk

import (
	"io/fs"
	"syscall"
)

// Sync leaves out the file's times, as Redis does.
func (f osFile) Sync() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = syscall.Fdatasync(int(fd)) }); err != nil {
		return err
	}
	if failure != nil {
		return &fs.PathError{Op: "fsync", Path: f.Name(), Err: failure}
	}
	return nil
}
