package sentinel

import (
	"net/netip"

	"github.com/kermes-db/kermes/encoding/resp"
)

// dialTimeMax ends an attempt before TCP's growing pauses delay the news that a host is back.
const dialTimeMax Millis = 5000

// chore is something that is done periodically, and never twice at once. That
// bounds what waits on a connection. The zero value is due.
type chore struct {
	last Millis
	busy bool
}

func (s *Sentinel) due(c *chore, period Millis) bool {
	return !c.busy && (c.last == 0 || s.since(c.last) >= period)
}

func (c *chore) hasten() { c.last = 0 }

// link is a connection that is made again whenever it breaks.
type link struct {
	id      LinkID // 0 while there is neither a connection nor an attempt
	open    bool
	dialed  Millis
	localIP netip.Addr
	pending []request

	opened func()
	closed func(reason string)
	// pushed gets what arrives unasked. Without it that is a fault.
	pushed func(resp.Reply)
}

// request is a command that waits for its reply.
type request struct {
	sent   Millis
	chore  *chore           // or nil
	handle func(resp.Reply) // or nil
}

// keepOpen dials, at most once a period, and drops a connection that has left a
// command unanswered for too long: a new one may get through where it does not.
func (s *Sentinel) keepOpen(l *link, to Address, period, patience Millis) {
	switch {
	case l.open:
		s.lookUp(to.Host, nameRefreshPeriod)
		if len(l.pending) > 0 && s.since(l.pending[0].sent) > patience && s.since(l.dialed) > s.Timings.MinLinkReconnectPeriod {
			s.hangUp(l, "no reply")
		}
	case l.id != 0:
		if s.since(l.dialed) > dialTimeMax {
			s.hangUp(l, "timed out while connecting")
		}
	default:
		// Port 0 is how older Sentinels mark a peer whose address another has taken.
		if ip := s.lookUp(to.Host, nameRetryPeriod); ip.IsValid() && to.Port != 0 && (l.dialed == 0 || s.since(l.dialed) >= period) {
			s.lastLink++
			l.id, l.dialed, s.links[s.lastLink] = s.lastLink, s.now, l
			s.do(Dial{l.id, netip.AddrPortFrom(ip, uint16(to.Port))})
		}
	}
}

// Connected says that a Dial has succeeded, and from which address.
func (s *Sentinel) Connected(id LinkID, localIP netip.Addr) {
	if l := s.links[id]; l != nil {
		l.open, l.localIP = true, localIP
		l.opened()
	}
}

// Closed says that a connection has ended, or could not be made.
func (s *Sentinel) Closed(id LinkID, reason string) {
	if l := s.links[id]; l != nil {
		s.hangUp(l, reason)
	}
}

// Received takes the next reply or message of a connection.
func (s *Sentinel) Received(id LinkID, reply resp.Reply) {
	switch l := s.links[id]; {
	case l == nil:
	case len(l.pending) > 0:
		r := l.pending[0]
		if l.pending = l.pending[1:]; r.chore != nil {
			r.chore.busy = false
		}
		if r.handle != nil {
			r.handle(reply)
		}
	case l.pushed != nil:
		l.pushed(reply)
	default:
		s.hangUp(l, "a reply that nothing asked for")
	}
}

// hangUp takes no reason if the link is no longer wanted.
func (s *Sentinel) hangUp(l *link, reason string) {
	if l.id == 0 {
		return
	}
	s.do(HangUp{l.id})
	delete(s.links, l.id)
	for _, r := range l.pending {
		if r.chore != nil {
			*r.chore = chore{}
		}
	}
	if l.id, l.open, l.pending = 0, false, nil; reason != "" {
		l.closed(reason)
	}
}

// redial replaces a connection without delay, for new credentials or a new address.
func (s *Sentinel) redial(l *link) {
	s.hangUp(l, "its settings have changed")
	l.dialed = 0
}

// send needs an open link. The group knows what the command is called there.
func (s *Sentinel) send(l *link, g *group, r request, command string, args ...string) {
	if r.sent = s.now; r.chore != nil {
		*r.chore = chore{last: s.now, busy: true}
	}
	l.pending = append(l.pending, r)
	s.do(Send{l.id, append([]string{g.commandName(command)}, args...)})
}

// introduce starts a connection. A refused login shows in the replies that follow.
func (s *Sentinel) introduce(l *link, g *group, as login, purpose string) {
	switch {
	case as.password == "":
	case as.user == "":
		s.send(l, g, request{}, "AUTH", as.password)
	default:
		s.send(l, g, request{}, "AUTH", as.user, as.password)
	}
	s.send(l, g, request{}, "CLIENT", "SETNAME", "sentinel-"+s.id[:8]+"-"+purpose)
}

// probe is the link for commands, with what PING has shown on it.
type probe struct {
	link
	ping chore
	// waitingSince is the first PING, or loss of the link, that no good reply has followed.
	waitingSince         Millis
	lastReply, lastValid Millis
	lastPong             Millis
	refusal              string // the error that the last PING got, if it counts as down
}

func (s *Sentinel) newProbe() probe {
	return probe{waitingSince: s.now, lastReply: s.now, lastValid: s.now}
}

func (s *Sentinel) startWaiting(p *probe) {
	if p.waitingSince == 0 {
		p.waitingSince = s.now
	}
}

func (s *Sentinel) silent(p *probe, limit Millis) bool {
	return p.waitingSince != 0 && s.since(p.waitingSince) > limit
}

// tendProbe keeps a link open and pings on it often enough to judge it by downAfter.
func (s *Sentinel) tendProbe(p *probe, g *group, to Address, downAfter Millis) {
	period := min(s.Timings.PingPeriod, downAfter)
	s.keepOpen(&p.link, to, period/2, downAfter/2)
	if p.open && s.due(&p.ping, period) {
		s.startWaiting(p)
		s.send(&p.link, g, request{chore: &p.ping, handle: func(r resp.Reply) { s.onPing(p, to, r) }}, "PING")
	}
}

func (s *Sentinel) onPing(p *probe, from Address, r resp.Reply) {
	p.lastReply = s.now
	pong := r.Kind == resp.KindStatus && r.Text == "PONG"
	if pong {
		p.lastPong = s.now
	}
	if pong || r.IsError("LOADING") || r.IsError("MASTERDOWN") {
		p.lastValid, p.waitingSince, p.refusal = s.now, 0, ""
		return
	}
	if r.Text != p.refusal {
		s.logf(Warning, "%s answers PING with: %s", from, r.Text)
	}
	if p.refusal = r.Text; r.IsError("NOAUTH") {
		s.hangUp(&p.link, r.Text) // The login may work on the next connection.
	}
}
