package diagnostics

import (
	"fmt"
	"time"
)

// SlowCall is an entry of the slow log.
type SlowCall struct {
	ID            int64
	At            int64 // Unix seconds
	Duration      time.Duration
	Args          []string
	Address, Name string
}

// SlowLog keeps the latest slow calls. The zero value is empty.
type SlowLog struct {
	calls  []SlowCall // oldest first
	nextID int64
}

// Add numbers a call, and drops the oldest ones beyond lengthMax.
func (l *SlowLog) Add(call SlowCall, lengthMax int) {
	call.ID = l.nextID
	l.nextID++
	l.calls = append(l.calls, call)
	excess := max(len(l.calls)-lengthMax, 0)
	clear(l.calls[:excess])
	l.calls = l.calls[excess:]
}

// Calls returns the entries, oldest first.
func (l *SlowLog) Calls() []SlowCall { return l.calls }

// Reset drops the entries. Their numbers are not used again.
func (l *SlowLog) Reset() { l.calls = nil }

// Abridge copies at most countMax arguments and bytesMax bytes of each, and says what it left out.
func Abridge(args [][]byte, countMax, bytesMax int) []string {
	kept := make([]string, min(len(args), countMax))
	for i := range kept {
		switch arg := args[i]; {
		case i == len(kept)-1 && len(kept) < len(args):
			kept[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case len(arg) > bytesMax:
			kept[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:bytesMax], len(arg)-bytesMax)
		default:
			kept[i] = string(arg)
		}
	}
	return kept
}
