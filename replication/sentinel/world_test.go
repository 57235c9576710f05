package sentinel_test

// A world is Sentinels and model nodes on a network of TCP-like connections: each
// keeps its order, holds its data during a partition, and is reset by a restart.
// All randomness comes from one seed, so a failure can be replayed.

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/replication/sentinel"
)

type millis = sentinel.Millis

const (
	step       millis = 20
	tickPeriod millis = 100
	port              = 6379
	groupName         = "main"

	downAfter, failoverTimeout millis = 2000, 8000
)

type world struct {
	t        *testing.T
	random   *rand.Rand
	now      millis
	delayMax millis
	hosts    []*host
	watchers []*host
	nodes    []*host
	conns    []*conn
	cut      map[[2]*host]bool
	dns      map[string]netip.Addr
	history  []string
	leaders  map[int64]string
}

// host runs a Sentinel or a node.
type host struct {
	ip          netip.Addr
	up          bool
	pausedUntil millis

	*sentinel.Sentinel
	file       [][]string
	diskFails  bool
	links      map[sentinel.LinkID]*conn
	nextTick   millis
	events     []string
	scripts    [][]string
	lastEpoch  int64
	standingIn int64
	elected    bool
	shown      map[int64]string // the votes that it has answered with or counted

	upstream         *host // nil for a primary
	upstreamName     string
	runID            string
	priority, offset int
	detachedSince    millis // -1 if it has never been attached
	pingError        string
	received         []string
}

type packet struct {
	due     millis
	deliver func()
}

type conn struct {
	id                   sentinel.LinkID
	client, server       *host
	toServer, toClient   []packet
	accepted, subscribed bool
	ended                bool
	queued               [][]string // in MULTI
}

// newWorld returns once everyone knows everyone. The first node is the primary.
func newWorld(t *testing.T, seed uint64, watchers, nodes, quorum int, extra ...string) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: 1,
		cut: map[[2]*host]bool{}, dns: map[string]netip.Addr{}, leaders: map[int64]string{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(strings.Join(w.history[max(0, len(w.history)-300):], "\n"))
		}
	})
	for i := range nodes {
		n := w.addHost(1, i)
		if n.priority = 100; i > 0 {
			n.upstream = w.nodes[0]
		}
		w.nodes = append(w.nodes, n)
		w.start(n)
	}
	for i := range watchers {
		s := w.addHost(2, i)
		s.shown, s.file = map[int64]string{}, directives(slices.Concat([]string{
			fmt.Sprintf("monitor main %s %d %d", w.nodes[0].ip, port, quorum),
			fmt.Sprint("down-after-milliseconds main ", downAfter), fmt.Sprint("failover-timeout main ", failoverTimeout),
		}, extra)...)
		w.watchers = append(w.watchers, s)
		w.start(s)
	}
	w.run(6000)
	for _, s := range w.watchers {
		require.Equal(t, strconv.Itoa(watchers-1), s.field("num-other-sentinels"))
		require.Equal(t, strconv.Itoa(nodes-1), s.field("num-slaves"))
	}
	return w
}

func directives(lines ...string) (all [][]string) {
	for _, line := range lines {
		all = append(all, strings.Fields(line))
	}
	return all
}

func (h *host) field(name string) string {
	status, _ := h.Primary(groupName)
	return fieldOf(status, name)
}

func fieldOf(status sentinel.Status, name string) string {
	for _, f := range status {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

func (w *world) addHost(network, i int) *host {
	h := &host{ip: netip.AddrFrom4([4]byte{10, 0, byte(network), byte(i + 1)})}
	w.hosts = append(w.hosts, h)
	return h
}

func (w *world) hostAt(name string) *host {
	for _, h := range w.hosts {
		if h.ip.String() == name || h.ip == w.dns[name] {
			return h
		}
	}
	return nil
}

func (w *world) note(h *host, text string) {
	w.history = append(w.history, fmt.Sprintf("%7d %s %s", w.now, h.ip, text))
}

func (w *world) start(h *host) {
	w.note(h, "starts")
	if h.up = true; h.file == nil {
		h.runID, h.detachedSince = fmt.Sprintf("%040x", w.random.Uint64()), -1
		return
	}
	var err *sentinel.DirectiveError
	h.Sentinel, err = sentinel.New(sentinel.Host{Port: port, Random: w.random, Runnable: func(string) bool { return true }}, w.now, h.file)
	require.Nil(w.t, err)
	h.links, h.nextTick, h.elected = map[sentinel.LinkID]*conn{}, w.now+millis(w.random.IntN(int(tickPeriod))), false
	h.file = h.Directives() // A server that cannot do this does not start.
	h.Saved()
}

func (w *world) kill(h *host) {
	w.note(h, "is killed")
	h.up, h.pausedUntil = false, 0
	for _, c := range w.conns {
		if c.client == h {
			w.hangUp(c)
		} else if c.server == h {
			w.reset(c)
		}
	}
}

// isolate cuts the given hosts off from all others.
func (w *world) isolate(side ...*host) {
	for _, a := range side {
		w.note(a, "is on the far side of a partition")
		for _, b := range w.hosts {
			if !slices.Contains(side, b) {
				w.cut[[2]*host{a, b}], w.cut[[2]*host{b, a}] = true, true
			}
		}
	}
}

func (w *world) heal() {
	w.history = append(w.history, fmt.Sprintf("%7d the network heals", w.now))
	clear(w.cut)
}

func (w *world) post(queue *[]packet, deliver func()) {
	*queue = append(*queue, packet{w.now + millis(w.random.IntN(int(w.delayMax)+1)), deliver})
}

// hangUp lets what the client has already sent arrive, as a kernel does.
func (w *world) hangUp(c *conn) {
	c.toClient, c.id = nil, 0
	w.post(&c.toServer, func() { c.ended = true })
}

func (w *world) reset(c *conn) {
	c.toServer, c.accepted, c.subscribed = nil, false, false
	w.tell(c, func() {
		c.client.Closed(c.id, "reset")
		c.ended = true
	})
	c.ended = c.ended || c.id == 0
}

func (w *world) tell(c *conn, news func()) {
	if c.id != 0 {
		w.post(&c.toClient, func() {
			c.client.SetTime(w.now)
			news()
			w.perform(c.client)
		})
	}
}

func (w *world) reply(c *conn, reply resp.Reply) {
	w.tell(c, func() { c.client.Received(c.id, reply) })
}

func (w *world) deliver(queue *[]packet, from, to *host) {
	for len(*queue) > 0 && (*queue)[0].due <= w.now && to.pausedUntil <= w.now && !w.cut[[2]*host{from, to}] {
		p := (*queue)[0]
		*queue = (*queue)[1:]
		p.deliver()
	}
}

func (w *world) run(duration millis) {
	for end := w.now + duration; w.now < end; w.now += step {
		for _, c := range w.conns {
			w.deliver(&c.toServer, c.client, c.server)
			w.deliver(&c.toClient, c.server, c.client)
		}
		w.conns = slices.DeleteFunc(w.conns, func(c *conn) bool { return c.ended })
		for _, n := range w.nodes {
			w.replicate(n)
		}
		for _, s := range w.watchers {
			if s.up && s.pausedUntil <= w.now && s.nextTick <= w.now {
				s.nextTick = w.now + tickPeriod
				s.SetTime(w.now)
				s.Tick(w.now)
				w.perform(s)
				w.save(s)
			}
		}
	}
}

func (w *world) save(s *host) {
	if s.Unsaved() && !s.diskFails {
		s.file = s.Directives()
		s.Saved()
	}
}

func (w *world) perform(s *host) {
	for _, action := range s.TakeActions() {
		if !s.up {
			return
		}
		switch a := action.(type) {
		case sentinel.Dial:
			w.dial(s, a)
		case sentinel.Send:
			if slices.Equal(a.Args, []string{"SLAVEOF", "NO", "ONE"}) {
				require.True(w.t, s.elected, "%s promotes without having been elected", s.ip)
			}
			c := s.links[a.Link]
			w.post(&c.toServer, func() { w.serve(c, a.Args) })
		case sentinel.HangUp:
			w.hangUp(s.links[a.Link])
			delete(s.links, a.Link)
		case sentinel.Resolve:
			var ips []netip.Addr
			if ip, known := w.dns[a.Name]; known {
				ips = append(ips, ip)
			}
			s.Resolved(a.Name, ips)
		case sentinel.Event:
			w.observe(s, a)
		case sentinel.RunScript:
			s.scripts = append(s.scripts, a.Args)
		case sentinel.Crash:
			w.save(s)
			w.kill(s)
		}
	}
}

func (w *world) dial(s *host, d sentinel.Dial) {
	c := &conn{id: d.Link, client: s, server: w.hostAt(d.To.Addr().String())}
	if c.server == nil {
		c.server = &host{}
	}
	s.links[d.Link], w.conns = c, append(w.conns, c)
	w.post(&c.toServer, func() {
		if c.accepted = c.server.up; c.accepted {
			w.tell(c, func() { s.Connected(d.Link, s.ip) })
		} else {
			w.reset(c)
		}
	})
}

// observe checks each election against the votes that were really given.
func (w *world) observe(s *host, e sentinel.Event) {
	if e.Level == sentinel.Debug {
		return
	}
	w.note(s, e.Name+" "+e.Text)
	switch s.events = append(s.events, e.Name); e.Name {
	case "+new-epoch":
		s.lastEpoch, _ = strconv.ParseInt(e.Text, 10, 64)
	case "+try-failover":
		s.standingIn, s.elected = s.lastEpoch, false
	case "+elected-leader":
		if s.elected = true; strings.Contains(s.field("flags"), "force_failover") {
			return
		}
		require.Empty(w.t, w.leaders[s.standingIn], "epoch %d has two leaders", s.standingIn)
		w.leaders[s.standingIn] = s.ID()
		w.show(s, s.standingIn, s.ID())
		votes := 0
		for _, voter := range w.watchers {
			if voter.shown[s.standingIn] == s.ID() {
				votes++
			}
		}
		require.Greater(w.t, 2*votes, len(w.watchers), "a minority has elected %s", s.ip)
	}
}

func (w *world) show(voter *host, epoch int64, candidate string) {
	require.Contains(w.t, []string{"", candidate}, voter.shown[epoch], "%s votes twice in epoch %d", voter.ip, epoch)
	voter.shown[epoch] = candidate
	require.True(w.t, slices.ContainsFunc(voter.file, func(words []string) bool {
		saved, _ := strconv.ParseInt(words[len(words)-1], 10, 64)
		return words[0] == "leader-epoch" && saved >= epoch
	}), "the vote of %s in epoch %d is not on disk", voter.ip, epoch)
}

func status(text string) resp.Reply { return resp.Reply{Kind: resp.KindStatus, Text: text} }
func bulk(text string) resp.Reply   { return resp.Reply{Kind: resp.KindBulk, Text: text} }
func integer(n int64) resp.Reply    { return resp.Reply{Kind: resp.KindInt, Int: n} }

func array(elements ...resp.Reply) resp.Reply {
	return resp.Reply{Kind: resp.KindArray, Elements: elements}
}

func (w *world) serve(c *conn, args []string) {
	switch {
	case !c.accepted:
	case c.server.file != nil:
		c.server.SetTime(w.now)
		w.reply(c, w.serveAsSentinel(c.server, args))
		w.perform(c.server)
	default:
		w.reply(c, w.serveAsNode(c, args))
	}
}

func (w *world) serveAsSentinel(s *host, args []string) resp.Reply {
	switch {
	case args[0] == "PUBLISH":
		s.Hear(args[2])
	case args[0] == "SENTINEL" && args[1] == "MYID":
		return bulk(s.ID())
	case args[0] == "SENTINEL":
		primary := sentinel.Address{Host: args[2], Port: port}
		epoch, _ := strconv.ParseInt(args[4], 10, 64)
		if s.Canvass(primary, epoch, args[5]) {
			w.save(s)
		}
		opinion, down := s.Opinion(primary, args[5]), int64(0)
		if opinion.Down {
			down = 1
		}
		if opinion.Candidate != "*" {
			w.show(s, opinion.Epoch, opinion.Candidate)
		}
		return array(integer(down), bulk(opinion.Candidate), integer(opinion.Epoch))
	}
	return status("PONG")
}

func (w *world) serveAsNode(c *conn, args []string) resp.Reply {
	n := c.server
	switch {
	case args[0] == "EXEC":
		queued := c.queued[1:]
		c.queued = nil
		for _, args := range queued {
			w.serveAsNode(c, args)
		}
		return array()
	case args[0] == "MULTI" || c.queued != nil:
		c.queued = append(c.queued, args)
	case args[0] == "PING" && n.pingError != "":
		return resp.Reply{Kind: resp.KindError, Text: n.pingError}
	case args[0] == "PING":
		return status("PONG")
	case args[0] == "INFO":
		return bulk(w.info(n))
	case args[0] == "SUBSCRIBE":
		c.subscribed = true
	case args[0] == "PUBLISH":
		for _, other := range w.conns {
			if other.server == n && other.subscribed {
				w.reply(other, array(bulk("message"), bulk(args[1]), bulk(args[2])))
			}
		}
	case args[0] == "SLAVEOF":
		w.note(n, strings.Join(args, " "))
		if n.upstream == nil {
			n.detachedSince = -1
		}
		n.upstream, n.upstreamName = w.hostAt(args[1]), args[1]
	case args[0] == "CLIENT" && args[1] == "KILL":
		for _, other := range w.conns {
			if other.server == n && other != c && other.accepted {
				w.reset(other)
			}
		}
	default:
		n.received = append(n.received, strings.Join(args, " "))
	}
	return status("OK")
}

func (w *world) replicate(n *host) {
	switch primary := n.upstream; {
	case !n.up:
	case primary == nil:
		n.offset++
	case primary.up && primary.upstream == nil && !w.cut[[2]*host{n, primary}]:
		n.offset, n.detachedSince = primary.offset, 0
	case n.detachedSince == 0:
		n.detachedSince = w.now
	}
}

func (w *world) info(n *host) string {
	lines := []string{"run_id:" + n.runID, "role:master"}
	if n.upstream != nil {
		if n.upstreamName == "" {
			n.upstreamName = n.upstream.ip.String()
		}
		link := "master_link_status:up"
		if n.detachedSince != 0 {
			seconds := min(n.detachedSince, (w.now-n.detachedSince)/1000)
			link = fmt.Sprint("master_link_status:down\r\nmaster_link_down_since_seconds:", seconds)
		}
		lines = append(lines[:1], "role:slave", "master_host:"+n.upstreamName, fmt.Sprint("master_port:", port), link,
			fmt.Sprint("slave_priority:", n.priority), fmt.Sprint("slave_repl_offset:", n.offset))
	}
	for i, replica := range w.nodes {
		if replica.up && replica.upstream == n && replica.detachedSince == 0 {
			lines = append(lines, fmt.Sprintf("slave%d:ip=%s,port=%d,state=online", i, replica.ip, port))
		}
	}
	return strings.Join(lines, "\r\n")
}

// agreed returns the node that all running Sentinels name and all running nodes follow, or nil.
func (w *world) agreed() (primary *host) {
	for _, s := range w.watchers {
		if !s.up {
			continue
		}
		address, _ := s.AddressOf(groupName)
		named := w.hostAt(address.Host)
		if primary != nil && named != primary || s.field("flags") != "master" {
			return nil
		}
		primary = named
	}
	for _, n := range w.nodes {
		if n == primary && n.upstream != nil || n != primary && n.up && n.upstream != primary {
			return nil
		}
	}
	return primary
}

func (w *world) settle(limit millis) *host {
	for end := w.now + limit; w.agreed() == nil; w.run(tickPeriod) {
		require.Less(w.t, w.now, end, "the Sentinels and the nodes do not converge")
	}
	return w.agreed()
}

func (w *world) count(event string) (total int) {
	for _, s := range w.watchers {
		for _, name := range s.events {
			if name == event {
				total++
			}
		}
	}
	return total
}
