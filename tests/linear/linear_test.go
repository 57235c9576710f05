package linear

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

var (
	histories = flag.Int("histories", 10, "how many histories to check on each transport")
	seed      = flag.Uint64("seed", 1, "of the first history")
)

const operationsPerClient = 150

// bench is a server under test, and another to read its dumps.
type bench struct {
	t              *testing.T
	server, reader *harness.Server
	admin, dump    harness.Conn
}

func newBench(t *testing.T, transport harness.Transport) *bench {
	b := &bench{t: t, reader: harness.StartKermes(t, harness.Poller)}
	b.server = harness.StartKermes(t, transport, "--appendonly", "yes", "--appendfsync", "no", "--list-max-listpack-size", "2")
	b.admin, b.dump = b.server.Connect(t), b.reader.Connect(t)
	// These keys and the delay make a snapshot last through many operations.
	b.admin.Call("DEBUG", "POPULATE", "20")
	return b
}

// history has the clients work at once. The first also starts a snapshot, which counts as one read of all keys.
func (b *bench) history(seed uint64, planted fault) (all []porcupine.Operation) {
	b.admin.Call("DEL", "text", "count", "todo", "done")
	b.admin.Call("CONFIG", "SET", "rdb-key-save-delay", "1000")
	clients, start := make([]*client, clientCount), time.Now()
	var working sync.WaitGroup
	for i := range clients {
		conn, err := b.server.Dial()
		require.NoError(b.t, err)
		c := &client{Rand: rand.New(rand.NewPCG(seed, uint64(i))), conn: conn, number: i, fault: planted, start: start}
		clients[i] = c
		working.Go(func() {
			defer conn.Close()
			assert.NoError(b.t, c.work())
		})
	}
	working.Wait()
	b.admin.Call("CONFIG", "SET", "rdb-key-save-delay", "0")
	for deadline := time.Now().Add(harness.Patience); b.admin.Call("INFO").InfoField("rdb_bgsave_in_progress") != "0"; {
		require.True(b.t, time.Now().Before(deadline), "the snapshot does not end")
		time.Sleep(time.Millisecond)
	}
	if planted == lateSnapshots {
		b.admin.Call("SAVE")
	}
	for _, c := range clients {
		all = append(all, c.history...)
	}
	for i, recorded := range all {
		if op := recorded.Input.(operation); op.form == snapshot {
			all[i].Output = b.readDump(op.commands)
		}
	}
	return all
}

func (c *client) work() error {
	saves, saveAt := c.number == 0, c.IntN(operationsPerClient/2)
	for len(c.history) < operationsPerClient {
		if saves && len(c.history) >= saveAt {
			saves = false
			called := c.now()
			if _, err := c.conn.Call("BGSAVE"); err != nil {
				return err
			}
			reads := [][]string{{"GET", "text"}, {"GET", "count"}, {"LRANGE", "todo", "0", "-1"}, {"LRANGE", "done", "0", "-1"}}
			c.record(operation{c.number, len(c.history), snapshot, reads}, called, c.now(), "")
		}
		if err := c.pipeline(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) readDump(commands [][]string) string {
	file, err := os.ReadFile(b.server.DumpPath())
	require.NoError(b.t, err)
	require.NoError(b.t, b.reader.LoadDump(file))
	replies, err := b.dump.Client.Pipeline(commands...)
	require.NoError(b.t, err)
	return spell(harness.Reply{Kind: harness.Array, Items: replies})
}

func TestHistoriesAreLinearizable(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		b, operations := newBench(t, transport), 0
		for i := range uint64(*histories) {
			history := b.history(*seed+i, noFault)
			operations += len(history)
			if !porcupine.CheckOperations(model(), history) {
				_, info := porcupine.CheckOperationsVerbose(model(), history, 0)
				page := filepath.Join(t.ArtifactDir(), "history.html")
				require.NoError(t, porcupine.VisualizePath(model(), info, page))
				t.Fatalf("seed %d gave a history that is not linearizable; -artifacts keeps its drawing, %s", *seed+i, page)
			}
		}
		t.Logf("%d histories of %d operations in all", *histories, operations)
	})
}

func TestPlantedFaultsAreFound(t *testing.T) {
	const historiesMax = 100 // The first one nearly always shows it.
	b := newBench(t, harness.Poller)
	for _, planted := range []fault{staleReads, deafWatch, reordering, splitScripts, lateSnapshots} {
		tried := uint64(1)
		for ; porcupine.CheckOperations(model(), b.history(tried, planted)); tried++ {
			require.Less(t, tried, uint64(historiesMax), "not found: %s", planted)
		}
		t.Logf("found in history %d: %s", tried, planted)
	}
}
