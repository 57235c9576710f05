package executor

// Reading a clock twice costs half as much as a pipelined GET, and a cycle counter
// a quarter. So calls are timed in one of three ways.
//
// A timed call has the clock read before and after it. That is every call of a
// command that is neither Fast nor Brief, every call with many arguments, the
// calls of a window with few commands or very many bytes, and all calls while a
// threshold is below the default or a Watcher is there.
//
// A trusted call has no reading, and is charged what the latest timed call of its
// command took. A timed call that turns out brief earns its command trustedCalls
// of them.
//
// A caught call was trusted, but moved many bytes or was still running at a beat of
// the pulse. It is charged the time since the last reading. That is at most some
// microseconds too much, since only brief calls of the same window lie between. A
// call that reaches the default threshold spans a beat, so it is caught whatever
// made it slow, unless the system keeps the pulse's thread from running meanwhile.

import (
	"math"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
)

const (
	// A call is brief within all three of these.
	briefArgsMax  = 32
	briefReplyMax = 16 << 10 // bytes
	briefTimeMax  = 5 * time.Microsecond
	// bulkBytes of input in a window, or of memory taken or freed, are worth a reading.
	bulkBytes = 1 << 20
	// trustedCalls and the timed one make a prime, so samples fall on every place of a pipeline in turn.
	trustedCalls = 126
	// In a window of up to smallWindowMax commands the system calls cost far more than
	// timing smallWindowCalls calls, nested ones included.
	smallWindowMax   = 4
	smallWindowCalls = 8
	// pulsePeriod lets a beat be late by four fifths of trustedThresholdMin.
	pulsePeriod         = 2 * time.Millisecond
	trustedThresholdMin = 10 * time.Millisecond

	never time.Duration = math.MaxInt64
)

// Watcher is told of every call, nested ones too. A blocked command is called again for each attempt.
type Watcher interface {
	CallStarting(call *command.Call)
	CallEnded(call *command.Call, took time.Duration, replyBytes int)
}

type timing struct {
	// due is how many more calls of this window are timed whatever they are.
	due   int
	pulse pulse
	// readAt is Stats.Commands when the clock was read, if nothing but dispatch has happened since.
	readAt int64
	// usedAt is the arena's size when a call was last timed or caught.
	usedAt int64

	dueMin         int
	slowAt         time.Duration
	spikeAt        time.Duration
	keepHistograms bool
	watchers       []Watcher
}

// Watch adds or removes a Watcher, which slows every call.
func (e *Executor) Watch(w Watcher, on bool) {
	// A copy, since a loop over them may be running.
	watchers := slices.DeleteFunc(slices.Clone(e.timing.watchers), func(other Watcher) bool { return other == w })
	if on {
		watchers = append(watchers, w)
	}
	e.timing.watchers = watchers
	e.configureTiming()
}

func (e *Executor) configureTiming() {
	t, cfg := &e.timing, e.Config
	t.slowAt, t.spikeAt = never, never
	if micros := time.Duration(cfg.SlowlogLogSlowerThan); micros >= 0 && micros < never/time.Microsecond {
		t.slowAt = micros * time.Microsecond
	}
	if millis := time.Duration(cfg.LatencyMonitorThreshold); millis > 0 && millis < never/time.Millisecond {
		t.spikeAt = millis * time.Millisecond
	}
	if t.keepHistograms != cfg.LatencyTracking {
		e.ChargeTrustedCalls()
		t.keepHistograms = cfg.LatencyTracking
	}
	if t.dueMin = 0; min(t.slowAt, t.spikeAt) < trustedThresholdMin || len(t.watchers) > 0 {
		t.dueMin = math.MaxInt
	}
	t.due = t.dueMin
}

// ChargeTrustedCalls brings the commands' times and histograms up to date.
func (e *Executor) ChargeTrustedCalls() {
	for _, spec := range e.Commands.ByID() {
		spec.Stats.ChargeUntimed(e.timing.keepHistograms)
	}
}

func (t *timing) beginWindow(w *window, commands int64) {
	if t.due, t.readAt = t.dueMin, commands; w.bytes > bulkBytes {
		t.due = math.MaxInt
	} else if w.count <= smallWindowMax {
		t.due = max(t.due, smallWindowCalls)
	}
}

// interrupt says that time is about to pass which is no call's.
func (t *timing) interrupt() { t.readAt = -1 }

func (t *timing) trusts(spec *command.Spec) bool {
	return spec.Stats.Calls < spec.Stats.TrustedUntil && t.due <= 0 && !t.pulse.beaten()
}

func (e *Executor) memoryMoved() bool {
	return uint64(e.Store.Arena.Used()-e.timing.usedAt+bulkBytes) > 2*bulkBytes
}

// startTiming comes before a timed call, whose frame is not counted yet.
func (e *Executor) startTiming(f *frame) {
	t, call := &e.timing, &f.call
	if t.due--; t.due < 0 && call.Spec.Stats.TrustedUntil > 0 && t.pulse.beaten() {
		t.pulse.acknowledge()
		t.interrupt()
	}
	if e.frames.depth > 0 || t.readAt != e.Stats.Commands {
		e.readClock()
	}
	f.began = e.clock.now
	t.interrupt()
	for _, w := range t.watchers {
		e.frames.depth++
		w.CallStarting(call)
		e.frames.depth--
	}
}

// endTiming comes after a timed or caught call, before it is counted.
func (e *Executor) endTiming(f *frame, replyBytes int) {
	t, call, spec, stats := &e.timing, &f.call, f.call.Spec, &f.call.Spec.Stats
	if !f.timed {
		f.began = e.clock.now
	}
	took := e.readClock() - f.began
	t.usedAt = e.Store.Arena.Used()
	if call.Wait != nil {
		stats.Time += took
	} else {
		stats.ChargeNext(took, t.keepHistograms)
		brief := spec.Flags&(command.Fast|command.Brief) != 0 && took <= briefTimeMax && replyBytes <= briefReplyMax && len(call.Args) <= briefArgsMax
		if stats.TrustedUntil = 0; brief && f.timed {
			stats.Usual, stats.TrustedUntil = took, stats.Calls+1+trustedCalls
		}
		if e.frames.depth == 0 {
			t.readAt = e.Stats.Commands + 1
		}
	}
	if took >= min(t.slowAt, t.spikeAt) {
		e.noteSlowCall(call, took)
	}
	for _, w := range t.watchers {
		t.interrupt()
		e.frames.depth++
		w.CallEnded(call, took, replyBytes)
		e.frames.depth--
	}
}

func (e *Executor) noteSlowCall(call *command.Call, took time.Duration) {
	spec, cfg := call.Spec, e.Config
	e.timing.interrupt()
	if spec.Flags&command.Fast != 0 {
		e.NoteLatency(diagnostics.FastCommand, took)
	} else {
		e.NoteLatency(diagnostics.Command, took)
	}
	caller := e.frames.stack[0].client
	if took < e.timing.slowAt || spec.Flags&command.SkipSlowlog != 0 || call.Wait != nil || caller.Conn == nil || cfg.SlowlogMaxLen == 0 {
		return
	}
	spec.Stats.Slow.Add(took)
	e.Stats.SlowCalls.Add(took)
	e.SlowLog.Add(diagnostics.SlowCall{
		At: int64(e.clock.wall() / time.Second), Duration: took, Address: caller.Conn.RemoteAddr(), Name: caller.Name,
		Args: diagnostics.Abridge(spec.Redacted(call.Args), cfg.SlowlogEntryMaxArgc, cfg.SlowlogEntryMaxStringLen),
	}, cfg.SlowlogMaxLen)
}

// NoteLatency adds to what LATENCY reports, if the time reaches latency-monitor-threshold.
func (e *Executor) NoteLatency(event diagnostics.Event, took time.Duration) {
	if took >= e.timing.spikeAt {
		e.Spikes.Add(event, diagnostics.Spike{At: time.Now().Unix(), Millis: took.Milliseconds()})
	}
}
