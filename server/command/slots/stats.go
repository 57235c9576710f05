package slots

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/routing"
)

// stats is CLUSTER SLOT-STATS, and the Watcher that it needs for time and traffic.
type stats struct {
	*executor.Executor
	uses *[slot.Count]use // nil until they are first wanted
	keys []command.KeyRef
}

type use struct {
	time              time.Duration
	bytesIn, bytesOut int64
}

type metric struct {
	name   string
	needs  config.SlotStats
	figure func(number int) int64
}

func newStats(e *executor.Executor) *stats {
	s := &stats{Executor: e}
	if !e.Config.ClusterEnabled {
		return s
	}
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, func() {
		on := e.Config.KeepsSlotStats(config.SlotStatsCPU | config.SlotStatsNet)
		if e.Watch(s, on); on && s.uses == nil {
			s.uses = &[slot.Count]use{}
		}
	})
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() {
		if s.uses != nil {
			clear(s.uses[:])
		}
	})
	e.Hooks.SlotsMoved = append(e.Hooks.SlotsMoved, func(moved []int) {
		for _, number := range moved {
			if s.uses != nil && e.Routes.Route(number).Share == routing.Foreign {
				s.uses[number] = use{}
			}
		}
	})
	return s
}

// CallStarting implements executor.Watcher.
func (*stats) CallStarting(*command.Call) {}

// CallEnded charges a call to the slot of its keys. A script counts as a whole, for the keys that it declares.
func (s *stats) CallEnded(call *command.Call, took time.Duration, replyBytes int) {
	if s.keys, _ = call.Spec.RoutedKeys(call.Args, s.keys[:0]); len(s.keys) == 0 || s.InScript() {
		return
	}
	u := &s.uses[slot.Of(call.Args[s.keys[0].Position])]
	if s.Config.KeepsSlotStats(config.SlotStatsCPU) {
		u.time += took
	}
	if s.Config.KeepsSlotStats(config.SlotStatsNet) && call.Wait == nil {
		u.bytesIn, u.bytesOut = u.bytesIn+call.RequestBytes(), u.bytesOut+int64(replyBytes)
	}
}

// memory is exact for a slot of a few small keys, and estimated from some of its keys otherwise.
func (s *stats) memory(number int) int64 {
	const keySamples, elementSamples = 16, 5
	db, bytes, seen := s.Store.DBs()[0], 0, 0
	for k := range db.SlotKeys(number, keySamples) {
		bytes += k.Size(elementSamples)
		if seen++; seen == keySamples {
			return int64(float64(bytes) / keySamples * float64(db.SlotLen(number)))
		}
	}
	return int64(bytes)
}

func (s *stats) metrics() []metric {
	return slices.DeleteFunc([]metric{
		{"key-count", 0, func(number int) int64 { return int64(s.Store.DBs()[0].SlotLen(number)) }},
		{"memory-bytes", config.SlotStatsMemory, s.memory},
		{"cpu-usec", config.SlotStatsCPU, func(number int) int64 { return s.uses[number].time.Microseconds() }},
		{"network-bytes-in", config.SlotStatsNet, func(number int) int64 { return s.uses[number].bytesIn }},
		{"network-bytes-out", config.SlotStatsNet, func(number int) int64 { return s.uses[number].bytesOut }},
	}, func(m metric) bool { return m.needs != 0 && !s.Config.KeepsSlotStats(m.needs) })
}

func (s *stats) reply(c *command.Call) (err error) {
	var chosen []int
	metrics := s.metrics()
	switch {
	case command.Is(c.Args[2], "slotsrange") && len(c.Args) == 5:
		chosen, err = s.chooseRange(c.Args[3], c.Args[4])
	case command.Is(c.Args[2], "orderby"):
		chosen, err = s.chooseTop(metrics, c.Args[3], c.Args[4:])
	default:
		err = c.SubcommandError()
	}
	if err != nil {
		return err
	}
	c.Reply.Array(len(chosen))
	for _, number := range chosen {
		c.Reply.Array(2)
		c.Reply.Int(int64(number))
		c.Reply.Map(len(metrics))
		for _, m := range metrics {
			c.Reply.BulkString(m.name)
			c.Reply.Int(m.figure(number))
		}
	}
	return nil
}

// own lists this shard's slots in a range.
func (s *stats) own(first, last int) (numbers []int) {
	for number := first; number <= last; number++ {
		if s.Routes.Route(number).Share != routing.Foreign {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (s *stats) chooseRange(firstArg, lastArg []byte) ([]int, error) {
	first, err := command.Slot(firstArg)
	if err != nil {
		return nil, err
	}
	last, err := command.Slot(lastArg)
	if err != nil {
		return nil, err
	}
	if first > last {
		return nil, fmt.Errorf("Start slot number %d is greater than end slot number %d", first, last)
	}
	return s.own(first, last), nil
}

func (s *stats) chooseTop(metrics []metric, name []byte, options [][]byte) ([]int, error) {
	at := slices.IndexFunc(metrics, func(m metric) bool { return command.Is(name, m.name) })
	if at < 0 {
		return nil, command.Error("ERR Unrecognized sort metric for ORDERBY.")
	}
	limit, direction, err := parseOrder(options)
	if err != nil {
		return nil, err
	}
	numbers, figures := s.own(0, slot.Count-1), make([]int64, slot.Count)
	for _, number := range numbers {
		figures[number] = direction * metrics[at].figure(number)
	}
	slices.SortFunc(numbers, func(a, b int) int { return cmp.Or(cmp.Compare(figures[a], figures[b]), a-b) })
	return numbers[:min(limit, len(numbers))], nil
}

// parseOrder returns a direction of 1 for ascending, and -1 for descending.
func parseOrder(args [][]byte) (limit int, direction int64, err error) {
	for ; len(args) > 0; args = args[1:] {
		var repeated bool
		switch {
		case command.Is(args[0], "limit") && len(args) > 1:
			args = args[1:]
			count, err := command.Int(args[0])
			if err != nil || count < 1 || count > slot.Count {
				return 0, 0, command.Error("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).")
			}
			repeated, limit = limit != 0, int(count)
		case command.Is(args[0], "asc"):
			repeated, direction = direction != 0, 1
		case command.Is(args[0], "desc"):
			repeated, direction = direction != 0, -1
		default:
			return 0, 0, command.ErrSyntax
		}
		if repeated {
			return 0, 0, command.Error("ERR Multiple filters of the same type are disallowed.")
		}
	}
	return cmp.Or(limit, slot.Count), cmp.Or(direction, -1), nil
}
