package streams

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/stream"
)

func groupSpecs() []*command.Spec {
	const grows, inserts = command.Write | command.DenyOOM, command.RW | command.Insert
	return []*command.Spec{{
		Name: "xgroup", Since: "5.0.0", Summary: "Manage a stream's consumer groups.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "create", Since: "5.0.0", Summary: "Add a group that reads after an ID.",
			Syntax: "key group <id|'$'> [MKSTREAM] [ENTRIESREAD entriesread:int]",
			Arity:  -5, Flags: grows, Keys: command.KeyAt(2, inserts), Run: groupCreate,
		}, {
			Name: "createconsumer", Since: "6.2.0", Summary: "Add a consumer to a group.", Syntax: "key group consumer",
			Arity: 5, Flags: grows, Keys: command.KeyAt(2, inserts), Run: groupCreateConsumer,
		}, {
			Name: "delconsumer", Since: "5.0.0", Summary: "Remove a consumer and its pending entries from a group.",
			Syntax: "key group consumer",
			Arity:  5, Flags: command.Write, Keys: command.KeyAt(2, deletes), Run: groupDelConsumer,
		}, {
			Name: "destroy", Since: "5.0.0", Summary: "Remove a group.", Syntax: "key group",
			Arity: 4, Flags: command.Write, Keys: command.KeyAt(2, deletes), Run: groupDestroy,
		}, {
			Name: "setid", Since: "5.0.0", Summary: "Move the ID that a group reads after.",
			Syntax: "key group <id|'$'> [ENTRIESREAD entriesread:int]",
			Arity:  -5, Flags: command.Write, Keys: command.KeyAt(2, updates), Run: groupSetID,
		}, command.Help("5.0.0", 0)},
	}}
}

// groupOptionsAt is the position of the first option of CREATE and SETID.
const groupOptionsAt = 5

func parseGroupOptions(c *command.Call, creating bool) (read int64, makeStream bool, err error) {
	read = stream.UnknownCount
	for args := c.Args[groupOptionsAt:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case creating && command.Is(args[0], "mkstream"):
			makeStream = true
		case len(args) > 1 && command.Is(args[0], "entriesread"):
			args = args[1:]
			if read, err = command.Int(args[0]); read < stream.UnknownCount {
				err = command.Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = c.SubcommandError()
		}
	}
	return read, makeStream, err
}

func openForGroups(c *command.Call, s *stream.Stream, mayBeMissing bool) error {
	if err := s.Open(c.DB, c.Args[2], uncounted); err != nil || s.Exists() || mayBeMissing {
		return err
	}
	return command.Error("ERR The XGROUP subcommand requires the key to exist. " +
		"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.")
}

func openNamedGroup(c *command.Call, s *stream.Stream) (stream.Group, error) {
	if err := openForGroups(c, s, false); err != nil {
		return stream.Group{}, err
	}
	g, found := s.EditGroup(c.Args[3])
	if !found {
		return g, noGroup(c.Args[2], c.Args[3])
	}
	return g, nil
}

func groupChanged(c *command.Call, name string) {
	countChanges(c, 1)
	c.DB.Notify(event.Stream, name, c.Args[2])
}

func groupCreate(c *command.Call) error {
	read, makeStream, err := parseGroupOptions(c, true)
	if err != nil {
		return err
	}
	var s stream.Stream
	if err := openForGroups(c, &s, makeStream); err != nil {
		return err
	}
	const optionArgsMax = 3
	if len(c.Args) > groupOptionsAt+optionArgsMax {
		return c.SubcommandError()
	}
	var id stream.ID
	if !isSymbol(c.Args[4], '$') {
		if id, err = parseID(c.Args[4]); err != nil {
			return err
		}
	} else if s.Exists() {
		id = s.LastID()
	}
	if !s.Exists() {
		s.Create()
	}
	if !s.CreateGroup(c.Args[3], id, min(read, s.Added())) {
		return command.Error("BUSYGROUP Consumer Group name already exists")
	}
	if read > s.Added() { // Older servers would keep the count as it came.
		c.PropagateAs("XGROUP").Args(c.Args[1:groupOptionsAt]).Word("MKSTREAM").Word("ENTRIESREAD").Int(s.Added())
	}
	groupChanged(c, "xgroup-create")
	return c.ReplyOK()
}

func groupSetID(c *command.Call) error {
	read, _, err := parseGroupOptions(c, false)
	if err != nil {
		return err
	}
	var s stream.Stream
	g, err := openNamedGroup(c, &s)
	if err != nil {
		return err
	}
	const optionArgsMax = 2
	if len(c.Args) > groupOptionsAt+optionArgsMax {
		return c.SubcommandError()
	}
	id := s.LastID()
	if !isSymbol(c.Args[4], '$') {
		if id, err = parseBound(c.Args[4], 0); err != nil {
			return err
		}
	}
	if g.SetPosition(id, min(read, s.Added())); read > s.Added() {
		c.PropagateAs("XGROUP").Args(c.Args[1:groupOptionsAt]).Word("ENTRIESREAD").Int(s.Added())
	}
	groupChanged(c, "xgroup-setid")
	return c.ReplyOK()
}

func groupDestroy(c *command.Call) error {
	var s stream.Stream
	if err := openForGroups(c, &s, false); err != nil {
		return err
	}
	destroyed := s.DestroyGroup(c.Args[3])
	if destroyed {
		groupChanged(c, "xgroup-destroy")
		s.Key.Wake() // Its blocked readers get an error.
	}
	return c.ReplyBool(destroyed)
}

func groupCreateConsumer(c *command.Call) error {
	var s stream.Stream
	g, err := openNamedGroup(c, &s)
	if err != nil {
		return err
	}
	_, found := g.Consumer(c.Args[4])
	if !found {
		g.Visit(c.Args[4], c.Now())
		groupChanged(c, "xgroup-createconsumer")
	}
	return c.ReplyBool(!found)
}

func groupDelConsumer(c *command.Call) error {
	var s stream.Stream
	g, err := openNamedGroup(c, &s)
	if err != nil {
		return err
	}
	pending, found := s.DeleteConsumer(&g, c.Args[4])
	if found {
		groupChanged(c, "xgroup-delconsumer")
	}
	return c.ReplyInt(pending)
}
