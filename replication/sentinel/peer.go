package sentinel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/resp"
)

// HelloChannel is where Sentinels announce themselves, on every node and to each other.
const HelloChannel = "__sentinel__:hello"

const (
	idBytes = 40
	// helloBytesMax holds the longest name of a group and of two hosts.
	helloBytesMax = 2048
	// membersMax is per group. Deployments have three to seven Sentinels.
	membersMax = 128
)

// peer is another Sentinel.
type peer struct {
	id      string
	address Address
	probe
	members []*member // never empty
}

// member is a peer's part in one group.
type member struct {
	peer       *peer
	group      *group
	hello, ask chore
	heardAt    Millis
	downSince  Millis
	agreedAt   Millis // when it last said that the primary is down
	vote       vote
}

func validID(id string) bool {
	return id != "" && len(id) <= idBytes && id != noCandidate &&
		!strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' })
}

// hello is a Sentinel's announcement of itself and of one group's primary.
type hello struct {
	from        Address
	id          string
	epoch       int64
	group       string
	primary     Address
	configEpoch int64
}

func (h hello) String() string {
	return fmt.Sprintf("%s,%d,%s,%d,%s,%s,%d,%d", h.from.Host, h.from.Port, h.id, h.epoch, h.group, h.primary.Host, h.primary.Port, h.configEpoch)
}

func parseEpoch(text string) (int64, bool) {
	epoch, err := strconv.ParseUint(text, 10, 63)
	return int64(epoch), err == nil
}

// parseHello reads from both ends, since a group's name may hold commas.
func parseHello(text string) (h hello, ok bool) {
	if len(text) > helloBytesMax {
		return h, false
	}
	fields := strings.Split(text, ",")
	if len(fields) < 8 {
		return h, false
	}
	tail := fields[len(fields)-3:]
	var valid [4]bool
	h.from, valid[0] = parseAddress(fields[0], fields[1])
	h.epoch, valid[1] = parseEpoch(fields[3])
	h.primary, valid[2] = parseAddress(tail[0], tail[1])
	h.configEpoch, valid[3] = parseEpoch(tail[2])
	h.id, h.group = fields[2], strings.Join(fields[4:len(fields)-3], ",")
	return h, validID(h.id) && !slices.Contains(valid[:], false)
}

// greet sends a hello on an open link, if one is due.
func (s *Sentinel) greet(l *link, g *group, c *chore) {
	if !s.due(c, s.Timings.PublishPeriod) {
		return
	}
	from := Address{cmp.Or(s.settings.AnnounceIP, l.localIP.String()), cmp.Or(s.settings.AnnouncePort, s.host.Port)}
	h := hello{from, s.id, s.epoch, g.name, s.announced(g.serving().address), g.configEpoch}
	s.send(l, g, request{chore: c}, "PUBLISH", HelloChannel, h.String())
}

// Hear takes a message from HelloChannel. One that is malformed is ignored.
func (s *Sentinel) Hear(text string) {
	h, ok := parseHello(text)
	g := s.byName[h.group]
	if !ok || g == nil || h.id == s.id || !s.usable(h.from.Host) {
		return
	}
	m := s.meet(g, h.id, h.from)
	if m == nil {
		return
	}
	m.heardAt = s.now
	s.raiseEpoch(g, max(h.epoch, h.configEpoch))
	if h.configEpoch <= g.configEpoch || !s.usable(h.primary.Host) {
		return
	}
	g.configEpoch, s.unsaved = h.configEpoch, true
	old, next := g.primary, s.nodeAt(g, h.primary)
	if next == old {
		g.failover = nil // Whatever this Sentinel had begun is overruled.
		return
	}
	if next == nil {
		next = s.newNode(g, h.primary, rolePrimary)
	}
	s.emit(g, Warning, "+config-update-from", s.describeMember(m))
	s.switchTo(g, next)
	s.reconfigureClients(g, "observer", old, next)
}

// meet returns the member that has announced itself, or nil if there is no room for it.
func (s *Sentinel) meet(g *group, id string, address Address) *member {
	m := g.member(id)
	if m != nil && s.same(m.peer.address, address) {
		return m
	}
	known := m != nil
	if !known {
		s.dropPredecessor(g, address)
		if m = s.addMember(g, id, address); m == nil {
			return nil
		}
	}
	if p := m.peer; !s.same(p.address, address) {
		s.emit(g, Notice, "+sentinel-address-switch", fmt.Sprintf("%s ip %s port %d for %s", s.describe(g.primary), address.Host, address.Port, id))
		p.address, s.unsaved = address, true
		s.redial(&p.link)
		if others := len(p.members) - 1; others > 0 {
			s.emit(g, Notice, "+sentinel-address-update", fmt.Sprintf("%s %d additional matching instances", s.describeMember(m), others))
		}
	}
	if !known {
		s.emit(g, Notice, "+sentinel", s.describeMember(m))
	}
	return m
}

// dropPredecessor makes way for a newcomer at a member's address. It takes one for one, and
// nothing else drops a member: that may only have moved, and fewer members make a lower majority.
func (s *Sentinel) dropPredecessor(g *group, address Address) {
	var stalest *member
	for _, m := range g.members {
		if s.same(m.peer.address, address) && (stalest == nil || m.heardAt < stalest.heardAt) {
			stalest = m
		}
	}
	if stalest != nil {
		s.emit(g, Notice, "+sentinel-invalid-addr", s.describeMember(stalest))
		s.dropMember(stalest)
	}
}

func (g *group) member(id string) *member {
	for _, m := range g.members {
		if m.peer.id == id {
			return m
		}
	}
	return nil
}

func (s *Sentinel) addMember(g *group, id string, address Address) *member {
	if len(g.members) >= membersMax {
		return nil
	}
	at := slices.IndexFunc(s.peers, func(p *peer) bool { return p.id == id })
	if at < 0 {
		at, s.peers = len(s.peers), append(s.peers, s.newPeer(id, address))
	}
	m := &member{peer: s.peers[at], group: g, heardAt: s.now}
	g.members, m.peer.members, s.unsaved = append(g.members, m), append(m.peer.members, m), true
	return m
}

func (s *Sentinel) dropMember(m *member) {
	p := m.peer
	m.group.members, p.members, s.unsaved = without(m.group.members, m), without(p.members, m), true
	if len(p.members) == 0 {
		s.hangUp(&p.link, "")
		s.peers = without(s.peers, p)
	}
}

func (s *Sentinel) newPeer(id string, address Address) *peer {
	p := &peer{id: id, address: address, probe: s.newProbe()}
	p.opened = func() {
		g, as := p.members[0].group, s.settings.login
		if as.password == "" {
			as = login{password: s.host.Password}
		}
		s.introduce(&p.link, g, as, "cmd")
		// The address may have passed to another Sentinel, or to this one, whose vote would then count twice.
		s.send(&p.link, g, request{handle: func(r resp.Reply) {
			if r.Kind == resp.KindBulk && r.Text != id {
				s.hangUp(&p.link, "another Sentinel has this address")
			}
		}}, "SENTINEL", "MYID")
		p.ping.hasten()
	}
	p.closed = func(reason string) {
		s.startWaiting(&p.probe)
		s.emit(p.members[0].group, Debug, "-cmd-link-reconnection", s.describeMember(p.members[0])+" #"+reason)
	}
	return p
}

func (s *Sentinel) describeMember(m *member) string {
	return "sentinel " + m.peer.id + " " + s.announced(m.peer.address).spaced() + s.describeGroup(m.group)
}

func (s *Sentinel) tendPeer(p *peer) {
	strictest := slices.MinFunc(p.members, func(a, b *member) int { return cmp.Compare(a.group.downAfter, b.group.downAfter) }).group
	s.tendProbe(&p.probe, strictest, p.address, strictest.downAfter)
}

func (s *Sentinel) tendMember(m *member) {
	if !m.peer.open {
		return
	}
	s.greet(&m.peer.link, m.group, &m.hello)
	if s.tiltSince == 0 && m.group.primary.downSince != 0 && s.due(&m.ask, s.Timings.AskPeriod) {
		s.ask(m)
	}
}
