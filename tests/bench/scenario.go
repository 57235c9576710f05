package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
)

// scenario is heavy work with a target of its own, during which PING must stay quick.
type scenario struct {
	name  string
	claim string // The target, or "" if there is only the one for PING.
	// pinned keeps the server off the pinger's core, for work that needs no second one. When the
	// kernel puts the two together, a PING waits for its 4 ms time slice whatever the server does.
	pinned bool
	// prepare comes before the pinging starts.
	prepare func(server *contestant) error
	run     func(server *contestant) (outcome, error)
}

type outcome struct {
	text string
	met  bool
}

const usualPauseMax = time.Millisecond

func (b *bench) measureScenarios(scenarios []scenario) {
	if len(scenarios) == 0 {
		return
	}
	fmt.Printf("\n## Heavy work, and PING meanwhile\n\nThe server is unpinned, except where the row says otherwise.\n\n")
	printHeader("Work", "Server", "Result", "Target", "PINGs", "p99.9, ms", "Longest, ms", "Target for PING")
	const processors = 3 // for the load, the pinger and the collector
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
	for _, s := range scenarios {
		for _, name := range b.ownTargetServers() {
			fmt.Fprintln(os.Stderr, "measuring", s.name, "on", name)
			result, trips, err := b.play(s, name)
			if err != nil {
				printLine(s.name, name, b.describeFailure(err))
				continue
			}
			slices.Sort(trips)
			usual, longest := trips[len(trips)*999/1000], trips[len(trips)-1]
			var claim, pingClaim string
			if name == kermes {
				pingClaim = b.judge("under 1 ms, and 10 ms", usual < usualPauseMax && longest <= pauseMax)
			}
			if name == kermes && s.claim != "" {
				claim = b.judge(s.claim, result.met)
			}
			printLine(s.name, name, result.text, claim, strconv.Itoa(len(trips)), milliseconds(usual), milliseconds(longest), pingClaim)
		}
	}
}

// ownTargetServers take part in the rows whose target does not depend on a peer.
func (b *bench) ownTargetServers() []string {
	return slices.DeleteFunc(slices.Clone(b.servers), func(name string) bool { return name != kermes && !b.allPeers })
}

func (b *bench) play(s scenario, name string) (result outcome, trips []time.Duration, err error) {
	launch := b.launchUnpinned
	if s.pinned {
		launch = b.launchPinned
	}
	server, err := launch(name)
	if err != nil {
		return result, nil, err
	}
	defer server.stop()
	if err := s.prepare(server); err != nil {
		return result, nil, err
	}
	p, err := startPinging(server)
	if err != nil {
		return result, nil, err
	}
	result, err = s.run(server)
	trips, pingErr := p.stop()
	return result, trips, errors.Join(err, pingErr)
}

func (c *contestant) infoNumber(section, field string) (float64, error) {
	info, err := c.admin.Call("INFO", section)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info.InfoField(field), 64)
}

// poll asks until the answer is yes or patience is over, and returns how long that took.
func poll(patience time.Duration, ask func() (bool, error)) (took time.Duration, yes bool, err error) {
	const period = 20 * time.Millisecond
	for began := time.Now(); ; time.Sleep(period) {
		if yes, err = ask(); yes || err != nil || time.Since(began) > patience {
			return time.Since(began), yes, err
		}
	}
}

// roughResidentBytes is residentBytes for use beside the pinger: the exact figure locks the server's page tables.
func (c *contestant) roughResidentBytes(field string) (float64, error) {
	return c.procBytes("status", field)
}
