package clustering

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

func (b *Bus) startReporting() {
	linkBytes := func() int { return int(b.linkBytes.Load()) }
	b.Hooks.CountedBytes = append(b.Hooks.CountedBytes, executor.Gauge{Name: "cluster.links", Bytes: linkBytes})
	b.Info.Add(info.Clients, func(w *info.Writer) { w.Count("cluster_connections", len(b.conns)) })
	b.Info.Add(info.Memory, func(w *info.Writer) { w.Count("mem_cluster_links", linkBytes()) })
	b.Info.Add(info.Cluster, func(w *info.Writer) { w.Bool("cluster_enabled", b.Config.ClusterEnabled) })
}

func replyID(c *command.Call, id wire.ID) error {
	c.Reply.Bulk(id[:])
	return nil
}

// overTLS says which of their ports the caller is told of.
func (b *Bus) overTLS() bool {
	if c := b.Connection(); c != nil && c.Conn != nil {
		return c.Conn.IsTLS()
	}
	return b.Config.TLS.Cluster
}

func (b *Bus) info(c *command.Call) error {
	state, census := "fail", b.node.Census()
	if b.up() {
		state = "ok"
	}
	text := fmt.Appendf(nil, "cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\n"+
		"cluster_slots_pfail:%d\r\ncluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\n"+
		"cluster_current_epoch:%d\r\ncluster_my_epoch:%d\r\n",
		state, census.Slots, census.Slots-census.SuspectedSlots-census.FailedSlots, census.SuspectedSlots, census.FailedSlots,
		len(b.node.Members()), census.Voters, b.node.CurrentEpoch(), b.node.Me().Leader().Claim.Epoch)
	text = appendCounts(text, "sent", b.node.Stats.Sent[:])
	text = appendCounts(text, "received", b.node.Stats.Received[:])
	c.Reply.Verbatim("txt", fmt.Appendf(text, "total_cluster_links_buffer_limit_exceeded:%d\r\n", b.overflows))
	return nil
}

func appendCounts(text []byte, direction string, byType []int64) []byte {
	var total int64
	for kind, count := range byType {
		if total += count; count > 0 {
			text = fmt.Appendf(text, "cluster_stats_messages_%s_%s:%d\r\n", wire.Type(kind), direction, count)
		}
	}
	return fmt.Appendf(text, "cluster_stats_messages_%s:%d\r\n", direction, total)
}

func (b *Bus) nodes(c *command.Call) error {
	var text []byte
	for _, m := range b.node.Members() {
		text = append(b.node.Describe(text, m, b.overTLS()), '\n')
	}
	c.Reply.Verbatim("txt", text)
	return nil
}

func (b *Bus) replicas(c *command.Call) error {
	primary, err := b.member(c.Args[2], unknownNode)
	if err != nil {
		return err
	}
	if primary.Is(wire.Replica) {
		return errors.New("The specified node is not a master")
	}
	c.Reply.Array(len(primary.Replicas))
	for _, m := range primary.Replicas {
		c.Reply.Bulk(b.node.Describe(nil, m, b.overTLS()))
	}
	return nil
}

func (b *Bus) countAccusations(c *command.Call) error {
	m, err := b.member(c.Args[2], unknownNode)
	if err != nil {
		return err
	}
	return c.ReplyInt(b.node.Accusations(m))
}

// fields is a map in a reply, of strings and numbers.
type fields []field

type field struct {
	name, text string
	number     int64
	isNumber   bool
}

func (f *fields) text(name, text string) { *f = append(*f, field{name: name, text: text}) }

func (f *fields) number(name string, number int64) {
	*f = append(*f, field{name: name, number: number, isNumber: true})
}

func (f fields) write(w *resp.Writer) {
	w.Map(len(f))
	for _, one := range f {
		if w.BulkString(one.name); one.isNumber {
			w.Int(one.number)
		} else {
			w.BulkString(one.text)
		}
	}
}

func health(m *cluster.Member) string {
	switch {
	case m.Is(wire.Failed):
		return "fail"
	case m.Is(wire.Replica) && m.Offset == 0:
		return "loading"
	}
	return online
}

const online = "online"

func (b *Bus) slots(c *command.Call) error {
	type run struct {
		first, last int
		nodes       []*cluster.Member
	}
	var runs []run
	for _, m := range b.node.Members() {
		ready := slices.DeleteFunc(slices.Clone(m.Replicas), func(replica *cluster.Member) bool { return health(replica) != online })
		nodes := slices.Insert(ready, 0, m)
		for first, last := range m.Claim.Slots.Ranges {
			runs = append(runs, run{first, last, nodes})
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return a.first - b.first })
	c.Reply.Array(len(runs))
	for _, r := range runs {
		c.Reply.Array(2 + len(r.nodes))
		c.Reply.Int(int64(r.first))
		c.Reply.Int(int64(r.last))
		for _, m := range r.nodes {
			b.writeServer(c.Reply, m)
		}
	}
	return nil
}

func (b *Bus) writeServer(w *resp.Writer, m *cluster.Member) {
	preferred := b.Config.Cluster.EndpointType
	if w.Array(4); preferred == config.EndpointUnknown {
		w.Null()
	} else {
		w.BulkString(b.endpoint(m))
	}
	w.Int(int64(b.node.Port(m, b.overTLS())))
	w.Bulk(m.ID[:])
	var others fields
	if preferred != config.EndpointIP {
		others.text("ip", m.Address.IP)
	}
	if preferred != config.EndpointHostName && m.Names.Host != "" {
		others.text("hostname", m.Names.Host)
	}
	others.write(w)
}

// shards puts a failed primary with its successor. Two primaries that both have slots are two
// shards even if they have one ID, as after a soft reset.
func (b *Bus) shards(c *command.Call) error {
	members := slices.DeleteFunc(slices.Clone(b.node.Members()), func(m *cluster.Member) bool { return m.Is(wire.Handshake) })
	slices.SortStableFunc(members, func(a, b *cluster.Member) int { return min(b.SlotCount, 1) - min(a.SlotCount, 1) })
	var shards [][]*cluster.Member
	byID, byOwner := map[wire.ID]int{}, map[*cluster.Member]int{}
	for _, m := range members {
		place, found := byOwner[m.Leader()]
		if !found && m.SlotCount == 0 {
			place, found = byID[m.Shard]
		}
		if !found {
			place, shards = len(shards), append(shards, nil)
			byID[m.Shard], byOwner[m] = place, place
		}
		shards[place] = append(shards[place], m)
	}
	c.Reply.Array(len(shards))
	for _, shard := range shards {
		b.writeShard(c.Reply, shard)
	}
	return nil
}

func (b *Bus) writeShard(w *resp.Writer, members []*cluster.Member) {
	var ends []int
	for first, last := range members[0].Claim.Slots.Ranges {
		ends = append(ends, first, last)
	}
	w.Map(2)
	w.BulkString("slots")
	w.Array(len(ends))
	for _, end := range ends {
		w.Int(int64(end))
	}
	w.BulkString("nodes")
	w.Array(len(members))
	for _, m := range members {
		b.shardNode(m).write(w)
	}
}

func (b *Bus) shardNode(m *cluster.Member) (f fields) {
	f.text("id", m.ID.String())
	if port := b.node.Port(m, false); port != 0 {
		f.number("port", int64(port))
	}
	if port := b.node.Port(m, true); port != 0 {
		f.number("tls-port", int64(port))
	}
	f.text("ip", m.Address.IP)
	if f.text("endpoint", b.endpoint(m)); m.Names.Host != "" {
		f.text("hostname", m.Names.Host)
	}
	if m.Is(wire.Replica) {
		f.text("role", "replica")
	} else {
		f.text("role", "master")
	}
	f.number("replication-offset", m.Offset)
	f.text("health", health(m))
	return f
}

func (b *Bus) links(c *command.Call) error {
	var links []*cluster.Link
	for _, m := range b.node.Members() {
		links = append(links, m.Out, m.In)
	}
	links = slices.DeleteFunc(links, func(link *cluster.Link) bool { return link == nil || !link.Connected })
	c.Reply.Array(len(links))
	for _, link := range links {
		direction, events, queued := "to", "r", b.conns[link].queued.Load()
		if link.Inbound {
			direction = "from"
		}
		if queued > 0 {
			events = "rw"
		}
		var f fields
		f.text("direction", direction)
		f.text("node", link.Member.ID.String())
		f.number("create-time", link.Created)
		f.text("events", events)
		f.number("send-buffer-allocated", queued)
		f.number("send-buffer-used", queued)
		f.write(c.Reply)
	}
	return nil
}
