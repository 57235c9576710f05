package clustering

import (
	"cmp"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/routing"
)

// reroute brings the routes, and then the data, in line with the machine.
func (b *Bus) reroute(moved []int) {
	b.refreshEndpoints()
	if leader := b.node.Me().Leader(); leader != b.leader {
		b.leader = leader
		for number := range slot.Count {
			b.route(number)
		}
	}
	for _, number := range moved {
		b.route(number)
	}
	b.Routes.SetUp(b.up())
	b.alignData()
}

// up is false while the node could lose a role in which it has taken writes.
func (b *Bus) up() bool { return b.node.Up() && b.file.unkept == nil }

func (b *Bus) route(number int) {
	owner := b.node.Owner(number)
	route := routing.Route{
		Owner: b.endpoints[owner], MigratingTo: b.endpoints[b.node.MigratingTo(number)], Importing: b.node.ImportingFrom(number) != nil,
	}
	switch owner {
	case b.node.Me():
		route.Share = routing.Owned
	case b.leader:
		route.Share = routing.Replicated
	}
	b.Routes.Set(number, route)
}

// refreshEndpoints edits them in place, since routes point to them.
func (b *Bus) refreshEndpoints() {
	endpoints := make(map[*cluster.Member]*routing.Node, len(b.node.Members()))
	for _, m := range b.node.Members() {
		if endpoints[m] = b.endpoints[m]; endpoints[m] == nil {
			endpoints[m] = new(routing.Node)
		}
		*endpoints[m] = routing.Node{Endpoint: b.endpoint(m), Port: b.node.Port(m, false), TLSPort: b.node.Port(m, true)}
	}
	b.endpoints = endpoints
}

func (b *Bus) endpoint(m *cluster.Member) string {
	switch b.Config.Cluster.EndpointType {
	case config.EndpointIP:
		return m.Address.IP
	case config.EndpointHostName:
		return cmp.Or(m.Names.Host, "?")
	}
	return ""
}

// alignData changes the role and drops lost keys, once no load or script is in the way.
func (b *Bus) alignData() {
	if b.busy() {
		if !b.postponed {
			b.postponed = true
			b.Post(func() {
				b.postponed = false
				b.alignData()
			})
		}
		return
	}
	b.alignRole()
	for _, number := range b.lost {
		if route := b.Routes.Route(number); route.Share == routing.Foreign && !route.Importing && !b.Following() {
			b.DropSlot(number)
		}
	}
	b.lost = nil
	b.RoutesChanged()
}

func (b *Bus) alignRole() {
	me := b.node.Me()
	if me.Is(wire.Primary) && b.following != (wire.Address{}) {
		b.following = wire.Address{}
		b.roles.Lead()
	}
	b.reshard = b.reshard && me.Is(wire.Replica)
	if me.Primary == nil || me.Primary.Is(wire.NoAddress) {
		return
	}
	wanted := wire.Address{IP: me.Primary.Address.IP, Port: uint16(b.node.Port(me.Primary, b.Config.TLS.Replication))}
	if b.reshard {
		b.reshard = false
		b.roles.ForgetHistory()
	}
	if wanted != b.following {
		b.following = wanted
		b.roles.Follow(wanted.IP, int(wanted.Port))
	}
}

// alignPause comes after reroute, so that the writers who were held are sent to the new primary.
func (b *Bus) alignPause() {
	until := b.node.PausedUntil()
	if until == b.pausedUntil {
		return
	}
	if b.pausedUntil = until; until == 0 {
		b.Unpause(executor.ForFailover)
	} else {
		b.Pause(executor.ForFailover, executor.PauseWrites, b.Store.Now()+until-b.now())
	}
}
