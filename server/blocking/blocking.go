// Package blocking keeps the clients that wait for a key, in the order they came.
//
// It only notes which keys changed. Between commands the executor asks it to
// Serve them, which runs the waiters' commands again; so a waiter sees the
// result of a whole transaction or script, never a step of one.
package blocking

import (
	"container/heap"
	"maps"
	"slices"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

// Waiter is one blocked command.
type Waiter struct {
	Client *client.Client
	Spec   *command.Spec
	// Command is the Wait that it asked for, with arguments of its own.
	Command command.Wait

	places []place
	bytes  []byte // behind Command.Args
	alarm  int64  // the earlier of the deadline and the retry, if any
	slot   int    // in the heap of alarms, if there is one
}

// FirstKey returns one of the keys that it waits for, if it waits for any.
func (w *Waiter) FirstKey() (name []byte, found bool) {
	if len(w.places) == 0 {
		return nil, false
	}
	return w.places[0].line.name, true
}

// place is a waiter's position in one key's line.
type place struct {
	waiter         *Waiter
	line           *line
	previous, next *place
}

// line is those who wait for one key.
type line struct {
	db          *store.DB
	name        []byte
	first, last *place
	evenIfGone  int // how many of them care about a missing key
	changed     bool
}

// Room is all waiters of a server.
type Room struct {
	// Ignoring is set during a command whose changes cannot help a waiter.
	Ignoring bool

	store   *store.Store
	lines   []map[string]*line // by database
	waiters map[*client.Client]*Waiter
	changed []*line
	alarms  alarms
	spare   []*Waiter
}

// spareMax bounds the waiters that are kept for reuse, and spareBytesMax their arguments.
const (
	spareMax      = 1024
	spareBytesMax = 512
)

// NewRoom returns an empty Room.
func NewRoom(s *store.Store) *Room {
	return &Room{store: s, lines: make([]map[string]*line, len(s.DBs())), waiters: map[*client.Client]*Waiter{}}
}

// Counts are the figures for INFO.
type Counts struct{ Clients, WithTimeout, Keys, KeysEvenIfGone int }

// Counts counts the waiters and their keys.
func (r *Room) Counts() Counts {
	counts := Counts{Clients: len(r.waiters), WithTimeout: len(r.alarms)}
	for _, lines := range r.lines {
		counts.Keys += len(lines)
		for _, l := range lines {
			counts.KeysEvenIfGone += min(l.evenIfGone, 1)
		}
	}
	return counts
}

// All lists the waiters.
func (r *Room) All() []*Waiter { return slices.Collect(maps.Values(r.waiters)) }

// Of returns what a client is blocked on, or nil.
func (r *Room) Of(c *client.Client) *Waiter { return r.waiters[c] }

// MemoryOf estimates the bytes of a blocked client's command, and of its places in line.
func (r *Room) MemoryOf(c *client.Client) int {
	const argBytes, placeBytes = 24, 160
	w := r.waiters[c]
	return len(w.bytes) + len(w.Command.Args)*argBytes + len(w.places)*placeBytes
}

// Add blocks a client.
func (r *Room) Add(c *client.Client, spec *command.Spec, args [][]byte, wait *command.Wait) {
	w := &Waiter{}
	if last := len(r.spare) - 1; last >= 0 {
		w, r.spare = r.spare[last], r.spare[:last]
	}
	if wait.Args != nil {
		args = wait.Args
	}
	w.Client, w.Spec = c, spec
	w.keep(wait, args)
	w.places = slices.Grow(w.places[:0], len(wait.Keys))
	for _, key := range wait.Keys {
		if l := r.lineFor(c.DB, key); l.last == nil || l.last.waiter != w {
			w.places = append(w.places, place{waiter: w, line: l})
			l.append(&w.places[len(w.places)-1])
		}
	}
	r.SetRetry(w, wait.RetryAt)
	r.waiters[c] = w
	c.Flags |= client.Blocked
	r.store.Observe(r)
}

func (w *Waiter) keep(wait *command.Wait, args [][]byte) {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	owned, bytes := w.Command.Args[:0], slices.Grow(w.bytes[:0], size)
	for _, arg := range args {
		bytes = append(bytes, arg...)
		owned = append(owned, bytes[len(bytes)-len(arg):len(bytes):len(bytes)])
	}
	w.Command, w.bytes = *wait, bytes
	w.Command.Keys, w.Command.Args = nil, owned
}

// Remove unblocks a client. The Waiter must not be used afterwards.
func (r *Room) Remove(w *Waiter) {
	for i := range w.places {
		p := &w.places[i]
		if p.line.remove(p); p.line.first == nil {
			delete(r.lines[p.line.db.ID()], string(p.line.name))
		}
	}
	r.setAlarm(w, store.NoDeadline)
	delete(r.waiters, w.Client)
	w.Client.Flags &^= client.Blocked
	if len(r.waiters) == 0 {
		r.store.StopObserving(r)
	}
	if w.Client = nil; len(r.spare) < spareMax && cap(w.bytes)+cap(w.places) <= spareBytesMax {
		r.spare = append(r.spare, w)
	}
}

func (r *Room) lineFor(db *store.DB, key []byte) *line {
	lines := r.lines[db.ID()]
	if lines == nil {
		lines = map[string]*line{}
		r.lines[db.ID()] = lines
	}
	l := lines[string(key)]
	if l == nil {
		l = &line{db: db, name: slices.Clone(key)}
		lines[string(key)] = l
	}
	return l
}

func (l *line) append(p *place) {
	if p.previous = l.last; l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	if l.last = p; p.waiter.Command.EvenIfGone {
		l.evenIfGone++
	}
}

func (l *line) remove(p *place) {
	if p.previous == nil {
		l.first = p.next
	} else {
		p.previous.next = p.next
	}
	if p.next == nil {
		l.last = p.previous
	} else {
		p.next.previous = p.previous
	}
	if p.waiter.Command.EvenIfGone {
		l.evenIfGone--
	}
}

// KeyChanging implements store.Observer.
func (r *Room) KeyChanging(db *store.DB, key []byte) {
	if !r.Ignoring || r.store.Discarding() {
		r.KeyReady(db, key)
	}
}

// KeyReady implements store.Waker.
func (r *Room) KeyReady(db *store.DB, key []byte) {
	if l := r.lines[db.ID()][string(key)]; l != nil {
		r.note(l)
	}
}

// Flushing implements store.Observer.
func (r *Room) Flushing(dbs []*store.DB) {
	for _, db := range dbs {
		for _, l := range r.lines[db.ID()] {
			r.note(l)
		}
	}
}

// Swapping implements store.Observer.
func (r *Room) Swapping(a, b *store.DB) { r.Flushing([]*store.DB{a, b}) }

func (r *Room) note(l *line) {
	if !l.changed {
		l.changed = true
		r.changed = append(r.changed, l)
	}
}

// Pending reports whether Serve has anything to do.
func (r *Room) Pending() bool { return len(r.changed) > 0 }

// Serve calls retry for each waiter that a change may have helped, oldest
// first, including changes that retry makes. It may Remove that waiter only.
func (r *Room) Serve(retry func(*Waiter)) {
	for i := 0; i < len(r.changed); i++ {
		l := r.changed[i]
		r.changed[i], l.changed = nil, false
		l.serve(retry)
	}
	r.changed = r.changed[:0]
}

func (l *line) serve(retry func(*Waiter)) {
	if l.first == nil {
		return
	}
	id, exists := l.db.TypeOf(l.name)
	stalled := false
	for p := l.first; p != nil && (exists || l.evenIfGone > 0); {
		w := p.waiter
		if p = p.next; stalled && w.Command.InTurn {
			continue
		}
		if w.Command.EvenIfGone || exists && id == w.Command.Type {
			retry(w)
			stalled = stalled || w.Client != nil && w.Command.InTurn
			id, exists = l.db.TypeOf(l.name)
		}
	}
}

// SetRetry replaces a waiter's RetryAt.
func (r *Room) SetRetry(w *Waiter, retryAt int64) {
	alarm := w.Command.Deadline
	if retryAt != store.NoDeadline && (alarm == store.NoDeadline || retryAt < alarm) {
		alarm = retryAt
	}
	r.setAlarm(w, alarm)
}

func (r *Room) setAlarm(w *Waiter, alarm int64) {
	if w.alarm == alarm {
		return
	}
	if w.alarm != store.NoDeadline {
		heap.Remove(&r.alarms, w.slot)
	}
	if w.alarm = alarm; alarm != store.NoDeadline {
		heap.Push(&r.alarms, w)
	}
}

// Next returns the waiter whose deadline or retry comes first and that time, or nil.
func (r *Room) Next() (*Waiter, int64) {
	if len(r.alarms) == 0 {
		return nil, store.NoDeadline
	}
	return r.alarms[0], r.alarms[0].alarm
}

// alarms implements heap.Interface.
type alarms []*Waiter

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].alarm < a[j].alarm }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot, a[j].slot = i, j
}

func (a *alarms) Push(item any) {
	w := item.(*Waiter)
	w.slot, *a = len(*a), append(*a, w)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	w := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return w
}
