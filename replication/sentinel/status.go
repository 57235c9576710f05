package sentinel

import (
	"cmp"
	"fmt"
	"strings"
)

// ID is this Sentinel's name among its peers.
func (s *Sentinel) ID() string { return s.id }

// Tilt returns for how long it has been in TILT, if it is, and how often it has entered it.
func (s *Sentinel) Tilt() (duration Millis, tilted bool, count int) {
	return s.since(s.tiltSince), s.tiltSince != 0, s.tilts
}

// Groups lists the names of the groups.
func (s *Sentinel) Groups() (names []string) {
	for _, g := range s.groups {
		names = append(names, g.name)
	}
	return names
}

// Summaries are the groups' lines in INFO.
func (s *Sentinel) Summaries() (lines []string) {
	for _, g := range s.groups {
		status, address := "ok", s.announced(g.primary.address)
		if g.odownSince != 0 {
			status = "odown"
		} else if g.primary.downSince != 0 {
			status = "sdown"
		}
		lines = append(lines, fmt.Sprintf("name=%s,status=%s,address=%s:%d,slaves=%d,sentinels=%d",
			g.name, status, address.Host, address.Port, len(g.replicas), len(g.members)+1))
	}
	return lines
}

// AddressOf is where a group's clients should go.
func (s *Sentinel) AddressOf(name string) (Address, bool) {
	if g := s.byName[name]; g != nil {
		return s.announced(g.serving().address), true
	}
	return Address{}, false
}

// CachedInfo is a node's last reply to INFO. It is empty if there was none.
type CachedInfo struct {
	Age  Millis
	Text string
}

// InfoCache has a group's primary first.
func (s *Sentinel) InfoCache(name string) (cache []CachedInfo) {
	if g := s.byName[name]; g != nil {
		for n := range g.nodes {
			cache = append(cache, CachedInfo{s.age(n.infoAt), n.infoText})
		}
	}
	return cache
}

func (s *Sentinel) age(then Millis) Millis {
	if then == 0 {
		return 0
	}
	return s.since(then)
}

// Status describes a node or a peer, in Redis's fields and their order.
type Status []Field

func (st *Status) add(name, value string) { *st = append(*st, Field{name, value}) }

func (st *Status) addIfSet(name, value string) {
	if value != "" {
		st.add(name, value)
	}
}

// condition is a word of the field "flags".
type condition struct {
	name  string
	holds bool
}

func flags(conditions ...condition) string {
	var names []string
	for _, c := range conditions {
		if c.holds {
			names = append(names, c.name)
		}
	}
	return strings.Join(names, ",")
}

func (s *Sentinel) linkStatus(name string, address Address, runID, flags string, p *probe, users int) Status {
	address = s.announced(address)
	return Status{
		{"name", name}, {"ip", address.Host}, {"port", itoa(address.Port)}, {"runid", runID}, {"flags", flags},
		{"link-pending-commands", itoa(len(p.pending))}, {"link-refcount", itoa(users)},
	}
}

func (s *Sentinel) addHealth(st *Status, g *group, p *probe, downSince, odownSince Millis) {
	st.add("last-ping-sent", itoa(s.age(p.waitingSince)))
	st.add("last-ok-ping-reply", itoa(s.age(p.lastValid)))
	st.add("last-ping-reply", itoa(s.age(p.lastReply)))
	if downSince != 0 {
		st.add("s-down-time", itoa(s.age(downSince)))
	}
	if odownSince != 0 {
		st.add("o-down-time", itoa(s.age(odownSince)))
	}
	st.add("down-after-milliseconds", itoa(g.downAfter))
}

func (s *Sentinel) nodeStatus(n *node) Status {
	g, primary := n.group, n == n.group.primary
	name, odownSince, f := g.name, g.odownSince, cmp.Or(g.failover, &failover{})
	if !primary {
		name, odownSince = s.announced(n.address).String(), 0
	}
	failingOver := primary && g.failover != nil
	st := s.linkStatus(name, n.address, n.report.runID, flags(
		condition{"s_down", n.downSince != 0}, condition{"o_down", odownSince != 0},
		condition{"master", primary}, condition{"slave", !primary},
		condition{"disconnected", !n.open || n.heardAt == 0},
		condition{"failover_in_progress", failingOver}, condition{"promoted", n == f.chosen},
		condition{"reconf_sent", f.progress[n] == told}, condition{"reconf_inprog", f.progress[n] == syncing},
		condition{"reconf_done", f.progress[n] == following}, condition{"force_failover", failingOver && f.forced},
		condition{"script_kill_sent", n.killWasSent}, condition{"master_reboot", n.rebootedAt != 0},
	), &n.probe, 1)
	if failingOver {
		st.add("failover-state", f.phase.String())
	}
	s.addHealth(&st, g, &n.probe, n.downSince, odownSince)
	st.add("info-refresh", itoa(s.age(n.infoAt)))
	st.add("role-reported", n.report.role)
	st.add("role-reported-time", itoa(s.age(n.roleSince)))
	return st
}

// Primary describes a group.
func (s *Sentinel) Primary(name string) (Status, error) {
	g := s.byName[name]
	if g == nil {
		return nil, ErrNoSuchGroup
	}
	st := append(s.nodeStatus(g.primary), Status{
		{"config-epoch", itoa(g.configEpoch)}, {"num-slaves", itoa(len(g.replicas))}, {"num-other-sentinels", itoa(len(g.members))},
		{"quorum", itoa(g.quorum)}, {"failover-timeout", itoa(g.failoverTimeout)}, {"parallel-syncs", itoa(g.parallelSyncs)},
	}...)
	st.addIfSet("notification-script", g.notificationScript)
	st.addIfSet("client-reconfig-script", g.reconfigScript)
	return st, nil
}

// Replicas describes a group's replicas, but for those with replica-announced off.
func (s *Sentinel) Replicas(name string) (all []Status, err error) {
	g := s.byName[name]
	if g == nil {
		return nil, ErrNoSuchGroup
	}
	for _, n := range g.replicas {
		r, link := n.report, "err"
		if r.linkUp {
			link = "ok"
		}
		if !r.hidden {
			all = append(all, append(s.nodeStatus(n), Status{
				{"master-link-down-time", itoa(r.linkDownFor)}, {"master-link-status", link},
				{"master-host", cmp.Or(r.upstream.Host, "?")}, {"master-port", itoa(r.upstream.Port)},
				{"slave-priority", itoa(r.priority)}, {"slave-repl-offset", itoa(r.offset)}, {"replica-announced", "1"},
			}...))
		}
	}
	return all, nil
}

// Peers describes the other Sentinels of a group.
func (s *Sentinel) Peers(name string) (all []Status, err error) {
	g := s.byName[name]
	if g == nil {
		return nil, ErrNoSuchGroup
	}
	for _, m := range g.members {
		p := m.peer
		st := s.linkStatus(p.id, p.address, p.id, flags(
			condition{"s_down", m.downSince != 0}, condition{"sentinel", true},
			condition{"disconnected", !p.open}, condition{"master_down", m.agreedAt != 0},
		), &p.probe, len(p.members))
		s.addHealth(&st, g, &p.probe, m.downSince, 0)
		all = append(all, append(st, Status{
			{"last-hello-message", itoa(s.age(m.heardAt))},
			{"voted-leader", cmp.Or(m.vote.candidate, "?")}, {"voted-leader-epoch", itoa(m.vote.epoch)},
		}...))
	}
	return all, nil
}
