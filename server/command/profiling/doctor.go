package profiling

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
)

// extremes are in milliseconds.
func extremes(spikes []diagnostics.Spike) (low, high int64) {
	low = math.MaxInt64
	for _, spike := range spikes {
		low, high = min(low, spike.Millis), max(high, spike.Millis)
	}
	return low, high
}

// graph draws a bar for each spike, oldest first.
func (h handlers) graph(c *command.Call) error {
	const lineWidth, barWidth = 80, 60
	name := c.Args[2]
	history, known := h.Spikes[diagnostics.Event(name)]
	if !known {
		return command.Error("ERR No samples available for event '" + command.Excerpt(name, len(name)) + "'")
	}
	low, high := extremes(history.Spikes)
	text := fmt.Appendf(nil, "%s - high %d ms, low %d ms (all time high %d ms)\n%s\n",
		name, high, low, history.WorstMillis, bytes.Repeat([]byte("-"), lineWidth))
	for _, spike := range history.Spikes {
		age, bar := time.Duration(c.Now()/1000-spike.At)*time.Second, bytes.Repeat([]byte("#"), int(max(spike.Millis*barWidth/high, 1)))
		text = fmt.Appendf(text, "%9v ago %s %d\n", age, bar, spike.Millis)
	}
	c.Reply.Verbatim("txt", text)
	return nil
}

func (h handlers) doctor(c *command.Call) error {
	var text []byte
	for _, event := range h.events() {
		history, sum := h.Spikes[event], int64(0)
		for _, spike := range history.Spikes {
			sum += spike.Millis
		}
		text = fmt.Appendf(text, " * %s: %d spikes of %d ms on average, the worst ever %d ms. %s\n",
			event, len(history.Spikes), sum/int64(len(history.Spikes)), history.WorstMillis, adviceOn(event))
	}
	switch threshold := h.Config.LatencyMonitorThreshold; {
	case threshold == 0:
		text = append(text, "Latency monitoring is disabled. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n"...)
	case text == nil:
		text = fmt.Appendf(text, "Nothing has taken %d ms or more.\n", threshold)
	}
	c.Reply.Verbatim("txt", text)
	return nil
}

func adviceOn(event diagnostics.Event) string {
	const starved = "check that the server has a core to itself and is not swapped out."
	switch event {
	case diagnostics.Command:
		return "SLOWLOG GET shows the commands. Prefer SCAN and ranges to reading a whole keyspace or collection."
	case diagnostics.FastCommand:
		return "These commands do little work. If SLOWLOG GET shows no large values, " + starved
	case diagnostics.ExpireCycle:
		return "Expiry works in short slices. Unless many clients subscribe to its events, " + starved
	case diagnostics.EvictionCycle:
		return "A lower maxmemory-eviction-tenacity leaves more of the eviction to the background."
	case diagnostics.AOFWrite:
		return "The disk is slow to take the log. Give the log a disk that nothing else writes to."
	case diagnostics.AOFSyncAlways:
		return "Each reply waits for the disk. appendfsync everysec does not, and risks about a second of writes."
	case diagnostics.ExecutorWait:
		return "Requests waited for other work. If no other event explains it, look for very long pipelines, and " + starved
	}
	return "This work is done in short slices, so " + starved
}
