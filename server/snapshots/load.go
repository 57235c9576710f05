package snapshots

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/scripting"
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

// Load is rdb.Load with the server's settings, function libraries, log and INFO.
func (s *Saver) Load(r *rdbcodec.Reader, options rdb.Options) (rdb.Loaded, error) {
	cfg, log := s.e.Config, s.e.Log
	options.SkipChecksum = !cfg.RDBChecksum
	if delay := KeyDelay(cfg.KeyLoadDelay); delay > 0 {
		options.Progress = delayed(options.Progress, delay)
	}
	loaded, err := rdb.Load(s.e.Store, r, options)
	if err != nil {
		return loaded, err
	}
	policy := scripting.Append
	if options.Merge {
		policy = scripting.Replace
	}
	if err := s.e.Scripts.RestoreLibraries(loaded.Libraries, policy, scripting.LoadTimeMax(true)); err != nil {
		return loaded, fmt.Errorf("a function library: %w", err)
	}
	s.loaded = rdb.Loaded{Keys: loaded.Keys, Expired: loaded.Expired}
	log.Noticef("Loaded RDB version %d, produced by version %s", loaded.Format.Version,
		cmp.Or(loaded.Field("valkey-ver"), loaded.Field("redis-ver"), "unknown"))
	if loaded.Empty > 0 {
		log.Noticef("Done loading RDB, keys loaded: %d, keys expired: %d, empty keys skipped: %d.", loaded.Keys, loaded.Expired, loaded.Empty)
	} else {
		log.Noticef("Done loading RDB, keys loaded: %d, keys expired: %d.", loaded.Keys, loaded.Expired)
	}
	return loaded, nil
}

// delayed adds key-load-delay to a Progress function, which may be nil.
func delayed(progress func(int64, int) error, delay time.Duration) func(int64, int) error {
	var delayedKeys int
	return func(offset int64, keys int) error {
		time.Sleep(time.Duration(keys-delayedKeys) * delay)
		if delayedKeys = keys; progress == nil {
			return nil
		}
		return progress(offset, keys)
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
