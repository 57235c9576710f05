package disk_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/disk/disktest"
)

func content(t *testing.T, fsys disk.FS, path string) string {
	file, err := fsys.Open(path, os.O_RDONLY)
	require.NoError(t, err)
	defer file.Close()
	data, err := io.ReadAll(file)
	require.NoError(t, err)
	return string(data)
}

func TestReplacedFileIsPrivate(t *testing.T) {
	dir := t.TempDir()
	temp, path := filepath.Join(dir, "temp"), filepath.Join(dir, "data")
	require.NoError(t, os.WriteFile(temp, []byte("left behind"), 0o644))
	require.NoError(t, disk.WriteFile(disk.OS{}, temp, path, []byte("new")))
	require.Equal(t, "new", content(t, disk.OS{}, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	require.NoFileExists(t, temp)
}

func TestLockHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		release, err := disk.OS{}.Lock(path)
		require.NoError(t, err)
		_, err = disk.OS{}.Lock(path)
		require.ErrorIs(t, err, disk.ErrLocked)
		release()
		require.NoFileExists(t, path)
	}
}

func TestReplacingSurvivesPowerCuts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		d := disktest.New("/d")
		require.NoError(t, disk.WriteFile(d, "/d/temp", "/d/data", []byte("old")))
		d.Intercept(func(disktest.Op, string) error {
			require.Contains(t, []string{"old", "new"}, content(t, d.CutPower(random), "/d/data"))
			return nil
		})
		require.NoError(t, disk.WriteFile(d, "/d/temp", "/d/data", []byte("new")))
		require.Equal(t, "new", content(t, d.CutPower(random), "/d/data"))
	}
}

func TestRetriedSyncProvesNothing(t *testing.T) {
	d := disktest.New("/d")
	file, err := d.Open("/d/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	require.NoError(t, err)
	require.NoError(t, d.SyncDir("/d"))
	_, err = file.Write([]byte("ab"))
	require.NoError(t, err)
	d.Intercept(func(disktest.Op, string) error { return syscall.EIO })
	require.Equal(t, syscall.EIO, disk.Cause(file.Sync()))
	d.Intercept(nil)
	require.NoError(t, file.Sync())
	require.Equal(t, "ab", content(t, d.Kill(), "/d/log"))
	require.Equal(t, "\x00\x00", content(t, d.CutPower(rand.New(rand.NewPCG(1, 2))), "/d/log"))
}
