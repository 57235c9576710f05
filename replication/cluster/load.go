package cluster

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// BusPortOffset is how far above its port a node's bus port is, unless it is configured.
const BusPortOffset = 10000

// The fields of a member's line.
const (
	fieldID = iota
	fieldAddress
	fieldFlags
	fieldPrimary
	fieldPing
	fieldPong
	fieldEpoch
	fieldLink
	fieldSlots
)

// Load returns the node that a nodes.conf describes, whether Kermes, Redis or Valkey
// wrote it. An empty file gives a new node. The error goes after the file's name.
func Load(text []byte, settings Settings, random *rand.Rand, log Logger, now Millis) (*Node, error) {
	lines, err := words.Lines(text)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(strings.Join(lines, "")) == "" {
		n := New(settings, random, log, now)
		log.Noticef("No cluster configuration found, I'm %s", n.me.ID)
		return n, nil
	}
	l := loader{Node: blank(settings, random, log, now)}
	// Lines refer to members further down.
	for _, pass := range []func([]string){l.declare, l.relate} {
		for i, line := range lines {
			if fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' }); len(fields) > 0 {
				if pass(fields); l.err != nil {
					return nil, fmt.Errorf("is corrupt in line %d: %w", i+1, l.err)
				}
			}
		}
	}
	switch {
	case l.me == nil:
		return nil, errors.New("is corrupt: no node is flagged 'myself'")
	case !l.hasVars:
		return nil, errors.New("is cut short: its last line, which starts with 'vars', is missing")
	}
	l.finish()
	return l.Node, nil
}

// loader keeps the first fault, and gives zeros for what it cannot read.
type loader struct {
	*Node
	hasVars bool
	err     error
}

func (l *loader) check(ok bool, what, text string) {
	if !ok && l.err == nil {
		l.err = fmt.Errorf("%.60q is not %s", text, what)
	}
}

func (l *loader) number(text string, most uint64, what string) uint64 {
	value, err := strconv.ParseUint(text, 10, 64)
	l.check(err == nil && value <= most, what, text)
	return min(value, most)
}

func (l *loader) port(text string) uint16  { return uint16(l.number(text, math.MaxUint16, "a port")) }
func (l *loader) epoch(text string) uint64 { return l.number(text, math.MaxUint64, "an epoch") }
func (l *loader) slot(text string) int     { return int(l.number(text, slot.Count-1, "a slot")) }

func (l *loader) id(text string) wire.ID {
	id, ok := wire.ParseID([]byte(strings.ToLower(text)))
	l.check(ok, "an ID", text)
	return id
}

func (l *loader) name(text string) string {
	l.check(wire.IsName(text), "a name", text)
	return text
}

func isVars(fields []string) bool { return strings.EqualFold(fields[0], "vars") }

func (l *loader) declare(fields []string) {
	if isVars(fields) {
		l.readVars(fields)
		return
	}
	id := l.id(fields[fieldID])
	l.check(len(fields) >= fieldSlots, "followed by seven more fields", fields[fieldID])
	l.check(l.byID[id] == nil, "listed only once", fields[fieldID])
	l.check(len(l.members) < membersMax, "within the limit on nodes", fields[fieldID])
	if l.err != nil {
		return
	}
	m := l.admit(id, l.flags(fields[fieldFlags]), wire.Address{})
	if l.readAddress(m, fields[fieldAddress]); m.Is(wire.Myself) {
		l.check(l.me == nil, "the only node flagged 'myself'", fields[fieldID])
		l.check(m.Is(wire.Primary|wire.Replica) && !m.Is(wire.NoAddress|ailing), "a state of the node itself", fields[fieldFlags])
		l.me = m
	}
	// A replica's line has its primary's epoch.
	if epoch := l.epoch(fields[fieldEpoch]); !m.Is(wire.Replica) {
		m.Claim.Epoch, l.currentEpoch = epoch, max(l.currentEpoch, epoch)
	}
	m.failedAt = l.now
}

func (l *loader) readVars(fields []string) {
	l.hasVars = true
	l.check(len(fields)%2 == 1, "followed by a value", fields[len(fields)-1])
	for i := 1; i+1 < len(fields); i += 2 {
		switch strings.ToLower(fields[i]) {
		case "currentepoch":
			l.currentEpoch = max(l.currentEpoch, l.epoch(fields[i+1]))
		case "lastvoteepoch":
			l.votedEpoch = l.epoch(fields[i+1])
		}
	}
}

func (l *loader) flags(text string) (flags wire.Flags) {
	known := flagWords()
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		if i := slices.IndexFunc(known[:], func(f flagWord) bool { return f.word == word }); i >= 0 {
			flags |= known[i].flag
		} else {
			l.check(word == noFlags, "a flag", word)
		}
	}
	const bothRoles = wire.Primary | wire.Replica
	l.check(flags&bothRoles != bothRoles && flags&wire.Handshake == 0, "a state that is saved", text)
	return flags &^ wire.Suspected
}

// readAddress takes "ip:port[@bus port][,host name[,name=value]...]". Names that only Valkey has are skipped.
func (l *loader) readAddress(m *Member, text string) {
	parts := strings.Split(text, ",")
	endpoint, bus, hasBus := strings.Cut(parts[0], "@")
	colon := strings.LastIndexByte(endpoint, ':')
	ip := endpoint[:max(colon, 0)]
	l.check(colon >= 0 && wire.IsIP(ip), "an address", parts[0])
	port := l.port(endpoint[colon+1:])
	if len(parts) > 1 {
		m.Names.Host = l.name(parts[1])
	}
	// The port before the "@" is the one that no name is given for.
	m.Address = wire.Address{IP: ip, Port: port}
	for _, part := range parts[min(2, len(parts)):] {
		name, value, ok := strings.Cut(part, "=")
		l.check(ok, "a name and a value", part)
		switch name = strings.ToLower(name); name {
		case "shard-id":
			m.Shard = l.id(value)
		case "nodename":
			m.Names.Human = l.name(value)
		case "tcp-port", "tls-port":
			if m.Address.OtherPort = l.port(value); (name == "tls-port") == l.settings.TLS {
				m.Address.Port, m.Address.OtherPort = m.Address.OtherPort, port
			}
		}
	}
	if m.Address.BusPort = m.Address.Port + BusPortOffset; hasBus {
		m.Address.BusPort = l.port(bus)
	}
	if ip == "" && !m.Is(wire.Myself) {
		m.Flags |= wire.NoAddress
	}
}

func (l *loader) relate(fields []string) {
	if isVars(fields) {
		return
	}
	m := l.byID[l.id(fields[fieldID])]
	if text := fields[fieldPrimary]; text != "-" {
		primary := l.byID[l.id(text)]
		l.check(primary != nil && primary != m && m.Is(wire.Replica), "another listed node, of which this is a replica", text)
		m.attach(primary)
	}
	for _, text := range fields[fieldSlots:] {
		if mark, isMark := strings.CutPrefix(text, "["); isMark {
			l.readMark(strings.TrimSuffix(mark, "]"))
			continue
		}
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, last := l.slot(from), l.slot(to)
		l.check(first <= last && m.Is(wire.Primary), "a range of a master's slots", text)
		for number := first; number <= last && l.err == nil; number++ {
			l.check(l.owners[number] == nil, "free of slots that are listed earlier", text)
			l.assign(number, m)
		}
	}
}

func (l *loader) readMark(text string) {
	marks := l.migrating
	number, id, ok := strings.Cut(text, migratingArrow)
	if !ok {
		marks = l.importing
		number, id, _ = strings.Cut(text, importingArrow)
	}
	if number, other := l.slot(number), l.byID[l.id(id)]; other != nil {
		l.mark(marks, number, other)
	}
}

func (l *loader) finish() {
	l.restarted = len(l.members) > 1
	l.Configure(l.settings)
	l.changed(SaveFirst)
	l.log.Noticef("Node configuration loaded, I'm %s", l.me.ID)
}
