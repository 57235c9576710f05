package executor

import (
	"sync/atomic"
	"time"
)

// pulse tells the executor that some milliseconds have passed, for the price of
// one load. Its goroutine sleeps for good while nobody acknowledges its beats.
type pulse struct {
	state   atomic.Int32
	restart chan struct{}
}

// The states. Each beat goes to the next.
const (
	pulseQuiet = iota // a beat is due within pulsePeriod
	pulseBeaten
	pulseParked
)

func (p *pulse) init() {
	p.restart = make(chan struct{}, 1)
	p.state.Store(pulseParked)
}

func (p *pulse) beaten() bool { return p.state.Load() != pulseQuiet }

func (p *pulse) acknowledge() {
	if p.state.Swap(pulseQuiet) == pulseParked {
		p.restart <- struct{}{}
	}
}

// start returns a function that ends the goroutine and waits for it.
func (p *pulse) start() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		p.run(stopping)
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func (p *pulse) run(stopping <-chan struct{}) {
	timer := time.NewTimer(pulsePeriod)
	for timer.Stop(); ; {
		select {
		case <-stopping:
			return
		case <-p.restart:
		case <-timer.C:
			if p.state.Add(1) == pulseParked {
				continue
			}
		}
		timer.Reset(pulsePeriod)
	}
}
