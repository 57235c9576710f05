package streams

import (
	"bytes"
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/stream"
)

const trimSyntax = "<MAXLEN|MINID> ['='|'~'] threshold [LIMIT count:int]"

func addSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "xadd", Since: "5.0.0", Summary: "Add an entry to a stream, and trim the stream if asked.",
		Syntax: "key [NOMKSTREAM] " + policySyntax + " [IDMPAUTO pid|IDMP pid iid] [" + trimSyntax + "] <'*'|id> <field value>...",
		Arity:  -5, Flags: fastWrite | command.DenyOOM, Tips: []string{command.TipRandomOutput},
		Keys: command.KeyAt(1, updates), Run: xadd,
	}, {
		Name: "xtrim", Since: "5.0.0", Summary: "Delete the oldest entries of a stream.",
		Syntax: "key <" + trimSyntax + " " + policySyntax + ">",
		Arity:  -4, Flags: command.Write | command.WakesNobody, Tips: []string{command.TipRandomOutput},
		Keys: command.KeyAt(1, deletes), Run: xtrim,
	}, {
		Name: "xsetid", Since: "5.0.0", Summary: "Set a stream's last ID and what it remembers of deleted entries.",
		Syntax: "key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]",
		Arity:  -3, Flags: fastWrite | command.DenyOOM, Keys: command.KeyAt(1, updates), Run: xsetid,
	}}
}

// trimOptions are the options that XADD and XTRIM share.
type trimOptions struct {
	stream.Trim
	trims, hasLimit, hasPolicy bool
}

// take parses the option that args start with, and returns how many of them it
// has: none if it is not one of these.
func (o *trimOptions) take(keyword []byte, args [][]byte) (taken int, err error) {
	switch {
	case len(args) > 1 && (string(keyword) == "maxlen" || string(keyword) == "minid"):
		return o.takeThreshold(string(keyword) == "minid", args)
	case len(args) > 1 && string(keyword) == "limit":
		o.hasLimit = true
		if o.Limit, err = command.Int(args[1]); o.Limit < 0 {
			err = command.Error("ERR The LIMIT argument must be >= 0.")
		}
		return 2, err
	}
	if policy, ok := policyOf(keyword); ok && !o.hasPolicy {
		o.Policy, o.hasPolicy = policy, true
		return 1, nil
	}
	return 0, nil
}

func (o *trimOptions) takeThreshold(byID bool, args [][]byte) (taken int, err error) {
	if o.trims {
		return 0, command.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.trims, o.ByID, taken = true, byID, 2
	if len(args) > 2 && (isSymbol(args[1], '~') || isSymbol(args[1], '=')) {
		o.Approximate, taken = args[1][0] == '~', 3
	}
	if byID {
		o.MinID, err = parseID(args[taken-1])
	} else if o.MaxLen, err = command.Int(args[taken-1]); o.MaxLen < 0 {
		err = command.Error("ERR The MAXLEN argument must be >= 0.")
	}
	return taken, err
}

// finish checks the options together and fills in the default limit.
func (o *trimOptions) finish(c *command.Call, mustTrim bool) error {
	// Redis's bounds on the work of one approximate trim.
	const nodesMax, entriesUnlessSized, entriesMax = 100, 10_000, 1_000_000
	switch perNode := int64(c.DB.Store().Settings.StreamNodeMaxEntries); {
	case o.Limit != 0 && !o.trims:
		return command.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case mustTrim && !o.trims:
		return command.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case c.Replayed():
		o.Limit = 0
	case o.hasLimit && !o.Approximate:
		return command.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.hasLimit || !o.Approximate:
	case perNode == 0:
		o.Limit = entriesUnlessSized
	default:
		o.Limit = min(perNode, entriesMax/nodesMax) * nodesMax
	}
	return nil
}

// trim returns how many entries it has deleted. Under DELREF it propagates what
// that does to the groups. Under ACKED it returns the IDs, if it has left gaps.
func (o *trimOptions) trim(c *command.Call, s *stream.Stream) (deleted int, scattered []stream.ID) {
	switch {
	case o.Policy == stream.KeepRef || !c.Propagating():
		return s.Trim(&o.Trim), nil
	case o.Policy == stream.DelRef:
		t := o.Trim
		t.Unlisted = func(group []byte, id stream.ID) { propagateAck(c, group, id) }
		return s.Trim(&t), nil
	}
	t := o.Trim
	t.Deleted = func(id stream.ID) { scattered = append(scattered, id) }
	if deleted = s.Trim(&t); deleted == 0 || s.Len() == 0 || scattered[deleted-1].Less(s.FirstID()) {
		return deleted, nil
	}
	return deleted, scattered
}

// propagateTrim repeats a trim exactly, wherever the reader's nodes are cut.
func propagateTrim(c *command.Call, s *stream.Stream, scattered []stream.ID) {
	key := c.Args[1]
	if scattered == nil {
		c.PropagateAs("XTRIM").Arg(key).Word("MAXLEN").Int(int64(s.Len()))
		return
	}
	// XDEL raises the greatest deleted ID, which a trim does not, and XSETID can put back any but 0-0.
	// For that case Redis 8 gets the trim first. Older servers refuse it, and come close by XDEL.
	last := scattered[len(scattered)-1]
	if s.MaxDeletedID().IsZero() {
		if next, ok := last.Next(); ok {
			appendID(c.PropagateAs("XTRIM").Arg(key).Word("MINID"), next).Word("ACKED")
		} else {
			c.PropagateAs("XTRIM").Arg(key).Word("MAXLEN").Int(0).Word("ACKED")
		}
	}
	deletion := c.PropagateAs("XDEL").Arg(key)
	for _, id := range scattered {
		appendID(deletion, id)
	}
	if !s.MaxDeletedID().IsZero() && s.MaxDeletedID().Less(last) {
		appendID(appendID(c.PropagateAs("XSETID").Arg(key), s.LastID()).Word("MAXDELETEDID"), s.MaxDeletedID())
	}
}

func xtrim(c *command.Call) error {
	var o trimOptions
	var word command.Keyword
	for args := c.Args[2:]; len(args) > 0; {
		taken, err := o.take(word.Of(args[0]), args)
		if err != nil {
			return err
		}
		if taken == 0 {
			return command.ErrSyntax
		}
		args = args[taken:]
	}
	if err := o.finish(c, true); err != nil {
		return err
	}
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], uncounted); err != nil {
		return err
	}
	if !s.Exists() {
		return c.ReplyInt(0)
	}
	deleted, scattered := o.trim(c, &s)
	if deleted > 0 {
		countChanges(c, deleted-1)
		s.Key.Notify(event.Stream, "xtrim")
		propagateTrim(c, &s, scattered)
	}
	return c.ReplyInt(deleted)
}

// idForm is how much of a new entry's ID the client gave.
type idForm uint8

const (
	autoID idForm = iota
	autoSeq
	wholeID
)

type addition struct {
	trimOptions
	noCreate        bool
	producer, token []byte // the token is nil under IDMPAUTO
	form            idForm
	id              stream.ID
	content         [][]byte

	// What the trim did.
	trimmed   int
	scattered []stream.ID
}

func (a *addition) parse(c *command.Call) error {
	args, err := a.parseOptions(c.Args[2:])
	if err == nil && len(args) > 0 {
		a.content, err = args[1:], a.parseID(args[0])
	}
	if err != nil {
		return err
	}
	if a.producer != nil && a.form != autoID && !c.Replayed() {
		return command.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	}
	if a.trims || a.hasLimit {
		if err := a.finish(c, false); err != nil {
			return err
		}
	}
	if len(a.content) == 0 || len(a.content)%2 != 0 {
		return c.Spec.ArityError()
	}
	if a.form == wholeID && a.id.IsZero() {
		return command.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	return nil
}

// parseOptions returns the arguments from the ID on.
func (a *addition) parseOptions(args [][]byte) (rest [][]byte, err error) {
	var word command.Keyword
	// IDs start with characters that come before all letters.
	for taken := 1; taken > 0 && err == nil && len(args) > 0 && len(args[0]) > 0 && args[0][0] >= 'A'; args = args[taken:] {
		switch keyword := word.Of(args[0]); {
		case string(keyword) == "nomkstream":
			a.noCreate, taken = true, 1
		case string(keyword) == "idmpauto" && len(args) > 1:
			taken, err = 2, a.setProducer("IDMPAUTO", args[1])
		case string(keyword) == "idmp" && len(args) > 2:
			a.token, taken, err = args[2], 3, a.setProducer("IDMP", args[1])
			if err == nil && len(a.token) == 0 {
				err = command.Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
			}
		default:
			taken, err = a.take(keyword, args)
		}
	}
	return args, err
}

func (a *addition) setProducer(option string, name []byte) error {
	switch {
	case a.producer != nil:
		return command.Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(name) == 0:
		return command.Error("ERR syntax error, " + option + " requires a non-empty producer ID")
	}
	a.producer = name
	return nil
}

func (a *addition) parseID(arg []byte) (err error) {
	if isSymbol(arg, '*') {
		return nil
	}
	a.form = wholeID
	if ms, found := bytes.CutSuffix(arg, []byte("-*")); found && bytes.IndexByte(ms, '-') < 0 {
		a.form, arg = autoSeq, ms
	}
	a.id, err = parseID(arg)
	return err
}

// idAfter chooses the ID of the entry that follows last.
func (a *addition) idAfter(last stream.ID, now int64) (stream.ID, error) {
	next, ok := last.Next()
	if !ok {
		return next, command.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	}
	id := a.id
	switch {
	case a.form == autoID && uint64(now) > last.Ms:
		id.Ms = uint64(now)
	case a.form == autoID, a.form == autoSeq && id.Ms == last.Ms && last.Seq < math.MaxUint64:
		id = next
	case !last.Less(id):
		return id, command.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	if stream.ContentSize(a.content) > stream.ContentBytesMax {
		return id, command.Error("ERR Elements are too large to be stored")
	}
	return id, nil
}

func xadd(c *command.Call) error {
	var a addition
	if err := a.parse(c); err != nil {
		return err
	}
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], uncounted); err != nil {
		return err
	}
	var last stream.ID
	if s.Exists() {
		last = s.LastID()
	} else if a.noCreate {
		return c.ReplyNull()
	}
	token := a.token
	if a.producer != nil {
		if token == nil {
			derived := tokenOf(a.content)
			token = derived[:]
		}
		// Only a log gives an ID here, and a new one shows that its writer had forgotten the token.
		if !last.Less(a.id) && replyIfRepeated(c, &s, a.producer, token) {
			return nil
		}
	}
	id, err := a.idAfter(last, c.Now())
	if err != nil {
		return err
	}
	if !s.Exists() {
		s.Create()
	}
	s.Append(id, a.content)
	if a.producer != nil {
		s.Record(a.producer, token, id)
	}
	s.Key.Notify(event.Stream, "xadd")
	if a.trims {
		a.trimmed, a.scattered = a.trim(c, &s)
	}
	if a.trimmed > 0 {
		countChanges(c, -1) // Redis counts the command once.
		s.Key.Notify(event.Stream, "xtrim")
	}
	var room stream.IDText
	text := id.Text(&room)
	c.Reply.Bulk(text)
	if c.Propagating() {
		a.propagate(c, &s, text, token)
	}
	return nil
}

// propagate uses only forms that any client may send.
func (a *addition) propagate(c *command.Call, s *stream.Stream, id, token []byte) {
	key := c.Args[1]
	add := c.PropagateAs("XADD").Arg(key)
	trimsItself := a.trimmed > 0 && a.producer == nil && a.scattered == nil
	if trimsItself {
		add.Word("MAXLEN").Int(int64(s.Len()))
	}
	add.Arg(id).Args(a.content)
	if a.producer != nil {
		// The entry has to be there when its token is recorded.
		c.PropagateAs("XIDMPRECORD").Arg(key).Arg(a.producer).Arg(token).Arg(id)
	}
	if a.trimmed > 0 && !trimsItself {
		propagateTrim(c, s, a.scattered)
	}
}

// history is the arguments of XSETID. Those left out are -1 and 0-0.
type history struct {
	lastID, maxDeletedID stream.ID
	added                int64
}

func parseHistory(args [][]byte) (h history, err error) {
	h.added = -1
	h.lastID, err = parseID(args[0])
	for args = args[1:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) > 1 && command.Is(args[0], "entriesadded"):
			if h.added, err = command.Int(args[1]); h.added < 0 {
				err = command.Error("ERR entries_added must be positive")
			}
		case len(args) > 1 && command.Is(args[0], "maxdeletedid"):
			if h.maxDeletedID, err = parseID(args[1]); h.lastID.Less(h.maxDeletedID) {
				err = command.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			return h, command.ErrSyntax
		}
	}
	return h, err
}

func xsetid(c *command.Call) error {
	h, err := parseHistory(c.Args[2:])
	if err != nil {
		return err
	}
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[1], uncounted); err != nil {
		return err
	}
	switch at := s.Cursor(); {
	case h.lastID.Less(s.MaxDeletedID()) && !c.Replayed(): // Redis 7.0 does not check.
		return command.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case at.SeekAfter(h.lastID):
		return command.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case h.added < 0:
		h.added = s.Added()
	case h.added < int64(s.Len()):
		return command.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if h.maxDeletedID.IsZero() {
		if h.maxDeletedID = s.MaxDeletedID(); h.lastID.Less(h.maxDeletedID) {
			h.maxDeletedID = h.lastID
		}
	}
	s.SetHistory(h.lastID, h.maxDeletedID, h.added)
	countChanges(c, 1)
	s.Key.Notify(event.Stream, "xsetid")
	return c.ReplyOK()
}
