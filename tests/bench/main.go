// Command bench measures Kermes beside Redis and Valkey, and prints each target as met or MISSED.
//
// The servers run on one core and the load on another. The load saturates before a fast server does,
// so servers are ranked by their CPU time per request and not by requests a second. All of them hold
// the same data at once and take turns within each round, so that the machine's drift hits all alike.
//
// What is measured is data: see the rows_*.go files, and walk_table.go.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

type options struct {
	rows      *regexp.Regexp
	rounds    int
	servers   []string
	kermes    string
	serverCPU int
	loadCPU   int
	allPeers  bool
	list      bool
	walk      string
	ways      []way
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (o options, err error) {
	rows := flag.String("rows", "", "measure only the rows whose names match this regular expression")
	servers := flag.String("servers", "kermes,redis,valkey", "the servers to measure")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each speed row on each server")
	flag.StringVar(&o.kermes, "kermes", "bin/kermes-server", "Kermes's binary")
	flag.IntVar(&o.serverCPU, "server-cpu", 0, "the core for the servers")
	flag.IntVar(&o.loadCPU, "load-cpu", 1, "the core for the load")
	flag.BoolVar(&o.allPeers, "all-peers", false, "measure the peers also where the target is absolute, which takes minutes and several gigabytes")
	flag.BoolVar(&o.list, "list", false, "print the names of the rows")
	flag.StringVar(&o.walk, "walk", "", `walk the data commands instead: "speed", or "growth" for their cost at ten times the size`)
	interfaces := flag.String("interfaces", "pipelined,multi,lua,plain", "the walk's interfaces; it sorts by the first, and growth uses only that")
	flag.Parse()
	for name := range strings.SplitSeq(*interfaces, ",") {
		if !slices.Contains(ways(), way(name)) {
			return o, fmt.Errorf("-interfaces: %q is not one of %q", name, ways())
		}
		o.ways = append(o.ways, way(name))
	}
	switch o.walk {
	case growthWalk:
		o.ways = o.ways[:1]
	case speedWalk, "":
	default:
		return o, fmt.Errorf("-walk: %q is not %s or %s", o.walk, speedWalk, growthWalk)
	}
	o.servers = strings.Split(*servers, ",")
	for _, name := range o.servers {
		if !slices.Contains([]string{kermes, "redis", "valkey"}, name) {
			return o, fmt.Errorf("-servers: %q is not kermes, redis or valkey", name)
		}
	}
	if o.rounds < 1 || flag.NArg() > 0 {
		return o, errors.New("give only flags, and at least one round: see -help")
	}
	o.rows, err = regexp.Compile(*rows)
	return o, err
}

func run() error {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	b := &bench{options: o}
	if o.walk != "" {
		return b.runWalk()
	}
	var names []string
	selected := func(name string) bool {
		matches := o.rows.MatchString(name)
		if matches {
			names = append(names, name)
		}
		return matches
	}
	targets := slices.Concat(stringTargets(), limitTargets(), collectionTargets(), dataModelTargets(), scriptTargets(), securityTargets(), operationTargets(), logTargets(), leaseTargets(), insightTargets(), clusterTargets())
	targets = append(targets, b.replicationTargets()...)
	for _, t := range targets {
		t.rows = slices.DeleteFunc(t.rows, func(r *row) bool { return !selected(r.name) })
	}
	shapes := slices.DeleteFunc(memoryShapes(), func(s shape) bool { return !selected(s.name) })
	snapshots := slices.DeleteFunc(snapshotRows(), func(r snapshotRow) bool { return !selected(r.name) })
	syncs := slices.DeleteFunc(syncRows(), func(r snapshotRow) bool { return !selected(r.name) })
	caches := slices.DeleteFunc(workloads(), func(w workload) bool { return !selected(w.name) })
	heavy := slices.DeleteFunc(slices.Concat(scenarios(), purgeScenarios(), insightScenarios()), func(s scenario) bool { return !selected(s.name) })
	nodes := slices.DeleteFunc(clusterRows(), func(r clusterRow) bool { return !selected(r.name) })
	stampedes := selected(stampedeRow)
	grows, idles, embeds := selected(growthRow), selected(idleRow), selected(embedRow)
	switch {
	case len(names) == 0:
		return fmt.Errorf("no row matches %q: see -list", o.rows)
	case o.list:
		fmt.Println(strings.Join(names, "\n"))
		return nil
	}
	if err := b.prepareMachine(); err != nil {
		return err
	}
	b.printHeading()
	b.measureSpeed(targets)
	for _, t := range targets {
		b.printTarget(t)
	}
	b.measureMemory(shapes)
	b.measureSnapshots("Snapshots", snapshotKeys, snapshots)
	b.measureSnapshots("Full sync", syncedKeys, syncs, quickSync()...)
	b.measureHits(caches)
	b.measureScenarios(heavy)
	b.measureCluster(nodes)
	if stampedes {
		b.measureStampedes()
	}
	if idles {
		b.measureIdleConnections()
	}
	if embeds {
		b.measureEmbedding()
	}
	if grows {
		b.measureGrowth()
	}
	return b.conclude()
}

func (b *bench) conclude() error {
	fmt.Printf("\nTargets: %d met, %d missed. Measurements that failed: %d.\n", b.met, b.missed, b.failed)
	if b.missed+b.failed > 0 {
		return errors.New("not every target is met")
	}
	return nil
}

// bench is one run of the program.
type bench struct {
	options
	met, missed, failed int
}
