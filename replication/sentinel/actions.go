package sentinel

import "net/netip"

// Action is one of the types in this file.
type Action interface{ isAction() }

// LinkID names one connection. It is never used again.
type LinkID int64

// Dial asks for a connection. The host answers with Connected or Closed.
type Dial struct {
	Link LinkID
	To   netip.AddrPort
}

// Send asks for a command to be sent. The host passes each reply to Received.
type Send struct {
	Link LinkID
	Args []string
}

// HangUp ends a connection or the attempt at one. Later news of it is ignored.
type HangUp struct{ Link LinkID }

// Resolve asks for a name's addresses. The host answers with Resolved.
type Resolve struct{ Name string }

// Event is to be logged, and published on the channel Name.
type Event struct {
	Level      Level
	Name, Text string
}

// Log is a line for the log alone.
type Log struct {
	Level Level
	Text  string
}

// RunScript asks for a user's program, which is the first of Args.
type RunScript struct{ Args []string }

// Crash asks the host to stop at once, because of Faults.
type Crash struct{}

func (Dial) isAction()      {}
func (Send) isAction()      {}
func (HangUp) isAction()    {}
func (Resolve) isAction()   {}
func (Event) isAction()     {}
func (Log) isAction()       {}
func (RunScript) isAction() {}
func (Crash) isAction()     {}

// Level says how much an Event or a Log matters.
type Level int

// The levels, numbered as the values of the loglevel setting are.
const (
	Debug Level = iota
	Verbose
	Notice
	Warning
)
