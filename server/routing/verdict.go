package routing

import (
	"strconv"

	"github.com/kermes-db/kermes/server/command"
)

// Outcome is what becomes of a request.
type Outcome uint8

// The outcomes.
const (
	Served Outcome = iota
	Moved
	Ask
	TryAgain
	CrossSlot
	Unassigned
	Down
	DownForWrites
)

// Verdict is an Outcome with its details.
type Verdict struct {
	Outcome Outcome
	Slot    int   // or NoSlot
	To      *Node // for Moved and Ask
}

// Refusal is the reply to a request that is routed elsewhere or nowhere. Unlike
// other errors it is what an EXEC gets too, so that a client can follow it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Unwrap makes it go to the client as it is.
func (r Refusal) Unwrap() error { return command.Error(r) }

// Err is the Refusal for a client, or nil. One on TLS is sent to a TLS port.
func (v Verdict) Err(secure bool) error {
	switch v.Outcome {
	case Served:
		return nil
	case Moved:
		return v.redirection("MOVED ", secure)
	case Ask:
		return v.redirection("ASK ", secure)
	case TryAgain:
		return Refusal("TRYAGAIN Multiple keys request during rehashing of slot")
	case CrossSlot:
		return Refusal("CROSSSLOT Keys in request don't hash to the same slot")
	case Unassigned:
		return Refusal("CLUSTERDOWN Hash slot not served")
	case DownForWrites:
		return Refusal("CLUSTERDOWN The cluster is down and only accepts read commands")
	default:
		return Refusal("CLUSTERDOWN The cluster is down")
	}
}

func (v Verdict) redirection(code string, secure bool) error {
	port := v.To.Port
	if secure {
		port = v.To.TLSPort
	}
	// An IPv6 address goes without brackets, as clients expect.
	return Refusal(code + strconv.Itoa(v.Slot) + " " + v.To.Endpoint + ":" + strconv.Itoa(port))
}

// ErrInScript is Err for a command of a script, which cannot be redirected.
func (v Verdict) ErrInScript(spec *command.Spec) error {
	switch v.Outcome {
	case Served:
		return nil
	case TryAgain:
		return command.Error("ERR Unable to execute command '" + spec.FullName +
			"' in script because undeclared keys were accessed during rehashing of the slot")
	case CrossSlot:
		return command.Error("ERR Command '" + spec.FullName + "' in script attempted to access keys that don't hash to the same slot")
	case Unassigned:
		return command.Error("ERR Script attempted to access a slot not served")
	case Down:
		return command.Error("ERR Script attempted to execute a command while the cluster is down")
	case DownForWrites:
		return command.Error("ERR Script attempted to execute a write command while the cluster is down and readonly")
	default:
		return command.Error("ERR Script attempted to access a non local key in a cluster node")
	}
}
