package linear

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kermes-db/kermes/tests/harness"
)

// fault is a way in which a client makes a sound server look like a faulty one.
type fault string

const (
	noFault        fault = ""
	staleReads     fault = "a read may show an earlier value"
	deafWatch      fault = "WATCH notices nothing"
	reordering     fault = "a pipeline runs backwards"
	splitScripts   fault = "others run between a script's commands"
	lateSnapshots  fault = "a snapshot shows a later moment"
	pipelineLenMax       = 4
)

// client sends random operations and records them.
type client struct {
	*rand.Rand
	conn    *harness.Client
	number  int
	fault   fault
	start   time.Time
	history []porcupine.Operation
	values  int
	count   string // the latest that it saw
}

func (c *client) now() int64 { return int64(time.Since(c.start)) }

// command returns one whose value, if it has one, no other has.
func (c *client) command() []string {
	const wait = "0.002"
	c.values++
	value := fmt.Sprintf("%c%d", 'a'+c.number, c.values)
	commands := [][]string{
		{"GET", "text"}, {"SET", "text", value}, {"SETNX", "text", value}, {"APPEND", "text", value}, {"GETDEL", "text"},
		{"GET", "count"}, {"INCR", "count"}, {"INCR", "count"},
		{"RPUSH", "todo", value}, {"RPUSH", "todo", value}, {"LRANGE", "todo", "0", "-1"}, {"LPOP", "done"},
		{"BLPOP", "todo", wait}, {"BLMOVE", "todo", "done", "LEFT", "RIGHT", wait},
	}
	return commands[c.IntN(len(commands))]
}

func (c *client) operation() operation {
	op := operation{client: c.number, form: []form{alone, alone, alone, transaction, script}[c.IntN(5)], commands: [][]string{c.command()}}
	switch {
	case op.form != alone:
		op.commands = append(op.commands, c.command(), c.command())
	case c.IntN(10) == 0:
		op.commands[0] = []string{"WATCH", "text"}
	}
	return op
}

const runEach = `local replies = {}
for i, args in ipairs(cjson.decode(ARGV[1])) do replies[i] = redis.call(unpack(args)) end
return replies`

// wire returns what is sent for an operation. The last reply is its result.
func (c *client) wire(op operation) [][]string {
	switch first := op.commands[0]; {
	case op.form == transaction:
		return slices.Concat([][]string{{"MULTI"}}, op.commands, [][]string{{"EXEC"}})
	case op.form == script:
		list, _ := json.Marshal(op.commands) // Strings always can be.
		return [][]string{{"EVAL", runEach, "0", string(list)}}
	case c.fault == deafWatch && first[0] == "WATCH":
		return [][]string{{"WATCH", "another"}}
	case c.fault == staleReads && slices.Equal(first, []string{"GET", "count"}) && c.count != "":
		return [][]string{{"ECHO", c.count}}
	}
	return op.commands
}

// pipeline sends a few operations in one write.
func (c *client) pipeline() error {
	ops := make([]operation, 1+c.IntN(2)*c.IntN(pipelineLenMax))
	for i := range ops {
		ops[i] = c.operation()
		ops[i].serial = len(c.history) + i
	}
	if c.fault == reordering {
		slices.Reverse(ops)
	}
	called := c.now()
	if c.fault == splitScripts && ops[0].form == script {
		return c.sendSingly(ops[0], called)
	}
	for _, op := range ops {
		for _, args := range c.wire(op) {
			c.conn.Queue(args...)
		}
	}
	for _, op := range ops {
		var reply harness.Reply
		for range c.wire(op) {
			var err error
			if reply, err = c.conn.Read(); err != nil {
				return err
			}
		}
		if op.form == alone && op.commands[0][0] == "INCR" {
			c.count = spell(reply)
		}
		c.record(op, called, c.now(), spell(reply))
	}
	return nil
}

func (c *client) sendSingly(op operation, called int64) error {
	var replies []string
	for _, args := range op.commands {
		reply, err := c.conn.Do(args...)
		if err != nil {
			return err
		}
		replies = append(replies, spell(reply))
	}
	c.record(op, called, c.now(), array(replies...))
	return nil
}

func (c *client) record(op operation, called, returned int64, result string) {
	c.history = append(c.history, porcupine.Operation{ClientId: c.number, Input: op, Call: called, Output: result, Return: returned})
}
