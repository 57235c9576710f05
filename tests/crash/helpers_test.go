package crash

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/tests/harness"
)

const (
	dump      = "dump.rdb"
	logDir    = "appendonlydir/"
	manifest  = logDir + "appendonly.aof.manifest"
	increment = logDir + "appendonly.aof.1.incr.aof"
)

// machine is a data directory on a disk in memory.
type machine struct {
	*disktest.Disk
	t   *testing.T
	dir string
}

func newMachine(t *testing.T) machine {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return machine{disktest.New(dir), t, dir}
}

func (m machine) with(d *disktest.Disk) machine { return machine{d, m.t, m.dir} }

func (m machine) killed() machine { return m.with(m.Kill()) }

// tryStart gives the server no persistence settings but those in flags.
func (m machine) tryStart(flags string) (*harness.Server, error) {
	return harness.Embed(m.Disk, slices.Concat([]string{harness.DefaultPersistence, "--dir", m.dir}, harness.Split(flags))...)
}

// running is a server with a connection to it.
type running struct {
	*harness.Server
	harness.Conn
	t *testing.T
}

func (m machine) start(flags string) running {
	m.t.Helper()
	server, err := m.tryStart(flags)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { server.Close() })
	return running{server, server.Connect(m.t), m.t}
}

// do runs commands that must succeed, and returns the last reply.
func (r running) do(lines ...string) (reply harness.Reply) {
	r.t.Helper()
	for _, line := range lines {
		reply = r.Conn.Call(harness.Split(line)...)
	}
	return reply
}

func (r running) info(field string) string { return r.do("INFO persistence").InfoField(field) }

func (r running) await(field, want string) {
	r.t.Helper()
	eventually(r.t, func() bool { return r.info(field) == want })
}

func (r running) awaitRewrite() {
	r.t.Helper()
	r.await("aof_rewrite_scheduled", "0")
	r.await("aof_rewrite_in_progress", "0")
}

func (r running) keys() []string { return r.do("KEYS *").Sorted(1).Strings() }

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out")
	}
}

func (m machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m machine) read(name string) string {
	m.t.Helper()
	file, err := m.Open(m.path(name), os.O_RDONLY)
	require.NoError(m.t, err)
	data, err := io.ReadAll(file)
	require.NoError(m.t, err)
	return string(data)
}

func (m machine) write(name, content string) {
	m.t.Helper()
	_ = m.Mkdir(filepath.Dir(m.path(name))) // It may exist.
	require.NoError(m.t, m.SyncDir(m.dir))
	require.NoError(m.t, disk.WriteFile(m, m.path(name+".new"), m.path(name), []byte(content)))
}

// files returns the content of every file below a directory.
func (m machine) files(dir string) map[string]string {
	found := map[string]string{}
	names, _ := m.List(m.path(dir))
	for _, name := range names {
		name = filepath.Join(dir, name)
		if info, err := m.Stat(m.path(name)); err == nil && info.IsDir() {
			for inner, content := range m.files(name) {
				found[inner] = content
			}
		} else {
			found[name] = m.read(name)
		}
	}
	return found
}

// logOf spells commands as a log has them.
func logOf(lines ...string) string {
	var text []byte
	for _, line := range lines {
		text = harness.AppendCommand(text, harness.Split(line)...)
	}
	return string(text)
}

// dumpOf is the dump of another server that ran the commands.
func dumpOf(t *testing.T, lines ...string) string {
	other := newMachine(t)
	other.start(`--save ""`).do(append(lines, "SAVE")...)
	return other.read(dump)
}
