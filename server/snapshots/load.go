package snapshots

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

// LoadFile is Load for a whole file. For a missing one the error is fs.ErrNotExist.
func (s *Saver) LoadFile(path string, options rdb.Options) (rdb.Loaded, error) {
	file, err := s.files.Open(path, os.O_RDONLY)
	if err != nil {
		return rdb.Loaded{}, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return rdb.Loaded{}, err
	}
	ahead := rdb.NewReadAhead(file)
	defer ahead.Close()
	options.Size = stat.Size()
	loaded, err := s.Load(rdbcodec.NewStreamReader(ahead, options.Size), options)
	if err != nil {
		return loaded, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

// ReadHeader reads only the start of a file.
func (s *Saver) ReadHeader(path string) (rdb.Header, error) {
	file, err := s.files.Open(path, os.O_RDONLY)
	if err != nil {
		return rdb.Header{}, err
	}
	defer file.Close()
	return rdb.ReadHeader(rdbcodec.NewStreamReader(file, rdbcodec.UnknownSize))
}

// Load is rdb.Load with the server's settings, function libraries, log and INFO.
func (s *Saver) Load(r *rdbcodec.Reader, options rdb.Options) (rdb.Loaded, error) {
	// A replica's keys expire when its primary says so.
	defer func(kept bool) { s.e.Store.KeepExpired = kept }(s.e.Store.KeepExpired)
	s.e.Store.KeepExpired = s.e.Store.KeepExpired || s.e.Following()
	loaded, err := rdb.Load(s.e.Store, r, LoadOptions(s.e.Config, options))
	if err != nil {
		return loaded, err
	}
	if options.Merge {
		return loaded, s.finishLoad(loaded, scripting.Replace)
	}
	return loaded, s.finishLoad(loaded, scripting.Append)
}

// LoadOptions adds what the settings say.
func LoadOptions(cfg *config.Config, options rdb.Options) rdb.Options {
	options.SkipChecksum = !cfg.RDBChecksum
	if delay := KeyDelay(cfg.KeyLoadDelay); delay > 0 {
		options.Progress = delayed(options.Progress, delay)
	}
	return options
}

// TakeLibraries replaces the function libraries by those of a snapshot that was
// loaded into another store, or else changes nothing.
func (s *Saver) TakeLibraries(loaded rdb.Loaded) error { return s.finishLoad(loaded, scripting.Flush) }

// Exchange puts another store's data in place of the server's, and frees the old data in the background.
func (s *Saver) Exchange(data *store.Store) {
	s.abandon()
	s.e.Store.Exchange(data)
	s.e.Compactor.Abandon()
	s.e.Memory.Forget()
	go data.Close()
}

// ReplaceLibraries is TakeLibraries for a snapshot that is yet to be loaded.
func (s *Saver) ReplaceLibraries(sources []string) error {
	return s.restoreLibraries(sources, scripting.Flush)
}

func (s *Saver) restoreLibraries(sources []string, policy scripting.RestorePolicy) error {
	if err := s.e.Scripts.RestoreLibraries(sources, policy, scripting.LoadTimeMax(true)); err != nil {
		return fmt.Errorf("a function library: %w", err)
	}
	return nil
}

func (s *Saver) finishLoad(loaded rdb.Loaded, policy scripting.RestorePolicy) error {
	if err := s.restoreLibraries(loaded.Libraries, policy); err != nil {
		return err
	}
	log := s.e.Log
	s.loaded = rdb.Loaded{Keys: loaded.Keys, Expired: loaded.Expired}
	log.Noticef("Loaded RDB version %d, produced by version %s", loaded.Format.Version,
		cmp.Or(loaded.Field("valkey-ver"), loaded.Field("redis-ver"), "unknown"))
	if loaded.Empty > 0 {
		log.Noticef("Done loading RDB, keys loaded: %d, keys expired: %d, empty keys skipped: %d.", loaded.Keys, loaded.Expired, loaded.Empty)
	} else {
		log.Noticef("Done loading RDB, keys loaded: %d, keys expired: %d.", loaded.Keys, loaded.Expired)
	}
	return nil
}

// delayed adds key-load-delay to a Progress function, which may be nil.
func delayed(progress func(int64, int) error, delay time.Duration) func(int64, int) error {
	var delayedKeys int
	return func(offset int64, keys int) error {
		const napMax = 50 * time.Millisecond // how long a stop may have to wait
		left := time.Duration(keys-delayedKeys) * delay
		for delayedKeys = keys; ; left -= napMax {
			if time.Sleep(min(left, napMax)); progress != nil {
				if err := progress(offset, keys); err != nil {
					return err
				}
			}
			if left <= napMax {
				return nil
			}
		}
	}
}

// DropData removes all that a snapshot holds, to make room for one.
func (s *Saver) DropData() {
	data := s.e.Store
	defer data.Quietly()()
	data.Flush(data.DBs()...)
	data.ReapAll()
	s.e.Scripts.FlushLibraries()
}
