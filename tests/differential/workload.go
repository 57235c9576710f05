package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

// Workload sends the tester's writes to one server and ignores the replies. It
// is for tests of what reaches that server's replicas. With nothing to agree
// with, it also sends the commands whose outcome Redis leaves open.
type Workload struct {
	// Omit, if set, names the commands to leave out, also from scripts. It gets words in upper case.
	Omit func(words []string) bool
	// Replicas get the settings that decide a value's bytes.
	Replicas []*harness.Server
	// Sent counts the commands.
	Sent int

	table   table
	writes  []*command
	server  *harness.Server
	clients [connectionsMax]*harness.Client
	ids     [connectionsMax]string
	waiting [connectionsMax]bool
	recent  []step // since the last checkpoint
}

// NewWorkload has the commands of both servers, with the options that the first knows.
func NewWorkload(grammar, other *harness.Server) (*Workload, error) {
	l, err := dial(both[*harness.Server]{grammar, other}, 0)
	if err != nil {
		return nil, err
	}
	defer l.close()
	w := &Workload{}
	// These change no data, and some make a connection speak out of turn.
	skip := strings.Fields("subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe pubsub client command hello reset echo ping")
	if w.table, err = loadTable(l.clients[reference], l.clients[subject], skip); err != nil {
		return nil, err
	}
	w.writes, err = w.table.choose(nil)
	w.writes = slices.DeleteFunc(w.writes, func(c *command) bool { return c.has("readonly") && c.name != "pfcount" })
	return w, err
}

// Round empties the server and plays a seed's moves. It calls between after each, and checkpoint now and then.
func (w *Workload) Round(server *harness.Server, seed uint64, count int, between, checkpoint func() error) error {
	w.server = server
	defer w.hangUp()
	g := newGenerator(seed, w.table, w.writes, w.writes)
	moves := g.opening(false)
	moves = slices.Insert(moves, 0, single(plainConnection, "FLUSHALL"), single(plainConnection, "FUNCTION", "FLUSH"))
	for len(moves) < count {
		moves = append(moves, g.next()...)
		if g.percent(2) {
			moves = append(moves, single(plainConnection, "RESTORE", g.keyIn(pick(g.Rand, g.pools...)), pick(g.Rand, "0", longIdle), payloadPlaceholder+g.keyIn(pick(g.Rand, g.pools...)), "REPLACE"))
		}
	}
	for i, m := range moves {
		for _, st := range m {
			if err := w.step(st); err != nil {
				return fmt.Errorf("seed %d: %.200s: %w", seed, harness.Quote(st.args), err)
			}
		}
		err := between()
		if err == nil && ((i+1)%movesPerCheckpoint == 0 || i+1 == len(moves)) {
			err = w.explain(checkpoint())
		}
		if err != nil {
			return fmt.Errorf("seed %d, move %d: %w", seed, i, err)
		}
	}
	return nil
}

// payloadPlaceholder and a key stand for that key's DUMP.
const payloadPlaceholder = "payload-of-"

func (w *Workload) omits(args []string) bool {
	if w.table.find(args).group == "scripting" && len(args) > 3 && args[2] == "0" {
		args = args[3:]
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = strings.ToUpper(arg)
	}
	return w.Omit != nil && w.Omit(words)
}

func (w *Workload) step(st step) error {
	if w.omits(st.args) {
		return nil
	}
	client, err := w.idleClient(st.connection)
	if err != nil {
		return err
	}
	w.Sent++
	w.recent = append(w.recent, st)
	switch {
	case st.args[0] == "CONFIG" && st.args[2] == "hll-sparse-max-bytes":
		for _, replica := range w.Replicas {
			if _, err := replica.Call(st.args...); err != nil {
				return err
			}
		}
	case st.args[0] == "RESTORE":
		payload, err := client.Do("DUMP", strings.TrimPrefix(st.args[3], payloadPlaceholder))
		if err != nil {
			return err
		}
		st.args = slices.Replace(slices.Clone(st.args), 3, 4, payload.Text)
	case st.connection >= firstWaiter:
		// The reply to a PING in the same write shows that the server has taken the command.
		client.Queue("PING")
		w.waiting[st.connection] = true
	}
	if _, err = client.Do(st.args...); st.expires {
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

// idleClient returns a connection that owes no reply.
func (w *Workload) idleClient(number int) (client *harness.Client, err error) {
	if w.clients[number] == nil {
		if w.clients[number], err = w.server.Dial(); err != nil {
			return nil, err
		}
		id, err := w.clients[number].Call("CLIENT", "ID")
		w.ids[number] = strconv.FormatInt(id.Int, 10)
		return w.clients[number], err
	}
	if w.waiting[number] {
		w.waiting[number] = false
		if client, err = w.idleClient(0); err == nil {
			if _, err = client.Call("CLIENT", "UNBLOCK", w.ids[number]); err == nil {
				_, err = w.clients[number].Read()
			}
		}
	}
	return w.clients[number], err
}

func (w *Workload) hangUp() {
	for _, client := range w.clients {
		if client != nil {
			client.Close()
		}
	}
	w.clients, w.waiting = [connectionsMax]*harness.Client{}, [connectionsMax]bool{}
}

// explain adds the latest commands on the key that a checkpoint's error names.
func (w *Workload) explain(err error) error {
	var lines strings.Builder
	for _, st := range w.recent {
		named := func(arg string) bool {
			return len(arg) > len("set:") && err != nil && (strings.Contains(err.Error(), "key "+strconv.Quote(arg)) || strings.Contains(err.Error(), "STREAM "+arg+" "))
		}
		if slices.ContainsFunc(st.args, named) {
			fmt.Fprintf(&lines, "\n%d> %.300s", st.connection, harness.Quote(st.args))
		}
	}
	if w.recent = nil; err != nil {
		return fmt.Errorf("%w%s", err, &lines)
	}
	return nil
}
