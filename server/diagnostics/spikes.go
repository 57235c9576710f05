package diagnostics

import "slices"

// Event is a kind of work that can keep clients waiting.
type Event string

// The events. The last three are not Redis's.
const (
	Command       Event = "command"
	FastCommand   Event = "fast-command"
	ExpireCycle   Event = "expire-cycle"
	EvictionCycle Event = "eviction-cycle"
	DefragCycle   Event = "active-defrag-cycle"
	AOFWrite      Event = "aof-write"
	AOFSyncAlways Event = "aof-fsync-always"
	BackgroundJob Event = "background-job"
	PeriodicWork  Event = "periodic-work"
	ExecutorWait  Event = "executor-wait"
)

// spikesMax is how many spikes an event keeps, as in Redis.
const spikesMax = 160

// Spike is the longest that an event took in one second.
type Spike struct {
	At     int64 // Unix seconds
	Millis int64
}

// History is an event's latest spikes, oldest first, and the worst it ever had.
type History struct {
	Spikes      []Spike
	WorstMillis int64
}

// Spikes has a History, never empty, for each event that has been slow.
type Spikes map[Event]History

// Add notes a spike.
func (s Spikes) Add(event Event, spike Spike) {
	h := s[event]
	if last := len(h.Spikes) - 1; last >= 0 && h.Spikes[last].At == spike.At {
		h.Spikes[last].Millis = max(h.Spikes[last].Millis, spike.Millis)
	} else {
		h.Spikes = append(slices.Delete(h.Spikes, 0, len(h.Spikes)/spikesMax), spike)
	}
	h.WorstMillis = max(h.WorstMillis, spike.Millis)
	s[event] = h
}
