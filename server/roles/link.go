package roles

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store/table"
)

const (
	ackPeriod  = time.Second
	retryPause = time.Second
	// ackBytesMax bounds the acknowledgements that wait for a primary which does not read.
	ackBytesMax = 16 << 10
	// setbackPauseMax spaces out full syncs that keep ending in data which this server cannot take.
	setbackPauseMax = time.Minute
	// setbackMemory is how long a link must last for earlier setbacks to be forgotten.
	setbackMemory = 10 * time.Minute
)

var (
	errStopped = errors.New("it was called off")
	errSilent  = errors.New("the primary has been silent for longer than repl-timeout")
)

// link is the stream from the primary, while it is applied.
type link struct {
	*executor.PrimaryLink
	opened, heard, acked time.Time
	received             int64 // when it was last heard
	ackDue               bool
	// logged is the offset up to which the log is synced, or -1.
	logged int64
	// appended is how far the log had gone then.
	appended int64
	// marks pair offsets with how far the log had gone then, oldest first.
	marks []mark
}

type mark struct{ offset, appended int64 }

// marksMax bounds marks under appendfsync no. The newest then stands for all that follow.
const marksMax = 64

func (n *Node) tick() {
	now, timeout := time.Now(), time.Duration(n.e.Config.Replication.Timeout)*time.Second
	switch l, a := n.link, n.attempt; {
	case l != nil:
		if l.Client.Is(client.Paced) {
			l.heard = now // It is not being read.
		}
		if l.ackDue = l.ackDue || now.Sub(l.acked) >= ackPeriod; now.Sub(l.heard) > timeout {
			n.e.Log.Warningf("MASTER timeout: no data nor PING received...")
			l.Client.Close()
		}
	case a != nil && a.ctx.Err() == nil && !a.whole.Load() && now.Sub(a.lastHeard()) > timeout:
		if n.transferring() {
			n.e.Log.Warningf("Timeout receiving bulk data from MASTER...")
		} else {
			n.e.Log.Warningf("Timeout connecting to the MASTER...")
		}
		a.cancel(errSilent)
	}
	if a := n.attempt; a != nil {
		n.e.Stats.ReplicationIn += a.uncounted.Swap(0)
		n.stats.spooledPeak = max(n.stats.spooledPeak, a.stream.Len())
	}
	n.connectIfDue()
}

func (n *Node) connectIfDue() {
	if !n.started || !n.following() || n.attempt != nil || time.Now().Before(n.retryAt) || n.e.Stopping() {
		return
	}
	n.e.Log.Noticef("Connecting to MASTER %s", n.primaryAddress())
	n.stats.attempts++
	n.stats.attemptsInAll++
	n.retryAt, n.attempt = time.Now().Add(retryPause), n.newAttempt()
	n.goroutines.Go(n.attempt.run)
}

func (n *Node) request() replication.Request {
	cfg := n.e.Config
	settings, port := &cfg.Replication, cfg.Port
	if cfg.TLS.Replication && cfg.TLSPort != 0 {
		port = cfg.TLSPort
	}
	request := replication.Request{
		User: settings.User, Password: settings.Password, Host: settings.AnnounceIP, Port: cmp.Or(settings.AnnouncePort, port),
		Failover: n.failover.state == handingOver,
	}
	if at, known := n.feeder.Position(); known {
		request.From = at
		n.e.Log.Noticef("Trying a partial resynchronization (request %s:%d).", at.ID, at.Offset+1)
	}
	return request
}

// openLink begins to apply the stream. The connection is not read until it is told to Listen.
func (n *Node) openLink(socket net.Conn, id string) (*link, error) {
	conn, err := n.e.Hub.Adopt(socket, table.LenMax)
	if err != nil {
		return nil, err
	}
	at, _ := n.feeder.Position()
	now := time.Now()
	l := &link{PrimaryLink: n.e.AdoptPrimary(conn, at.DB), opened: now, heard: now, ackDue: true, logged: -1}
	l.Failed, conn.Tee, n.link = n.commandFailed, n.feeder.Follow(l.PrimaryLink, id), l
	n.endDownTime()
	n.publishRole()
	return l, nil
}

func (n *Node) endTurn() {
	if l := n.link; l != nil {
		if received := l.Client.Conn.BytesIn(); received != l.received {
			n.e.Stats.ReplicationIn += received - l.received
			l.received, l.heard = received, time.Now()
		}
		if n.e.Config.AppendOnly {
			l.followLog(mark{n.Offset(), n.keeper.Appended()}, n.keeper.Synced())
		}
		if l.ackDue {
			n.acknowledge(l)
		}
	}
	if n.failover.state == catchingUp {
		n.advanceFailover()
	}
}

func (l *link) followLog(now mark, synced int64) {
	switch last := len(l.marks) - 1; {
	case last < 0 && now.offset == l.logged:
	case last >= 0 && l.marks[last].appended == now.appended, len(l.marks) == marksMax:
		l.marks[last] = now
	default:
		l.marks = append(l.marks, now)
	}
	done := 0
	for ; done < len(l.marks) && l.marks[done].appended <= synced; done++ {
		// WAITAOF depends on it. A PING alone is not worth a word.
		l.ackDue = l.ackDue || l.marks[done].appended != l.appended || l.logged < 0
		l.logged, l.appended = l.marks[done].offset, l.marks[done].appended
	}
	l.marks = l.marks[:copy(l.marks, l.marks[done:])]
}

// acknowledge comes after the log has taken the turn's changes.
func (n *Node) acknowledge(l *link) {
	words := []string{"REPLCONF", "ACK", strconv.FormatInt(n.Offset(), 10)}
	if n.e.Config.AppendOnly && l.logged >= 0 {
		words = append(words, "FACK", strconv.FormatInt(l.logged, 10))
	}
	if conn := l.Client.Conn; conn.OutputLen() < ackBytesMax {
		conn.Out.Raw(replication.AppendCommand(nil, words...))
		conn.WantFlush()
	}
	l.ackDue, l.acked = false, time.Now()
}

// commandFailed means that the data is no longer the primary's.
func (n *Node) commandFailed(err error) {
	cfg := n.e.Config
	n.stats.unexpectedErrors++
	n.e.Log.Warningf("== CRITICAL == This replica is sending an error to its master: %v", err)
	switch behavior := cfg.PropagationErrorBehavior; {
	case !cfg.Replication.ReadOnly, cfg.Named("propagation-error-behavior") && behavior == "ignore":
	case behavior != "ignore":
		n.e.Log.Warningf("Stopping, because propagation-error-behavior is %s.", behavior)
		n.ForgetHistory()
		_ = n.e.Shutdown(config.ShutdownNoSave | config.ShutdownForce) // Forced, it cannot fail.
	default:
		n.e.Log.Warningf("This replica now differs from its primary, so it asks for a full sync. " +
			"To pass over such commands as Redis does, set 'propagation-error-behavior ignore'.")
		if time.Since(n.link.opened) > setbackMemory {
			n.setbacks = 0
		}
		n.ForgetHistory()
		n.noteSetback()
	}
}

func (n *Node) noteSetback() {
	const doublingsMax = 10
	n.retryAt = time.Now().Add(min(retryPause<<min(n.setbacks, doublingsMax), setbackPauseMax))
	n.setbacks++
}

func (n *Node) noteClosed(c *client.Client) {
	if n.link != nil && n.link.Client == c {
		n.e.Log.Noticef("Connection with master lost.")
		n.disconnect()
		n.connectIfDue()
		n.retryAt = time.Time{} // A link that was brief is tried again at the next tick.
	}
}

// disconnect ends the link, or the attempt to make one. What was received and not applied is dropped.
func (n *Node) disconnect() {
	a := n.attempt
	if a == nil {
		return
	}
	a.cancel(errStopped)
	n.e.Stats.ReplicationIn += a.uncounted.Swap(0)
	if l := n.link; l != nil {
		n.feeder.Halt()
		l.Client.Conn.Tee = nil
		l.Client.Close()
		n.link, n.downSince, n.dataFrom = nil, time.Now(), l.heard
		n.stats.attempts = 0
	}
	n.attempt = nil
	n.publishRole()
	if a.load != nil {
		n.keeper.Resume() // The log may have been closed for the load, or switched on during it.
	}
}

// attemptFailed is told why the present attempt has ended before its link was open.
func (n *Node) attemptFailed(err error) {
	var refusal *replication.Refusal
	_, lasting := errors.AsType[*setback](err)
	refused := errors.As(err, &refusal) && refusal.Command == "PSYNC"
	n.e.Log.Warningf("Unable to sync with MASTER %s: %v", n.primaryAddress(), err)
	n.disconnect()
	switch {
	case refused && n.failover.state == handingOver:
		n.abortFailover("Failover target rejected psync request")
	case lasting:
		n.noteSetback()
	}
}

// setback is a failure that another try is unlikely to mend.
type setback struct{ error }

// unfit is for a snapshot that has arrived as it was sent, and cannot be loaded.
func unfit(cause error) error {
	return &setback{fmt.Errorf("its snapshot cannot be loaded: %w", cause)}
}
