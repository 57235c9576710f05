package strings

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func setSpecs() []*command.Spec {
	overwrites := command.KeyAt(1, command.OW|command.Update)
	return []*command.Spec{{
		Name: "set", Since: "1.0.0", Summary: "Store a string, whatever the key held, with optional conditions and a deadline.",
		Syntax: "key value [NX|XX|" + matchSyntax + "] [GET] [" + ExpirySyntax + "|KEEPTTL]",
		Arity:  -3, Flags: write | command.Brief, Keys: command.KeyAt(1, updates|command.VariableFlags),
		FindKeys: setKeys, Run: set,
	}, {
		Name: "setnx", Since: "1.0.0", Summary: "Store a string unless the key exists.", Syntax: "key value",
		Arity: 3, Flags: fastWrite, Keys: command.KeyAt(1, command.OW|command.Insert), Run: setNX,
	}, {
		Name: "setex", Since: "2.0.0", Summary: "Store a string for some seconds.", Syntax: "key seconds:int value",
		Arity: 4, Flags: write | command.Brief, Keys: overwrites, Run: setExpiring(command.EX),
	}, {
		Name: "psetex", Since: "2.6.0", Summary: "Store a string for some milliseconds.", Syntax: "key milliseconds:int value",
		Arity: 4, Flags: write | command.Brief, Keys: overwrites, Run: setExpiring(command.PX),
	}, {
		Name: "getset", Since: "1.0.0", Summary: "Store a string and reply with the one before.", Syntax: "key value",
		Arity: 3, Flags: fastWrite, Keys: command.KeyAt(1, updates), Run: getSet,
	}}
}

func setKeys(args [][]byte, found []command.KeyRef) []command.KeyRef {
	var word command.Keyword
	flags := command.OW | command.Update
	for _, arg := range args[3:] {
		if command.Is(arg, "get") {
			flags = updates
			break
		}
		if matchConditionOf(word.Of(arg)) != always {
			flags = command.RW | command.Update
		}
	}
	return append(found, command.KeyRef{Position: 1, Flags: flags})
}

func set(c *command.Call) error {
	if len(c.Args) == 3 {
		var k store.Key
		k.Open(c.DB, c.Args[1], store.ForWriting)
		storeValue(&k, c.Args[2], store.NoDeadline)
		return c.ReplyOK()
	}
	var o options
	if err := o.parse(c.Args[3:], allowPresence|allowMatch|allowGet|allowKeepTTL); err != nil {
		return err
	}
	return setWith(c, c.Args[2], &o)
}

func storeValue(k *store.Key, value []byte, deadline int64) {
	str.Set(k, value, deadline)
	k.Notify(event.String, "set")
}

func setExpiring(form command.TimeForm) func(*command.Call) error {
	return func(c *command.Call) error { return setWith(c, c.Args[3], &options{form: form, amount: c.Args[2]}) }
}

func getSet(c *command.Call) error { return setWith(c, c.Args[2], &options{get: true}) }

func setWith(c *command.Call, value []byte, o *options) error {
	deadline, err := o.deadline(c)
	if err != nil {
		return err
	}
	access := store.ForWriting
	if o.get {
		access = store.ForReading
	}
	var k store.Key
	if k.Open(c.DB, c.Args[1], access); o.get && k.Expect(store.TypeString) != nil {
		return store.ErrWrongType
	}
	holds, err := o.allow(&k)
	switch {
	case err != nil:
		return err
	case o.get:
		err = ReplyValue(c, &k)
	case holds:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	if holds {
		storeWith(c, &k, value, o, deadline)
	}
	return err
}

// storeWith propagates a plain SET: the condition is settled, and a relative
// deadline would be a different one on a replica.
func storeWith(c *command.Call, k *store.Key, value []byte, o *options, deadline int64) {
	switch {
	case o.keepTTL:
		storeValue(k, value, k.Deadline())
		c.PropagateAs("SET").Arg(k.Name()).Arg(value).Word("KEEPTTL")
	case o.form == 0:
		storeValue(k, value, store.NoDeadline)
		c.PropagateAs("SET").Arg(k.Name()).Arg(value)
	case !k.Store().Lapsed(deadline):
		storeValue(k, value, deadline)
		k.Notify(event.Generic, "expire")
		if plain := o.form == command.PXAT && o.presence == always && o.match == always && !o.get; !plain {
			c.PropagateAs("SET").Arg(k.Name()).Arg(value).Word("PXAT").Int(deadline)
		}
	case k.Exists():
		c.DeleteKey(k)
	}
}

// Store is SET, with its events and its effect, for a command of another name.
func Store(c *command.Call, name, value []byte, deadline int64) {
	var o options
	if deadline != store.NoDeadline {
		o.form = command.PX // Under PXAT the command would be propagated as it came.
	}
	var k store.Key
	k.Open(c.DB, name, store.ForWriting)
	storeWith(c, &k, value, &o, deadline)
}

func setNX(c *command.Call) error {
	k := c.DB.Write(c.Args[1])
	if k.Exists() {
		return c.ReplyInt(0)
	}
	storeValue(&k, c.Args[2], store.NoDeadline)
	return c.ReplyInt(1)
}
