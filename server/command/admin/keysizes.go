package admin

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/measure"
	"github.com/kermes-db/kermes/store/table"
)

const (
	// countedAtOnceMax keys take about one slice of a job.
	countedAtOnceMax = 4096
	keysPerStep      = 256
	// A census gets one slice a tick, or idleSlices after a tick with under idleCommandsMax commands.
	idleSlices      = 40
	idleCommandsMax = 100
)

// census is the Keysizes section. Counting on each write would slow every
// write, so the keys are walked when someone asks: a few at once, and many in the
// background, for the next report.
type census struct {
	*executor.Executor
	finished, running []dbSizes
	walking           bool
	db                int
	cursor            table.Cursor

	slices   int   // left in this tick
	commands int64 // at the last tick
}

// dbSizes counts a database's keys by type, and by the number of bits in their length.
type dbSizes struct {
	id     int
	counts [store.TypeHash + 1][bits.UintSize]int
}

func startCensus(e *executor.Executor) {
	c := &census{Executor: e}
	e.AddJob(c)
	e.Hooks.Tick = append(e.Hooks.Tick, c.tick)
	e.Info.Add(info.Keysizes, c.report)
}

func (c *census) tick() {
	if c.slices = 1; c.Stats.Commands-c.commands < idleCommandsMax {
		c.slices = idleSlices
	}
	c.commands = c.Stats.Commands
}

func (c *census) begin() { c.walking, c.running, c.db, c.cursor = true, nil, 0, 0 }

// Pending implements executor.Job.
func (c *census) Pending() bool { return c.walking && c.slices > 0 }

// Run implements executor.Job.
func (c *census) Run(more func() bool) {
	c.slices--
	c.walk(more)
}

func (c *census) walk(more func() bool) {
	for dbs := c.Store.DBs(); c.db < len(dbs); {
		db := dbs[c.db]
		if db.Len() == 0 {
			c.db, c.cursor = c.db+1, 0
			continue
		}
		if c.cursor == 0 {
			c.running = append(c.running, dbSizes{id: c.db})
		}
		if c.cursor = db.Visit(c.cursor, keysPerStep, c.running[len(c.running)-1].add); c.cursor == 0 {
			c.db++
		}
		if !more() {
			return
		}
	}
	c.walking, c.finished = false, c.running
}

func (s *dbSizes) add(k *store.Key) {
	if k.Type() <= store.TypeHash {
		s.counts[k.Type()][bits.Len(uint(measure.Length(k)))]++
	}
}

func (c *census) report(w *info.Writer) {
	if c.Store.Len() <= countedAtOnceMax {
		c.begin()
		c.walk(func() bool { return true })
	} else if !c.walking {
		c.begin()
	}
	for i := range c.finished {
		sizes := &c.finished[i]
		for id, name := range [...]string{
			store.TypeString: "strings_sizes", store.TypeList: "lists_items", store.TypeSet: "sets_items",
			store.TypeZset: "zsets_items", store.TypeHash: "hashes_items",
		} {
			if text := describeBins(sizes.counts[id][:]); text != "" && c.Store.DBs()[sizes.id].Len() > 0 {
				w.Text(fmt.Sprintf("db%d_distrib_%s", sizes.id, name), text)
			}
		}
	}
}

// describeBins names each bin by its least length: 0, 1, 2, 4 and so on to 512, 1K, 2K.
func describeBins(counts []int) string {
	var bins []string
	for bin, count := range counts {
		if power := max(bin-1, 0); count > 0 {
			unit := [...]string{"", "K", "M", "G", "T", "P", "E"}[power/10]
			bins = append(bins, fmt.Sprintf("%d%s=%d", min(bin, 1)<<(power%10), unit, count))
		}
	}
	return strings.Join(bins, ",")
}
