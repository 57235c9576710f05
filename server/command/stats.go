package command

import (
	"time"

	"github.com/kermes-db/kermes/server/diagnostics"
)

// Stats are a command's figures for INFO and LATENCY. The executor does not time every call.
type Stats struct {
	Calls int64
	// TrustedUntil is the value of Calls up to which calls need not be timed.
	TrustedUntil     int64
	Rejected, Failed int64

	// Usual is what a call that is not timed is taken to cost.
	Usual     time.Duration
	Time      time.Duration
	Histogram *diagnostics.Histogram // nil until a call is in it
	Slow      diagnostics.Tally      // the calls that reached the slow log

	charged int64 // the calls that are in Time
}

// ChargeUntimed brings Time up to date, and on request the Histogram.
func (s *Stats) ChargeUntimed(histogram bool) {
	if s.Calls > s.charged {
		s.charge(s.Usual, s.Calls-s.charged, histogram)
	}
}

// ChargeNext is ChargeUntimed, and adds a call that Calls is about to count.
func (s *Stats) ChargeNext(took time.Duration, histogram bool) {
	s.ChargeUntimed(histogram)
	s.charge(took, 1, histogram)
}

func (s *Stats) charge(each time.Duration, calls int64, histogram bool) {
	s.charged += calls
	s.Time += each * time.Duration(calls)
	if !histogram {
		return
	}
	if s.Histogram == nil {
		s.Histogram = &diagnostics.Histogram{}
	}
	s.Histogram.Add(each, calls)
}
