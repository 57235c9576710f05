// Package differential sends the same random commands to two servers and compares all that comes back.
//
// The reference is Redis and the subject is Kermes. A run is a series of rounds. A round starts on
// empty servers with settings of its own, and is a function of its seed: a list of moves, each of
// one command or a few. The servers go in lockstep, one command at a time over several connections,
// so each sees the same order of events and a difference is never a race.
//
// Replies are compared exactly unless rules.go names a way in which Redis itself varies. Times are
// allowed only the slack that was measured. A failing round is replayed with ever fewer moves, and
// what remains is printed as a transcript.
package differential

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	// movesPerRound lets values grow and still keeps a replay to a fraction of a second.
	movesPerRound = 3000
	// movesPerCheckpoint is how long a difference in the data may go unseen, and be overwritten.
	movesPerCheckpoint = 250
	// shrinkTimeMax bounds the search for a short reproduction.
	shrinkTimeMax = 20 * time.Second
	// A run goes on after a failed round, to show several faults at once, up to these numbers.
	topicsMax, failedRoundsMax = 4, 12
)

// Options describe a run.
type Options struct {
	Reference     *harness.Server
	Mirror        *harness.Server                 // If set, another Redis, which is given the subject's effects and dumps.
	SnapshotJudge *harness.Server                 // If set, yet another, and the subject compacts after every step and saves meanwhile.
	LaunchSubject func() (*harness.Server, error) // Called again after a crash.
	Seed          uint64                          // Of the first round; each later one adds 1.
	Commands      int
	Only          []string // Groups or commands to concentrate on; empty for all.
	Skip          []string // Groups or commands never to send.
}

// Result is what a run found.
type Result struct {
	Failures []string // Each with its seed and a reproduction.
	counts   tallies
}

type tester struct {
	Options
	servers both[*harness.Server]
	table   table
}

// Run returns an error only when it could not test.
func Run(options Options) (result Result, err error) {
	t := &tester{Options: options, servers: both[*harness.Server]{reference: options.Reference}}
	if t.servers[subject], err = t.LaunchSubject(); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, t.servers[subject].Close()) }()
	focus, all, err := t.loadCommands()
	if err != nil {
		return result, err
	}
	result.counts = tallies{}
	topics := map[string]bool{}
	for seed, failedRounds := t.Seed, 0; result.Sent() < t.Commands && len(topics) < topicsMax && failedRounds < failedRoundsMax; seed++ {
		g := newGenerator(seed, t.table, focus, all)
		moves := g.opening(t.table["psubscribe"] != nil)
		for len(moves) < movesPerRound {
			moves = append(moves, g.next()...)
		}
		played, found, err := t.play(&session{counts: result.counts}, moves)
		if err != nil {
			return result, fmt.Errorf("seed %d: %w", seed, err)
		}
		if found == nil {
			continue
		}
		failedRounds++
		if !topics[found.topic] {
			topics[found.topic] = true
			report, err := t.report(seed, moves[:played], found)
			if err != nil {
				return result, err
			}
			result.Failures = append(result.Failures, report)
		}
	}
	return result, nil
}

func (t *tester) loadCommands() (focus, all []*command, err error) {
	l, err := dial(t.servers, 0)
	if err != nil {
		return nil, nil, err
	}
	defer l.close()
	if t.table, err = loadTable(l.clients[reference], l.clients[subject], t.Skip); err != nil {
		return nil, nil, err
	}
	if focus, err = t.table.choose(t.Only); err != nil {
		return nil, nil, err
	}
	all, err = t.table.choose(nil)
	return focus, all, err
}

// play returns the first mismatch, if any, and how many moves it took.
func (t *tester) play(s *session, moves []move) (played int, found *mismatch, err error) {
	s.tester = t
	defer s.close()
	for err = s.open(); err == nil && played < len(moves); {
		err = s.play(moves[played])
		played++
		if err == nil && (played%movesPerCheckpoint == 0 || played == len(moves)) {
			if err = s.checkpoint(); err == nil && s.compactor != nil {
				err = s.compactor.checkpoint(played == len(moves))
			}
		}
	}
	if err == nil && s.mirror != nil {
		err = s.mirror.checkSnapshots()
	}
	if !errors.As(err, &found) {
		return played, nil, err
	}
	if !found.broken {
		return played, found, nil
	}
	dead := t.servers[subject]
	if err := dead.Close(); err != nil {
		return played, nil, err
	}
	log := dead.Log()
	const logBytes = 3000
	start := max(len(log)-logBytes, 0)
	if crash := regexp.MustCompile(`(?m)^(panic|fatal error|unexpected fault)`).FindStringIndex(log); crash != nil {
		start = crash[0]
	}
	found.detail += fmt.Sprintf("\nThe server's log:\n%.*s", logBytes, log[start:])
	fresh, err := t.LaunchSubject()
	if err == nil {
		t.servers[subject] = fresh
	}
	return played, found, err
}

// shrink drops ever smaller runs of moves, as long as the same kind of mismatch remains.
func (t *tester) shrink(moves []move, topic string) ([]move, error) {
	deadline := time.Now().Add(shrinkTimeMax)
	for size := len(moves) / 2; size > 0; {
		before := len(moves)
		for start := 0; start < len(moves) && time.Now().Before(deadline); {
			fewer := slices.Concat(moves[:start], moves[min(start+size, len(moves)):])
			played, found, err := t.play(&session{}, fewer)
			if err != nil {
				return nil, err
			}
			if found != nil && found.topic == topic {
				moves = fewer[:played]
			} else {
				start += size
			}
		}
		if size > 1 || len(moves) == before {
			size /= 2
		}
	}
	return moves, nil
}

func (t *tester) report(seed uint64, moves []move, found *mismatch) (string, error) {
	moves, err := t.shrink(moves, found.topic)
	if err != nil {
		return "", err
	}
	var transcript strings.Builder
	_, again, err := t.play(&session{transcript: &transcript}, moves)
	if again == nil {
		return fmt.Sprintf("Seed %d: %v\n\nIt did not happen again when replayed.", seed, found), err
	}
	return fmt.Sprintf("Seed %d: %v\n\n== differential-seed-%[1]d\n> DEBUG SET-ACTIVE-EXPIRE 0\n< {\"status\": \"OK\"}\n%[3]s", seed, again, &transcript), err
}

// tallies counts the reference's replies by command name.
type tallies map[string]struct{ sent, succeeded int }

func (t tallies) add(c *command, reply harness.Reply) {
	if t == nil || c.name == "" || reply.Text == "QUEUED" {
		return
	}
	tally := t[c.name]
	tally.sent++
	if reply.Kind != harness.Error {
		tally.succeeded++
	}
	t[c.name] = tally
}

// Sent is the number of commands whose replies were compared, not counting probes and checkpoints.
func (r Result) Sent() (sent int) {
	for _, tally := range r.counts {
		sent += tally.sent
	}
	return sent
}

// Shares lists how often each command was sent, and the share of its replies that were not errors.
func (r Result) Shares() string {
	var text strings.Builder
	succeeded := 0
	for i, name := range slices.Sorted(maps.Keys(r.counts)) {
		tally := r.counts[name]
		succeeded += tally.succeeded
		if i%4 == 0 {
			text.WriteByte('\n')
		}
		fmt.Fprintf(&text, "%24s %6d %3d%%", name, tally.sent, 100*tally.succeeded/tally.sent)
	}
	return fmt.Sprintf("%d commands of %d kinds, %d%% successful:%s", r.Sent(), len(r.counts), 100*succeeded/max(1, r.Sent()), &text)
}
