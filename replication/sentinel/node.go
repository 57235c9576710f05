package sentinel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// urgentInfoPeriod replaces the usual one while a node's state may soon decide something.
	urgentInfoPeriod Millis = 1000
	// A subscription is taken for dead after this many periods without even our own hello.
	helloPeriodsMax = 3
	// strayPeriods is how many periods of hellos may bring news that a replica is rightly a primary.
	strayPeriods = 4
)

// node is a primary or a replica.
type node struct {
	group   *group
	address Address
	probe
	hellos  link
	heardAt Millis // on that link; 0 until it is subscribed

	info, hello chore
	infoText    string
	infoAt      Millis
	report      report
	roleSince   Millis

	downSince     Millis
	rebootedAt    Millis // of a primary that has not served since
	strayingSince Millis // of a replica that does not follow the primary
	assignedAt    Millis // when it was last told its role
	killWasSent   bool
}

func (s *Sentinel) newNode(g *group, address Address, role string) *node {
	n := &node{group: g, address: address, probe: s.newProbe(), roleSince: s.now, report: report{role: role, priority: defaultPriority}}
	n.opened = func() {
		s.introduce(&n.link, g, g.login, "cmd")
		n.ping.hasten()
		s.askInfo(n)
	}
	n.closed = func(reason string) {
		s.startWaiting(&n.probe)
		n.strayingSince = 0
		s.emit(g, Debug, "-cmd-link-reconnection", s.describe(n)+" #"+reason)
	}
	n.hellos.opened = func() { s.subscribe(n) }
	n.hellos.closed = func(reason string) {
		n.heardAt = 0
		s.emit(g, Debug, "-pubsub-link-reconnection", s.describe(n)+" #"+reason)
	}
	n.hellos.pushed = func(r resp.Reply) {
		if n.heardAt = s.now; len(r.Elements) == 3 && r.Elements[0].Text == "message" {
			s.Hear(r.Elements[2].Text)
		}
	}
	return n
}

func (s *Sentinel) subscribe(n *node) {
	s.introduce(&n.hellos, n.group, n.group.login, "pubsub")
	s.send(&n.hellos, n.group, request{handle: func(r resp.Reply) {
		if n.heardAt = s.now; r.Kind == resp.KindError {
			s.hangUp(&n.hellos, "refused: "+r.Text)
		}
	}}, "SUBSCRIBE", HelloChannel)
}

func (s *Sentinel) closeNode(n *node) {
	s.hangUp(&n.link, "")
	s.hangUp(&n.hellos, "")
}

// describe is how an event names a node.
func (s *Sentinel) describe(n *node) string {
	address := s.announced(n.address)
	if n == n.group.primary {
		return "master " + n.group.name + " " + address.spaced()
	}
	return "slave " + address.String() + " " + address.spaced() + s.describeGroup(n.group)
}

func (s *Sentinel) describeGroup(g *group) string {
	return " @ " + g.name + " " + s.announced(g.primary.address).spaced()
}

func (s *Sentinel) hears(n *node) bool {
	return n.heardAt != 0 && s.since(n.heardAt) <= helloPeriodsMax*s.Timings.PublishPeriod
}

func (s *Sentinel) tendNode(n *node) {
	g := n.group
	s.tendProbe(&n.probe, g, n.address, g.downAfter)
	s.keepOpen(&n.hellos, n.address, s.Timings.PingPeriod, g.downAfter/2)
	if n.heardAt != 0 && !s.hears(n) && s.since(n.hellos.dialed) > s.Timings.MinLinkReconnectPeriod {
		s.hangUp(&n.hellos, "no hello messages")
	}
	if !n.open {
		return
	}
	period := s.Timings.InfoPeriod
	if n != g.primary && (g.primary.downSince != 0 || g.failover != nil || !n.report.linkUp || n.strayingSince != 0) {
		period = min(period, urgentInfoPeriod)
	}
	if s.due(&n.info, period) {
		s.askInfo(n)
	}
	s.greet(&n.link, g, &n.hello)
}

func (s *Sentinel) askInfo(n *node) {
	s.send(&n.link, n.group, request{chore: &n.info, handle: func(r resp.Reply) {
		if r.Kind == resp.KindBulk {
			s.onInfo(n, r.Text)
		}
	}}, "INFO")
}

func (s *Sentinel) onInfo(n *node, text string) {
	g, before := n.group, n.report
	n.infoText, n.infoAt, n.report = text, s.now, before.updated(text)
	if before.runID != "" && before.runID != n.report.runID {
		s.emitNode(n, Notice, "+reboot")
		if n == g.primary && g.rebootDownAfter > 0 {
			n.rebootedAt = s.now
			n.ping.hasten()
		}
	}
	if before.role != n.report.role {
		name := "-role-change"
		if n.roleSince = s.now; (n == g.primary) == (n.report.role == rolePrimary) {
			name = "+role-change"
		}
		s.emit(g, Verbose, name, s.describe(n)+" new reported role is "+n.report.role)
	}
	if before.role != n.report.role || before.upstream != n.report.upstream {
		n.strayingSince = 0
	}
	switch {
	case n == g.primary:
		s.discoverReplicas(g)
	case s.tiltSince != 0:
		n.strayingSince = 0
	case g.failover != nil:
		n.strayingSince = 0
		s.observeFailover(n)
	default:
		s.correctStray(n)
	}
}

func (s *Sentinel) discoverReplicas(g *group) {
	if g.primary.report.role != rolePrimary {
		return
	}
	for _, address := range g.primary.report.replicas {
		if s.usable(address.Host) && s.nodeAt(g, address) == nil && len(g.replicas) < replicasMax {
			s.emitNode(s.addReplica(g, address), Notice, "+slave")
		}
	}
}

func (s *Sentinel) addReplica(g *group, address Address) *node {
	n := s.newNode(g, address, roleReplica)
	g.replicas, s.unsaved = append(g.replicas, n), true
	return n
}

func (s *Sentinel) judgeNode(n *node) {
	g := n.group
	if n.lastPong >= n.rebootedAt || g.rebootDownAfter == 0 {
		n.rebootedAt = 0
	}
	down := s.silent(&n.probe, g.downAfter)
	if n == g.primary {
		// Two periods of INFO allow for a demotion that a hello is about to explain.
		demoted := n.report.role == roleReplica && s.since(n.roleSince) > g.downAfter+2*s.Timings.InfoPeriod
		down = down || demoted || n.rebootedAt != 0 && s.since(n.rebootedAt) > g.rebootDownAfter
	}
	if name := s.mark(&n.downSince, down, "sdown"); name != "" {
		n.killWasSent = false
		s.emitNode(n, Warning, name)
	}
	if down && n.open && !n.killWasSent && strings.HasPrefix(n.refusal, "BUSY") {
		n.killWasSent = true
		s.send(&n.link, g, request{}, "SCRIPT", "KILL")
	}
}

func (s *Sentinel) follows(n, primary *node) bool {
	upstream := n.report.upstream
	if upstream.Host != "" {
		s.usable(upstream.Host) // It may be another name of the primary.
	}
	return n.report.role == roleReplica && s.same(upstream, primary.address)
}

// correctStray repoints a replica that does not follow the primary. It may be
// this Sentinel that is behind, so the wait counts only while hellos get through.
func (s *Sentinel) correctStray(n *node) {
	g := n.group
	if s.follows(n, g.primary) || n.downSince != 0 || !s.hears(n) {
		n.strayingSince = 0
		return
	}
	n.strayingSince = cmp.Or(n.strayingSince, s.now)
	// A leader repoints replicas a few at a time, and has the failover's timeout for it.
	wait, event := g.failoverTimeout, "+fix-slave-config"
	if n.report.role == rolePrimary {
		wait, event = strayPeriods*s.Timings.PublishPeriod, "+convert-to-slave"
	}
	if s.since(n.strayingSince) > wait && s.sound(g.primary) {
		s.repoint(n, g.primary)
		s.emitNode(n, Notice, event)
	}
}

// sound reports whether a node is fit to be given replicas.
func (s *Sentinel) sound(n *node) bool {
	return n.open && n.downSince == 0 && n.report.role == rolePrimary && n.infoAt != 0 && s.since(n.infoAt) < 2*s.Timings.InfoPeriod
}

func (s *Sentinel) repoint(n, primary *node) {
	s.assignRole(n, s.announced(primary.address).words()...)
}

// assignRole also drops the node's clients, so that they ask a Sentinel where to go.
// The command is SLAVEOF because users' ACL rules and rename-command lines name that one.
func (s *Sentinel) assignRole(n *node, upstream ...string) {
	l, g := &n.link, n.group
	complain := func(r resp.Reply) {
		if r.Kind == resp.KindError {
			s.logf(Warning, "Reconfiguring %s: %s", n.address, r.Text)
		}
	}
	step := request{handle: complain}
	s.send(l, g, step, "MULTI")
	s.send(l, g, step, "SLAVEOF", upstream...)
	s.send(l, g, step, "CONFIG", "REWRITE")
	s.send(l, g, step, "CLIENT", "KILL", "TYPE", "normal")
	s.send(l, g, step, "CLIENT", "KILL", "TYPE", "pubsub")
	s.send(l, g, request{handle: func(r resp.Reply) {
		for _, result := range slices.Concat([]resp.Reply{r}, r.Elements) {
			complain(result)
		}
	}}, "EXEC")
	n.strayingSince, n.assignedAt = 0, s.now
	s.askInfo(n)
}
