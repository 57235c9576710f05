// Package equal checks that two servers hold the same data, by reading all of it back.
//
// DEBUG DIGEST would be quicker, but it ignores deadlines, consumer groups and functions, differs
// between Redis versions, and cannot say where a difference is.
package equal

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

// keysPerBatch bounds the replies held at once, while still pipelining.
const keysPerBatch = 256

// Data returns the first difference between the data of two servers that nothing is writing to.
// Deadlines and the times in consumer groups may differ by slack, for servers that each read their own clock.
func Data(a, b *harness.Server, slack time.Duration) error {
	return comparison{slack: slack}.run(a, b)
}

// Replica is Data for a server that has replayed the other's effects. All times must be exact,
// except when consumers were last seen and active. Effects carry neither, nor the count of repeated entries.
func Replica(primary, replica *harness.Server) error {
	return comparison{replayed: true}.run(primary, replica)
}

func (c comparison) run(a, b *harness.Server) error {
	for i, server := range []*harness.Server{a, b} {
		client, err := server.Dial()
		if err != nil {
			return err
		}
		defer client.Close()
		c.clients[i] = client
	}
	setting, err := c.same([]string{"CONFIG", "GET", "databases"})
	if err != nil {
		return err
	}
	databases, err := strconv.Atoi(setting[0].Field("databases").Text)
	if err != nil {
		return fmt.Errorf("cannot count the databases: %s", setting[0])
	}
	var listKeys [][]string
	for db := range databases {
		listKeys = append(listKeys, []string{"SELECT", strconv.Itoa(db)}, []string{"KEYS", "*"})
	}
	replies, err := c.read(listKeys)
	if err != nil {
		return err
	}
	for db := range databases {
		if err := c.database(db, replies[0][2*db+1].Sorted(1), replies[1][2*db+1].Sorted(1)); err != nil {
			return fmt.Errorf("database %d: %w", db, err)
		}
	}
	_, err = c.same([]string{"FUNCTION", "LIST", "WITHCODE"})
	return err
}

type comparison struct {
	clients  [2]*harness.Client
	slack    time.Duration
	replayed bool
}

func (c comparison) database(db int, keysA, keysB harness.Reply) error {
	if !keysA.Equal(keysB) {
		return fmt.Errorf("the keys differ: %s", Difference(keysA, keysB))
	}
	for keys := range slices.Chunk(keysA.Strings(), keysPerBatch) {
		commands := [][]string{{"SELECT", strconv.Itoa(db)}}
		for _, key := range keys {
			commands = append(commands, []string{"TYPE", key}, []string{"PEXPIRETIME", key})
		}
		types, err := c.same(commands...)
		if err != nil {
			return err
		}
		commands = commands[:0]
		for i, key := range keys {
			command, err := ReadValue(types[1+2*i].Text, key)
			if err != nil {
				return err
			}
			commands = append(commands, command)
		}
		values, err := c.same(commands...)
		if err != nil {
			return err
		}
		if _, err := c.same(readFieldDeadlines(commands, values)...); err != nil {
			return err
		}
	}
	return nil
}

// ReadValue returns the command that reads the whole value of a key of the given TYPE.
func ReadValue(keyType, key string) ([]string, error) {
	switch keyType {
	case "string":
		return []string{"GET", key}, nil
	case "list":
		return []string{"LRANGE", key, "0", "-1"}, nil
	case "hash":
		return []string{"HGETALL", key}, nil
	case "set":
		return []string{"SMEMBERS", key}, nil
	case "zset":
		return []string{"ZRANGE", key, "0", "-1", "WITHSCORES"}, nil
	case "stream":
		return []string{"XINFO", "STREAM", key, "FULL", "COUNT", "0"}, nil
	}
	return nil, fmt.Errorf("cannot read back key %q of type %q", key, keyType)
}

func readFieldDeadlines(reads [][]string, values []harness.Reply) (commands [][]string) {
	for i, read := range reads {
		if read[0] != "HGETALL" {
			continue
		}
		command := []string{"HPEXPIRETIME", read[1], "FIELDS", strconv.Itoa(len(values[i].Items) / 2)}
		for pair := range slices.Chunk(values[i].Items, 2) {
			command = append(command, pair[0].Text)
		}
		commands = append(commands, command)
	}
	return commands
}

func (c comparison) read(commands [][]string) (replies [2][]harness.Reply, err error) {
	for i, client := range c.clients {
		if replies[i], err = client.Pipeline(commands...); err != nil {
			return replies, fmt.Errorf("reading from %s: %w", client.Conn.RemoteAddr(), err)
		}
	}
	return replies, nil
}

// same runs the commands on both servers and returns the replies, in canonical order, if they agree.
func (c comparison) same(commands ...[]string) ([]harness.Reply, error) {
	replies, err := c.read(commands)
	if err != nil {
		return nil, err
	}
	for i, command := range commands {
		a, b := &replies[0][i], &replies[1][i]
		if a.Kind == harness.Error || b.Kind == harness.Error {
			if lacksFeature(command[0], *a, *b) {
				continue
			}
			return nil, fmt.Errorf("%.200s: %.200s against %.200s", harness.Quote(command), a, b)
		}
		switch command[0] {
		case "SMEMBERS":
			*a, *b = a.Sorted(1), b.Sorted(1)
		case "HGETALL":
			*a, *b = a.Sorted(2), b.Sorted(2)
		case "FUNCTION":
			*a, *b = sortedLibraries(*a), sortedLibraries(*b)
		case "PEXPIRETIME", "HPEXPIRETIME":
			AlignTimes(a, b, c.slack.Milliseconds())
		case "XINFO":
			AlignStreamInfo(a, b, c.slack.Milliseconds())
			if c.replayed {
				copyFields(a, b, "seen-time", "active-time", "iids-duplicates")
			}
		}
		if !a.Equal(*b) {
			return nil, fmt.Errorf("%.200s: %s", harness.Quote(command), Difference(*a, *b))
		}
	}
	return replies[0], nil
}

// lacksFeature reports whether one server has no functions or field deadlines at all, as in an old
// Redis, while the other holds none.
func lacksFeature(name string, replies ...harness.Reply) bool {
	for _, reply := range replies {
		unknown := strings.HasPrefix(reply.Text, "ERR unknown command")
		holdsSome := slices.ContainsFunc(reply.Items, func(item harness.Reply) bool { return item.Int != -1 })
		if holdsSome || reply.Kind == harness.Error && !unknown {
			return false
		}
	}
	return name == "FUNCTION" || name == "HPEXPIRETIME"
}

func sortedLibraries(libraries harness.Reply) harness.Reply {
	for _, library := range libraries.Items {
		functions := library.Field("functions")
		copy(functions.Items, functions.Sorted(1).Items)
	}
	return libraries.Sorted(1)
}

// Difference describes the first place where two unequal replies differ.
func Difference(a, b harness.Reply) string {
	where := ""
	for a.Kind == b.Kind && len(a.Items)+len(b.Items) > 0 {
		i := 0
		for i < min(len(a.Items), len(b.Items)) && a.Items[i].Equal(b.Items[i]) {
			i++
		}
		where += fmt.Sprintf("[%d]", i)
		if len(a.Items) != len(b.Items) || i == len(a.Items) {
			return fmt.Sprintf("%d items against %d; from %s on, %.300s against %.300s", len(a.Items), len(b.Items), where,
				harness.Reply{Kind: a.Kind, Items: a.Items[i:]}, harness.Reply{Kind: b.Kind, Items: b.Items[i:]})
		}
		if i > 0 && a.Items[i-1].Kind == harness.Bulk {
			where += fmt.Sprintf("(after %.40s)", a.Items[i-1])
		}
		a, b = a.Items[i], b.Items[i]
	}
	return strings.TrimSpace(fmt.Sprintf("%s %.300s against %.300s", where, a, b))
}
