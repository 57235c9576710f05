package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// The walk measures every data command. There are thousands of figures, so each run is a few milliseconds: the
// scheduler's count of CPU time is exact once a server sleeps. After a run of a write, and outside the measurement,
// the keys become copies of the model again. walk_table.go has the commands, and walk_run.go sends them.
const (
	speedWalk, growthWalk = "speed", "growth"

	// runTime is what a run should take on the slowest server.
	runTime  = 4 * time.Millisecond
	walkMean = 2
	// growthFactor is between the two sizes of the growth walk.
	growthFactor = 10
	// growthSlack covers logarithms and noise.
	growthSlack = 2.5
)

// walked is a job at one size, with a row for each interface.
type walked struct {
	job
	on   string // "small hash"
	rows map[way]*row
}

func (w *walked) ratio(by way) float64 { return w.rows[by].ratio(cpuOf) }

// scale is one size of a specimen.
type scale struct {
	name       string
	size, keys int
	onceMax    int // requests in a run that needs a key for each
}

func (b *bench) scales(s *specimen) []scale {
	small, large := scale{"small", s.small, s.smallKeys, s.smallKeys}, scale{"large", s.large, s.largeKeys, s.largeKeys}
	switch {
	case b.walk == growthWalk && s.large == 0:
		return nil
	case b.walk == growthWalk:
		// Both sizes have as much data and as long runs, or the growth would be that of cache misses and waking up.
		keys := max(s.largeKeys/4, 1)
		return []scale{{"large", s.large, growthFactor * keys, keys}, {"large", growthFactor * s.large, keys, keys}}
	case s.large == 0:
		return []scale{small}
	}
	return []scale{small, large}
}

func (b *bench) runWalk() error {
	if !b.list {
		if err := b.prepareMachine(); err != nil {
			return err
		}
		b.printHeading()
	}
	var all, grown []*walked
	for _, s := range specimens() {
		for i, at := range b.scales(s) {
			var some []*walked
			for _, j := range s.jobs() {
				if w := (&walked{job: j, on: at.name + " " + s.name}); b.rows.MatchString(w.String() + ", " + w.on) {
					some = append(some, w)
				}
			}
			if len(some) > 0 && !b.list {
				if err := b.walkSpecimen(s, at, some); err != nil {
					return fmt.Errorf("%s: %w", some[0].on, err)
				}
			}
			if b.walk == growthWalk && i > 0 {
				grown = append(grown, some...)
			} else {
				all = append(all, some...)
			}
		}
	}
	switch {
	case len(all) == 0:
		return fmt.Errorf("no row matches %q: see -list", b.rows)
	case b.list:
		for _, w := range all {
			fmt.Printf("%s, %s\n", w, w.on)
		}
		return nil
	case b.walk == growthWalk:
		b.printGrowth(all, grown)
	default:
		b.printWalk(all)
	}
	b.printWalkFailures(append(all, grown...))
	return b.conclude()
}

func (b *bench) walkSpecimen(s *specimen, at scale, jobs []*walked) error {
	fmt.Fprintf(os.Stderr, "measuring %d commands on a %s of size %d\n", len(jobs), s.name, at.size)
	var stages []*stage
	for _, name := range b.servers {
		server, err := b.launchPinned(name, s.flags...)
		if err != nil {
			return err
		}
		defer server.stop()
		st, err := newStage(server, s, at)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		defer st.closeClients()
		stages = append(stages, st)
	}
	for _, w := range jobs {
		w.rows = map[way]*row{}
		for _, by := range b.ways {
			w.rows[by] = b.walkJob(stages, w.job, by)
		}
	}
	return nil
}

func (b *bench) walkJob(stages []*stage, j job, by way) *row {
	r, writes := &row{}, make([]bool, len(stages))
	count := min(walkClients, stages[0].capacity(j, true))
	for i, st := range stages {
		e := &entry{name: st.name}
		if _, writes[i], e.err = st.describe(j); e.err == nil {
			e.err = st.rehearse(j, by, writes[i], count)
		}
		r.entries = append(r.entries, e)
	}
	// The first rounds warm up, and find how many requests fill the time.
	const warmUps = 2
	for round := -warmUps; round < b.rounds; round++ {
		slowest := 1.0
		for turn := range stages {
			i := (turn + round + warmUps) % len(stages)
			if e := r.entries[i]; e.err == nil {
				var s sample
				if s.cpuNanoseconds, e.err = stages[i].time(j, by, writes[i], count); round >= 0 {
					e.samples = append(e.samples, s)
				}
				slowest = max(slowest, s.cpuNanoseconds)
			}
		}
		if round < 0 {
			count = min(int(float64(runTime)/slowest)+1, stages[0].capacity(j, slices.Contains(writes, true)))
		}
	}
	return r
}

// time makes a run, and returns the nanoseconds of CPU for a request.
func (st *stage) time(j job, by way, writes bool, count int) (float64, error) {
	commands := st.commands(j, count)
	before, err := st.restingCPUTime()
	if err != nil {
		return 0, err
	}
	if err := st.send(by, commands); err != nil {
		return 0, err
	}
	after, err := st.restingCPUTime()
	if err == nil && writes {
		err = st.restore(j)
	}
	return float64(after-before) / float64(count), err
}

func (b *bench) printWalk(all []*walked) {
	first := b.ways[0]
	slices.SortStableFunc(all, func(x, y *walked) int { return cmp.Compare(x.ratio(first), y.ratio(first)) })
	fmt.Printf("\n## Every data command\n\n%d clients. A pipeline has %d commands, a transaction %d, and a script one.\n\n", walkClients, walkPipeline, transactionSize)
	printHeader("Interface", "Rows", "Geometric mean", "Small values", "Large values", "Lowest", "Rows that are slower", "Target")
	header := []string{"Command", "On a"}
	for _, by := range b.ways {
		header = append(header, "Ratio, "+string(by))
		var small, large []float64
		for _, w := range all {
			if ratio := w.ratio(by); ratio > 0 && strings.HasPrefix(w.on, "small") {
				small = append(small, ratio)
			} else if ratio > 0 {
				large = append(large, ratio)
			}
		}
		ratios := slices.Sorted(slices.Values(slices.Concat(small, large)))
		if len(ratios) == 0 {
			continue
		}
		slower, _ := slices.BinarySearch(ratios, notSlower)
		mean, claim := geometricMean(ratios), ""
		if by == pipelined {
			claim = b.judge(fmt.Sprintf("%dx", walkMean), mean >= walkMean) + "; " + b.judge("none slower", slower == 0)
		}
		printLine(string(by), fmt.Sprint(len(ratios)), formatRatio(mean), formatRatio(geometricMean(small)), formatRatio(geometricMean(large)),
			formatRatio(ratios[0]), fmt.Sprint(slower), claim)
	}
	fmt.Println()
	printHeader(append(header, fmt.Sprintf("CPU ns, %s: %s", first, strings.Join(b.servers, " / ")))...)
	for _, w := range all {
		cells := []string{"`" + w.String() + "`", w.on}
		for _, by := range b.ways {
			cells = append(cells, formatRatio(w.ratio(by)))
		}
		printLine(append(cells, w.rows[first].figures("%.0f", cpuOf))...)
	}
}

// printGrowth lists each command's cost at the greater size over that at the lesser, the worst against its complexity first.
func (b *bench) printGrowth(lesser, greater []*walked) {
	type line struct {
		cells  []string
		excess float64
	}
	var lines []line
	by, flagged := b.ways[0], 0
	for i, w := range greater {
		growth := &row{}
		for server, e := range w.rows[by].entries {
			was := lesser[i].rows[by].entries[server]
			factor := &entry{name: e.name, err: errors.Join(e.err, was.err)}
			if factor.err == nil {
				factor.samples = []sample{{cpuNanoseconds: e.median(cpuOf) / was.median(cpuOf)}}
			}
			growth.entries = append(growth.entries, factor)
		}
		own := slices.Index(b.servers, kermes)
		if own < 0 || growth.entries[own].err != nil {
			continue
		}
		excess, verdict := growth.entries[own].median(cpuOf)/math.Pow(growthFactor, float64(w.degree)), ""
		if excess > growthSlack {
			verdict = "**faster than its complexity**"
		} else if ratio := growth.ratio(cpuOf); ratio > 0 && ratio < 1/growthSlack && w.ratio(by) < notSlower {
			// A peer's large fixed cost hides its growth, so this counts only once the peer is ahead.
			verdict = "**faster than a peer's**"
		}
		if verdict != "" {
			flagged++
		}
		lines = append(lines, line{[]string{
			"`" + w.String() + "`", w.on, []string{"flat", "linear", "quadratic"}[w.degree], growth.figures("%.1f", cpuOf), verdict, formatRatio(w.ratio(by)),
		}, excess})
	}
	slices.SortStableFunc(lines, func(x, y line) int { return cmp.Compare(y.excess, x.excess) })
	fmt.Printf("\n## Cost at %d times the size\n\nInterface: %s. %d of %d commands are flagged. %s.\n\n", growthFactor, by, flagged, len(lines), b.judge("Target none", flagged == 0))
	printHeader("Command", "On a", "Complexity", "Growth: "+strings.Join(b.servers, " / "), "Grows", "Ratio at the greater size")
	for _, l := range lines {
		printLine(l.cells...)
	}
}

func (b *bench) printWalkFailures(all []*walked) {
	for _, w := range all {
		for _, by := range b.ways {
			for _, e := range w.rows[by].entries {
				if e.err != nil && (e.name != "valkey" || !errors.Is(e.err, errLacksCommand)) {
					fmt.Printf("\n`%s` on a %s, %s: %s %s\n", w, w.on, by, e.name, b.describeFailure(e.err))
				}
			}
		}
	}
}
