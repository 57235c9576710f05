package linear

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/kermes-db/kermes/tests/harness"
)

const clientCount = 5

// form is how an operation's commands reach the server. Each operation must take effect at one moment.
type form string

const (
	alone       form = "alone"
	transaction form = "MULTI"
	script      form = "EVAL"
	snapshot    form = "BGSAVE" // The commands read the dump that it wrote.
)

type operation struct {
	client   int
	serial   int // among its client's. A pipeline's operations overlap in time, and must still keep their order.
	form     form
	commands [][]string
}

// state is a server with the keys text, count, todo and done. An empty string is a missing key.
type state struct {
	text, count       string
	todo, done        string // Each element is followed by a space.
	watching, touched [clientCount]bool
	serials           [clientCount]int
}

func model() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, output any) (bool, any) {
			s, op := before.(state), input.(operation)
			if op.serial != s.serials[op.client] {
				return false, s
			}
			s.serials[op.client]++
			return s.perform(op) == output.(string), s
		},
		DescribeOperation: func(input, output any) string {
			return fmt.Sprint(input.(operation).form, input.(operation).commands, " -> ", output)
		},
	}
}

// spell writes a reply as the model does.
func spell(reply harness.Reply) string {
	switch {
	case reply.IsNull():
		return null
	case reply.Kind == harness.Integer:
		return strconv.FormatInt(reply.Int, 10)
	case reply.Kind != harness.Array:
		return reply.Text
	}
	var items []string
	for _, item := range reply.Items {
		items = append(items, spell(item))
	}
	return array(items...)
}

const null = "nil"

func array(items ...string) string { return "[" + strings.Join(items, " ") + "]" }

func orNull(value string) string {
	if value == "" {
		return null
	}
	return value
}

func (s *state) perform(op operation) string {
	if op.form == alone {
		return s.run(op.client, op.commands[0])
	}
	if op.form == transaction {
		aborted := s.touched[op.client]
		s.watching[op.client], s.touched[op.client] = false, false
		if aborted {
			return null
		}
	}
	var replies []string
	for _, args := range op.commands {
		replies = append(replies, s.run(op.client, args))
	}
	return array(replies...)
}

func (s *state) key(name string) *string {
	return []*string{&s.text, &s.count, &s.todo, &s.done}[slices.Index([]string{"text", "count", "todo", "done"}, name)]
}

// setText also spoils the transactions of those who watch it, the only key that is watched.
func (s *state) setText(value string) { s.text, s.touched = value, s.watching }

// run treats a blocking command as its plain twin: one that times out has found the list empty at some moment.
func (s *state) run(client int, args []string) string {
	key := s.key(args[1])
	old := *key
	switch args[0] {
	case "WATCH":
		s.watching[client] = true
		return "OK"
	case "GET":
		return orNull(old)
	case "SET":
		s.setText(args[2])
		return "OK"
	case "SETNX":
		if old != "" {
			return "0"
		}
		s.setText(args[2])
		return "1"
	case "APPEND":
		s.setText(old + args[2])
		return strconv.Itoa(len(s.text))
	case "GETDEL":
		if old != "" {
			s.setText("")
		}
		return orNull(old)
	case "INCR":
		count, _ := strconv.Atoi(old)
		*key = strconv.Itoa(count + 1)
		return *key
	case "RPUSH":
		*key += args[2] + " "
		return strconv.Itoa(strings.Count(*key, " "))
	case "LRANGE":
		return array(strings.Fields(old)...)
	}
	first, rest, _ := strings.Cut(old, " ")
	*key = rest
	switch {
	case first == "":
		return null
	case args[0] == "BLPOP":
		return array(args[1], first)
	case args[0] == "BLMOVE":
		*s.key(args[2]) += first + " "
	}
	return first
}
