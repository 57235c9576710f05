package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	walkClients     = 16
	walkPipeline    = 64
	transactionSize = 16
	// requestsMax keeps a run, and restoring what it changed, short where the load is slower than the servers.
	requestsMax = 8 * walkClients * walkPipeline
	// stride is a prime, by which keys and members are visited in no order and each only once.
	stride = 7919

	forwardingScript = "return redis.call(unpack(ARGV))"
)

// way is an interface: how commands reach the server.
type way string

const (
	plain     way = "plain"
	pipelined way = "pipelined"
	inMulti   way = "multi"
	fromLua   way = "lua"
)

func ways() []way { return []way{pipelined, inMulti, fromLua, plain} }

// job is one command of a specimen.
type job struct {
	line   string
	degree int // of the polynomial that bounds its cost
}

func (s *specimen) jobs() (jobs []job) {
	for degree, lines := range [][]string{s.flat, s.linear, s.quadratic} {
		for _, line := range lines {
			jobs = append(jobs, job{line, degree})
		}
	}
	return jobs
}

func (j job) String() string {
	return strings.NewReplacer("{once}", "key", "{", "", "}", "").Replace(j.line)
}

// stage is a server that holds copies of a specimen.
type stage struct {
	*contestant
	at                  scale
	clients             []*harness.Client
	closeClients        func()
	value, dump, script string

	// Servers that are given the same runs get the same commands, because these count alike.
	keysUsed, serial int
	touched, created []string // in the latest run
}

func newStage(server *contestant, s *specimen, at scale) (*stage, error) {
	st := &stage{contestant: server, at: at, value: valueOf(at.size), serial: 10 * at.size}
	if err := st.load(append(s.build(at.size), each(at.keys, "COPY model key:"+shortNumber))...); err != nil {
		return nil, err
	}
	replies, err := st.admin.Pipeline([]string{"DUMP", "model"}, []string{"SCRIPT", "LOAD", forwardingScript})
	if err != nil {
		return nil, err
	}
	st.dump, st.script = replies[0].Text, replies[1].Text
	st.clients, st.closeClients, err = dialMany(server, walkClients)
	return st, err
}

var errLacksCommand = errors.New("the server lacks the command")

// describe returns the full name of a job's command, and whether it writes.
func (st *stage) describe(j job) (name string, writes bool, err error) {
	args := strings.Fields(j.line)
	names := []string{"COMMAND", "INFO", strings.Join(args[:min(2, len(args))], "|"), args[0]}
	reply, err := st.admin.Call(names...)
	if err != nil {
		return "", false, err
	}
	for _, info := range reply.Items {
		if !info.IsNull() {
			return info.Items[0].Text, slices.Contains(info.Items[2].Strings(), "write"), nil
		}
	}
	return "", false, errLacksCommand
}

// capacity is how many requests a run may have, so that a write finds a value much like the model.
func (st *stage) capacity(j job, writes bool) int {
	const share = 10
	switch uses := strings.Count(j.line, "{key}"); {
	case strings.Contains(j.line, "{once}"):
		return min(requestsMax, st.at.onceMax)
	case writes && uses > 0:
		return min(requestsMax, st.at.keys*max(1, st.at.size/share)/uses)
	}
	return requestsMax
}

var placeholder = regexp.MustCompile(`\{[a-z]+\}|[^{]+`)

// commands spells out the requests of a run.
func (st *stage) commands(j job, count int) [][]string {
	var parts [][]string
	for _, word := range strings.Fields(j.line) {
		parts = append(parts, placeholder.FindAllString(word, -1))
	}
	st.touched, st.created = st.touched[:0], st.created[:0]
	commands := make([][]string, count)
	for request := range commands {
		// A key comes again after all the others, and then with its next member.
		member := 1 + (st.keysUsed/st.at.keys+st.keysUsed%st.at.keys)*stride%st.at.size
		args := make([]string, len(parts))
		for i, word := range parts {
			for _, part := range word {
				args[i] += st.expand(part, member, 2+request/st.at.keys)
			}
		}
		commands[request] = args
	}
	return commands
}

func (st *stage) expand(part string, member, turn int) string {
	switch part {
	case "{key}", "{once}":
		key := "key:" + strconv.Itoa(st.keysUsed*stride%st.at.keys)
		if st.keysUsed++; len(st.touched) < st.at.keys {
			st.touched = append(st.touched, key)
		}
		return key
	case "{new}":
		st.created = append(st.created, "new:"+strconv.Itoa(len(st.created)))
		return st.created[len(st.created)-1]
	case "{i}":
		return strconv.Itoa(member)
	case "{member}":
		return memberName(member)
	case "{turn}":
		return strconv.Itoa(turn)
	case "{n}":
		st.serial++
		return strconv.Itoa(st.serial)
	case "{value}":
		return st.value
	case "{dump}":
		return st.dump
	}
	return part
}

// send gives each client a share of the commands, reads all the replies, and goes on so until none is left.
func (st *stage) send(w way, commands [][]string) error {
	depth := walkPipeline
	if w == plain {
		depth = 1
	}
	for wave := range slices.Chunk(commands, depth*walkClients) {
		var owed []int
		for share := range slices.Chunk(wave, depth) {
			owed = append(owed, st.queue(st.clients[len(owed)], w, share))
		}
		for _, c := range st.clients {
			if err := c.Flush(); err != nil {
				return err
			}
		}
		for i, count := range owed {
			for range count {
				if err := readSubstantial(st.clients[i], w); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (st *stage) queue(c *harness.Client, w way, commands [][]string) (replies int) {
	for group := range slices.Chunk(commands, transactionSize) {
		if w == inMulti {
			c.Queue("MULTI")
		}
		for _, args := range group {
			if w == fromLua {
				args = append([]string{"EVALSHA", st.script, "0"}, args...)
			}
			c.Queue(args...)
		}
		if replies += len(group); w == inMulti {
			c.Queue("EXEC")
			replies += 2
		}
	}
	return replies
}

func readSubstantial(c *harness.Client, w way) error {
	reply, err := c.Read()
	if err != nil {
		return err
	}
	replies := []harness.Reply{reply}
	if w == inMulti && reply.Kind == harness.Array {
		replies = reply.Items
	}
	for _, r := range replies {
		if r.Kind == harness.Array && len(r.Items) > 0 && r.Items[0].Kind != harness.Array {
			r = r.Items[0]
		}
		if r.Kind == harness.Error || r.IsNull() || r.Int < 0 || r.Kind == harness.Array && len(r.Items) == 0 {
			return fmt.Errorf("unexpected reply %.200s", r)
		}
	}
	return nil
}

// restore undoes the latest run of a write.
func (st *stage) restore(j job) error {
	fillOf := func(head []string, keys []string) fill {
		return fill{count: len(keys), head: head, item: func(i int) []string { return keys[i : i+1] }}
	}
	fills := []fill{fillOf([]string{"DEL"}, st.created)}
	if strings.HasPrefix(j.line, "MOVE ") {
		fills = append(fills, once("SELECT", "1"), fillOf([]string{"DEL"}, st.touched), once("SELECT", "0"))
	}
	// A command with a destination leaves its sources alone, unless it takes from them.
	if len(st.created) == 0 || strings.Contains(j.line, "{once}") || strings.HasPrefix(j.line, "SMOVE ") {
		fills = append(fills, fill{count: len(st.touched), item: func(i int) []string { return []string{"COPY", "model", st.touched[i], "REPLACE"} }})
	}
	return st.load(fills...)
}

// rehearse makes a run, and checks that it did the command's work: a write changed data, and a read found its keys.
func (st *stage) rehearse(j job, w way, writes bool, count int) error {
	section, field := "stats", "keyspace_misses"
	if writes {
		section, field = "persistence", "rdb_changes_since_last_save"
	}
	before, err := st.infoNumber(section, field)
	if err != nil {
		return err
	}
	if err := st.send(w, st.commands(j, count)); err != nil {
		return err
	}
	after, err := st.infoNumber(section, field)
	switch {
	case err != nil:
		return err
	case writes && after-before < float64(count/8), !writes && after != before: // Not every PFADD changes a register.
		return fmt.Errorf("%d requests added %.0f to %s", count, after-before, field)
	case writes:
		return st.restore(j)
	}
	return nil
}
