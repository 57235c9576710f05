package replication

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	spoolMemoryMax = 2 << 20
	// freeSpaceLookBytes is how much a file grows between two looks at its disk.
	freeSpaceLookBytes = 16 << 20
	// spoolBytesMin is the least that SpoolLimit allows: over a minute of writes at full speed.
	spoolBytesMin = 4 << 30
)

// ErrSpoolClosed is what both ends of a Spool get after Close.
var ErrSpoolClosed = errors.New("the transfer was given up")

// SpoolLimit bounds the stream that may wait during a full sync of so many bytes of data.
func SpoolLimit(dataBytes int64) int64 { return max(spoolBytesMin, 4*dataBytes) }

// Spool is a queue of bytes from one goroutine to another. What does not fit in
// a little memory goes to a file without a name, so a slow reader costs neither
// memory nor the writer's time. Only if the file can take no more does the writer
// wait for the reader.
type Spool struct {
	options SpoolOptions

	mutex   sync.Mutex
	changed sync.Cond
	// The unread bytes are memory[taken:], and then those of the file from read to written.
	memory          []byte
	taken           int
	file            *os.File
	read, written   int64
	ended           error // for the reader, after the last byte
	closed, hurried bool

	checkedTo int64 // the writer's: the size for which the disk had room
}

// SpoolOptions say where a Spool's file is and how it may grow.
type SpoolOptions struct {
	Dir string
	// FileMax is in bytes; 0 is no limit.
	FileMax int64
	// Whole says that the reader waits for the last byte, so the writer must not wait for it.
	Whole bool
}

// NewSpool returns an empty Spool, which has no file until it needs one.
func NewSpool(options SpoolOptions) *Spool {
	s := &Spool{options: options}
	s.changed.L = &s.mutex
	return s
}

// Len is the number of unread bytes.
func (s *Spool) Len() int64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.unread()
}

func (s *Spool) unread() int64 { return int64(len(s.memory)-s.taken) + s.written - s.read }

// Write implements io.Writer.
func (s *Spool) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.changed.Broadcast()
	if s.read == s.written {
		s.read, s.written = 0, 0
	}
	if !s.closed && s.unread() > 0 && (s.written > 0 || len(s.memory)+len(data) > spoolMemoryMax) {
		err := s.writeFile(data)
		if err == nil {
			return len(data), nil
		}
		for !s.closed && s.unread() > 0 {
			if s.options.Whole || s.hurried {
				return 0, err
			}
			s.changed.Wait()
		}
	}
	if s.closed {
		return 0, ErrSpoolClosed
	}
	s.memory = append(s.memory, data...)
	return len(data), nil
}

// writeFile is called with the mutex, and lets go of it while the disk works.
func (s *Spool) writeFile(data []byte) (err error) {
	file, at := s.file, s.written
	s.mutex.Unlock()
	if file == nil {
		file, err = namelessFile(s.options.Dir)
	}
	if err == nil {
		err = s.checkRoom(file, at+int64(len(data)))
	}
	if err == nil {
		_, err = file.WriteAt(data, at)
	}
	s.mutex.Lock()
	if s.file = file; s.closed {
		s.closeFile()
		return ErrSpoolClosed
	}
	if err == nil {
		s.written += int64(len(data))
	}
	return err
}

func namelessFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "temp-sync-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// checkRoom leaves as much of the disk free as the file takes, for the sake of
// the dump and the log. A Whole spool has no other way to go on, and may fill it.
func (s *Spool) checkRoom(file *os.File, size int64) error {
	if limit := s.options.FileMax; limit > 0 && size > limit {
		return fmt.Errorf("more than %d bytes are waiting", limit)
	}
	if size <= s.checkedTo || s.options.Whole {
		return nil
	}
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &disk); err != nil {
		return err
	}
	if disk.Bavail*uint64(disk.Bsize) < uint64(size+2*freeSpaceLookBytes) {
		return unix.ENOSPC
	}
	s.checkedTo = size + freeSpaceLookBytes
	return nil
}

// Hurry makes Write fail from now on where it would wait for the reader.
func (s *Spool) Hurry() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.hurried = true
	s.changed.Broadcast()
}

// MemorySize is the bytes of its buffer.
func (s *Spool) MemorySize() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return cap(s.memory)
}

// Amend overwrites the start of the first Write, before anything is read.
func (s *Spool) Amend(start []byte) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	copy(s.memory, start)
}

// End says that nothing more is written. After the rest the reader gets cause, or io.EOF for nil.
func (s *Spool) End(cause error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.ended = cmp.Or(cause, io.EOF)
	s.changed.Broadcast()
}

// Read implements io.Reader, and waits if there is nothing yet.
func (s *Spool) Read(dst []byte) (n int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.changed.Broadcast()
	for s.unread() == 0 && s.ended == nil && !s.closed {
		s.changed.Wait()
	}
	switch {
	case s.closed:
		return 0, ErrSpoolClosed
	case len(s.memory) > 0:
		n = copy(dst, s.memory[s.taken:])
		if s.taken += n; s.taken == len(s.memory) {
			s.memory, s.taken = s.memory[:0], 0
		}
		return n, nil
	case s.read == s.written:
		return 0, s.ended
	}
	file, at, size := s.file, s.read, min(int64(len(dst)), s.written-s.read)
	s.mutex.Unlock()
	n, err = file.ReadAt(dst[:size], at)
	s.mutex.Lock()
	s.read += int64(n)
	return n, err
}

// Close drops what is unread, and does not wait for the disk.
func (s *Spool) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed, s.memory, s.taken = true, nil, 0
	s.closeFile()
	s.changed.Broadcast()
}

func (s *Spool) closeFile() {
	if s.file != nil {
		go s.file.Close() // Freeing a large file takes long, and nothing depends on it.
		s.file = nil
	}
}
