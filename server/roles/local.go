package roles

import (
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
)

// localDeadlines expires the keys that clients have written to a writable
// replica. The primary knows nothing of them, so it would never do that.
type localDeadlines struct {
	e *executor.Executor
	// keys were changed by a client, and may have a deadline. Each is in queue once.
	keys  map[localKey]struct{}
	queue []localKey
	due   int // how many of the queue are to be looked at before the next tick
	added int // since the last tick
}

type localKey struct {
	db   *store.DB
	name string
}

// looksPerTickMax, beside one for each new key, gets round a million keys in ten seconds.
const looksPerTickMax = 10_000

func (l *localDeadlines) review() {
	if l.e.Following() && !l.e.Config.Replication.ReadOnly {
		l.e.Store.Observe(l)
	} else if l.e.Store.StopObserving(l); !l.e.Following() {
		l.forget()
	}
}

func (l *localDeadlines) forget() { l.keys, l.queue, l.due = nil, nil, 0 }

// KeyChanging implements store.Observer.
func (l *localDeadlines) KeyChanging(db *store.DB, name []byte) {
	if s := db.Store(); !s.KeepExpired && !s.Discarding() {
		l.add(localKey{db, string(name)})
	}
}

func (l *localDeadlines) add(key localKey) {
	if l.keys == nil {
		l.keys = map[localKey]struct{}{}
	}
	if _, known := l.keys[key]; !known {
		l.keys[key], l.queue = struct{}{}, append(l.queue, key)
		l.added++
	}
}

// Flushing implements store.Observer. The keys are found missing in their turn.
func (l *localDeadlines) Flushing([]*store.DB) {}

// Swapping implements store.Observer.
func (l *localDeadlines) Swapping(a, b *store.DB) {
	queue := l.queue
	l.forget()
	for _, key := range queue {
		switch key.db {
		case a:
			key.db = b
		case b:
			key.db = a
		}
		l.add(key)
	}
}

func (l *localDeadlines) tick() { l.due, l.added = min(len(l.queue), looksPerTickMax+l.added), 0 }

// Pending implements executor.Job.
func (l *localDeadlines) Pending() bool { return l.due > 0 && !l.e.Paused() && !l.e.Expiry.Paused }

// Run implements executor.Job.
func (l *localDeadlines) Run(more func() bool) {
	s := l.e.Store
	s.HoldExpired = false
	defer func() { s.HoldExpired = true }()
	for goOn := true; goOn && l.due > 0; goOn = more() {
		key := l.queue[0]
		l.queue[0], l.queue, l.due = localKey{}, l.queue[1:], l.due-1
		var k store.Key
		if k.Open(key.db, []byte(key.name), 0); k.Deadline() == store.NoDeadline {
			delete(l.keys, key)
		} else {
			l.queue = append(l.queue, key)
		}
		s.Effects.CommitEach()
	}
}
