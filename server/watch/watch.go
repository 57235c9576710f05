// Package watch keeps the keys of WATCH, and knows whose transaction a change has spoiled.
package watch

import (
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/store"
)

// watched is a key that someone watches. Changes are counted instead of being
// told to each watcher, so that a write costs the same however many there are.
type watched struct {
	db       *store.DB
	name     string
	watchers int
	version  uint64
	// What the key was when last watched. Whoever saw it otherwise has an older version.
	existed  bool
	deadline int64
}

// versions is what each key's version was when one client began to watch it.
type versions map[*watched]uint64

// keyOverhead estimates the bytes of one client's watch of one key, without its name.
const keyOverhead = 96

// Registry is all watched keys of a server.
type Registry struct {
	store   *store.Store
	keys    []map[string]*watched // by database
	clients map[*client.Client]versions
	bytes   map[*client.Client]int
}

// NewRegistry returns an empty Registry.
func NewRegistry(s *store.Store) *Registry {
	return &Registry{
		store: s, keys: make([]map[string]*watched, len(s.DBs())),
		clients: map[*client.Client]versions{}, bytes: map[*client.Client]int{},
	}
}

// Watch adds a key of the client's database.
func (r *Registry) Watch(c *client.Client, name []byte) {
	// A key that has expired goes now; going later would look like a change.
	var k store.Key
	k.Open(c.DB, name, 0)
	if r.keys[c.DB.ID()] == nil {
		r.keys[c.DB.ID()] = map[string]*watched{}
	}
	key := r.keys[c.DB.ID()][string(name)]
	if key == nil {
		key = &watched{db: c.DB, name: string(name)}
		r.keys[c.DB.ID()][key.name] = key
	}
	// A pause hides an expired key without deleting it, so nobody has heard of that.
	if r.store.Expired(key.deadline) {
		key.version++
	}
	key.existed, key.deadline = k.Exists(), k.Deadline()
	if r.clients[c] == nil {
		r.clients[c] = versions{}
		r.store.Observe(r)
	}
	if _, already := r.clients[c][key]; !already {
		r.clients[c][key] = key.version
		key.watchers++
		r.bytes[c] += keyOverhead + len(name)
	}
}

// Unwatch forgets all keys of a client.
func (r *Registry) Unwatch(c *client.Client) {
	if len(r.clients) == 0 {
		return
	}
	for key := range r.clients[c] {
		if key.watchers--; key.watchers == 0 {
			delete(r.keys[key.db.ID()], key.name)
		}
	}
	delete(r.bytes, c)
	if delete(r.clients, c); len(r.clients) == 0 {
		r.store.StopObserving(r)
	}
}

// Spoiled reports whether any of a client's keys has changed or expired.
func (r *Registry) Spoiled(c *client.Client) bool {
	if len(r.clients) == 0 {
		return false
	}
	for key, version := range r.clients[c] {
		if key.version != version || r.store.Expired(key.deadline) {
			return true
		}
	}
	return false
}

// KeysOf counts the keys that a client watches.
func (r *Registry) KeysOf(c *client.Client) int { return len(r.clients[c]) }

// MemoryOf estimates the bytes of a client's watches.
func (r *Registry) MemoryOf(c *client.Client) int { return r.bytes[c] }

// Counts returns how many clients watch how many keys.
func (r *Registry) Counts() (clients, keys int) {
	for _, inDB := range r.keys {
		keys += len(inDB)
	}
	return len(r.clients), keys
}

// KeyChanging implements store.Observer.
func (r *Registry) KeyChanging(db *store.DB, name []byte) {
	// SWAPDB can bring in an expired key, whose removal changes nothing.
	if key := r.keys[db.ID()][string(name)]; key != nil && (key.existed || !r.store.Discarding()) {
		key.version++
	}
}

// Flushing implements store.Observer.
func (r *Registry) Flushing(dbs []*store.DB) {
	for _, db := range dbs {
		r.replacing(db, nil)
	}
}

// Swapping implements store.Observer.
func (r *Registry) Swapping(a, b *store.DB) {
	if a != b {
		r.replacing(a, b)
		r.replacing(b, a)
	}
}

// replacing spoils the keys that exist before or after a database gets the
// content of another, or none.
func (r *Registry) replacing(db, with *store.DB) {
	for name, key := range r.keys[db.ID()] {
		if key.existed || with != nil && with.Contains([]byte(name)) {
			key.version++
		}
	}
}
