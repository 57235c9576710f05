package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"
)

// target is a claim about some rows. A ratio is the better rival's CPU time per request over Kermes's.
type target struct {
	title    string
	rowMin   float64 // The least ratio for each row; 0 only reports.
	meanMin  float64 // The least geometric mean of the ratios; 0 for none.
	checkP99 bool    // The p99 must be no worse than the better rival's.
	byRate   bool    // The ratio is of requests a second, for work that waits for the disk.
	rows     []*row
}

// baseline names the contestant that gets a row's baseline load.
const baseline = "baseline"

// notSlower allows 5% for noise.
const notSlower = 0.95

// row is one load on one data set.
type row struct {
	name     string
	data     *dataset
	burden   *dataset // If set, Kermes holds this too, and its one rival is Kermes without it.
	baseline load     // If set, the one rival is Kermes under this load. Rows that share data all have one, or none.
	flags    []string // For the servers. Rows that share data have the same.
	before   []fill   // Loaded before each run, untimed, for a load that uses up data.
	load     load
	requests int // In a run: enough for 0.3 to 0.5 s on the peers.

	unpinned         bool // The servers may use the load's core too.
	alone            bool // The one rival is Kermes without the flags.
	allocatesNothing bool
	redisMayRefuse   bool // Its OOM errors then leave Valkey as the only rival.

	entries []*entry // Kermes first, if it takes part.
}

// entry is one server's part in a row.
type entry struct {
	name    string
	samples []sample
	err     error
}

// sample is the outcome of one run.
type sample struct {
	cpuNanoseconds float64 // Per request.
	kernelShare    float64
	perSecond      float64
	p99            time.Duration
	residentBytes  float64
	allocations    float64 // Per request; negative if the server does not say.
}

// load sends requests to a server, and checks the replies. It calls begin when its set-up is done
// and end before it tears down.
type load func(server *contestant, requests int, begin, end func()) (perSecond float64, p99 time.Duration, err error)

func (b *bench) measureSpeed(targets []*target) {
	var rows []*row
	for _, t := range targets {
		rows = append(rows, t.rows...)
	}
	for len(rows) > 0 {
		first := rows[0]
		var group []*row
		rows = slices.DeleteFunc(rows, func(r *row) bool {
			shares := r.data == first.data && r.burden == first.burden
			if shares {
				group = append(group, r)
			}
			return shares
		})
		b.measureGroup(group)
	}
}

func (b *bench) measureGroup(rows []*row) {
	data, burden := rows[0].data, rows[0].burden
	names, programs := b.servers, b.servers
	if burden != nil || rows[0].baseline != nil || rows[0].alone {
		names, programs = []string{kermes, "unburdened"}, []string{kermes, kermes}
		if rows[0].alone {
			names[1] = "standalone"
		} else if burden == nil {
			names[1] = baseline
		}
		if !slices.Contains(b.servers, kermes) {
			return
		}
	}
	servers := make([]*contestant, len(names))
	for i, name := range names {
		launch := b.launchPinned
		if rows[0].unpinned {
			launch = b.launchUnpinned
		}
		flags := rows[0].flags
		if rows[0].alone && name != kermes {
			flags = nil
		}
		server, err := launch(programs[i], flags...)
		if err == nil {
			defer server.stop()
			server.name = name
			err = server.load(*data...)
		}
		if err == nil && burden != nil && name == kermes {
			err = server.load(*burden...)
		}
		servers[i] = server
		for _, r := range rows {
			r.entries = append(r.entries, &entry{name: name, err: err})
		}
	}
	for _, r := range rows {
		fmt.Fprintln(os.Stderr, "measuring", r.name)
		const warmUp, warmUpShare = -1, 8
		for round := warmUp; round < b.rounds; round++ {
			for turn := range servers {
				i := (turn + max(round, 0)) % len(servers)
				switch e := r.entries[i]; {
				case e.err != nil:
				case round == warmUp:
					_, e.err = servers[i].run(r, r.requests/warmUpShare)
				default:
					var s sample
					s, e.err = servers[i].run(r, r.requests)
					e.samples = append(e.samples, s)
				}
			}
		}
	}
}

// counters is a server's state at one end of a run.
type counters struct {
	cpu         cpuTime
	misses      string
	allocations string
	err         error
}

func (c *contestant) readInfo(into *counters) {
	info, err := c.admin.Call("INFO", "stats", "memory")
	into.misses, into.allocations = info.InfoField("keyspace_misses"), info.InfoField("go_heap_allocations")
	if err != nil {
		into.err = err
	}
}

func (c *contestant) run(r *row, requests int) (s sample, err error) {
	if err := c.load(r.before...); err != nil {
		return s, err
	}
	var start, stop counters
	begin := func() {
		c.readInfo(&start)
		if start.err == nil {
			start.cpu, start.err = c.cpuTime()
		}
	}
	end := func() {
		stop.cpu, stop.err = c.cpuTime()
		c.readInfo(&stop)
	}
	load := r.load
	if c.name == baseline {
		load = r.baseline
	}
	s.perSecond, s.p99, err = load(c, requests, begin, end)
	for _, err := range []error{err, start.err, stop.err} {
		if err != nil {
			return s, err
		}
	}
	if start.misses != stop.misses {
		return s, fmt.Errorf("reads missed: keyspace_misses went from %s to %s", start.misses, stop.misses)
	}
	s.cpuNanoseconds = float64(stop.cpu.total-start.cpu.total) / float64(requests)
	s.kernelShare = 1 - float64(stop.cpu.sampledInUserMode-start.cpu.sampledInUserMode)/float64(max(1, stop.cpu.sampled-start.cpu.sampled))
	s.allocations = -1
	before, errBefore := strconv.ParseFloat(start.allocations, 64)
	if after, errAfter := strconv.ParseFloat(stop.allocations, 64); errBefore == nil && errAfter == nil {
		s.allocations = (after - before) / float64(requests)
	}
	s.residentBytes, err = c.residentBytes()
	return s, err
}
