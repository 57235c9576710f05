package aof

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/kermes-db/kermes/persist/disk"
)

// Increment is a file that commands are appended to. Its first failure is final:
// after a failed sync the system may have dropped any of the unsynced data, and
// would not say so again. Sync, Close and Err are for any goroutine.
type Increment struct {
	part      part
	file      disk.File
	timestamp int64 // of the last annotation

	size, synced atomic.Int64
	syncing      sync.Mutex // so that a sync cannot succeed beside one that fails
	failure      atomic.Pointer[error]
}

func (d *Dir) openIncrement(p part, flags int) (*Increment, error) {
	file, err := d.fs.Open(d.file(p.name), os.O_WRONLY|os.O_APPEND|flags)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	i := &Increment{part: p, file: file}
	i.size.Store(info.Size())
	return i, nil
}

// Position is a place in a log's increments.
type Position struct{ Seq, Offset int64 }

func (p Position) before(other Position) bool {
	return p.Seq < other.Seq || p.Seq == other.Seq && p.Offset < other.Offset
}

// End is where the next command goes.
func (i *Increment) End() Position { return Position{i.part.seq, i.size.Load()} }

// Err returns the failure, if there was one.
func (i *Increment) Err() error {
	if failure := i.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (i *Increment) fail(err error) error {
	i.failure.CompareAndSwap(nil, &err)
	return i.Err()
}

// Append writes whole commands. A timestamp, in Unix seconds, is noted before them unless it is 0 or the last one.
func (i *Increment) Append(commands []byte, timestamp int64) error {
	if len(commands) > 0 && timestamp > i.timestamp {
		if err := i.write(annotation(timestamp)); err != nil {
			return err
		}
		i.timestamp = timestamp
	}
	return i.write(commands)
}

func annotation(timestamp int64) []byte { return fmt.Appendf(nil, "#TS:%d\r\n", timestamp) }

func (i *Increment) write(data []byte) error {
	if err := i.Err(); err != nil || len(data) == 0 {
		return err
	}
	if _, err := i.file.Write(data); err != nil {
		_ = i.file.Truncate(i.size.Load()) // Otherwise the file has a torn tail, which loads too.
		return i.fail(err)
	}
	i.size.Add(int64(len(data)))
	return nil
}

// Unsynced reports whether Sync has anything to do.
func (i *Increment) Unsynced() bool { return i.synced.Load() < i.size.Load() }

// Sync makes all that was appended durable.
func (i *Increment) Sync() error {
	i.syncing.Lock()
	defer i.syncing.Unlock()
	size := i.size.Load()
	if err := i.Err(); err != nil || size == i.synced.Load() {
		return err
	}
	if err := i.file.Sync(); err != nil {
		return i.fail(err)
	}
	i.synced.Store(size)
	return nil
}

// Close does not sync. For a large file that was deleted it can take long.
func (i *Increment) Close() {
	i.syncing.Lock()
	defer i.syncing.Unlock()
	i.synced.Store(i.size.Load()) // A Sync that comes late has nothing to do.
	_ = i.file.Close()            // Only Sync vouches for the data.
}

// Abandon closes a file that failed, and syncs it for the sake of what it took before.
func (i *Increment) Abandon() {
	_ = i.file.Sync() // Nothing is made to depend on the outcome.
	i.Close()
}
