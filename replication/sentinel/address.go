package sentinel

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	portMax      = 65535
	hostBytesMax = 255 // as in DNS
	// namesMax bounds the lookups that peers and nodes can cause by mentioning names.
	namesMax = 16 << 10
	// A name is looked up again this often, or at the shorter period while its owner cannot be reached.
	nameRefreshPeriod Millis = 10_000
	nameRetryPeriod   Millis = 1000
	nameIdleMax       Millis = 60_000
)

// Address is where a node or a Sentinel listens. Host is an IP address or a name.
type Address struct {
	Host string
	Port int
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

func (a Address) words() []string { return []string{a.Host, strconv.Itoa(a.Port)} }

// spaced is the form in events.
func (a Address) spaced() string { return a.Host + " " + strconv.Itoa(a.Port) }

// parseAddress accepts only what is safe to repeat in a file, an event or a script's arguments.
func parseAddress(host, port string) (Address, bool) {
	number, err := strconv.ParseUint(port, 10, 16)
	return Address{host, int(number)}, err == nil && validHost(host)
}

func validHost(host string) bool {
	return host != "" && len(host) <= hostBytesMax && host[0] != '-' && !strings.ContainsFunc(host, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%", r)
	})
}

func isName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil
}

// name is what is known of a host name. It keeps its last address when a lookup
// fails, since in a container the name of a node often goes away with the node.
type name struct {
	ip             netip.Addr
	lookup         chore
	usedAt         Millis
	failureWasTold bool
}

// ipOf returns the zero Addr for a name that has no address yet.
func (s *Sentinel) ipOf(host string) netip.Addr {
	if n := s.names[host]; n != nil {
		return n.ip
	}
	ip, _ := netip.ParseAddr(host)
	return ip
}

// nameOf returns nil for an IP address, and for a name that there is no room for.
func (s *Sentinel) nameOf(host string) *name {
	n := s.names[host]
	if n == nil {
		if !isName(host) || len(s.names) >= namesMax {
			return nil
		}
		n = &name{}
		s.names[strings.Clone(host)] = n
	}
	n.usedAt = s.now
	return n
}

// lookUp is ipOf, and also has a name resolved unless that was done within the period.
func (s *Sentinel) lookUp(host string, period Millis) netip.Addr {
	if n := s.nameOf(host); n != nil && s.due(&n.lookup, period) {
		n.lookup = chore{busy: true}
		s.do(Resolve{host})
	}
	return s.ipOf(host)
}

// usable reports whether a host that someone has mentioned has an address. If
// not, it may have one when it is mentioned again.
func (s *Sentinel) usable(host string) bool {
	switch n := s.nameOf(host); {
	case n == nil:
	case s.settings.ResolveHostnames && n.ip.IsValid():
		s.lookUp(host, nameRefreshPeriod)
	case s.settings.ResolveHostnames:
		s.lookUp(host, nameRetryPeriod)
	case !n.ip.IsValid() && !n.failureWasTold:
		n.failureWasTold = true
		s.logf(Warning, "Failed to resolve hostname '%s': resolve-hostnames is off", host)
	}
	return s.ipOf(host).IsValid()
}

// Resolved answers Resolve, with no addresses for a failure.
func (s *Sentinel) Resolved(host string, ips []netip.Addr) {
	n := s.names[host]
	if n == nil {
		return
	}
	n.lookup = chore{last: s.now}
	if len(ips) == 0 && !n.failureWasTold {
		s.logf(Warning, "Failed to resolve hostname '%s'", host)
	}
	if n.failureWasTold = len(ips) == 0; len(ips) == 0 || slices.Contains(ips, n.ip) {
		return
	}
	// The lowest, so that all Sentinels choose alike. That puts IPv4 first.
	n.ip = slices.MinFunc(ips, netip.Addr.Compare)
	for _, g := range s.groups {
		s.dropAliases(g)
		if slices.ContainsFunc(g.primary.report.replicas, func(a Address) bool { return a.Host == host }) {
			s.discoverReplicas(g)
		}
	}
}

// dropAliases forgets replicas that have turned out to be another node under a
// second name. The primary would otherwise be told to replicate itself.
func (s *Sentinel) dropAliases(g *group) {
	for _, n := range slices.Clone(g.replicas) {
		if s.nodeAt(g, n.address) != n && (g.failover == nil || g.failover.chosen != n) {
			s.closeNode(n)
			g.replicas, s.unsaved = without(g.replicas, n), true
		}
	}
}

func (s *Sentinel) forgetUnusedNames() {
	for host, n := range s.names {
		if !n.lookup.busy && s.since(n.usedAt) > nameIdleMax {
			delete(s.names, host)
		}
	}
}

func (s *Sentinel) same(a, b Address) bool {
	if a.Port != b.Port {
		return false
	}
	if strings.EqualFold(a.Host, b.Host) {
		return true
	}
	ip := s.ipOf(a.Host)
	return ip.IsValid() && ip.Unmap() == s.ipOf(b.Host).Unmap()
}

// announced is an address as clients, peers and nodes are told it.
func (s *Sentinel) announced(a Address) Address {
	if s.settings.AnnounceHostnames {
		return a
	}
	return s.numeric(a)
}

func (s *Sentinel) numeric(a Address) Address {
	if n := s.names[a.Host]; n != nil && n.ip.IsValid() {
		a.Host = n.ip.String()
	}
	return a
}
