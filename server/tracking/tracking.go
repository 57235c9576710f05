// Package tracking tells clients that cache keys when those change.
//
// In the default mode the server remembers who read each key, and forgets them
// once it has told them. In broadcast mode it remembers nothing: a client hears,
// once a turn, of all changed keys that start with its prefixes. As in Redis,
// keys are told apart by name only, whatever their database.
package tracking

import (
	"slices"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/prefixes"
	"github.com/kermes-db/kermes/store"
)

// Options are those of CLIENT TRACKING ON.
type Options struct {
	// Redirect is the ID of the client that gets the messages instead, or 0.
	Redirect                         int64
	Broadcast, OptIn, OptOut, NoLoop bool
}

// State is how one client tracks.
type State struct {
	Options
	// Caching is set by CLIENT CACHING, and lasts for one command or transaction.
	Caching        bool
	BrokenRedirect bool
	// Prefixes are in order.
	Prefixes []string

	client *client.Client
	bytes  int // of the prefixes
}

// Clients is what a Tracker needs of the executor.
type Clients interface {
	ClientByID(id int64) *client.Client
	// Connection is the client whose command is running, or nil.
	Connection() *client.Client
	// InScript reports whether a script made the running call.
	InScript() bool
}

// Tracker is a server's tracking.
type Tracker struct {
	store   *store.Store
	clients Clients
	states  map[int64]*State // by client ID
	// users are the connected clients that track or did: one that starts again still hears of what it read.
	users map[int64]struct{}

	// readers has IDs rather than clients, so that one that leaves need not be searched for.
	readers     map[string]*readers
	readerCount int
	nameBytes   int

	broadcasts map[string]*broadcast
	byPrefix   prefixes.Index[*broadcast]
	due        []*broadcast

	keys []command.KeyRef // scratch
}

// readers is a set of client IDs. Most keys have one reader, and need no map.
type readers struct {
	first  int64
	others map[int64]struct{}
}

// New returns a Tracker that nobody uses yet.
func New(s *store.Store, clients Clients) *Tracker {
	return &Tracker{
		store: s, clients: clients,
		states: map[int64]*State{}, users: map[int64]struct{}{},
		readers: map[string]*readers{}, broadcasts: map[string]*broadcast{},
	}
}

// Counts are the figures for INFO.
type Counts struct{ Clients, Keys, Items, Prefixes int }

// Counts counts what is tracked.
func (t *Tracker) Counts() Counts {
	return Counts{len(t.states), len(t.readers), t.readerCount, len(t.broadcasts)}
}

// Bytes estimates the memory of the remembered keys.
func (t *Tracker) Bytes() int {
	const keyBytes, readerBytes = 40, 24
	return t.nameBytes + len(t.readers)*keyBytes + t.readerCount*readerBytes
}

// StateOf returns nil for a client that does not track.
func (t *Tracker) StateOf(c *client.Client) *State { return t.states[c.ID] }

// MemoryOf estimates the bytes of the prefixes of a client that tracks.
func (t *Tracker) MemoryOf(c *client.Client) int { return t.states[c.ID].bytes }

// RedirectOf is the ID that a client redirects to: 0 for none, and -1 if it does not track.
func (t *Tracker) RedirectOf(c *client.Client) int64 {
	if state := t.states[c.ID]; state != nil {
		return state.Redirect
	}
	return -1
}

// Enable starts tracking, or changes its options and adds prefixes.
func (t *Tracker) Enable(c *client.Client, options Options, added [][]byte) {
	state := t.states[c.ID]
	if state == nil {
		state = &State{client: c}
		t.states[c.ID], t.users[c.ID] = state, struct{}{}
	}
	state.Options, state.BrokenRedirect = options, false
	if options.Broadcast && len(added) == 0 {
		added = [][]byte{{}}
	}
	for _, prefix := range added {
		t.listen(state, string(prefix))
	}
	slices.Sort(state.Prefixes)
	c.Flags |= client.Tracking
	t.store.Observe(t)
}

// Disable stops tracking.
func (t *Tracker) Disable(c *client.Client) {
	state := t.states[c.ID]
	if state == nil {
		return
	}
	for _, prefix := range state.Prefixes {
		t.stopListening(state, prefix)
	}
	c.Flags &^= client.Tracking
	delete(t.states, c.ID)
}

// Forget follows Disable when a client has gone.
func (t *Tracker) Forget(c *client.Client) {
	if delete(t.users, c.ID); len(t.users) == 0 {
		t.forgetReaders()
		t.store.StopObserving(t)
	}
}

func (t *Tracker) forgetReaders() {
	if len(t.readers) > 0 {
		t.readers, t.readerCount, t.nameBytes = map[string]*readers{}, 0, 0
	}
}

// AfterCommand remembers the keys that a tracking connection has read.
func (t *Tracker) AfterCommand(c *client.Client, call *command.Call) {
	state, spec := t.states[c.ID], call.Spec
	wanted := !state.Broadcast && (!state.OptIn || state.Caching) && (!state.OptOut || !state.Caching)
	// A read-only script's own commands say which keys it read.
	if wanted && spec.Flags&(command.ReadOnly|command.Tracked) != 0 && spec.ACL&command.ACLScripting == 0 {
		t.keys, _ = spec.KeysOf(call.Args, t.keys[:0])
		for _, key := range t.keys {
			t.remember(call.Args[key.Position], c.ID)
		}
	}
	if t.clients.Connection() == nil {
		t.AfterRequest(c, spec)
	}
}

// AfterRequest ends what CLIENT CACHING said, even if the request was refused.
// The spec is nil for an unknown command.
func (t *Tracker) AfterRequest(c *client.Client, spec *command.Spec) {
	isClientCommand := spec != nil && spec.Parent != nil && spec.Parent.Name == "client"
	if !c.Is(client.InMulti) && !isClientCommand {
		t.states[c.ID].Caching = false
	}
}

func (t *Tracker) remember(key []byte, id int64) {
	r := t.readers[string(key)]
	if r == nil {
		t.readers[string(key)] = &readers{first: id}
		t.readerCount++
		t.nameBytes += len(key)
		return
	}
	if _, known := r.others[id]; known || r.first == id {
		return
	}
	if r.others == nil {
		r.others = map[int64]struct{}{}
	}
	r.others[id] = struct{}{}
	t.readerCount++
}

// KeyChanging implements store.Observer.
func (t *Tracker) KeyChanging(_ *store.DB, key []byte) {
	// NOLOOP spares a client its own writes, but not an expiry that it ran into.
	var writer *client.Client
	if !t.store.Discarding() {
		writer = t.clients.Connection()
	}
	// For a broadcast Redis does not count a script's writes as its caller's.
	if writer != nil && t.clients.InScript() {
		t.noteForBroadcast(key, nil)
	} else {
		t.noteForBroadcast(key, writer)
	}
	t.invalidate(key, writer)
}

func (t *Tracker) invalidate(key []byte, writer *client.Client) {
	r := t.readers[string(key)]
	if r == nil {
		return
	}
	delete(t.readers, string(key))
	t.nameBytes -= len(key)
	t.readerCount -= 1 + len(r.others)
	t.tell(r.first, key, writer)
	for id := range r.others {
		t.tell(id, key, writer)
	}
}

func (t *Tracker) tell(id int64, key []byte, writer *client.Client) {
	state := t.states[id]
	if state == nil || state.Broadcast || state.NoLoop && state.client == writer {
		return
	}
	if out := t.beginMessage(state); out != nil {
		out.Array(1)
		out.Bulk(key)
	}
}

// Flushing implements store.Observer. A null instead of keys means all of them.
func (t *Tracker) Flushing([]*store.DB) {
	for _, state := range t.states {
		if out := t.beginMessage(state); out != nil {
			out.Null()
		}
	}
	t.forgetReaders()
}

// Swapping implements store.Observer. Redis sends nothing here, and leaves
// caches stale; any key may have changed, as in a flush.
func (t *Tracker) Swapping(a, b *store.DB) {
	if a != b {
		t.Flushing(nil)
	}
}

// Over reports whether more than keysMax keys are remembered; 0 is no limit.
func (t *Tracker) Over(keysMax int) bool { return keysMax > 0 && len(t.readers) > keysMax }

// Shed forgets up to count keys while Over, telling their readers as if they had changed.
func (t *Tracker) Shed(keysMax, count int) {
	for key := range t.readers {
		if count--; count < 0 || !t.Over(keysMax) {
			return
		}
		t.invalidate([]byte(key), nil)
	}
}
