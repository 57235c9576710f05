package persistence

import (
	"errors"
	"fmt"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/aof"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/snapshots"
)

const progressLogPeriod = 2 * time.Second

var errInterrupted = errors.New("the server is shutting down")

// load is one filling of the store from files. It is the log's aof.Target.
type load struct {
	*Keeper
	began, logged time.Time
	// These count bytes of all files.
	total, before, done, servedAt int64

	replayer *executor.Replayer
	path     string
	replayed int
	failures int
}

func (k *Keeper) whileLoading(source string, size int64, fill func(*load) error) error {
	l := &load{Keeper: k, began: time.Now(), logged: time.Now(), total: size}
	k.load = l
	err := k.e.Load(func() error { return fill(l) })
	if k.load = nil; err == nil && k.e.Stopping() {
		return errInterrupted
	} else if err == nil {
		k.e.Log.Noticef("DB loaded from %s: %.3f seconds", source, time.Since(l.began).Seconds())
	}
	return err
}

func (l *load) percent() float64 { return 100 * float64(l.done) / float64(max(l.total, 1)) }

// progress is told the offset in the present file.
func (l *load) progress(offset int64) error {
	if l.done = l.before + offset; l.done-l.servedAt < int64(l.e.Config.LoadingEventsIntervalBytes) {
		return nil
	}
	l.servedAt = l.done
	if time.Since(l.logged) >= progressLogPeriod {
		l.logged = time.Now()
		l.e.Log.Noticef("Loading: %.0f%% of %d MB, %d keys", l.percent(), l.total>>20, l.e.Store.Len())
	}
	if l.e.ServeOthers(executor.ErrLoading); l.e.Stopping() {
		return errInterrupted
	}
	return nil
}

func (l *load) snapshotOptions(size int64) rdb.Options {
	return rdb.Options{Size: size, Progress: func(offset int64, _ int) error { return l.progress(offset) }}
}

func (k *Keeper) loadLog() error {
	_, size, err := k.dir.Sizes()
	if err != nil {
		return err
	}
	var tail aof.Tail
	err = k.whileLoading("append only file", size, func(l *load) (err error) {
		// A key that has expired since was alive for the commands that follow.
		k.e.Store.KeepExpired = true
		defer func() { k.e.Store.KeepExpired = false }()
		cfg := k.e.Config
		tail, err = k.dir.Load(l, aof.Tolerance{Torn: cfg.AOFLoadTruncated, DamagedBytesMax: int64(cfg.AOFLoadCorruptTailMaxSize)})
		k.e.Store.CountChanges(l.replayed) // The dump may lack them.
		if l.failures > 0 {
			k.e.Log.Warningf("%d commands of the append only file failed and were passed over.", l.failures)
		}
		return err
	})
	switch {
	case errors.Is(err, executor.ErrUnknownCommand):
		return fmt.Errorf("%w. If 'rename-command' gave that name, start with it once more and run BGREWRITEAOF", err)
	case errors.Is(err, executor.ErrReplayFailed):
		return fmt.Errorf("%w. Start with the settings that the log was written under or, to pass over "+
			"such commands as Redis does, with 'propagation-error-behavior ignore'", err)
	case err != nil || tail.Size == 0:
		return err
	}
	return k.cutTail(tail)
}

func (k *Keeper) cutTail(tail aof.Tail) error {
	kept, err := k.dir.CutTail(tail)
	if err != nil {
		return fmt.Errorf("the unfinished end of %s cannot be moved to a file of its own: %w", tail.Path, err)
	}
	what := "ends in an unfinished write (short read)"
	if tail.Damaged {
		what = "is damaged"
	}
	k.e.Log.Warningf("The AOF file %s %s. It was loaded up to offset %d, and the other %d bytes were moved to %s.",
		tail.Path, what, tail.Offset, tail.Size, kept)
	return nil
}

func (l *load) BeginFile(path string, bytesBefore int64) {
	l.path, l.before, l.replayer = path, bytesBefore, l.e.NewReplayer()
}

func (l *load) LoadSnapshot(r *rdbcodec.Reader, fileSize int64) error {
	_, err := l.saver.Load(r, l.snapshotOptions(fileSize))
	return err
}

func (l *load) Run(commands [][][]byte, offsets []int64) (ran int, err error) {
	cfg := l.e.Config
	endQuiet := l.e.Store.Quietly()
	for ran < len(commands) && err == nil {
		var more int
		more, err = l.replayer.Run(commands[ran:])
		if ran += more; errors.Is(err, executor.ErrReplayFailed) && cfg.IgnoresReplayErrors() {
			if l.failures++; l.failures == 1 {
				l.e.Log.Warningf("In %s at offset %d, %v", l.path, offsets[ran], err)
			}
			ran, err = ran+1, nil
		}
	}
	l.e.Store.ReapAll()
	if endQuiet(); err != nil {
		return ran, fmt.Errorf("%w reading the append only file", err)
	}
	l.replayed += ran
	time.Sleep(time.Duration(ran) * snapshots.KeyDelay(cfg.KeyLoadDelay))
	return ran, l.progress(offsets[ran-1])
}
