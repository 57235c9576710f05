package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

func leaseTargets() []*target {
	const withinATenth, value = 0.91, "$32\r\n" + value32 + "\r\n"
	data := stringData()
	hits := &target{title: "A hit of LEASE.GET beside GET, on 2 million keys", rowMin: withinATenth}
	for _, size := range []struct{ pipeline, requests int }{{1, 40_000}, {16, 480_000}, {64, 960_000}} {
		hits.rows = append(hits.rows, &row{
			name: fmt.Sprintf("LEASE.GET hit, -P %d", size.pipeline), data: data, requests: size.requests,
			load:     preEncoded(size.pipeline, stringKeys, "LEASE.GET key:"+number+" 1000", "*2\r\n$3\r\nhit\r\n"+value),
			baseline: preEncoded(size.pipeline, stringKeys, getCommand, value), allocatesNothing: size.pipeline == 64,
		})
	}
	return []*target{hits, {title: "Writes to other keys while 1,000 leases stand", rows: []*row{{
		name: "SET beside leases, -P 64", data: stringData(), requests: 960_000, load: piped(64, stringKeys, setCommand).run,
		burden: &dataset{each(1000, "LEASE.GET missing:"+number+" 3600000")}, allocatesNothing: true,
	}}}}
}

// preEncoded sends requests that were encoded beforehand, and compares each reply with want byte
// for byte. redis-benchmark is slower to parse a nested reply than a plain one, so the server
// would sleep more often under LEASE.GET, and waking it would count as the command's cost.
func preEncoded(pipeline, keyspace int, command, want string) load {
	return func(server *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
		batches, request := make([][]byte, requests/pipeline), words(command)
		for i := range len(batches) * pipeline {
			batches[i/pipeline] = harness.AppendCommand(batches[i/pipeline], request.with(rand.IntN(keyspace))...)
		}
		wanted := strings.Repeat(want, pipeline)
		replies := slices.Collect(slices.Chunk(make([]byte, defaultClients*len(wanted)), len(wanted)))
		return drive(defaultClients, pipeline, func(c *harness.Client, first, _ int) error {
			if err := c.Conn.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
				return err
			}
			if _, err := c.Conn.Write(batches[first/pipeline]); err != nil {
				return err
			}
			got := replies[first/pipeline%defaultClients]
			if _, err := io.ReadFull(c.Conn, got); err != nil || string(got) != wanted {
				return errors.Join(err, fmt.Errorf("unexpected replies %.200q", got))
			}
			return nil
		})(server, len(batches)*pipeline, begin, end)
	}
}

func purgeScenarios() []scenario {
	return []scenario{{
		name: "DELMATCH of a million keys among 10 million, pinned", pinned: true, prepare: loading(populate(10 * million)),
		run: func(server *contestant) (outcome, error) {
			began := time.Now()
			deleted, err := server.loader.Call("DELMATCH", "key:*7")
			if err == nil && deleted.Int != million {
				err = fmt.Errorf("it deleted %d keys", deleted.Int)
			}
			return outcome{text: fmt.Sprintf("done in %.2f s", time.Since(began).Seconds())}, err
		},
	}}
}
