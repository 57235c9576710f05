// Package purge is DELMATCH.
//
// A purge first voids the matching leases and then scans the keys. In that order
// a stale fill that lands while it runs is deleted by it. It takes one slice
// inside the command, which is all that a small database needs, and goes on as a
// job while its caller waits. All purges share that job's slice.
//
// A purge outlives its caller: half an invalidation is worse than a lost reply.
package purge

import (
	"fmt"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/lease"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/table"
)

const (
	// patternLenMax is in bytes. With runningMax it bounds what callers can leave behind.
	patternLenMax = 64 << 10
	runningMax    = 1024
	// A step scans keysPerStep keys, or deletes one, since that may free a large value.
	keysPerStep = 128
	// A match may cost the pattern's length times the name's. Above cheapMatchMax it gets a step of its own.
	cheapMatchMax = 4 << 10
	// sliceTime is below a job's usual slice, since a request may wait for two, and for the compaction that a purge causes.
	sliceTime = 100 * time.Microsecond
)

// purger is the handler's state, and the job.
type purger struct {
	*executor.Executor
	running []*purge
	turn    int
	rested  time.Duration // since when, by the executor's clock
}

// Family returns the command.
func Family(e *executor.Executor) command.Family {
	h := &purger{Executor: e}
	e.AddJob(h)
	e.Hooks.RoleChanged = append(e.Hooks.RoleChanged, h.stopOnReplica)
	e.Info.Add(info.Stats, func(w *info.Writer) { w.Count("delmatch_in_progress", len(h.running)) })
	return command.Family{Group: "generic", ACL: command.ACLKeyspace, Specs: []*command.Spec{{
		Name: "delmatch", Since: info.Version, Summary: "Remove the keys that match a pattern, holding up only the caller.",
		Syntax: "pattern:pattern [TYPE type]",
		Arity:  -2, Flags: command.Write, ACL: command.ACLDangerous,
		Tips: []string{command.TipAllShards, command.TipSum}, Run: h.delMatch,
	}}}
}

// purge is one call.
type purge struct {
	call    command.Call // with arguments of its own, and no Reply
	caller  *client.Client
	user    *acl.User // nil while a log is replayed
	pattern command.Pattern
	typed   bool
	only    store.TypeID

	leases  lease.Walk
	cursor  table.Cursor
	scanned bool
	found   [][]byte // names that are still to be deleted, if they match
	names   []byte   // behind found

	deleted int
	cutOff  error
}

func (h *purger) delMatch(c *command.Call) error {
	p, err := h.newPurge(c)
	if err != nil {
		return err
	}
	c.Rewritten = true
	for began := h.Began(); !p.done() && (!c.MayBlock || h.Since(began) < sliceTime); {
		h.step(p)
	}
	if p.done() {
		return c.ReplyInt(p.deleted)
	}
	h.running = append(h.running, p)
	h.Store.Observe(h)
	return c.Block(command.Wait{Resume: func(c *command.Call) error {
		h.NoteWriter(p.caller)
		// The last slice may be one that the log could not keep.
		if p.cutOff == nil {
			p.cutOff = h.WriteRefusal()
		}
		if p.cutOff != nil {
			return command.Error(fmt.Sprintf("%s (DELMATCH stopped after %d keys)", command.ErrorText(p.cutOff), p.deleted))
		}
		return c.ReplyInt(p.deleted)
	}})
}

func (h *purger) newPurge(c *command.Call) (*purge, error) {
	p := &purge{caller: h.Connection(), user: h.Connection().User, typed: len(c.Args) > 2}
	switch {
	case p.typed && (len(c.Args) != 4 || !command.Is(c.Args[2], "type")):
		return nil, command.ErrSyntax
	case len(c.Args[1]) > patternLenMax:
		return nil, command.Error("ERR the pattern is longer than 64 KB")
	case len(h.running) == runningMax && c.MayBlock:
		return nil, command.Error("ERR too many DELMATCH commands are in progress")
	}
	if p.typed {
		var known bool
		if p.only, known = h.Store.TypeNamed(func(name string) bool { return command.Is(c.Args[3], name) }); !known {
			return nil, command.Error("ERR unknown type name '" + command.Excerpt(c.Args[3], 128) + "'")
		}
	}
	p.call = command.Call{DB: c.DB, Spec: c.Spec, Config: c.Config, MayBlock: c.MayBlock}
	for _, arg := range c.Args {
		p.call.Args = append(p.call.Args, slices.Clone(arg))
	}
	p.pattern = command.NewPattern(p.call.Args[1])
	if p.takes(store.TypeString) {
		p.leases = h.Leases.NewWalk(c.DB)
	}
	return p, nil
}

func (p *purge) done() bool { return p.cutOff != nil || p.scanned && len(p.found) == 0 }

func (p *purge) takes(id store.TypeID) bool { return !p.typed || id == p.only }

func (p *purge) chooses(name []byte) bool {
	return p.pattern.Matches(name) && (p.user == nil || p.user.Unrestricted() || p.user.Writes(p.call.Spec, p.call.Args, name))
}

func (h *purger) step(p *purge) {
	switch last := len(p.found) - 1; {
	case !p.leases.Done():
		h.Leases.VoidNext(&p.leases, p.chooses)
	case last < 0:
		p.scan()
	default:
		p.delete(p.found[last])
		p.found = p.found[:last]
	}
	p.call.CommitExpiries() // The deletions too: they are no transaction.
}

func (p *purge) delete(name []byte) {
	if !p.chooses(name) {
		return
	}
	var k store.Key
	if k.Open(p.call.DB, name, 0); k.Exists() && p.takes(k.Type()) {
		p.call.DropKey(&k)
		p.deleted++
	}
}

func (p *purge) scan() {
	next, keys := p.call.DB.Scan(p.call.SlotOf(p.pattern), p.cursor, keysPerStep)
	p.cursor, p.scanned, p.names = next, next == 0, p.names[:0]
	for name, id := range keys.All {
		if p.takes(id) && (len(p.call.Args[1])*len(name) > cheapMatchMax || p.pattern.Matches(name)) {
			p.names = append(p.names, name...)
			p.found = append(p.found, p.names[len(p.names)-len(name):])
		}
	}
}

// Pending implements executor.Job. A purge waits whenever other writers do.
func (h *purger) Pending() bool { return len(h.running) > 0 && !h.WritersWait() }

// Run implements executor.Job.
func (h *purger) Run(more func() bool) {
	began := h.Began()
	slice := max(sliceTime, (began-h.rested)/4) // A busy server must not starve it.
	for goOn := true; goOn && len(h.running) > 0; {
		h.turn = (h.turn + 1) % len(h.running)
		p := h.running[h.turn]
		for p.cutOff = h.objection(p); goOn && !p.done(); goOn = h.Since(began) < slice && more() {
			h.step(p)
		}
		if p.done() {
			h.finish(p)
		}
	}
	h.rested = began + h.Since(began)
}

// objection is why a purge may not go on, or nil.
func (h *purger) objection(p *purge) error {
	if p.user != nil && (h.Users.Find(p.user.Name) != p.user || !p.user.Allows(p.call.Spec, p.call.Args)) {
		return command.Error("NOPERM " + acl.Verdict{Reason: acl.DeniedCommand}.Message(p.user, p.call.Spec))
	}
	if h.Loading() {
		return executor.ErrLoading
	}
	return h.WriteRefusal()
}

// stopOnReplica ends all purges, which would now delete a primary's keys behind its back.
func (h *purger) stopOnReplica() {
	for h.Following() && len(h.running) > 0 {
		h.running[0].cutOff = command.Error("READONLY This server has become a replica.")
		h.finish(h.running[0])
	}
}

func (h *purger) finish(p *purge) {
	if h.running = slices.DeleteFunc(h.running, func(other *purge) bool { return other == p }); len(h.running) == 0 {
		h.Store.StopObserving(h)
	}
	if w := h.Waiting.Of(p.caller); w != nil {
		h.Waiting.SetRetry(w, h.Store.Now()-1)
	}
}

// KeyChanging implements store.Observer.
func (h *purger) KeyChanging(*store.DB, []byte) {}

// Flushing implements store.Observer. A cursor means nothing in a new table, which
// after a reload holds the same keys.
func (h *purger) Flushing(dbs []*store.DB) {
	for _, p := range h.running {
		if slices.Contains(dbs, p.call.DB) {
			p.cursor, p.scanned, p.found = 0, false, p.found[:0]
		}
	}
}

// Swapping implements store.Observer. A purge follows its keys, as if it had ended before
// the swap. Staying would spare them, and delete those that were meant to replace them.
func (h *purger) Swapping(a, b *store.DB) {
	for _, p := range h.running {
		switch p.call.DB {
		case a:
			p.call.DB = b
		case b:
			p.call.DB = a
		}
	}
}
