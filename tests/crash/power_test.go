package crash

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/tests/harness"
)

// moment is the disk as a crash just before one of its operations would leave it.
type moment struct {
	before       string
	acknowledged int64
	killed, cut  machine
}

// recordMoments keeps every moment until the returned function is called.
func (m machine) recordMoments(acknowledged func() int64) (stop func() []moment) {
	var mutex sync.Mutex
	var moments []moment
	random := rand.New(rand.NewPCG(*seed, 0))
	record := func(op disktest.Op, path string) error {
		mutex.Lock()
		defer mutex.Unlock()
		before := fmt.Sprint(len(moments), " ", op, " ", strings.TrimPrefix(path, m.dir))
		moments = append(moments, moment{before, acknowledged(), m.killed(), m.with(m.CutPower(random))})
		return nil
	}
	m.Intercept(record)
	return func() []moment {
		m.Intercept(nil)
		_ = record("the end", "")
		return moments
	}
}

// inspect starts a server on a crashed disk, for as long as look takes.
func (m machine) inspect(when, flags string, look func(running)) {
	m.t.Helper()
	server, err := m.tryStart(flags)
	require.NoError(m.t, err, when)
	defer server.Close()
	conn := server.Connect(m.t)
	defer conn.Client.Close()
	look(running{server, conn, m.t})
}

func (m machine) recovered(when, flags string, l *ledger) (count int64) {
	m.t.Helper()
	m.inspect(when, flags, func(r running) { count = l.count(m.t, r.Conn) })
	return count
}

func (r running) advance(l *ledger) {
	r.t.Helper()
	require.NoError(r.t, l.advance(r.Client, 1))
}

// advanceDuring takes steps before, in the middle of and after a background job.
func (r running) advanceDuring(l *ledger, command, progress string) {
	r.advance(l)
	r.do(command)
	for steps := 0; r.info(progress) == "1"; steps++ {
		if steps < 10 {
			r.advance(l)
		}
	}
	r.advance(l)
}

func TestCrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"always", "everysec", "no"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			m, l := newMachine(t), &ledger{}
			stop := m.recordMoments(l.acknowledged.Load)
			r := m.start("--appendfsync " + policy)
			r.advanceDuring(l, "BGSAVE", "rdb_bgsave_in_progress")
			r.advanceDuring(l, "BGREWRITEAOF", "aof_rewrite_in_progress")
			r.do("SAVE", "CONFIG SET aof-use-rdb-preamble no aof-timestamp-enabled yes")
			saved := l.acknowledged.Load()
			r.advanceDuring(l, "BGREWRITEAOF", "aof_rewrite_in_progress")
			require.NoError(t, r.Close())

			moments := stop()
			for _, at := range moments {
				require.GreaterOrEqual(t, at.killed.recovered(at.before, "", l), at.acknowledged, at.before)
				switch count := at.cut.recovered(at.before, "", l); {
				case policy == "always" || at == moments[len(moments)-1]:
					require.GreaterOrEqual(t, count, at.acknowledged, at.before)
				case at.acknowledged > saved:
					require.GreaterOrEqual(t, count, saved, "a power cut took what SAVE had stored, before %s", at.before)
				}
			}
		})
	}
}

// A rewrite is quick here, so this holds it at each step while a write is acknowledged.
func TestPowerCutWithWritesAtEachStepOfARewrite(t *testing.T) {
	t.Parallel()
	// The last write may come before the new log starts to take over, or after.
	for _, until := range []string{".base", "never"} {
		m, l, random := newMachine(t), &ledger{}, rand.New(rand.NewPCG(*seed, 0))
		r := m.start("--appendfsync always")
		writer, writing := r.Connect(t), true
		var moments []moment
		m.Intercept(func(op disktest.Op, path string) error {
			if strings.Contains(path, ".incr.") || op == disktest.Create || op == disktest.Remove {
				return nil // The executor itself may be waiting for these.
			}
			if writing {
				assert.NoError(t, l.advance(writer.Client, 1))
				writing = !strings.Contains(path, until)
			}
			for range 3 {
				moments = append(moments, moment{before: string(op) + " " + path, acknowledged: l.acknowledged.Load(), cut: m.with(m.CutPower(random))})
			}
			return nil
		})
		r.do("BGREWRITEAOF")
		r.awaitRewrite()
		m.Intercept(nil)
		require.Positive(t, l.acknowledged.Load())
		for _, at := range moments {
			require.GreaterOrEqual(t, at.cut.recovered(at.before, "", l), at.acknowledged, at.before)
		}
	}
}

func TestCrashWhileSwitching(t *testing.T) {
	t.Parallel()
	m, l := newMachine(t), &ledger{}
	r := m.start("--appendfsync always")
	var promised atomic.Int64
	promise := func() { promised.Store(l.acknowledged.Load()) }
	stop := m.recordMoments(promised.Load)
	for _, between := range []string{"PING", "SAVE", "BGREWRITEAOF"} {
		r.advance(l)
		promise()
		r.do("CONFIG SET appendonly no")
		r.advance(l)
		r.do(between)
		if r.awaitRewrite(); between != "PING" {
			promise()
		}
		r.advanceDuring(l, "CONFIG SET appendonly yes", "aof_rewrite_in_progress")
		promise()
	}
	for _, at := range stop() {
		require.GreaterOrEqual(t, at.killed.recovered(at.before, "", l), at.acknowledged, at.before)
		require.GreaterOrEqual(t, at.cut.recovered(at.before, "", l), at.acknowledged, at.before)
	}
}

func TestCrashWhileStarting(t *testing.T) {
	t.Parallel()
	torn := logOf("SET kept 1") + logOf("SET torn 1")[:20]
	for name, prepare := range map[string]func(machine) machine{
		"a dump alone": func(m machine) machine {
			m.write(dump, dumpOf(t, "SET kept 1"))
			return m
		},
		"a single torn file": func(m machine) machine {
			m.write("appendonly.aof", torn)
			return m
		},
		"a restored dump": func(m machine) machine {
			m.start("--appendfsync always").do("SET replaced precious")
			m = m.killed()
			m.write(dump, dumpOf(t, "SET kept 1"))
			return m
		},
	} {
		m := prepare(newMachine(t))
		stop := m.recordMoments(func() int64 { return 0 })
		m.start("")
		for _, at := range stop() {
			for _, crashed := range []machine{at.killed, at.cut} {
				crashed.inspect(name+", before "+at.before, "", func(r running) { require.Equal(t, []string{"kept"}, r.keys(), at.before) })
				if name == "a restored dump" {
					require.Contains(t, crashed.read(logDir+"set-aside-1/appendonly.aof.1.incr.aof"), "precious", at.before)
					require.NotEmpty(t, crashed.read(logDir+"set-aside-1/appendonly.aof.manifest"))
				}
			}
		}
	}
}

func TestEverySecondSyncsWithoutBeingAsked(t *testing.T) {
	t.Parallel()
	for policy, syncs := range map[string]bool{"everysec": true, "no": false} {
		m, l := newMachine(t), &ledger{}
		r := m.start("--hz 100 --appendfsync " + policy)
		var synced atomic.Bool
		m.Intercept(func(op disktest.Op, _ string) error {
			synced.CompareAndSwap(false, op == disktest.Sync)
			return nil
		})
		if r.advance(l); !syncs {
			time.Sleep(100 * time.Millisecond)
			require.False(t, synced.Load())
			continue
		}
		eventually(t, synced.Load)
		r.await("aof_pending_bio_fsync", "0")
		for i := range uint64(10) {
			require.EqualValues(t, 1, m.with(m.CutPower(rand.New(rand.NewPCG(i, 0)))).recovered("", "", l))
		}
	}
}

func TestAlwaysSyncsOnceForAllClientsBeforeAnyReply(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.start("--appendfsync always")
	conns := make([]harness.Conn, 20)
	for i := range conns {
		conns[i] = r.Connect(t)
		conns[i].Call("PING")
	}
	var syncs atomic.Int64
	proceed := make(chan struct{})
	m.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.Sync {
			syncs.Add(1)
			<-proceed
		}
		return nil
	})
	r.Send("SET", "k", "v")
	eventually(t, func() bool { return syncs.Load() == 1 })
	for _, conn := range conns {
		conn.Send("INCR", "n")
	}
	require.NoError(t, r.Client.Conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := r.Client.Conn.Read(make([]byte, 1))
	close(proceed)
	require.ErrorContains(t, err, "timeout", "a reply left before the sync was over")
	for _, conn := range append(conns, r.Conn) {
		require.NoError(t, conn.Read().Err())
	}
	require.LessOrEqual(t, syncs.Load(), int64(4))
}

func TestWaitingForTheLogAsARewriteTakesOver(t *testing.T) {
	t.Parallel()
	m, random := newMachine(t), rand.New(rand.NewPCG(*seed, 0))
	r := m.start("--appendfsync everysec")
	held, release, cuts := make(chan struct{}), make(chan struct{}), make(chan machine, 8)
	var holding, cutting sync.Once
	m.Intercept(func(op disktest.Op, path string) error {
		switch {
		case op == disktest.Rename && strings.Contains(path, "manifest"):
			holding.Do(func() {
				close(held)
				<-release
			})
		case op == disktest.Remove && path == m.path(increment):
			cutting.Do(func() {
				for range cap(cuts) {
					cuts <- m.with(m.CutPower(random))
				}
				close(cuts)
			})
		}
		return nil
	})
	r.do("BGREWRITEAOF")
	<-held
	r.do("SET k 1", "WAITAOF 1 0 0")
	close(release)
	for cut := range cuts {
		cut.inspect("after the switch", "", func(r running) { assert.Equal(t, []string{"k"}, r.keys()) })
	}
}
