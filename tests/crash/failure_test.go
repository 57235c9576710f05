package crash

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/tests/harness"
)

// fail makes one kind of operation fail on the files whose paths contain name.
func (m machine) fail(failing disktest.Op, name string, cause error) {
	m.Intercept(func(op disktest.Op, path string) error {
		if op == failing && strings.Contains(strings.TrimPrefix(path, m.dir), name) {
			return cause
		}
		return nil
	})
}

func (r running) pipeline(lines ...string) (replies []string) {
	r.Write(logOf(lines...))
	for range lines {
		replies = append(replies, r.Read().String())
	}
	return replies
}

func TestFullDiskRefusesWritesUntilItRecovers(t *testing.T) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		const (
			prefix    = `{"error": "MISCONF Errors writing to the AOF file: no space left on device. `
			disavowed = prefix + `This change is in memory only, and is lost if the server stops first."}`
			refused   = prefix + `Writes are refused until the disk has taken a new log."}`
		)
		m := newMachine(t)
		r := m.start(strings.Join(transport.Args(), " "))
		waiter, queued := r.Connect(t), running{Conn: r.Connect(t), t: t}
		r.do("SET old 1")
		queued.do("MULTI", "SET queued 1")
		waiter.Send("BLPOP", "jobs", "0")
		eventually(t, func() bool { return r.do("INFO").InfoField("blocked_clients") == "1" })

		m.fail(disktest.Write, "", syscall.ENOSPC)
		require.Equal(t, []string{`"1"`, disavowed, "0", `{"status": "OK"}`, `{"status": "QUEUED"}`, disavowed, `"hi"`},
			r.pipeline("GET old", "RPUSH jobs a", "DEL none", "MULTI", "SET new 1", "EXEC", "ECHO hi"))
		require.Equal(t, disavowed, waiter.Read().String())

		require.Equal(t, []string{refused, refused, `"1"`, `"1"`},
			r.pipeline("SET more 1", "PING", "GET old", `EVAL "return redis.call('GET', 'old')" 0`))
		require.Contains(t, r.Do("EVAL", "return redis.call('SET', 'more', 1)", "0").Text, "MISCONF")
		require.Contains(t, queued.Do("EXEC").Text, "EXECABORT Transaction discarded because of: MISCONF")
		require.Equal(t, "err", r.info("aof_last_write_status"))
		eventually(t, func() bool { return r.info("aof_last_bgrewrite_status") == "err" })
		require.Equal(t, []string{"old"}, m.killed().start("").keys())

		m.Intercept(nil)
		r.await("aof_last_write_status", "ok")
		r.do("SET more 1")
		require.Equal(t, []string{"more", "new", "old"}, m.killed().start("").keys())
	})
}

func TestNobodyReadsWhatAlwaysCouldNotSync(t *testing.T) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		m := newMachine(t)
		r := m.start("--appendfsync always " + strings.Join(transport.Args(), " "))
		reader, idle := r.Connect(t), running{Conn: r.Connect(t), t: t}
		reader.Send("XREAD", "BLOCK", "0", "STREAMS", "s", "0")
		eventually(t, func() bool { return idle.do("INFO").InfoField("blocked_clients") == "1" })

		m.fail(disktest.Write, "", syscall.ENOSPC)
		require.Contains(t, r.Do("XADD", "s", "1-1", "f", "v").Text, "in memory only")
		require.Equal(t, harness.Closed, reader.Read().Kind)
		for _, reply := range idle.pipeline("XLEN s", "KEYS *", `EVAL "return redis.call('XLEN', 's')" 0`) {
			require.Contains(t, reply, "reads and writes are refused")
		}
		require.Equal(t, "err", r.info("aof_last_write_status"))

		m.Intercept(nil)
		r.await("aof_last_write_status", "ok")
		require.EqualValues(t, 1, idle.do("XLEN s").Int)
	})
}

func TestFailedSyncIsNotJustRetried(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"always", "everysec"} {
		m := newMachine(t)
		r := m.start("--appendfsync " + policy)
		var failed atomic.Bool
		m.Intercept(func(op disktest.Op, _ string) error {
			if op == disktest.Sync && !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		require.Equal(t, policy == "always", r.Do("SET", "k", "v").Kind == harness.Error)
		eventually(t, func() bool { return strings.Contains(r.Log(), "AOF write error looks solved") })
		require.Equal(t, []string{"k"}, m.with(m.CutPower(rand.New(rand.NewPCG(1, 0)))).start("").keys())
	}
}

// Whichever operations of a rewrite fail, no crash before or after the recovery loses an acknowledged write.
func TestEveryOperationOfARewriteMayFail(t *testing.T) {
	t.Parallel()
	const operations = 36
	for first := range int64(operations) {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			m, l, random := newMachine(t), &ledger{}, rand.New(rand.NewPCG(*seed, uint64(first)))
			r := m.start("--appendfsync always --hz 100")
			r.advance(l)
			var seen atomic.Int64
			m.Intercept(func(disktest.Op, string) error {
				if n := seen.Add(1) - 1; n >= first && n <= first+first%3 {
					return syscall.EIO
				}
				return nil
			})
			check := func() {
				acknowledged := l.acknowledged.Load()
				for _, crashed := range []machine{m.killed(), m.with(m.CutPower(random)), m.with(m.CutPower(random))} {
					require.GreaterOrEqual(t, crashed.recovered(r.Log(), "", l), acknowledged, r.Log())
				}
			}
			r.do("BGREWRITEAOF")
			for range 4 {
				if l.advance(r.Client, 1) != nil {
					break
				}
			}
			r.awaitRewrite()
			check()
			m.Intercept(nil)
			r.await("aof_last_write_status", "ok")
			l.audit(t, r.Conn)
			r.advance(l)
			check()
		})
	}
}

func TestFailedRewriteLeavesTheLogAsItWas(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start("")
	r.do("SET k v")
	before := m.files("")
	m.fail(disktest.Write, ".base", syscall.ENOSPC)
	for range 3 {
		r.do("BGREWRITEAOF")
		r.awaitRewrite()
	}
	require.Equal(t, "3", r.info("aof_rewrites_consecutive_failures"))
	require.Contains(t, r.Log(), "will retry in 1 minutes")
	require.Equal(t, before, m.files(""))
	r.do("SET still writable")
}

func TestFailedSaveRefusesWrites(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start("")
	m.fail(disktest.Write, ".rdb", syscall.ENOSPC)
	r.do("BGSAVE")
	r.await("rdb_last_bgsave_status", "err")
	require.Contains(t, r.Do("SET", "k", "v").Text, "MISCONF Redis is configured to save RDB snapshots")
	m.Intercept(nil)
	require.Equal(t, []string{`{"status": "OK"}`, "1"}, r.pipeline("SAVE", "INCR n"))
}

func TestShutdownCompletesALogThatWasJustSwitchedOn(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start(`--save "" --rdb-key-save-delay 300000`)
	r.do("SET k v", "CONFIG SET appendonly yes", "SET later v")
	require.NoError(t, r.Close())
	require.Equal(t, []string{"k", "later"}, m.start("--appendonly yes").keys())
}

func TestScriptCutShortLeavesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start("--busy-reply-threshold 1")
	r.do("SET k v")
	r.Connect(t).Send("EVAL", "redis.call('SET', 'half', 1) while true do end", "0")
	eventually(t, func() bool { return r.Do("PING").Kind == harness.Error })
	require.Equal(t, harness.Closed, r.Do("SHUTDOWN", "NOSAVE").Kind)
	require.NoError(t, r.Close())
	require.Equal(t, []string{"k"}, m.start("").keys())
}
