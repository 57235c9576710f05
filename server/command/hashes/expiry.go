package hashes

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/hash"
)

// What the commands here answer for each field.
const (
	noField    = -2
	noDeadline = -1
	refused    = 0
	done       = 1
	deleted    = 2
)

func (h *family) expirySpecs() []*command.Spec {
	expires := func(name, summary, timeSyntax string, form command.TimeForm) *command.Spec {
		return &command.Spec{
			Name: name, Since: "7.4.0", Summary: summary, Syntax: "key " + timeSyntax + " [NX|XX|GT|LT] " + fieldsSyntax,
			Arity: -6, Flags: fastWrite, Keys: command.KeyAt(1, writes), Member: 5,
			Run: func(c *command.Call) error { return h.hExpire(c, form) },
		}
	}
	asks := func(name, summary string, form command.TimeForm, tips ...string) *command.Spec {
		return &command.Spec{
			Name: name, Since: "7.4.0", Summary: summary, Syntax: "key " + fieldsSyntax,
			Arity: -5, Flags: fastRead, Tips: tips, Keys: command.KeyAt(1, reads), Member: 4,
			Run: func(c *command.Call) error { return hTTL(c, form) },
		}
	}
	return []*command.Spec{
		expires("hexpire", "Let fields of a hash live for some seconds.", "seconds:int", command.EX),
		expires("hpexpire", "Let fields of a hash live for some milliseconds.", "milliseconds:int", command.PX),
		expires("hexpireat", "Let fields of a hash live until a Unix time in seconds.", "unix-time-seconds:time", command.EXAT),
		expires("hpexpireat", "Let fields of a hash live until a Unix time in milliseconds.", "unix-time-milliseconds:time", command.PXAT),
		asks("httl", "Read how many seconds fields of a hash have left.", command.EX, command.TipRandomOutput),
		asks("hpttl", "Read how many milliseconds fields of a hash have left.", command.PX, command.TipRandomOutput),
		asks("hexpiretime", "Read the deadlines of fields as Unix times in seconds.", command.EXAT),
		asks("hpexpiretime", "Read the deadlines of fields as Unix times in milliseconds.", command.PXAT),
		{
			Name: "hpersist", Since: "7.4.0", Summary: "Take the deadlines off fields of a hash.", Syntax: "key " + fieldsSyntax,
			Arity: -5, Flags: fastWrite, Keys: command.KeyAt(1, writes), Member: 4, Run: h.hPersist,
		},
	}
}

func (when condition) allows(old, deadline int64) bool {
	switch when {
	case "NX":
		return old == store.NoDeadline
	case "XX":
		return old != store.NoDeadline
	case "GT":
		return old != store.NoDeadline && deadline > old
	case "LT":
		return old == store.NoDeadline || deadline < old
	case earlierThanExisting:
		return old != store.NoDeadline && deadline < old
	}
	return true
}

func (h *family) hExpire(c *command.Call, form command.TimeForm) error {
	var k store.Key
	if err := open(c, &k, store.ForWriting); err != nil {
		return err
	}
	deadline, err := parseDeadline(c, form, c.Args[2])
	if err != nil {
		return err
	}
	fields, when, err := parseExpire(c.Args[3:], c.Replayed())
	if err != nil {
		return err
	}
	hash.ExpectDeadlines(&k)
	var f hash.Field
	changes := k.Store().Changes()
	c.Reply.Array(len(fields))
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		switch f.Find(&k, name); {
		case !f.Exists():
			c.Reply.Int(noField)
		case !when.allows(f.Deadline(), deadline):
			c.Reply.Int(refused)
		default:
			c.Reply.Int(h.expireAt(&k, &f, name, deadline))
		}
	}
	h.reportDeadlines(c, &k, deadline, when, changes)
	return nil
}

// expireAt changes or removes the deadline of a field that exists, or deletes
// the field if that time has come.
func (h *family) expireAt(k *store.Key, f *hash.Field, name []byte, deadline int64) (outcome int64) {
	h.changed = append(h.changed, name)
	if lapsed(k, deadline) {
		f.Expire(k)
		return deleted
	}
	f.SetDeadline(k, deadline)
	return done
}

func lapsed(k *store.Key, deadline int64) bool {
	return deadline != store.NoDeadline && k.Store().Lapsed(deadline)
}

// reportDeadlines sends the effect and the events for the calls of expireAt
// since the store had counted that many changes.
func (h *family) reportDeadlines(c *command.Call, k *store.Key, deadline int64, when condition, changes int64) {
	count := int64(len(h.changed))
	k.Store().SetChanges(changes + count)
	switch {
	case count == 0:
	case deadline == store.NoDeadline:
		c.PropagateAs("HPERSIST").Arg(k.Name()).Word("FIELDS").Int(count).Args(h.changed)
		h.changed.notify(k, "hpersist")
	case lapsed(k, deadline):
		c.Rewritten = true
		h.changed.notify(k, "hdel")
	default:
		effect := c.PropagateAs("HPEXPIREAT").Arg(k.Name()).Int(deadline)
		if when != "" && when != earlierThanExisting {
			effect.Word(string(when))
		}
		effect.Word("FIELDS").Int(count).Args(h.changed)
		h.changed.notify(k, "hexpire")
	}
	hash.DeleteIfEmpty(k)
}

// openFields opens the key of a command that takes nothing but a list of fields, and returns them.
func openFields(c *command.Call, k *store.Key, access store.Access) ([][]byte, error) {
	if err := open(c, k, access); err != nil {
		return nil, err
	}
	return parseOnlyFields(c.Args[2:])
}

// findDeadline returns a field's deadline, or else noField or noDeadline.
func findDeadline(k *store.Key, f *hash.Field, name []byte) int64 {
	switch f.Find(k, name); {
	case !f.Exists() || k.Store().Expired(f.Deadline()):
		return noField
	case f.Deadline() == store.NoDeadline:
		return noDeadline
	}
	return f.Deadline()
}

func hTTL(c *command.Call, form command.TimeForm) error {
	var k store.Key
	fields, err := openFields(c, &k, store.ForReading)
	if err != nil {
		return err
	}
	var f hash.Field
	c.Reply.Array(len(fields))
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		answer := findDeadline(&k, &f, name)
		if answer > 0 && form.Relative() {
			answer = max(answer-c.Now(), 0)
		}
		if answer > 0 && form.InSeconds() {
			answer = (answer + 999) / 1000
		}
		c.Reply.Int(answer)
	}
	return nil
}

func (h *family) hPersist(c *command.Call) error {
	var k store.Key
	fields, err := openFields(c, &k, store.ForWriting)
	if err != nil {
		return err
	}
	var f hash.Field
	changes := k.Store().Changes()
	c.Reply.Array(len(fields))
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		answer := findDeadline(&k, &f, name)
		if answer > 0 {
			answer = h.expireAt(&k, &f, name, store.NoDeadline)
		}
		c.Reply.Int(answer)
	}
	h.reportDeadlines(c, &k, store.NoDeadline, "", changes)
	return nil
}
