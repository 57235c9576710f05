package crash

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/tests/harness"
)

func TestModes(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]struct {
		appendOnly, save, says string
		survivesKill           bool
	}{
		"":                   {"yes", "3600 1 300 100 60 10000", "a power cut loses about the last second", true},
		"--appendfsync no":   {"yes", "3600 1 300 100 60 10000", "what the system has not written yet", true},
		"--appendonly no":    {"no", "3600 1 300 100 60 10000", "a crash loses all writes since the last dump", false},
		"--save 60 1":        {"no", "60 1", "a crash loses all writes since the last dump", false},
		`--save ""`:          {"no", "", "Persistence is off", false},
		"--appendonly yes":   {"yes", "3600 1 300 100 60 10000", "loses no acknowledged write", true},
		"--appendfilename a": {"yes", "3600 1 300 100 60 10000", "loses no acknowledged write", true},
	} {
		m := newMachine(t)
		r := m.start(flags)
		require.Equal(t, want.appendOnly, r.do("CONFIG GET appendonly").Items[1].Text, flags)
		require.Equal(t, want.save, r.do("CONFIG GET save").Items[1].Text, flags)
		require.Contains(t, r.Log(), want.says, flags)
		r.do("SET k v")
		require.Equal(t, want.survivesKill, len(m.killed().start(flags).keys()) == 1, flags)
		require.NoError(t, r.Close())
		require.Equal(t, want.save == "", len(m.files("")) == 0, flags)
	}
}

func TestWhichOfDumpAndLogIsLoaded(t *testing.T) {
	t.Parallel()
	foreign := dumpOf(t, "SET foreign 1")
	// Each case starts with "first" in a dump and the log, and returns the disk to restart from.
	for name, c := range map[string]struct {
		then     func(m machine, r running) machine
		want     []string
		setAside bool
	}{
		"its own dump": {func(m machine, r running) machine {
			r.do("SET second 1")
			return m.killed()
		}, []string{"first", "second"}, false},
		"its own dump, copied elsewhere and back": {func(m machine, r running) machine {
			r.do("SET second 1")
			m.write(dump, m.read(dump))
			return m.killed()
		}, []string{"first", "second"}, false},
		"its own dump, and a later one under another name": {func(m machine, r running) machine {
			r.do("CONFIG SET dbfilename backup.rdb", "SAVE", "SET second 1")
			return m.killed()
		}, []string{"first", "second"}, false},
		"an earlier dump of its own, restored": {func(m machine, r running) machine {
			backup := m.read(dump)
			r.do("SET second 1", "SAVE")
			m.write(dump, backup)
			return m.killed()
		}, []string{"first"}, true},
		"another server's dump, restored while it ran": {func(m machine, r running) machine {
			m.write(dump, foreign)
			r.do("SET second 1")
			return m.killed()
		}, []string{"foreign"}, true},
		"a later dump of its own, beside an earlier copy of the log": {func(m machine, r running) machine {
			earlier := m.killed()
			r.do("SET second 1", "SAVE")
			earlier.write(dump, m.read(dump))
			return earlier
		}, []string{"first", "second"}, true},
		"a dump from a run without the log": {func(m machine, _ running) machine {
			m = m.killed()
			m.start("--appendonly no").do("SET second 1", "SAVE")
			return m.killed()
		}, []string{"first", "second"}, true},
		"a dump that a run with appendonly yes passed over": {func(m machine, _ running) machine {
			m = m.killed()
			m.write(dump, foreign)
			r := m.start("--appendonly yes")
			require.Contains(t, r.Log(), "the append-only log is loaded and not")
			r.do("SET second 1")
			return m.killed()
		}, []string{"first", "second"}, false},
		"a dump that was loaded by DEBUG RELOAD": {func(m machine, r running) machine {
			m.write(dump, foreign)
			r.do("DEBUG RELOAD NOSAVE", "SET second 1")
			return m.killed()
		}, []string{"foreign", "second"}, false},
		"the dump of FLUSHALL": {func(m machine, r running) machine {
			r.do("MULTI", "SET gone 1", "FLUSHALL", "SET second 1", "EXEC")
			return m.killed()
		}, []string{"second"}, false},
	} {
		m := newMachine(t)
		r := m.start("--enable-protected-configs yes")
		r.do("SET first 1", "SAVE")
		m = c.then(m, r)
		old := m.files(logDir)
		r = m.start("")
		require.Equal(t, c.want, r.keys(), name)
		require.Equal(t, c.setAside, strings.Contains(r.Log(), "has been set aside in "+m.path(logDir+"set-aside-1")), name)
		if c.setAside {
			require.Equal(t, old[increment], m.read(logDir+"set-aside-1/appendonly.aof.1.incr.aof"), name)
		}
		r.do("SET last 1")
		require.ElementsMatch(t, append(c.want, "last"), m.killed().start("").keys(), name)
	}
}

func TestAnotherServersDumpAndLogAreJudgedByTheirTimes(t *testing.T) {
	t.Parallel()
	foreign := dumpOf(t, "SET dumped 1")
	for _, logIsNewer := range []bool{true, false} {
		m := newMachine(t)
		m.write(dump, foreign)
		time.Sleep(time.Millisecond)
		m.write(manifest, "file appendonly.aof.1.incr.aof seq 1 type i startoffset 0\n")
		if m.write(increment, logOf("SET logged 1")); logIsNewer {
			require.Equal(t, []string{"logged"}, m.start("").keys())
		} else {
			m.write(dump, foreign)
			require.Equal(t, []string{"dumped"}, m.start("").keys())
		}
		require.Contains(t, slices.Collect(maps.Values(m.files(""))), foreign)
	}
}

func TestIgnoredLogIsReportedAndKept(t *testing.T) {
	t.Parallel()
	const warning = "is ignored, although it is newer than any dump"
	m := newMachine(t)
	require.NoError(t, m.start("").Close())
	level := m.start("--appendonly no --save ''")
	require.NotContains(t, level.Log(), warning)
	m.start("").do("SET logged 1")

	m = m.killed()
	before := m.files(logDir)
	r := m.start("--appendonly no")
	require.Contains(t, r.Log(), warning)
	require.Empty(t, r.keys())
	r.do("SET other 1", "SAVE")
	require.Equal(t, before, m.files(logDir))

	r.do("CONFIG SET appendonly yes")
	r.awaitRewrite()
	require.Equal(t, before[increment], m.read(logDir+"set-aside-1/appendonly.aof.1.incr.aof"))
	require.Equal(t, []string{"other"}, m.killed().start("--appendonly yes").keys())
}

func TestOutdatedLogDoesNotCostTheDump(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	require.NoError(t, m.start("").Close())
	r := m.start("--appendonly no")
	require.Contains(t, r.Log(), "a start with 'appendonly yes' would load it in place of the dump")
	r.do("SET dumped 1")
	require.NoError(t, r.Close())
	newer := m.read(dump)

	r = m.start("--appendonly yes")
	require.Empty(t, r.keys())
	require.Contains(t, r.Log(), "is now "+m.path(dump+".set-aside-"))
	require.NoError(t, r.Close())
	require.Contains(t, slices.Collect(maps.Values(m.files(""))), newer)
}

func TestAppendOnlyWithADumpAndNoLogLoadsTheDump(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write(dump, dumpOf(t, "SET k v"))
	require.Equal(t, []string{"k"}, m.start("--appendonly yes").keys())
	require.NoError(t, m.Remove(m.path(dump)))
	require.Equal(t, []string{"k"}, m.killed().start("--appendonly yes").keys())
}

func TestDamagedDumpDoesNotDisplaceTheLog(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.start("").do("SET k v")
	m = m.killed()
	m.write(dump, dumpOf(t, "SET foreign 1")[:60])
	m.requireRefusal("", dump)
}

func TestUnwritableDirectory(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.Intercept(func(disktest.Op, string) error { return syscall.EROFS })
	m.requireRefusal("", m.dir+" cannot be written", "read-only file system", "--dir PATH", `--save ""`)
	require.Contains(t, m.start("--appendonly no").Log(), "cannot be written (read-only file system)")
	r := m.start(`--save ""`)
	require.NotContains(t, r.Log(), "cannot be written")
	require.Contains(t, r.Do("CONFIG", "SET", "appendonly", "yes").Text, "Unable to turn on AOF")
}

func TestTwoServersCannotShareALog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := harness.StartKermes(t, harness.Poller, harness.DefaultPersistence, "--dir", dir)
	_, err := harness.Embed(nil, harness.DefaultPersistence, "--dir", dir)
	require.ErrorContains(t, err, "in use by another server")

	second := harness.StartKermes(t, harness.Poller, "--dir", dir).Connect(t)
	require.Contains(t, second.Do("CONFIG", "SET", "appendonly", "yes").Text, "Unable to turn on AOF")
	require.Contains(t, second.Do("BGREWRITEAOF").Text, "Can't execute an AOF background rewriting")
	harness.StartKermes(t, harness.Poller, "--dir", dir, "--appendonly", "yes", "--appendfilename", "other.aof")

	require.NoError(t, first.Close())
	second.Call("CONFIG", "SET", "appendonly", "yes")
}
