package compare

// A look is written as if it had both connections to itself. It runs as a
// coroutine that stops at each question, and the questions of a batch of looks
// then go out as one pipeline to each server.

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// A value's first page has pageFirst elements. Pages double up to pageMax
	// while a reply stays under pageBytes, and shrink when it does not.
	pageFirst, pageMax, pageBytes = 4, 1024, 256 << 10
	// roundElements bounds the work that one pipeline asks of a server: about 2 ms.
	roundElements = 16 << 10
	// quotedBytesMax keeps a finding to a line.
	quotedBytesMax = 80
)

// both holds something for each server.
type both[T any] [2]T

type command []string

// question is a command for each server. A nil one is not sent.
type question = both[command]

// difference ends a look. Any other error ends the run.
type difference struct {
	detail     string
	unverified bool
}

func (d *difference) Error() string { return d.detail }

func differ(what string, first, second any) error {
	return &difference{detail: fmt.Sprintf("%s: %v against %v", what, first, second)}
}

func quote(text string) string {
	if len(text) > quotedBytesMax {
		return strconv.Quote(text[:quotedBytesMax]) + fmt.Sprintf("... (%d bytes)", len(text))
	}
	return strconv.Quote(text)
}

type look struct {
	*comparison
	key     string
	yield   func([]question) bool
	answers []both[resp.Reply]
	page    int // as the sizes of replies allow
	share   int // as the other looks allow
	outcome error
}

// count is how many elements to ask for next.
func (l *look) count() int { return min(l.page, l.share) }

// try returns error replies as they are.
func (l *look) try(questions ...question) ([]both[resp.Reply], error) {
	if !l.yield(questions) {
		return nil, errEnough
	}
	return l.answers, nil
}

func (l *look) ask(questions ...question) ([]both[resp.Reply], error) {
	answers, err := l.try(questions...)
	for i := 0; i < len(answers) && err == nil; i++ {
		err = l.refusal(questions[i], answers[i])
	}
	return answers, err
}

// askBoth sends one command to both servers.
func (l *look) askBoth(words ...string) (both[resp.Reply], error) {
	answers, err := l.ask(question{words, words})
	if err != nil {
		return both[resp.Reply]{}, err
	}
	return answers[0], nil
}

func (l *look) refusal(q question, answer both[resp.Reply]) error {
	for side, reply := range answer {
		switch {
		case reply.IsError("WRONGTYPE"), reply.IsError("NOGROUP"), reply.IsError("ERR no such key"):
			return &difference{detail: "it changed while it was read"}
		case reply.Kind == resp.KindError:
			return l.servers[side].refused(q[side], reply)
		}
	}
	return nil
}

// turnPage fits the next page to the size of the last.
func (l *look) turnPage(last both[resp.Reply]) {
	size := max(sizeOf(last[0]), sizeOf(last[1]), 1)
	l.page = max(1, min(2*l.count(), l.count()*pageBytes/size, pageMax))
}

func sizeOf(reply resp.Reply) int {
	size := len(reply.Text)
	for _, element := range reply.Elements {
		size += sizeOf(element)
	}
	return size
}

// lookAt returns those of the subjects that are not equal now, which are all in one database.
func (c *comparison) lookAt(subjects []Finding) (differing []Finding, err error) {
	for len(subjects) > 0 {
		batch := subjects[:min(len(subjects), keysPerBatch)]
		if end := slices.IndexFunc(batch, func(f Finding) bool { return f.DB != batch[0].DB }); end >= 0 {
			batch = batch[:end]
		}
		subjects = subjects[len(batch):]
		looks, err := c.runLooks(batch)
		if err != nil {
			return nil, err
		}
		for i, f := range batch {
			var found *difference
			if errors.As(looks[i].outcome, &found) {
				if f.alike++; f.Detail != found.detail {
					f.alike = 1
				}
				f.Detail, f.Unverified = found.detail, found.unverified
				differing = append(differing, f)
			} else if looks[i].outcome != nil {
				return nil, looks[i].outcome
			}
		}
	}
	return differing, nil
}

// running is a look that has not ended.
type running struct {
	*look
	next  func() ([]question, bool)
	asked int
}

func (c *comparison) runLooks(batch []Finding) ([]look, error) {
	for _, server := range c.servers {
		if err := server.use(batch[0].DB); err != nil {
			return nil, err
		}
	}
	looks, active := make([]look, len(batch)), make([]running, len(batch))
	for i, subject := range batch {
		l := &looks[i]
		*l = look{comparison: c, key: subject.Key, page: pageFirst}
		next, stop := iter.Pull(func(yield func([]question) bool) {
			if l.yield = yield; subject.Libraries {
				l.outcome = l.libraries()
			} else {
				l.outcome = l.wholeKey(subject.DB)
			}
		})
		defer stop()
		active[i] = running{look: l, next: next}
	}
	for len(active) > 0 {
		var round []question
		waiting := active[:0]
		for _, r := range active {
			r.share = roundElements / len(active)
			if questions, more := r.next(); more {
				r.asked = len(questions)
				round, waiting = append(round, questions...), append(waiting, r)
			}
		}
		answers, err := c.exchange(round)
		if err != nil {
			return nil, err
		}
		for _, r := range waiting {
			r.answers, answers = answers[:r.asked], answers[r.asked:]
		}
		active = waiting
	}
	return looks, nil
}

// exchange asks both servers at the same time, so that they answer for nearly the same moment.
func (c *comparison) exchange(round []question) ([]both[resp.Reply], error) {
	answers := make([]both[resp.Reply], len(round))
	var errs both[error]
	var group sync.WaitGroup
	for side, server := range c.servers {
		group.Go(func() {
			commands := make([]command, len(round))
			for i, q := range round {
				commands[i] = q[side]
			}
			var replies []resp.Reply
			replies, errs[side] = server.pipeline(commands...)
			for i, reply := range replies {
				answers[i][side] = reply
			}
		})
	}
	group.Wait()
	return answers, cmp.Or(errs[0], errs[1])
}
