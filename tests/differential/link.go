package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	reference = 0
	subject   = 1

	// marker follows a command, as the argument of PING, to show where its replies end.
	marker = "end-of-replies"
	// idPlaceholder and a connection's number stand for its client ID, which differs between servers.
	idPlaceholder = "id-of-connection-"
	// replyWaitMax turns a server that hangs into a failure.
	replyWaitMax = 15 * time.Second
)

// both holds something for each server.
type both[T any] [2]T

// link is one connection to each server, kept in step.
type link struct {
	number      int
	clients     both[*harness.Client]
	ids         both[string]
	invalidated both[[]harness.Reply] // Since they were last compared.
	inMulti     bool
	queued      []step
	blockedIn   *step
}

// mismatch is a difference between the servers. Its topic stays the same as a reproduction shrinks.
type mismatch struct {
	topic, detail string
	broken        bool // The subject may be dead or hung.
}

func (m *mismatch) Error() string { return m.topic + ": " + m.detail }

func differ(topic, format string, args ...any) error {
	return &mismatch{topic: topic, detail: fmt.Sprintf(format, args...)}
}

// connectionError blames the subject for its own failures. The reference's end the run.
func connectionError(side int, err error) error {
	if side == reference {
		return fmt.Errorf("the reference server failed: %w", err)
	}
	return &mismatch{topic: "the connection failed", detail: err.Error(), broken: true}
}

func dial(servers both[*harness.Server], number int) (*link, error) {
	l := &link{number: number}
	for side, server := range servers {
		client, err := server.Dial()
		if err != nil {
			l.close()
			return nil, connectionError(side, err)
		}
		client.Timeout = replyWaitMax
		l.clients[side] = client
	}
	ids, err := l.ask("CLIENT", "ID")
	if err != nil {
		l.close()
		return nil, err
	}
	for side, id := range ids {
		l.ids[side] = strconv.FormatInt(id.Int, 10)
	}
	return l, nil
}

func (l *link) close() {
	for _, client := range l.clients {
		if client != nil {
			client.Close()
		}
	}
}

func (l *link) queue(args ...string) {
	for _, client := range l.clients {
		client.Queue(args...)
	}
}

// flush lets both servers work at once.
func (l *link) flush() error {
	for side, client := range l.clients {
		if err := client.Flush(); err != nil {
			return connectionError(side, err)
		}
	}
	return nil
}

// read returns what one server sends up to the marker, or else up to the first reply.
// Invalidations are set aside, because when they are sent is not specified.
func (l *link) read(side int, toMarker bool) (replies []harness.Reply, err error) {
	for {
		reply, err := l.clients[side].Read()
		if err != nil {
			return nil, connectionError(side, err)
		}
		if keys, isInvalidation := invalidatedKeys(reply); isInvalidation {
			l.invalidated[side] = append(l.invalidated[side], keys...)
			continue
		}
		if reply.Text == marker || messageType(reply) == "pong" && reply.Items[1].Text == marker {
			return replies, nil
		}
		replies = append(replies, reply)
		if !toMarker && reply.Kind != harness.Push {
			return replies, nil
		}
	}
}

func (l *link) readBoth(toMarker bool) (replies both[[]harness.Reply], err error) {
	err = l.flush()
	for side := 0; side < len(replies) && err == nil; side++ {
		replies[side], err = l.read(side, toMarker)
	}
	return replies, err
}

// drain returns all that the servers have sent or will send for the commands so far.
func (l *link) drain() (both[[]harness.Reply], error) {
	l.queue("PING", marker)
	return l.readBoth(true)
}

// ask runs a command on a connection that is not subscribed, blocked or in a transaction.
func (l *link) ask(args ...string) (answers both[harness.Reply], err error) {
	l.queue(args...)
	replies, err := l.readBoth(false)
	if err != nil {
		return answers, err
	}
	for side := range replies {
		answers[side] = replies[side][len(replies[side])-1]
	}
	return answers, nil
}

// compareInvalidations checks that both servers have invalidated the same keys by now.
func (l *link) compareInvalidations() error {
	for _, keys := range l.invalidated {
		slices.SortFunc(keys, harness.Compare)
	}
	want, got := list(l.invalidated[reference]), list(l.invalidated[subject])
	l.invalidated = both[[]harness.Reply]{}
	if !want.Equal(got) {
		return differ("invalidations", "on connection %d\nwant %.600s\ngot  %.600s", l.number, want, got)
	}
	return nil
}

func (l *link) isBlocked(side int, clientList harness.Reply) bool {
	return strings.Contains(harness.ClientLine(clientList.Text, l.clients[side])["flags"], "b")
}

func list(items []harness.Reply) harness.Reply {
	return harness.Reply{Kind: harness.Array, Items: items}
}
