package crash

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

func machineWithLog(t *testing.T, content string) machine {
	m := newMachine(t)
	m.write(manifest, "file appendonly.aof.1.incr.aof seq 1 type i\n")
	m.write(increment, content)
	return m
}

// requireRefusal checks that a start fails, says why, and changes no file.
func (m machine) requireRefusal(flags string, says ...string) {
	m.t.Helper()
	before := m.files("")
	_, err := m.tryStart(flags)
	for _, words := range says {
		require.ErrorContains(m.t, err, words)
	}
	require.Equal(m.t, before, m.files(""))
}

func TestTornTailIsKeptInASideFile(t *testing.T) {
	t.Parallel()
	whole, zeros := logOf("SET a 1", "MULTI", "SET b 1", "EXEC"), strings.Repeat("\x00", 100_000)
	for _, tail := range []string{
		"*", logOf("SET c 1")[:26], zeros, logOf("SET c 1")[:9] + zeros, "#TS:17",
		logOf("MULTI", "SET c 1"), logOf("MULTI", "SET c 1") + zeros, logOf("MULTI", "SET c 1", "EXEC")[:50],
		"*3\r\n$3\r\nSET\r\n$1\r\nc\r\n$9000000000000000000\r\nshort",
	} {
		m := machineWithLog(t, whole+tail)
		m.requireRefusal("--aof-load-truncated no", "Unexpected end of file", increment+" at offset "+strconv.Itoa(len(whole)))
		r := m.start("")
		require.Equal(t, []string{"a", "b"}, r.keys())
		require.Equal(t, tail, m.read(increment+".tail-"+strconv.Itoa(len(whole))))
		require.Contains(t, r.Log(), "were moved to")
		r.do("SET d 1")
		require.Equal(t, []string{"a", "b", "d"}, m.killed().start("--aof-load-truncated no").keys())
	}
}

func TestDamageStopsTheStart(t *testing.T) {
	t.Parallel()
	good := logOf("SET a 1")
	where := increment + " at offset " + strconv.Itoa(len(good))
	for damage, says := range map[string]string{
		"!!!":                               "Bad file format",
		"\x00\x00\x00":                      "Bad file format",
		"*0\r\n":                            "Bad file format",
		"*1\r\n$-1\r\n":                     "Bad file format",
		"*2\r\n$3\r\nDEL\r\n$9999\r\na\r\n": "Bad file format",
		logOf("EXEC"):                       "Bad file format",
		logOf("MULTI", "MULTI", "EXEC"):     "Bad file format",
		logOf("NOSUCH a"):                   "Unknown command 'NOSUCH'",
		logOf("SET a"):                      "Wrong number of arguments for 'set'",
		logOf("SUBSCRIBE a"):                "Misplaced command 'subscribe'",
		logOf("SELECT 16"):                  "DB index is out of range",
		logOf("LPUSH a b"):                  "WRONGTYPE",
	} {
		machineWithLog(t, good+damage+good).requireRefusal("", says, where)
	}

	m := machineWithLog(t, good+good[:5])
	m.write(manifest, m.read(manifest)+"file b seq 2 type i\n")
	m.requireRefusal("", "/b doesn't exist")
	m.write(logDir+"b", good)
	m.requireRefusal("", where, "not the last file")
	require.NoError(t, m.Remove(m.path(manifest)))
	m.requireRefusal("", "the manifest is missing")

	snapshot := dumpOf(t, "SET a 1")
	machineWithLog(t, snapshot[:len(snapshot)-12]).requireRefusal("", "in the snapshot of the append only file", increment+" at offset")
}

func TestWaysPastDamage(t *testing.T) {
	t.Parallel()
	m := machineWithLog(t, logOf("SET a 1")+"!!!")
	m.requireRefusal("--aof-load-corrupt-tail-max-size 2", "'aof-load-corrupt-tail-max-size 3'")
	require.Equal(t, []string{"a"}, m.start("--aof-load-corrupt-tail-max-size 3").keys())
	require.Equal(t, "!!!", m.read(increment+".tail-27"))

	r := machineWithLog(t, logOf("SET a 1", "LPUSH a b", "SET b 1", "LPUSH a b")).start("--propagation-error-behavior ignore")
	require.Equal(t, []string{"a", "b"}, r.keys())
	require.Contains(t, r.Log(), "2 commands of the append only file failed")
}

func TestReplay(t *testing.T) {
	t.Parallel()
	r := machineWithLog(t, dumpOf(t, "SET dumped 1")+logOf(
		"RPUSH expired a", "PEXPIREAT expired 1000", "RPUSH expired b",
		"SET persisted 1 PXAT 1000", "PERSIST persisted",
		"SET renamed 1", "DEL renamed", "BLPOP none 0", "PUBLISH a b",
		`EVAL "redis.call('SET', 'scripted', 1) error('as old versions logged it')" 0`,
	)).start(`--rename-command DEL ""`)
	require.Equal(t, []string{"dumped", "persisted", "scripted"}, r.keys())
}

func TestReplayIgnoresTheLimitsOnClients(t *testing.T) {
	t.Parallel()
	r := machineWithLog(t, logOf(
		"SETRANGE ranged 2000000 a", "APPEND ranged b", "SETBIT bits 16000000 1", "BITFIELD fields SET u8 #2000000 1",
		`FUNCTION LOAD "#!lua name=slow\nlocal n = 0 for i = 1, 7e6 do n = n + i % 3 end redis.register_function('f', function() return 7 end)"`,
	)).start("--proto-max-bulk-len 1mb")
	require.Equal(t, []string{"bits", "fields", "ranged"}, r.keys())
	require.Equal(t, "ab", r.do("GETRANGE ranged 2000000 -1").Text)
	require.Len(t, r.do("FUNCTION LIST").Items, 1)
}

func TestChangedRenameNamesTheWayOut(t *testing.T) {
	t.Parallel()
	const renamed = "--rename-command SET store"
	m := newMachine(t)
	m.start(renamed).do("store a 1")
	m = m.killed()
	m.requireRefusal("", "Unknown command 'store'", "'rename-command'", "BGREWRITEAOF")
	r := m.start(renamed)
	r.do("BGREWRITEAOF")
	r.awaitRewrite()
	require.Equal(t, []string{"a"}, m.killed().start("").keys())
}

func TestBothFormsOfBaseHoldEveryType(t *testing.T) {
	t.Parallel()
	for _, preamble := range []string{"yes", "no"} {
		m := newMachine(t)
		r := m.start("--aof-use-rdb-preamble " + preamble)
		r.do(`FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() return 7 end)"`)
		for db, size := range []int{2, 600} {
			r.do("SELECT "+strconv.Itoa(db), "SET string 12 EX 1000", "SETRANGE long 300000 x", "ZADD zset -inf low 0.1 tenth")
			for i := range size {
				r.pipeline(fmt.Sprint("RPUSH list ", i, " x"), fmt.Sprint("SADD set ", i), fmt.Sprint("ZADD zset 1e-7 m", i),
					fmt.Sprint("HSET hash ", i, " ", -i), fmt.Sprint("XADD stream * f ", i), fmt.Sprint("SET key", i, " ''"))
			}
			r.do("HPEXPIREAT hash 4000000000000 FIELDS 1 1", "XGROUP CREATE stream g 0", "XREADGROUP GROUP g c COUNT 1 STREAMS stream >")
		}
		r.do("BGREWRITEAOF")
		r.awaitRewrite()
		require.Equal(t, preamble == "yes", strings.Contains(m.read(manifest), ".2.base.rdb"))
		again := m.killed().start("")
		again.do("SELECT 1")
		for _, read := range []string{"DEBUG DIGEST", "PEXPIRETIME string", "HPEXPIRETIME hash FIELDS 2 0 1", "XPENDING stream g", "FCALL f 0"} {
			require.Equal(t, r.do(read), again.do(read), read)
		}
	}
}

func TestAutomaticRewrite(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start("--auto-aof-rewrite-min-size 10kb --hz 100")
	r.pipeline(slices.Repeat([]string{"INCR n"}, 1000)...)
	r.await("aof_rewrites", "1")
	r.awaitRewrite()
	require.Equal(t, "file appendonly.aof.2.base.rdb seq 2 type b\nfile appendonly.aof.2.incr.aof seq 2 type i\n", m.read(manifest))
	require.Len(t, m.files(logDir), 4)
	require.Equal(t, "1000", r.do("DEBUG LOADAOF", "GET n").Text)
}

func TestClientsDuringALoad(t *testing.T) {
	t.Parallel()
	const slow = "--key-load-delay 1000 --loading-process-events-interval-bytes 1024"
	fromDump := newMachine(t)
	fromDump.write(dump, dumpOf(t, "DEBUG POPULATE 100000"))
	for _, m := range []machine{fromDump, machineWithLog(t, strings.Repeat(logOf("INCR n"), 100_000))} {
		port, err := harness.FreePort()
		require.NoError(t, err)
		before := m.files("")
		s, err := server.Open(server.Options{Disk: m.Disk, Args: slices.Concat(harness.Split(slow),
			[]string{"--dir", m.dir, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--enable-debug-command", "yes"})})
		require.NoError(t, err)
		r := running{Conn: (&harness.Server{Port: port}).Connect(t), t: t}
		for _, refused := range []string{"GET n", "SET n 1", "PING", "SAVE", "DEBUG RELOAD"} {
			require.Equal(t, "LOADING Redis is loading the dataset in memory", r.Do(harness.Split(refused)...).Text)
		}
		require.Equal(t, "1", r.info("loading"))
		loaded := r.info("loading_loaded_bytes")
		eventually(t, func() bool { return r.info("loading_loaded_bytes") != loaded })
		require.Equal(t, harness.Closed, r.Do("SHUTDOWN", "SAVE").Kind)
		<-s.Done()
		require.NoError(t, s.Loaded())
		require.Equal(t, before, m.files(""))
	}
}

func TestClientsWhileTheFirstLogIsMade(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write(dump, dumpOf(t, "DEBUG POPULATE 10000"))
	port, err := harness.FreePort()
	require.NoError(t, err)
	s, err := server.Open(server.Options{Disk: m.Disk, Args: []string{
		"--dir", m.dir, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--rdb-key-save-delay", "20000"}})
	require.NoError(t, err)
	r := running{Conn: (&harness.Server{Port: port}).Connect(t), t: t}
	r.await("aof_rewrite_in_progress", "1")
	require.Equal(t, "1", r.info("loading"))
	require.Contains(t, r.Do("SET", "k", "v").Text, "LOADING")
	require.Equal(t, harness.Closed, r.Do("SHUTDOWN").Kind)
	<-s.Done()
	require.NoError(t, s.Loaded())
	require.EqualValues(t, 10000, m.start("").do("DBSIZE").Int)
}
