package streams

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/stream"
)

func readSpecs() []*command.Spec {
	const options, streams = "[COUNT count:int] [BLOCK milliseconds:int]", "<STREAMS key... id...>"
	keysAfter := func(index int) command.Keys {
		return command.Keys{{Flags: reads, Keyword: "STREAMS", Index: index, Last: -1, Step: 1, Limit: 2}}
	}
	return []*command.Spec{{
		Name: "xread", Since: "5.0.0", Summary: "Read the entries after an ID from each of some streams, or wait for one.",
		Syntax: options + " " + streams,
		Arity:  -4, Flags: command.ReadOnly | command.Blocking, Keys: keysAfter(1), Run: xread,
	}, {
		Name: "xreadgroup", Since: "5.0.0", Summary: "Read new or pending entries as a group's consumer, or wait for one.",
		Syntax: "<GROUP group consumer> " + options + " [CLAIM min-idle-time:int] [NOACK] " + streams,
		Arity:  -7, Flags: command.Write | command.Blocking, Keys: keysAfter(4), FindKeys: groupReadKeys, Run: xreadgroup,
	}}
}

// groupReadKeys walks the options, because a group or consumer may be called "streams".
func groupReadKeys(args [][]byte, found []command.KeyRef) []command.KeyRef {
	var word command.Keyword
	for at := 1; at < len(args); at++ {
		switch string(word.Of(args[at])) {
		case "group":
			at += 2
		case "count", "block", "claim":
			at++
		case "streams":
			for i := range (len(args) - at - 1) / 2 {
				found = append(found, command.KeyRef{Position: at + 1 + i, Flags: reads})
			}
			return found
		}
	}
	return found
}

// reading is one run of XREAD or XREADGROUP.
type reading struct {
	keys, ids       [][]byte
	group, consumer []byte
	count           int64
	deadline        int64
	minIdle         int64
	blocks, claims  bool
	noAck, hasGroup bool

	header  resp.Deferred // of the reply, when there are several keys
	served  int
	retryAt int64
}

func (r *reading) parse(c *command.Call, grouped bool) (err error) {
	var word command.Keyword
	for args := c.Args[1:]; len(args) > 0; {
		taken := 2
		switch keyword := word.Of(args[0]); {
		case len(args) > 1 && string(keyword) == "streams":
			return r.parseStreams(c, args[1:], grouped)
		case len(args) > 1 && string(keyword) == "count":
			r.count, err = command.Int(args[1])
		case len(args) > 1 && string(keyword) == "block":
			r.blocks = true
			r.deadline, err = c.TimeoutMillis(args[1])
		case len(args) > 2 && string(keyword) == "group":
			r.hasGroup, r.group, r.consumer, taken, err = true, args[1], args[2], 3, groupOnly("GROUP", grouped)
		case string(keyword) == "noack":
			r.noAck, taken, err = true, 1, groupOnly("NOACK", grouped)
		case len(args) > 1 && string(keyword) == "claim":
			err = r.parseClaim(args[1], grouped)
		default:
			err = command.ErrSyntax
		}
		if err != nil {
			return err
		}
		args = args[taken:]
	}
	return command.ErrSyntax
}

func groupOnly(option string, grouped bool) error {
	if grouped {
		return nil
	}
	return command.Error("ERR The " + option + " option is only supported by XREADGROUP. You called XREAD instead.")
}

func (r *reading) parseClaim(arg []byte, grouped bool) (err error) {
	if r.claims = true; !grouped {
		return groupOnly("CLAIM", grouped)
	}
	r.minIdle, err = anyInt(arg, command.Error("ERR min-idle-time is not an integer or out of range"))
	if r.minIdle < 0 {
		return command.Error("ERR min-idle-time must be a positive integer")
	}
	return err
}

func (r *reading) parseStreams(c *command.Call, args [][]byte, grouped bool) error {
	if len(args)%2 != 0 {
		wanted := "ID, '+', or '$'"
		if grouped {
			wanted = "ID or '>'"
		}
		return command.Error("ERR Unbalanced '" + c.Spec.FullName + "' list of streams: for each stream key an " + wanted + " must be specified.")
	}
	if grouped && !r.hasGroup {
		return command.Error("ERR Missing GROUP option for XREADGROUP")
	}
	if r.count <= 0 {
		r.count = unlimited
	}
	r.keys, r.ids = args[:len(args)/2], args[len(args)/2:]
	return nil
}

// beginKey opens the part of the reply for one stream, whose entries come next.
func (r *reading) beginKey(c *command.Call, key []byte) {
	switch r.served++; {
	case len(r.keys) > 1 && r.served == 1:
		r.header = c.Reply.Defer()
	case len(r.keys) > 1:
	case c.Reply.Protocol() == 2:
		c.Reply.Array(1)
	default:
		c.Reply.Map(1)
	}
	if c.Reply.Protocol() == 2 {
		c.Reply.Array(2)
	}
	c.Reply.Bulk(key)
}

// finish completes the reply, unless the command is to block.
func (r *reading) finish(c *command.Call) (replied bool) {
	switch {
	case r.served == 0 && r.blocks:
		return false
	case r.served == 0:
		c.Reply.NullArray()
	case len(r.keys) == 1:
	case c.Reply.Protocol() == 2:
		c.Reply.SetArray(r.header, r.served)
	default:
		c.Reply.SetMap(r.header, r.served)
	}
	return true
}

func xread(c *command.Call) error {
	var r reading
	if err := r.parse(c, false); err != nil {
		return err
	}
	var buffer idBuffer
	var s stream.Stream
	after := buffer[:0]
	for i, key := range r.keys {
		if err := s.Open(c.DB, key, counted); err != nil {
			return err
		}
		id, err := readPosition(&s, r.ids[i])
		if err != nil {
			return err
		}
		after = append(after, id)
	}
	for i, key := range r.keys {
		if r.reopen(c, &s, key); s.Exists() {
			if at := s.Cursor(); at.SeekAfter(after[i]) {
				r.beginKey(c, key)
				replyEntries(c, &at, s.LastID(), r.count, forward)
			}
		}
	}
	if r.finish(c) {
		return nil
	}
	return c.Block(command.Wait{Keys: r.keys, Type: store.TypeStream, Deadline: r.deadline, Args: r.pinned(c, after)})
}

// reopen is the second lookup of a key, after all have been checked. Redis counts that too.
func (r *reading) reopen(c *command.Call, s *stream.Stream, key []byte) {
	if len(r.keys) == 1 && s.Exists() {
		c.DB.Store().Stats.Hits++
	} else {
		_ = s.Open(c.DB, key, counted) // The type has been checked.
	}
}

// readPosition returns the ID that XREAD reads after.
func readPosition(s *stream.Stream, arg []byte) (id stream.ID, err error) {
	switch {
	case isSymbol(arg, '$'):
		if s.Exists() {
			id = s.LastID()
		}
	case isSymbol(arg, '+'):
		if at := s.Cursor(); s.Exists() && at.SeekBack(stream.MaxID()) {
			id, _ = at.ID.Previous()
		}
	case isSymbol(arg, '>'):
		err = command.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	default:
		return parseID(arg)
	}
	return id, err
}

// pinned returns the command with each "$" replaced by the ID that it stands
// for now, or nil if it has none.
func (r *reading) pinned(c *command.Call, after []stream.ID) (args [][]byte) {
	for i, arg := range r.ids {
		if isSymbol(arg, '$') {
			if args == nil {
				args = slices.Clone(c.Args)
			}
			args[len(args)-len(r.ids)+i] = after[i].Text(new(stream.IDText))
		}
	}
	return args
}
