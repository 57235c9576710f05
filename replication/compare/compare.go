// Package compare checks that two live servers hold the same data, with ordinary
// reading commands. DEBUG DIGEST is usually switched off, stalls the server,
// leaves out deadlines, groups and functions, and cannot say where a difference is.
//
// A look at a key reads it from both servers a page at a time, up to the first
// difference, which it describes. Looks at many keys share their round trips.
//
// A key that differs is only a suspect, since a write may be on its way to the
// replica. Suspects get further looks, each after the replica has caught up. One
// look that finds nothing clears a key, and the same finding in several looks
// in a row convicts it. What is left changes too often to tell.
package compare

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

const (
	// keysPerBatch is how many looks share their round trips.
	keysPerBatch = 256
	// suspectsMax bounds the memory for keys that wait for another look.
	suspectsMax = 10_000
	// A suspect gets up to looksMax looks, and needs the same finding in looksAlike.
	looksMax, looksAlike = 10, 5
	// lookPause is the least time between them, for a lag that the servers cannot report.
	lookPause = 200 * time.Millisecond
	// lagMax is how long a replica gets to catch up.
	lagMax = 30 * time.Second
)

// Options say how to compare.
type Options struct {
	// Slack is how far apart deadlines may be, for servers that each read their own clock.
	Slack time.Duration
	// AtRest says that nothing writes to either server, so that one look is enough.
	AtRest bool
}

// Finding is a key, or the function libraries, that was not seen to be equal.
type Finding struct {
	DB        int
	Key       string
	Libraries bool
	// Detail gives the first server's side before the second's.
	Detail string
	// Unverified says that no difference is proven: the key kept changing, or cannot be read.
	Unverified bool

	alike int // looks in a row with this Detail
}

func (f Finding) String() string {
	if f.Libraries {
		return "functions: " + f.Detail
	}
	return fmt.Sprintf("db %d, key %s: %s", f.DB, quote(f.Key), f.Detail)
}

// Totals count what was looked at. A server may list a key twice while its table shrinks.
type Totals struct{ Keys, Databases int }

// errEnough ends a run whose caller wants no more findings.
var errEnough = errors.New("enough findings")

type comparison struct {
	Options
	servers  both[*connection]
	report   func(Finding) (more bool)
	totals   Totals
	suspects []Finding
}

// Run passes each finding to report, until that returns false.
func Run(first, second Server, options Options, report func(Finding) (more bool)) (totals Totals, err error) {
	c := &comparison{Options: options, report: report}
	for side, server := range []Server{first, second} {
		if c.servers[side], err = server.connect(); err != nil {
			return totals, err
		}
		defer c.servers[side].close()
	}
	if err = c.run(); errors.Is(err, errEnough) {
		err = nil
	}
	return c.totals, err
}

func (c *comparison) run() error {
	states, err := c.states()
	if err != nil {
		return err
	}
	if states[0].runID == states[1].runID && states[0].runID != "" {
		return errors.New("both addresses lead to the same server")
	}
	used := maps.Clone(states[0].databases)
	maps.Copy(used, states[1].databases)
	for side, server := range c.servers {
		if err := server.prepare(states[side]); err != nil {
			return err
		}
	}
	for _, db := range slices.Sorted(maps.Keys(used)) {
		c.totals.Databases++
		if err := c.database(db); err != nil {
			return err
		}
	}
	if err := c.suspect([]Finding{{Libraries: true}}); err != nil {
		return err
	}
	return c.judge()
}

// database looks at all the first server's keys, and then at those that only the second has.
func (c *comparison) database(db int) error {
	for side, server := range c.servers {
		for cursor := ""; cursor != "0"; {
			keys, next, err := server.scan(db, cursor)
			if err == nil && side == 1 {
				keys, err = c.servers[0].lacking(db, keys)
			}
			if err != nil {
				return err
			}
			cursor, c.totals.Keys = next, c.totals.Keys+len(keys)
			subjects := make([]Finding, len(keys))
			for i, key := range keys {
				subjects[i] = Finding{DB: db, Key: key}
			}
			if err := c.suspect(subjects); err != nil {
				return err
			}
		}
	}
	return nil
}

// suspect takes the first look.
func (c *comparison) suspect(subjects []Finding) error {
	differing, err := c.lookAt(subjects)
	if c.suspects = append(c.suspects, differing...); err != nil || len(c.suspects) < suspectsMax {
		return err
	}
	return c.judge()
}

// judge clears or reports all suspects.
func (c *comparison) judge() (err error) {
	suspects, caughtUp := c.suspects, true
	c.suspects = nil
	for looks := 1; ; looks++ {
		var open []Finding
		for _, f := range suspects {
			switch {
			case c.AtRest, f.Unverified:
			case !caughtUp:
				f.Detail, f.Unverified = f.Detail+", but the replica is over "+strconv.Itoa(int(lagMax.Seconds()))+" s behind", true
			case f.alike == looksAlike:
			case looks == looksMax:
				f.Detail, f.Unverified = "keeps changing; last seen: "+f.Detail, true
			default:
				open = append(open, f)
				continue
			}
			if !c.report(f) {
				return errEnough
			}
		}
		if len(open) == 0 {
			return nil
		}
		time.Sleep(lookPause)
		if caughtUp, err = c.catchUp(); err != nil {
			return err
		}
		if suspects, err = c.lookAt(open); err != nil {
			return err
		}
	}
}

// catchUp waits until both servers have all that either had at the call, if they share a stream of replication.
func (c *comparison) catchUp() (caughtUp bool, err error) {
	const pollPause = 10 * time.Millisecond
	goal := int64(-1)
	for deadline := time.Now().Add(lagMax); time.Now().Before(deadline); time.Sleep(pollPause) {
		states, err := c.states()
		if err != nil {
			return false, err
		}
		if goal < 0 {
			goal = max(states[0].offset, states[1].offset)
		}
		if states[0].history != states[1].history || min(states[0].offset, states[1].offset) >= goal {
			return true, nil
		}
	}
	return false, nil
}

func (c *comparison) states() (states both[state], err error) {
	for side := 0; side < len(states) && err == nil; side++ {
		states[side], err = c.servers[side].state()
	}
	return states, err
}
