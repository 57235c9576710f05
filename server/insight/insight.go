// Package insight estimates what is in a server and what is asked of it.
//
// Four things feed it, each bounded in memory:
//
//   - The history notes INFO's counters once a second.
//   - The traffic is a sample of the store's lookups, whose rate adapts to theirs.
//   - A survey draws keys at random, or visits them all if they are few.
//   - The sweep walks all keys, for the few big ones that a survey would miss.
//
// The executor only copies, in slices and within a share of its time. After each
// survey another goroutine sorts and adds up the copies, and hands back a Report
// that never changes again. Counting on each write would give exact figures, but
// slow every write and cost memory for every prefix.
package insight

import (
	"sync"
	"time"

	"github.com/kermes-db/kermes/server/executor"
)

const (
	// lingerTime is how long one request keeps the sampling on.
	lingerTime   = 15 * time.Minute
	surveyPeriod = 5 * time.Second

	// The work gets one part in busyShare of the time, or in idleShare after a tick
	// with under idleCommandsMax commands.
	busyShare       = 125
	idleShare       = 10
	idleCommandsMax = 100
	// creditMax is the time that may be saved up or owed: about one survey's.
	creditMax = 20 * time.Millisecond
	// sweepStepsPerSurveyStep gives both about the same time.
	sweepStepsPerSurveyStep = 4
)

// Observer gathers the figures while they are wanted. It belongs to the executor.
type Observer struct {
	*executor.Executor
	askedAt  time.Time
	history  *history  // nil while off
	work     *sampling // likewise
	analyses sync.WaitGroup
	rounds   int64 // the surveys that have been started
}

// sampling is all that looks at keys.
type sampling struct {
	traffic traffic
	survey  survey
	big     bigKeys
	analyst analyst

	report    *Report
	due       bool // a survey should start
	surveying bool
	analysing bool // another goroutine has the survey and the analyst
	analysed  chan *Report
	startedAt time.Time // of the last survey

	credit     time.Duration
	creditedAt time.Time
	commands   int64 // at that time
}

// New returns an Observer that follows the executor's settings.
func New(e *executor.Executor) *Observer {
	o := &Observer{Executor: e}
	e.AddJob(o)
	e.Hooks.Tick = append(e.Hooks.Tick, o.tick)
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, o.switchOnOrOff)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, o.restartCounting)
	e.Hooks.Stopped = append(e.Hooks.Stopped, o.analyses.Wait)
	return o
}

// Ask keeps the figures coming for a while, even without an HTTP port.
func (o *Observer) Ask() {
	o.askedAt = time.Now()
	o.switchOnOrOff()
}

// Sampling reports whether keys are being looked at.
func (o *Observer) Sampling() bool { return o.work != nil }

// Refresh asks for a new survey, and returns the Round that its Report will have.
func (o *Observer) Refresh() int64 {
	o.work.due = true
	return o.rounds + 1
}

// Report is the latest one, which any goroutine may read, or nil.
func (o *Observer) Report() *Report {
	if o.work == nil {
		return nil
	}
	return o.work.report
}

func (o *Observer) switchOnOrOff() {
	settings := &o.Config.Monitoring
	wanted := settings.HTTPPort != 0 || settings.Sampling == "yes" || !o.askedAt.IsZero() && time.Since(o.askedAt) < lingerTime
	if !wanted {
		o.history = nil
	} else if o.history == nil {
		o.history = &history{last: o.readCounters()}
	}
	if !wanted || settings.Sampling == "no" {
		o.work = nil
		o.Store.SetTap(nil, 0)
	} else if o.work == nil {
		now := time.Now()
		o.work = &sampling{due: true, analysed: make(chan *Report, 1), credit: creditMax, creditedAt: now}
		o.work.traffic.start(o.Executor, now)
	}
}

func (o *Observer) tick() {
	if o.history == nil {
		return
	}
	o.recordIfDue()
	if w := o.work; w != nil {
		now, share := time.Now(), time.Duration(busyShare)
		if o.Stats.Commands-w.commands < idleCommandsMax {
			share = idleShare
		}
		w.credit = min(w.credit+now.Sub(w.creditedAt)/share, creditMax)
		w.creditedAt, w.commands = now, o.Stats.Commands
		w.due = w.due || now.Sub(w.startedAt) >= surveyPeriod
		w.big.wakeIfDue(now)
	}
	o.switchOnOrOff()
}

// Pending implements executor.Job.
func (o *Observer) Pending() bool {
	w := o.work
	if w == nil {
		return false
	}
	if w.analysing {
		return len(w.analysed) > 0
	}
	// With the ticks paused no credit comes in, and a client may be waiting.
	return (w.surveying || w.due) && (w.credit > 0 || o.TicksPaused) || w.big.sweeping && w.credit > 0
}

// Run implements executor.Job.
func (o *Observer) Run(more func() bool) {
	w, began := o.work, time.Now()
	for goOn := true; goOn; goOn = o.Pending() && more() {
		o.step(w)
	}
	w.spend(time.Since(began))
}

func (w *sampling) spend(took time.Duration) { w.credit = max(w.credit-took, -creditMax) }

func (o *Observer) step(w *sampling) {
	switch {
	case w.analysing:
		w.report, w.analysing = <-w.analysed, false
		w.spend(w.report.cost)
	case w.surveying:
		// A client that keeps asking for surveys must not starve the sweep.
		for i := 0; i < sweepStepsPerSurveyStep && w.big.sweeping; i++ {
			w.big.sweep(o.Store)
		}
		if w.surveying = w.survey.step(); !w.surveying {
			o.analyse(w)
		}
	case w.due:
		o.rounds++
		w.due, w.surveying, w.startedAt = false, true, time.Now()
		w.survey.begin(o.Store, &w.big, o.Config.Monitoring.PrefixDepth)
	default:
		w.big.sweep(o.Store)
	}
}

func (o *Observer) analyse(w *sampling) {
	now := time.Now()
	report := &Report{Round: o.rounds, At: now, Sampled: w.survey.share(), Swept: w.big.share(o.Store), big: w.big.list()}
	lookups, stampedeKeys := w.traffic.take(now), o.Config.Monitoring.StampedeKeys
	w.analysing = true
	o.analyses.Go(func() {
		w.analyst.complete(report, &w.survey, lookups, stampedeKeys)
		report.cost = time.Since(now)
		w.analysed <- report
		o.Hub.Wake()
	})
}
