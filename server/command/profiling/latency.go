package profiling

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/info"
)

func (h handlers) latency() *command.Spec {
	h.Info.Add(info.Latencystats, h.reportPercentiles)
	report := []string{command.TipRandomOutput, command.TipAllNodes, command.TipSpecialReply}
	return &command.Spec{
		Name: "latency", Since: "2.8.13", Summary: "Read about latency spikes and the commands' durations.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "latest", Since: "2.8.13", Summary: "Reply with each event's last spike and its worst.",
			Arity: 2, Flags: privileged, Tips: report, Run: h.latest,
		}, {
			Name: "history", Since: "2.8.13", Summary: "Reply with an event's spikes.", Syntax: "event",
			Arity: 3, Flags: privileged, Tips: report, Run: h.history,
		}, {
			Name: "graph", Since: "2.8.13", Summary: "Draw an event's spikes.", Syntax: "event",
			Arity: 3, Flags: privileged, Tips: report, Run: h.graph,
		}, {
			Name: "doctor", Since: "2.8.13", Summary: "Explain the spikes in words.",
			Arity: 2, Flags: privileged, Tips: report, Run: h.doctor,
		}, {
			Name: "reset", Since: "2.8.13", Summary: "Forget the spikes of some events, or of all.", Syntax: "[event...]",
			Arity: -2, Flags: privileged, Tips: []string{command.TipAllNodes, command.TipSum}, Run: h.resetSpikes,
		}, {
			Name: "histogram", Since: "7.0.0", Summary: "Count the calls of some commands, or of all, by duration.", Syntax: "[command...]",
			Arity: -2, Flags: privileged, Tips: report, Run: h.histogram,
		}, command.Help("2.8.13", 0)},
	}
}

func (h handlers) events() []diagnostics.Event { return slices.Sorted(maps.Keys(h.Spikes)) }

func (h handlers) latest(c *command.Call) error {
	c.Reply.Array(len(h.Spikes))
	for _, event := range h.events() {
		history := h.Spikes[event]
		last := history.Spikes[len(history.Spikes)-1]
		c.Reply.Array(4)
		c.Reply.BulkString(string(event))
		c.Reply.Int(last.At)
		c.Reply.Int(last.Millis)
		c.Reply.Int(history.WorstMillis)
	}
	return nil
}

func (h handlers) history(c *command.Call) error {
	spikes := h.Spikes[diagnostics.Event(c.Args[2])].Spikes
	c.Reply.Array(len(spikes))
	for _, spike := range spikes {
		c.Reply.Array(2)
		c.Reply.Int(spike.At)
		c.Reply.Int(spike.Millis)
	}
	return nil
}

func (h handlers) resetSpikes(c *command.Call) error {
	before := len(h.Spikes)
	if len(c.Args) == 2 {
		clear(h.Spikes)
	}
	for _, event := range c.Args[2:] {
		delete(h.Spikes, diagnostics.Event(event))
	}
	return c.ReplyInt(before - len(h.Spikes))
}

func (h handlers) histogram(c *command.Call) error {
	h.ChargeTrustedCalls()
	named := map[*command.Spec]bool{}
	for _, name := range c.Args[2:] {
		if spec := h.Commands.FindFull(name); spec != nil {
			named[spec] = true
		}
	}
	length, count := c.Reply.Defer(), 0
	for spec := range h.Commands.WithSubcommands {
		if spec.Stats.Histogram != nil && (len(c.Args) == 2 || named[spec] || named[spec.Parent]) {
			replyHistogram(c, spec)
			count++
		}
	}
	c.Reply.SetMap(length, count)
	return nil
}

func replyHistogram(c *command.Call, spec *command.Spec) {
	c.Reply.BulkString(spec.FullName)
	c.Reply.Map(2)
	c.Reply.BulkString("calls")
	c.Reply.Int(spec.Stats.Histogram.Total())
	c.Reply.BulkString("histogram_usec")
	length, count := c.Reply.Defer(), 0
	for bound, below := range spec.Stats.Histogram.Doublings {
		c.Reply.Int(bound.Microseconds())
		c.Reply.Int(below)
		count++
	}
	c.Reply.SetMap(length, count)
}

func (h handlers) reportPercentiles(w *info.Writer) {
	h.ChargeTrustedCalls()
	for spec := range h.Commands.WithSubcommands {
		if spec.Stats.Histogram == nil || !h.Config.LatencyTracking {
			continue
		}
		var figures []string
		for _, text := range h.Config.LatencyPercentiles {
			percent, _ := strconv.ParseFloat(text, 64) // The setting has checked it.
			figures = append(figures, fmt.Sprintf("p%s=%.3f", text, float64(spec.Stats.Histogram.Percentile(percent))/1000))
		}
		w.Text("latency_percentiles_usec_"+spec.FullName, strings.Join(figures, ","))
	}
}
