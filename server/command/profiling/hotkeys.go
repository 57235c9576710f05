package profiling

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/routing"
)

// hotKeys ranks keys by the time and the bytes of the commands that name them.
type hotKeys struct {
	*executor.Executor
	session *session // nil before the first START and after RESET
	keys    []command.KeyRef
}

type session struct {
	hotKeysOptions
	active          bool
	began, ended    reading
	byTime, byBytes *diagnostics.Ranking // in nanoseconds and bytes; nil unless asked for
	overhead        time.Duration
	// Of all calls with keys, of those in the chosen slots, and of the samples among those.
	all, inSlots, sampled cost
}

type cost struct {
	time  time.Duration
	bytes int64
}

func (c *cost) add(took time.Duration, bytes int64) { c.time, c.bytes = c.time+took, c.bytes+bytes }

// reading is the time, and the process's use of the CPU until then.
type reading struct {
	at           time.Time
	user, system time.Duration
}

func takeReading() reading {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return reading{time.Now(), time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())}
}

func hotKeysCommand(e *executor.Executor) *command.Spec {
	const flags, ownPolicy = command.Admin | command.NoScript, "request_policy:special"
	h := &hotKeys{Executor: e}
	e.Info.Add(info.Hotkeys, h.report)
	e.Hooks.Tick = append(e.Hooks.Tick, h.stopIfDue)
	return &command.Spec{
		Name: "hotkeys", Since: "8.6.0", Summary: "Find the keys that take the most time or traffic.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "start", Since: "8.6.0", Summary: "Begin to rank keys.",
			Syntax: "<METRICS count:int [CPU] [NET]> [COUNT k:int] [DURATION seconds:int] [SAMPLE ratio:int] [SLOTS count:int slot:int...]",
			Arity:  -2, Flags: flags, Tips: []string{ownPolicy}, Run: h.start,
		}, {
			Name: "stop", Since: "8.6.0", Summary: "Stop ranking, and keep the results.",
			Arity: 2, Flags: flags, Tips: []string{ownPolicy}, Run: h.stop,
		}, {
			Name: "get", Since: "8.6.0", Summary: "Reply with the results so far.",
			Arity: 2, Flags: flags, Tips: []string{command.TipRandomOutput, ownPolicy, command.TipSpecialReply}, Run: h.get,
		}, {
			Name: "reset", Since: "8.6.0", Summary: "Drop the results, once ranking has stopped.",
			Arity: 2, Flags: flags, Tips: []string{ownPolicy}, Run: h.reset,
		}, command.Help("8.6.1", 0)},
	}
}

func (h *hotKeys) active() bool { return h.session != nil && h.session.active }

func (h *hotKeys) start(c *command.Call) error {
	if h.active() {
		return command.Error("ERR hotkey tracking session already in progress")
	}
	s := &session{active: true, began: takeReading()}
	if err := s.parse(c.Args[2:], h.Routes); err != nil {
		return err
	}
	if s.cpu {
		s.byTime = diagnostics.NewRanking()
	}
	if s.net {
		s.byBytes = diagnostics.NewRanking()
	}
	h.session = s
	h.Watch(h, true)
	return c.ReplyOK()
}

func (h *hotKeys) end() {
	h.session.active, h.session.ended = false, takeReading()
	h.Watch(h, false)
}

func (h *hotKeys) stopIfDue() {
	if s := h.session; h.active() && s.seconds > 0 && time.Since(s.began.at) >= time.Duration(s.seconds)*time.Second {
		h.end()
	}
}

func (h *hotKeys) stop(c *command.Call) error {
	if !h.active() {
		return c.ReplyNull()
	}
	h.end()
	return c.ReplyOK()
}

func (h *hotKeys) reset(c *command.Call) error {
	if h.active() {
		return command.Error("ERR hotkey tracking session in progress, stop tracking first")
	}
	h.session = nil
	return c.ReplyOK()
}

// CallStarting implements executor.Watcher.
func (*hotKeys) CallStarting(*command.Call) {}

// CallEnded shares a call's cost among its keys. A script counts as a whole, for the keys that it declares.
func (h *hotKeys) CallEnded(call *command.Call, took time.Duration, replyBytes int) {
	if h.keys, _ = call.Spec.KeysOf(call.Args, h.keys[:0]); len(h.keys) == 0 || h.InScript() || call.Wait != nil {
		return
	}
	s, bytes, shares := h.session, call.RequestBytes()+int64(replyBytes), int64(len(h.keys))
	s.all.add(took, bytes)
	if s.slots != nil && !s.slots[slot.Of(call.Args[h.keys[0].Position])] {
		return
	}
	if s.inSlots.add(took, bytes); rand.Int64N(s.sampleRatio) != 0 {
		return
	}
	s.sampled.add(took, bytes)
	for _, key := range h.keys {
		if s.cpu {
			s.byTime.Add(call.Args[key.Position], int64(took)/shares)
		}
		if s.net {
			s.byBytes.Add(call.Args[key.Position], bytes/shares)
		}
	}
	s.overhead += h.Since(h.Began())
}

func (h *hotKeys) get(c *command.Call) error {
	s := h.session
	if s == nil {
		return c.ReplyNull()
	}
	var active int64
	if s.active {
		active, s.ended = 1, takeReading()
	}
	c.Reply.Array(1)
	length, count := c.Reply.Defer(), 0
	field := func(name string) {
		c.Reply.BulkString(name)
		count++
	}
	figure := func(name string, n int64) {
		field(name)
		c.Reply.Int(n)
	}
	figure("tracking-active", active)
	figure("sample-ratio", s.sampleRatio)
	field("selected-slots")
	h.replySlots(c)
	if s.slots != nil && s.sampleRatio > 1 {
		figure("sampled-commands-selected-slots-us", s.sampled.time.Microseconds())
	}
	if s.slots != nil {
		figure("all-commands-selected-slots-us", s.inSlots.time.Microseconds())
	}
	figure("all-commands-all-slots-us", s.all.time.Microseconds())
	if s.slots != nil && s.sampleRatio > 1 {
		figure("net-bytes-sampled-commands-selected-slots", s.sampled.bytes)
	}
	if s.slots != nil {
		figure("net-bytes-all-commands-selected-slots", s.inSlots.bytes)
	}
	figure("net-bytes-all-commands-all-slots", s.all.bytes)
	figure("collection-start-time-unix-ms", s.began.at.UnixMilli())
	figure("collection-duration-ms", s.ended.at.Sub(s.began.at).Milliseconds())
	if s.cpu {
		figure("total-cpu-time-user-ms", (s.ended.user - s.began.user).Milliseconds())
		figure("total-cpu-time-sys-ms", (s.ended.system - s.began.system).Milliseconds())
	}
	if s.net {
		figure("total-net-bytes", s.sampled.bytes)
	}
	if s.cpu {
		field("by-cpu-time-us")
		replyTop(c, s.byTime.Top(int(s.count)), int64(time.Microsecond))
	}
	if s.net {
		field("by-net-bytes")
		replyTop(c, s.byBytes.Top(int(s.count)), 1)
	}
	c.Reply.SetMap(length, count)
	return nil
}

// replySlots lists the slots that count as ranges, of which one of a single slot has one number.
func (h *hotKeys) replySlots(c *command.Call) {
	counts := func(number int) bool {
		if chosen := h.session.slots; chosen != nil {
			return chosen[number]
		}
		return h.Routes == nil || h.Routes.Route(number).Share != routing.Foreign
	}
	length, ranges := c.Reply.Defer(), 0
	for last := 0; last < slot.Count; last++ {
		if first := last; counts(first) {
			for last+1 < slot.Count && counts(last+1) {
				last++
			}
			c.Reply.Array(min(last-first+1, 2))
			if c.Reply.Int(int64(first)); last > first {
				c.Reply.Int(int64(last))
			}
			ranges++
		}
	}
	c.Reply.SetArray(length, ranges)
}

func replyTop(c *command.Call, top []diagnostics.Ranked, unit int64) {
	c.Reply.Array(2 * len(top))
	for _, ranked := range top {
		c.Reply.BulkString(ranked.Key)
		c.Reply.Int(ranked.Weight / unit)
	}
}

func (h *hotKeys) report(w *info.Writer) {
	if h.session != nil {
		w.Bool("hotkeys-tracking-active", h.session.active)
		w.Int("hotkeys-cmd-cpu-time", h.session.overhead.Milliseconds())
	}
}

type hotKeysOptions struct {
	cpu, net                    bool
	count, seconds, sampleRatio int64
	slots                       *[slot.Count]bool // nil for all
}

// upTo parses a number from 1 to high.
func upTo(arg []byte, high int64, refusal command.Error) (int64, error) {
	if n, err := command.Int(arg); err == nil && n >= 1 && n <= high {
		return n, nil
	}
	return 0, refusal
}

func (o *hotKeysOptions) parse(args [][]byte, routes *routing.Table) error {
	o.count, o.sampleRatio = 10, 1
	rest, err := o.parseMetrics(args)
	for ; err == nil && len(rest) > 0; rest = rest[2:] {
		if len(rest) == 1 {
			return command.ErrSyntax
		}
		var word command.Keyword
		switch string(word.Of(rest[0])) {
		case "count":
			o.count, err = upTo(rest[1], 64, "ERR COUNT must be between 1 and 64")
		case "duration":
			o.seconds, err = upTo(rest[1], 1_000_000, "ERR DURATION must be between 1 and 1000000")
		case "sample":
			o.sampleRatio, err = upTo(rest[1], math.MaxInt32, "ERR SAMPLE ratio must be positive")
		case "slots":
			var count int
			count, err = o.parseSlots(rest[1:], routes)
			rest = rest[count:]
		default:
			err = command.ErrSyntax
		}
	}
	return err
}

// parseSlots is given the count and what follows, and returns the count.
func (o *hotKeysOptions) parseSlots(args [][]byte, routes *routing.Table) (int, error) {
	if routes == nil {
		return 0, command.Error("ERR SLOTS parameter cannot be used in non-cluster mode")
	}
	if o.slots != nil {
		return 0, command.Error("ERR SLOTS parameter already specified")
	}
	count, err := upTo(args[0], slot.Count, "ERR SLOTS count must be between 1 and 16384")
	if err != nil {
		return 0, err
	}
	if int(count) >= len(args) {
		return 0, command.Error("ERR not enough slot numbers provided")
	}
	o.slots = &[slot.Count]bool{}
	for _, arg := range args[1 : 1+count] {
		switch number, err := command.Slot(arg); {
		case err != nil:
			return 0, err
		case routes.Route(number).Share == routing.Foreign:
			return 0, fmt.Errorf("slot %d not handled by this node", number)
		case o.slots[number]:
			return 0, command.Error("ERR duplicate slot number")
		default:
			o.slots[number] = true
		}
	}
	return int(count), nil
}

// parseMetrics passes over a name that it does not know, as Redis does.
func (o *hotKeysOptions) parseMetrics(args [][]byte) (rest [][]byte, err error) {
	if len(args) < 2 || !command.Is(args[0], "metrics") {
		return nil, command.Error("ERR METRICS parameter is required")
	}
	count, err := upTo(args[1], 2, "ERR METRICS count must be > 0 and <= 2")
	if rest = args[2:]; err != nil {
		return nil, err
	}
	if len(rest) < int(count) {
		return nil, command.Error("ERR METRICS count does not match number of metric types provided")
	}
	for _, name := range rest[:count] {
		cpu, net := command.Is(name, "cpu"), command.Is(name, "net")
		if cpu && o.cpu {
			return nil, command.Error("ERR METRICS CPU defined more than once!")
		}
		if net && o.net {
			return nil, command.Error("ERR METRICS NET defined more than once!")
		}
		o.cpu, o.net = o.cpu || cpu, o.net || net
	}
	if !o.cpu && !o.net {
		return nil, command.Error("ERR METRICS no valid metrics passed. Supported: CPU|NET")
	}
	return rest[count:], nil
}
