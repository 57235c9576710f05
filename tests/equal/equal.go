// Package equal checks that two servers hold the same data. It adds to replication/compare
// what that leaves out because Redis does not replicate it: all the bookkeeping of streams.
package equal

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kermes-db/kermes/replication/compare"
	"github.com/kermes-db/kermes/tests/harness"
)

// Data returns the first difference between the data of two servers that nothing is writing to.
// Deadlines and the times in consumer groups may differ by slack, for servers that each read their own clock.
func Data(a, b *harness.Server, slack time.Duration) error {
	if err := values(a, b, compare.Options{Slack: slack, AtRest: true}); err != nil {
		return err
	}
	return Streams(a, b, slack)
}

// Replica is Data for a server that has replayed the other's effects. All times must be exact,
// except when consumers were last seen and active. Effects carry neither, nor the count of repeated entries.
func Replica(primary, replica *harness.Server) error {
	if err := Values(primary, replica); err != nil {
		return err
	}
	return Streams(primary, replica, 0, "seen-time", "active-time", "iids-duplicates")
}

// Values checks just what kermes-server --compare does.
func Values(a, b *harness.Server) error { return values(a, b, compare.Options{AtRest: true}) }

func values(a, b *harness.Server, options compare.Options) (difference error) {
	first, second := compare.Server{Network: "tcp", Address: a.Addr()}, compare.Server{Network: "tcp", Address: b.Addr()}
	_, err := compare.Run(first, second, options, func(f compare.Finding) bool {
		difference = errors.New(f.String())
		return false
	})
	return errors.Join(err, difference)
}

// Streams compares all that both servers tell of the first one's streams, but for the named fields.
func Streams(a, b *harness.Server, slack time.Duration, ignored ...string) error {
	var clients [2]*harness.Client
	for i, server := range []*harness.Server{a, b} {
		client, err := server.Dial()
		if err != nil {
			return err
		}
		defer client.Close()
		clients[i] = client
	}
	commands, err := readStreams(clients[0])
	if err != nil {
		return err
	}
	var replies [2][]harness.Reply
	for i, client := range clients {
		if replies[i], err = client.Pipeline(commands...); err != nil {
			return err
		}
	}
	for i, command := range commands {
		first, second := &replies[0][i], &replies[1][i]
		keepSharedFields(first, second)
		AlignStreamInfo(first, second, slack.Milliseconds())
		if copyFields(first, second, ignored...); !first.Equal(*second) {
			return fmt.Errorf("%.200s: %s", harness.Quote(command), Difference(*first, *second))
		}
	}
	return nil
}

// readStreams returns the commands that read every stream in full.
func readStreams(client *harness.Client) (commands [][]string, err error) {
	info, err := client.Call("INFO", "keyspace")
	if err != nil {
		return nil, err
	}
	for _, db := range regexp.MustCompile(`\ndb(\d+):`).FindAllStringSubmatch(info.Text, -1) {
		selection := []string{"SELECT", db[1]}
		replies, err := client.Pipeline(selection, []string{"SCAN", "0", "TYPE", "stream", "COUNT", "1000000000"})
		if err != nil {
			return nil, err
		}
		commands = append(commands, selection)
		for _, key := range replies[1].Items[1].Strings() {
			read, _ := ReadValue("stream", key)
			commands = append(commands, read)
		}
	}
	return commands, nil
}

// keepSharedFields drops the fields of XINFO STREAM FULL that only a newer server has.
func keepSharedFields(a, b *harness.Reply) {
	for _, pair := range [][2]*harness.Reply{{a, b}, {b, a}} {
		var kept []harness.Reply
		for field := range slices.Chunk(pair[0].Items, 2) {
			isNewer := strings.HasPrefix(field[0].Text, "idmp-") || strings.Contains(field[0].Text, "ids-") ||
				field[0].Text == "nacked-count" || field[0].Text == "active-time"
			if !isNewer || pair[1].Field(field[0].Text).Kind != harness.Closed {
				kept = append(kept, field...)
			}
		}
		pair[0].Items = kept
	}
	for _, name := range []string{"groups", "consumers"} {
		first, second := a.Field(name), b.Field(name)
		EachItem(&first, &second, keepSharedFields)
	}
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
