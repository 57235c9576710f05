package snapshots_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/command/scripts"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
)

const dir = "/data"

// newSaver returns one whose executor does not run, so that the test is the executor.
func newSaver(t *testing.T) (*snapshots.Saver, *store.Store, *disktest.Disk) {
	cfg, data, files := config.Default(), storetest.New(t, str.Type{}), disktest.New(dir)
	cfg.Dir = dir
	e, err := executor.New(cfg, logging.New(io.Discard, logging.Nothing), data)
	require.NoError(t, err)
	scripts.Family(e)
	saver := snapshots.NewSaver(e, files)
	saver.Position = func() []rdb.Field { return nil }
	saver.Stamp = func(string) ([]rdb.Field, func()) { return nil, func() {} }
	t.Cleanup(e.Hub.Close)
	t.Cleanup(saver.Close)
	return saver, data, files
}

// overwrite gives the store many chunks' worth of keys.
func overwrite(s *store.Store, value string) {
	for i := range 30_000 {
		k := s.DBs()[i%2].Write(fmt.Append(nil, "key:", i))
		str.Set(&k, fmt.Append(nil, value, i), store.NoDeadline)
	}
}

// socket is a Destination that fails once it holds more than its room.
type socket struct {
	bytes.Buffer
	room int
	ends []string
}

func (s *socket) Write(data []byte) (int, error) {
	if s.Len()+len(data) > s.room {
		return 0, syscall.EPIPE
	}
	return s.Buffer.Write(data)
}

func (s *socket) Commit() error {
	s.ends = append(s.ends, "commit")
	return nil
}

func (s *socket) Abort() { s.ends = append(s.ends, "abort") }

func (s *socket) request() snapshots.Request {
	return snapshots.Request{Open: func() (snapshots.Destination, error) { return s, nil }}
}

func (s *socket) contents(t *testing.T) map[storetest.Place]storetest.Content {
	loaded := storetest.New(t, str.Type{})
	_, err := rdb.Load(loaded, rdbcodec.NewReader(s.Bytes(), rdbcodec.Format{}), rdb.Options{})
	require.NoError(t, err)
	return storetest.Contents(loaded)
}

func TestWaitingRequestsShareAWalkAndFailAlone(t *testing.T) {
	const ample = 1 << 30
	saver, data, _ := newSaver(t)
	overwrite(data, "first")
	first, sound, broken, dropped := &socket{room: ample}, &socket{room: ample}, &socket{room: 100_000}, &socket{room: ample}
	before, running := storetest.Contents(data), saver.Start(first.request())

	refusal, refused := errors.New("no"), sound.request()
	refused.Begin = func() ([]rdb.Field, error) { return nil, refusal }
	jobs := []*snapshots.Job{saver.Start(sound.request()), saver.Start(broken.request()), saver.Start(dropped.request()), saver.Start(refused)}
	overwrite(data, "second")
	require.NoError(t, running.Wait())
	assert.Equal(t, before, first.contents(t))

	before = storetest.Contents(data)
	saver.Run(func() bool { return false })
	jobs[2].Cancel()
	overwrite(data, "third")
	for i, want := range []error{nil, syscall.EPIPE, snapshots.ErrCancelled, refusal} {
		assert.ErrorIs(t, jobs[i].Wait(), want)
	}
	assert.Equal(t, before, sound.contents(t))
	assert.Equal(t, []string{"commit"}, sound.ends)
	assert.Equal(t, []string{"abort"}, broken.ends)
	assert.NotContains(t, dropped.ends, "commit")
	assert.False(t, saver.Active())
}

func TestASaveAfterACancelledWalkIsWhole(t *testing.T) {
	saver, data, _ := newSaver(t)
	overwrite(data, "first")
	job := saver.Start((&socket{room: 1 << 30}).request())
	saver.Run(func() bool { return false })
	job.Cancel()
	require.ErrorIs(t, job.Wait(), snapshots.ErrCancelled)
	whole := &socket{room: 1 << 30}
	require.NoError(t, saver.Save(whole.request()))
	assert.Equal(t, storetest.Contents(data), whole.contents(t))
}

func TestAFailingDiskLeavesTheOldDump(t *testing.T) {
	for _, failing := range []disktest.Op{disktest.Create, disktest.Write, disktest.Sync, disktest.Rename} {
		saver, data, files := newSaver(t)
		overwrite(data, "old")
		old := data.Digest()
		require.NoError(t, saver.SaveDump())
		overwrite(data, "new")
		files.Intercept(func(op disktest.Op, _ string) error {
			if op == failing {
				return syscall.ENOSPC
			}
			return nil
		})
		require.ErrorIs(t, saver.SaveDump(), syscall.ENOSPC, failing)
		names, err := files.List(dir)
		require.NoError(t, err)
		assert.Equal(t, []string{"dump.rdb"}, names)

		saver.DropData()
		_, err = saver.LoadFile(saver.DumpPath(), rdb.Options{})
		require.NoError(t, err)
		assert.Equal(t, old, data.Digest(), failing)
		_, err = saver.LoadFile(dir+"/other.rdb", rdb.Options{})
		assert.ErrorIs(t, err, os.ErrNotExist)
	}
}
