package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

// This file holds the loads that redis-benchmark cannot express.

// exchange makes requests first to first+count-1 on one connection, as one pipeline.
type exchange func(c *harness.Client, first, count int) error

func dialMany(server *contestant, count int) (clients []*harness.Client, closeAll func(), err error) {
	closeAll = func() {
		for _, c := range clients {
			c.Close()
		}
	}
	for range count {
		c, err := server.Dial()
		if err == nil {
			clients = append(clients, c)
			_, err = c.Call("PING") // So that accepting it is not measured.
		}
		if err != nil {
			closeAll()
			return nil, nil, err
		}
	}
	return clients, closeAll, nil
}

// inParallel runs work for each client. The function that it returns waits for all, or for the first error.
func inParallel(clients []*harness.Client, work func(i int, c *harness.Client) error) (wait func() error) {
	results := make(chan error, len(clients))
	for i, c := range clients {
		go func() { results <- work(i, c) }()
	}
	return func() error {
		for range clients {
			if err := <-results; err != nil {
				return err
			}
		}
		return nil
	}
}

// drive shares the requests among the clients. A request's latency is that of its pipeline.
func drive(clientCount, pipeline int, do exchange) load {
	return func(server *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
		clients, closeAll, err := dialMany(server, clientCount)
		if err != nil {
			return 0, 0, err
		}
		defer closeAll()
		latencies := make([]time.Duration, (requests+pipeline-1)/pipeline)
		begin()
		start := time.Now()
		err = inParallel(clients, func(i int, c *harness.Client) error {
			for batch := i; batch < len(latencies); batch += len(clients) {
				sent, first := time.Now(), batch*pipeline
				if err := do(c, first, min(pipeline, requests-first)); err != nil {
					return err
				}
				latencies[batch] = time.Since(sent)
			}
			return nil
		})()
		elapsed := time.Since(start)
		end()
		if err != nil {
			return 0, 0, err
		}
		slices.Sort(latencies)
		return float64(requests) / elapsed.Seconds(), latencies[len(latencies)*99/100], nil
	}
}

// sending makes each request of the given commands, with one number for all of them.
// The last one's reply must be want, unless that is "".
func sending(numberOf func(request int) int, want string, commands ...template) exchange {
	return func(c *harness.Client, first, count int) error {
		for request := first; request < first+count; request++ {
			n := numberOf(request)
			for _, command := range commands {
				c.Queue(command.with(n)...)
			}
		}
		for range count {
			if err := errors.Join(readChecked(c, len(commands)-1, ""), readChecked(c, 1, want)); err != nil {
				return err
			}
		}
		return nil
	}
}

func inOrder(request int) int { return request }

func readChecked(c *harness.Client, count int, want string) error {
	for range count {
		reply, err := c.Read()
		if err == nil {
			err = checkReply(reply, want)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readAndAcknowledge takes entries one by one from the group "workers" of a stream, and acknowledges each.
func readAndAcknowledge(stream string) exchange {
	return func(c *harness.Client, first, count int) error {
		consumer := "worker" + strconv.Itoa(first/count%defaultClients)
		for range count {
			c.Queue("XREADGROUP", "GROUP", "workers", consumer, "COUNT", "1", "STREAMS", stream, ">")
		}
		ids := make([]string, count)
		for i := range ids {
			reply, err := c.Read()
			if err == nil {
				err = checkReply(reply, "")
			}
			if err != nil {
				return err
			}
			ids[i] = reply.Items[0].Items[1].Items[0].Items[0].Text
		}
		for _, id := range ids {
			c.Queue("XACK", stream, "workers", id)
		}
		return readChecked(c, count, "1")
	}
}

// publishing ends when every subscriber has every message.
func publishing(subscriberCount, publisherCount, pipeline int) load {
	const channel = "news"
	publish := drive(publisherCount, pipeline, sending(inOrder, strconv.Itoa(subscriberCount), template{"PUBLISH", channel, value32}))
	messageBytes := len(harness.AppendCommand(nil, "message", channel, value32))
	return func(server *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
		if err := server.awaitInfo("pubsub_channels", 0); err != nil {
			return 0, 0, err
		}
		subscribers, closeAll, err := dialMany(server, subscriberCount)
		if err != nil {
			return 0, 0, err
		}
		defer closeAll()
		for _, c := range subscribers {
			if _, err := c.Call("SUBSCRIBE", channel); err != nil {
				return 0, 0, err
			}
		}
		delivered := inParallel(subscribers, func(_ int, c *harness.Client) error {
			_, err := io.CopyN(io.Discard, c.Conn, int64(requests*messageBytes))
			return err
		})
		var deliveryErr error
		perSecond, p99, err := publish(server, requests, begin, func() {
			deliveryErr = delivered()
			end()
		})
		return perSecond, p99, errors.Join(err, deliveryErr)
	}
}

// handingOff pushes one job at a time to a list that many clients wait on. Each waits again once it has a job.
func handingOff(waiterCount int) load {
	const queue = "jobs"
	return func(server *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
		if err := server.awaitInfo("blocked_clients", 0); err != nil {
			return 0, 0, err
		}
		if _, err := server.admin.Call("BLPOP", queue, "0.001"); err != nil {
			return 0, 0, err
		}
		waiters, closeAll, err := dialMany(server, waiterCount)
		if err != nil {
			return 0, 0, err
		}
		defer closeAll()
		taken := make(chan error, waiterCount)
		for _, c := range waiters {
			go func() {
				for err := error(nil); err == nil; taken <- err {
					c.Queue("BLPOP", queue, "0")
					err = readChecked(c, 1, "")
				}
			}()
		}
		if err := server.awaitInfo("blocked_clients", waiterCount); err != nil {
			return 0, 0, err
		}
		return drive(1, 1, func(c *harness.Client, _, _ int) error {
			if _, err := c.Call("RPUSH", queue, value32); err != nil {
				return err
			}
			return <-taken
		})(server, requests, begin, end)
	}
}

// awaitInfo waits until a field of INFO has a value. A server without the field has nothing to wait for.
func (c *contestant) awaitInfo(field string, want int) error {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		info, err := c.admin.Call("INFO")
		if got := info.InfoField(field); err != nil || got == "" || got == strconv.Itoa(want) {
			return err
		}
	}
	return fmt.Errorf("%s never became %d", field, want)
}
