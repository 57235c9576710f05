package compat

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	// replyWaitMax is shorter than the harness's patience: a missing message is an ordinary failure here.
	replyWaitMax = 10 * time.Second
	// takenWaitMax ends the wait after ">>" when the server will not say, as under CLIENT PAUSE ALL.
	takenWaitMax = 2 * time.Second
	// takenGuess stands in for that wait when the server refuses to say, as when it wants a password.
	takenGuess = 100 * time.Millisecond
)

// Check plays the case and returns its first mismatch.
func (c *Case) Check(server *harness.Server) error { return c.CheckOn(alone(server)) }

// CheckOn is Check for a cluster.
func (c *Case) CheckOn(cluster *Cluster) error {
	return c.play(cluster, func(s *step, got string) error {
		if got == s.want {
			return nil
		}
		return fmt.Errorf("want %.1000s\ngot  %.1000s", cmp.Or(s.want, "(not recorded yet)"), got)
	})
}

// Record plays the case and takes the server's replies as the expected ones.
func (c *Case) Record(server *harness.Server) error { return c.RecordOn(alone(server)) }

// RecordOn is Record for a cluster.
func (c *Case) RecordOn(cluster *Cluster) error {
	return c.play(cluster, func(s *step, got string) error {
		s.want = got
		return nil
	})
}

type connection struct {
	*harness.Client
	bytesSent int
}

func (c *Case) play(cluster *Cluster, onReply func(s *step, got string) error) error {
	connections := map[string]*connection{}
	for i := range c.steps {
		s := &c.steps[i]
		time.Sleep(s.pause)
		if s.connection == "" {
			continue
		}
		server := cluster.nodeOf(s.connection)
		if connections[s.connection] == nil {
			client, err := server.Dial()
			if err != nil {
				return fmt.Errorf("%s: %w", s.where, err)
			}
			defer client.Close()
			client.Timeout = replyWaitMax
			connections[s.connection] = &connection{Client: client}
		}
		reply, err := connections[s.connection].run(server, s, cluster.expand)
		if err == nil && s.reads {
			err = onReply(s, cluster.contract.Replace(s.mode.show(reply)))
		}
		if err != nil {
			return fmt.Errorf("%s:\n%.1000s\n%w", s.where, s.line, err)
		}
	}
	return nil
}

func (c *connection) run(server *harness.Server, s *step, names *strings.Replacer) (harness.Reply, error) {
	if s.command != nil {
		var command []string
		for _, word := range s.command {
			command = append(command, names.Replace(word))
		}
		c.Queue(command...)
		c.bytesSent += len(harness.AppendCommand(nil, command...))
	}
	if !s.reads {
		if err := c.Flush(); err != nil {
			return harness.Reply{}, err
		}
		c.awaitTaken(server)
		return harness.Reply{}, nil
	}
	reply, err := c.Read()
	if harness.IsClosed(err) {
		return harness.Reply{Kind: harness.Closed}, nil
	}
	return reply, err
}

// awaitTaken returns once CLIENT LIST, asked on a short-lived connection, shows that c is blocked or
// that all it sent has been read. It reports no failure: the steps that follow judge the server.
func (c *connection) awaitTaken(server *harness.Server) {
	observer, err := server.Dial()
	if err != nil {
		return
	}
	defer observer.Close()
	observer.Timeout = takenWaitMax
	for deadline := time.Now().Add(takenWaitMax); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		clients, err := observer.Do("CLIENT", "LIST")
		switch {
		case err != nil || strings.HasPrefix(clients.Text, "BUSY"):
			return
		case clients.Kind == harness.Error:
			time.Sleep(takenGuess)
			return
		case c.isTaken(clients.Text):
			// Waiting for the close keeps the observer out of the case's own client counts.
			for _, err = observer.Do("QUIT"); err == nil; {
				_, err = observer.Read()
			}
			return
		}
	}
}

func (c *connection) isTaken(clientList string) bool {
	line := harness.ClientLine(clientList, c.Client)
	bytesRead, err := strconv.Atoi(line["tot-net-in"])
	return strings.Contains(line["flags"], "b") || err == nil && bytesRead >= c.bytesSent
}
