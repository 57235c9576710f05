package sentinel

// A Sentinel's settings and its state are the "sentinel ..." lines of its file, in
// Redis's format. A directive here is the words of one line after that first.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DirectiveError is a directive that New cannot obey.
type DirectiveError struct {
	Index int
	Cause error
}

func (e *DirectiveError) Error() string { return e.Cause.Error() }

// New returns a Sentinel with the state that the directives give it, in any order. It is Unsaved.
func New(host Host, now Millis, directives [][]string) (*Sentinel, *DirectiveError) {
	s := &Sentinel{
		host: host, now: now, denyScripts: true, unsaved: true,
		byName: map[string]*group{}, names: map[string]*name{}, links: map[LinkID]*link{},
	}
	for _, row := range s.Timings.table() {
		*row.value = row.preset
	}
	// Addresses need resolve-hostnames, and the rest of a group needs its monitor line.
	const global, monitor, ofGroup = 0, 1, 2
	for pass, obey := range []func(string, []string) error{global: s.loadGlobal, monitor: s.loadMonitor, ofGroup: s.loadOfGroup} {
		for i, words := range directives {
			kind, name := ofGroup, strings.ToLower(words[0])
			if name == "monitor" {
				kind = monitor
			} else if len(words) < 3 || isGlobal(name) {
				kind = global
			}
			if kind != pass {
				continue
			}
			if err := obey(name, words[1:]); err != nil {
				return nil, &DirectiveError{i, err}
			}
		}
	}
	if s.id == "" {
		s.id = fmt.Sprintf("%016x%016x%08x", host.Random.Uint64(), host.Random.Uint64(), host.Random.Uint32())
	}
	for _, g := range s.groups {
		s.epoch = max(s.epoch, g.configEpoch, g.vote.epoch)
		s.emitMonitor(g)
	}
	return s, nil
}

func isGlobal(name string) bool {
	return slices.ContainsFunc(Settings{}.Fields(), func(f Field) bool { return f.Name == name })
}

func loadEpoch(into *int64, text string) error {
	epoch, ok := parseEpoch(text)
	if !ok {
		return badArgument{text, "an epoch"}
	}
	*into = max(*into, epoch)
	return nil
}

func (s *Sentinel) loadGlobal(name string, args []string) error {
	if len(args) != 1 {
		return errors.New("wrong number of arguments")
	}
	switch value := args[0]; name {
	case "myid":
		if s.id = value; len(value) != idBytes || !validID(value) {
			return errors.New("Malformed Sentinel id in myid option.")
		}
		return nil
	case "current-epoch":
		return loadEpoch(&s.epoch, value)
	case "deny-scripts-reconfig":
		return parseYesNo(&s.denyScripts, value)
	default:
		return s.settings.Set(name, value)
	}
}

// loadAddress accepts a name that does not resolve: its node may be the one that has failed.
func (s *Sentinel) loadAddress(host, port string) (Address, error) {
	address, ok := parseAddress(host, port)
	switch {
	case !validHost(host):
		return address, ErrBadHost
	case !ok:
		return address, errPort
	case isName(host) && !s.settings.ResolveHostnames:
		return address, fmt.Errorf("Can't resolve instance hostname. '%s' needs 'sentinel resolve-hostnames yes'.", host)
	}
	return address, nil
}

func (s *Sentinel) loadMonitor(_ string, args []string) error {
	if len(args) != 4 {
		return errors.New("it takes a name, a host, a port and a quorum")
	}
	var quorum int64
	if !parseBounded(&quorum, args[3], 1) {
		return errQuorum
	}
	address, err := s.loadAddress(args[1], args[2])
	if err = cmp.Or(err, s.checkGroup(args[0], address, quorum)); err == nil {
		s.addGroup(args[0], address, quorum)
	}
	return err
}

func (s *Sentinel) loadOfGroup(name string, args []string) error {
	g, values := s.byName[args[0]], args[1:]
	switch {
	case g == nil:
		return errors.New("No such master with specified name.")
	case name == "config-epoch" && len(values) == 1:
		return loadEpoch(&g.configEpoch, values[0])
	case name == "leader-epoch" && len(values) == 1:
		return loadEpoch(&g.vote.epoch, values[0])
	case (name == "known-replica" || name == "known-slave") && len(values) == 2:
		address, err := s.loadAddress(values[0], values[1])
		if err == nil && s.nodeAt(g, address) == nil && len(g.replicas) < replicasMax {
			s.addReplica(g, address)
		}
		return err
	case name == "known-sentinel" && len(values) == 2:
		return nil // Redis 2.8 wrote no id. The peer is found again by its hello.
	case name == "known-sentinel" && len(values) == 3:
		address, err := s.loadAddress(values[0], values[1])
		id := values[2]
		if !validID(id) {
			return badArgument{id, "a Sentinel's id"}
		}
		if err == nil && id != s.id && g.member(id) == nil {
			s.addMember(g, id, address)
		}
		return err
	}
	return s.setOption(&g.options, name, values)
}

// Directives returns all that must outlast a restart.
func (s *Sentinel) Directives() [][]string {
	directives := [][]string{{"myid", s.id}, {"current-epoch", itoa(s.epoch)}, {"deny-scripts-reconfig", yesNo(s.denyScripts)}}
	for _, f := range s.settings.Fields() {
		if f.Value != "" && (f.Name != "announce-port" || f.Value != "0") {
			directives = append(directives, []string{f.Name, f.Value})
		}
	}
	for _, g := range s.groups {
		directives = s.appendGroup(directives, g)
	}
	return directives
}

func (s *Sentinel) appendGroup(directives [][]string, g *group) [][]string {
	add := func(name string, values ...string) {
		if !slices.Contains(values, "") {
			directives = append(directives, append([]string{name, g.name}, values...))
		}
	}
	// A name is kept whenever the next start can resolve it, so that it can follow its host.
	saved := func(a Address) []string {
		if !s.settings.ResolveHostnames {
			a = s.numeric(a)
		}
		return a.words()
	}
	add("monitor", append(saved(g.serving().address), itoa(g.quorum))...)
	add("down-after-milliseconds", itoa(g.downAfter))
	add("failover-timeout", itoa(g.failoverTimeout))
	add("parallel-syncs", itoa(g.parallelSyncs))
	if g.rebootDownAfter != 0 {
		add("master-reboot-down-after-period", itoa(g.rebootDownAfter))
	}
	add("notification-script", g.notificationScript)
	add("client-reconfig-script", g.reconfigScript)
	add("auth-user", g.login.user)
	add("auth-pass", g.login.password)
	for _, rename := range g.renamed {
		add("rename-command", rename.Name, rename.Value)
	}
	add("config-epoch", itoa(g.configEpoch))
	add("leader-epoch", itoa(g.vote.epoch))
	for n := range g.nodes {
		if n != g.serving() {
			add("known-replica", saved(n.address)...)
		}
	}
	for _, m := range g.members {
		add("known-sentinel", append(saved(m.peer.address), m.peer.id)...)
	}
	return directives
}
