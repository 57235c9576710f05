package differential

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// mirror replays the subject's effects, which are what its log and its replicas
// get, on a third server. That must end up with the subject's data. The effects
// are replayed late, so one that depends on the clock or on chance is found out.
type mirror struct {
	server, subject *harness.Server
	effects         *harness.Client // The subject's, after SYNC.
	marker          *harness.Client // To the subject.
	replay          *harness.Client // To the server.
}

// open expects an empty subject.
func (m *mirror) open() (err error) {
	if m.replay, err = m.server.Dial(); err != nil {
		return err
	}
	if m.marker, err = m.subject.Dial(); err != nil {
		return connectionError(subject, err)
	}
	if m.effects, err = m.subject.Dial(); err == nil {
		m.effects.Timeout = replyWaitMax
		_, err = m.effects.Sync()
	}
	if err != nil {
		return connectionError(subject, err)
	}
	return nil
}

func (m *mirror) close() {
	for _, client := range []*harness.Client{m.effects, m.marker, m.replay} {
		if client != nil {
			client.Close()
		}
	}
}

// catchUp replays all effects so far. Their end is marked by a message on a shard channel, which no pattern matches.
func (m *mirror) catchUp() error {
	end := []string{"SPUBLISH", marker, ""}
	if _, err := m.marker.Call(end...); err != nil {
		return connectionError(subject, err)
	}
	var commands [][]string
	for len(commands) == 0 || !slices.Equal(commands[len(commands)-1], end) {
		command, err := m.effects.Read()
		if err != nil {
			return connectionError(subject, err)
		}
		commands = append(commands, command.Strings())
	}
	replies, err := m.replay.Pipeline(commands...)
	if err != nil {
		return fmt.Errorf("the mirror failed: %w", err)
	}
	for i, reply := range replies {
		refusal := reply.Err()
		for _, item := range reply.Items {
			refusal = errors.Join(refusal, item.Err())
		}
		if refusal != nil {
			return differ("refused effect", "%.600s: %v", harness.Quote(commands[i]), refusal)
		}
	}
	return nil
}

// configure makes a change of settings at the same point of the stream as on the subject.
func (m *mirror) configure(commands ...[]string) error {
	if err := m.catchUp(); err != nil {
		return err
	}
	_, err := m.replay.Pipeline(commands...)
	return err
}

func (m *mirror) check() error {
	if err := m.catchUp(); err != nil {
		return err
	}
	if err := equal.Replica(m.server, m.subject); err != nil {
		return differ("effects", "a replay of the subject's effects against its data: %v", err)
	}
	return nil
}

// checkSnapshots moves the data from the subject to the mirror's server and back, as dump files.
func (m *mirror) checkSnapshots() error {
	for _, way := range []struct {
		topic    string
		from, to *harness.Server
		compare  func(from, to *harness.Server) error
	}{
		{"saving", m.subject, m.server, func(from, to *harness.Server) error { return equal.Data(from, to, 0) }},
		// Loading makes the subject's blocked consumers read again, and so be seen.
		{"loading", m.server, m.subject, equal.Replica},
	} {
		err := harness.CopyByDump(way.from, way.to)
		if err == nil {
			err = way.compare(way.from, way.to)
		}
		if err != nil {
			return differ(way.topic, "the data against what its dump loads to: %v", err)
		}
	}
	return nil
}
