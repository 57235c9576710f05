package clustering

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/command"
)

// shownBytesMax is how much of an argument an error repeats.
const shownBytesMax = 128

type handler = func(*command.Call) error

// change replies OK for a handler that does not reply, once what has to be on disk is there.
func (b *Bus) change(run handler) handler {
	return func(c *command.Call) error {
		if err := run(c); err != nil {
			return err
		}
		if b.settle(); b.file.unkept != nil {
			return b.file.unkept
		}
		return c.ReplyOK()
	}
}

func shown(arg []byte) string { return command.Excerpt(arg, shownBytesMax) }

const unknownNode = "Unknown node "

func (b *Bus) member(arg []byte, refusal string) (*cluster.Member, error) {
	id, _ := wire.ParseID(arg)
	if m := b.node.Member(id); m != nil {
		return m, nil
	}
	return nil, errors.New(refusal + shown(arg))
}

func (b *Bus) meet(c *command.Call) error {
	if len(c.Args) > 5 {
		return c.SubcommandError()
	}
	port, ok := number.ParseInt(c.Args[3])
	if !ok {
		return errors.New("Invalid base port specified: " + shown(c.Args[3]))
	}
	busPort := port + cluster.BusPortOffset
	if len(c.Args) == 5 {
		if busPort, ok = number.ParseInt(c.Args[4]); !ok {
			return errors.New("Invalid bus port specified: " + shown(c.Args[4]))
		}
	}
	ip, err := netip.ParseAddr(string(c.Args[2]))
	if err != nil || ip.Zone() != "" || min(port, busPort) < 1 || max(port, busPort) > math.MaxUint16 {
		return fmt.Errorf("Invalid node address specified: %s:%d", shown(c.Args[2]), port)
	}
	b.node.Meet(wire.Address{IP: ip.String(), Port: uint16(port), BusPort: uint16(busPort)})
	return nil
}

func (b *Bus) forget(c *command.Call) error {
	m, err := b.member(c.Args[2], unknownNode)
	if err == nil {
		return b.node.Forget(m)
	}
	// Gossip may have been quicker than an operator who tells each node.
	if id, _ := wire.ParseID(c.Args[2]); b.node.Banned(id) {
		return nil
	}
	return err
}

// slotSyntax is how many arguments make one range.
type slotSyntax int

const singleSlots, slotRanges slotSyntax = 1, 2

// chosenSlots reads slots that must all have an owner, or all have none.
func (b *Bus) chosenSlots(c *command.Call, syntax slotSyntax, owned bool) (*slot.Set, error) {
	args := c.Args[2:]
	if len(args)%int(syntax) != 0 {
		return nil, c.Spec.ArityError()
	}
	if syntax == singleSlots { // Redis reports a bad number first only here.
		for _, arg := range args {
			if _, err := command.Slot(arg); err != nil {
				return nil, err
			}
		}
	}
	var chosen slot.Set
	for ends := range slices.Chunk(args, int(syntax)) {
		first, firstErr := command.Slot(ends[0])
		last, lastErr := command.Slot(ends[len(ends)-1])
		if err := cmp.Or(firstErr, lastErr); err != nil {
			return nil, err
		}
		if first > last {
			return nil, fmt.Errorf("start slot number %d is greater than end slot number %d", first, last)
		}
		for n := first; n <= last; n++ {
			switch owner := b.node.Owner(n); {
			case owned && owner == nil:
				return nil, fmt.Errorf("Slot %d is already unassigned", n)
			case !owned && owner != nil:
				return nil, fmt.Errorf("Slot %d is already busy", n)
			case chosen.Has(n):
				return nil, fmt.Errorf("Slot %d specified multiple times", n)
			}
			chosen.Add(n)
		}
	}
	return &chosen, nil
}

func (b *Bus) addSlots(syntax slotSyntax) handler {
	return func(c *command.Call) error {
		slots, err := b.chosenSlots(c, syntax, false)
		if err != nil {
			return err
		}
		return b.node.AddSlots(slots)
	}
}

func (b *Bus) deleteSlots(syntax slotSyntax) handler {
	return func(c *command.Call) error {
		slots, err := b.chosenSlots(c, syntax, true)
		if err == nil {
			b.node.DeleteSlots(slots)
		}
		return err
	}
}

func (b *Bus) flushSlots(c *command.Call) error {
	if c.DB.Len() > 0 {
		return errors.New("DB must be empty to perform CLUSTER FLUSHSLOTS.")
	}
	b.node.DeleteSlots(&b.node.Me().Claim.Slots)
	return nil
}

func (b *Bus) setSlot(c *command.Call) error {
	me := b.node.Me()
	if me.Is(wire.Replica) {
		return errors.New("Please use SETSLOT only with masters.")
	}
	n, err := command.Slot(c.Args[2])
	if err != nil {
		return err
	}
	action := func(name string, argCount int) bool { return command.Is(c.Args[3], name) && len(c.Args) == argCount }
	refusal := "I don't know about node "
	var act func(int, *cluster.Member) error
	switch mine := b.node.Owner(n) == me; {
	case action("stable", 4):
		b.node.Stabilize(n)
		return nil
	case action("migrating", 5):
		if act = b.node.Migrate; !mine {
			return fmt.Errorf("I'm not the owner of hash slot %d", n)
		}
	case action("importing", 5):
		if act = b.node.Import; mine {
			return fmt.Errorf("I'm already the owner of hash slot %d", n)
		}
	case action("node", 5):
		refusal = unknownNode
		act = func(n int, owner *cluster.Member) error { return b.node.Give(n, owner, c.DB.SlotLen(n) > 0) }
	default:
		return errors.New("Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")
	}
	other, err := b.member(c.Args[4], refusal)
	if err != nil {
		return err
	}
	return act(n, other)
}

func (b *Bus) replicate(c *command.Call) error {
	primary, err := b.member(c.Args[2], unknownNode)
	if err != nil {
		return err
	}
	return b.node.Replicate(primary, c.DB.Len() > 0)
}

// option returns the place, from 1 on, of the one optional argument among the names, or 0 without it.
func option(c *command.Call, names ...string) (int, error) {
	switch len(c.Args) {
	case 2:
		return 0, nil
	case 3:
		if i := slices.IndexFunc(names, func(name string) bool { return command.Is(c.Args[2], name) }); i >= 0 {
			return i + 1, nil
		}
		return 0, command.ErrSyntax
	}
	return 0, c.SubcommandError()
}

func (b *Bus) failover(c *command.Call) error {
	chosen, err := option(c, "force", "takeover")
	if err != nil {
		return err
	}
	return b.node.Failover([...]cluster.FailoverMode{cluster.Orderly, cluster.Force, cluster.Takeover}[chosen])
}

func (b *Bus) reset(c *command.Call) error {
	chosen, err := option(c, "hard", "soft")
	if err != nil {
		return err
	}
	if b.node.Me().Is(wire.Primary) && c.DB.Len() > 0 {
		return errors.New("CLUSTER RESET can't be called with master nodes containing keys")
	}
	wasReplica := b.node.Me().Is(wire.Replica)
	b.node.Reset(chosen == 1)
	if b.settle(); wasReplica {
		b.Store.Flush(b.Store.DBs()...)
		c.PropagateAs("FLUSHALL")
	}
	return nil
}

func (b *Bus) setEpoch(c *command.Call) error {
	epoch, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if epoch < 0 {
		return fmt.Errorf("Invalid config epoch specified: %d", epoch)
	}
	return b.node.SetEpoch(uint64(epoch))
}

func (b *Bus) bumpEpoch(c *command.Call) error {
	outcome := "STILL"
	if b.node.BumpEpoch() {
		outcome = "BUMPED"
	}
	if b.settle(); b.file.unkept != nil {
		return b.file.unkept
	}
	c.Reply.Status(fmt.Sprint(outcome, " ", b.node.Me().Claim.Epoch))
	return nil
}

func (b *Bus) killLinks(c *command.Call) error {
	if !command.Is(c.Args[2], "kill") {
		return c.SubcommandError()
	}
	if b.node == nil {
		return errors.New("Debug option only available for cluster mode enabled setup!")
	}
	m, err := b.member(c.Args[4], unknownNode)
	if err != nil {
		return err
	}
	to, from, all := command.Is(c.Args[3], "to"), command.Is(c.Args[3], "from"), command.Is(c.Args[3], "all")
	if !to && !from && !all {
		return errors.New("Unknown direction " + shown(c.Args[3]))
	}
	if !from {
		b.node.Drop(m.Out)
	}
	if !to {
		b.node.Drop(m.In)
	}
	return nil
}
