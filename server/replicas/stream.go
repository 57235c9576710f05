package replicas

import (
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
)

// retainedBytesMax is the largest effect buffer that is kept from one turn to the next.
const retainedBytesMax = 4 << 20

// stream is where the data stands in a history. It is not kept, and costs nothing,
// until there is a replica or a primary.
type stream struct {
	store   *store.Store
	history replication.History
	backlog replication.Backlog
	kept    bool
	db      int // selected at the offset, while neither of the next two is set

	// effects makes the stream on a primary.
	effects *effect.Log
	// link brings it on a replica. The backlog then runs ahead of what was applied.
	link     *executor.PrimaryLink
	linkFrom int64
}

// Offset is how much of the stream the data shows.
func (s *stream) Offset() int64 {
	switch {
	case s.link != nil:
		return s.linkFrom + s.link.Applied
	case s.effects != nil:
		return s.backlog.End() + int64(len(s.effects.Bytes))
	}
	return s.backlog.End()
}

// Received is Offset with what has arrived and is yet to be applied.
func (s *stream) Received() int64 { return max(s.Offset(), s.backlog.End()) }

// Position is where the data stands, if that is anywhere.
func (s *stream) Position() (p replication.Position, known bool) {
	p = replication.Position{ID: s.history.ID, Offset: s.Offset(), DB: s.db}
	if s.link != nil {
		p.DB = s.link.Client.DB.ID()
	} else if s.effects != nil {
		p.DB = max(s.effects.Selected(), 0)
	}
	return p, s.kept
}

// Restart puts the stream where a snapshot stands.
func (s *stream) Restart(at replication.Position) {
	s.Halt()
	s.history, s.db, s.kept = replication.HistoryOf(at.ID), at.DB, true
	s.backlog.Restart(at.Offset)
}

func (s *stream) end() {
	s.Halt()
	s.history, s.db, s.kept = replication.NewHistory(), 0, false
	s.backlog.Restart(s.backlog.End())
}

// Halt stops the stream at its Offset, whichever way it comes.
func (s *stream) Halt() {
	at, _ := s.Position()
	if s.takeEffects(); s.effects != nil {
		s.store.Effects.Detach(s.effects)
	}
	s.backlog.Retract(at.Offset)
	s.db, s.effects, s.link = at.DB, nil, nil
}

// Lead goes on from a halted stream with this server's own effects, under a new id.
func (s *stream) Lead() {
	if s.kept {
		s.history = s.history.Branch(replication.NewID(), s.Offset())
		s.effects = s.store.Effects.Attach(effect.Replicas)
	}
}

// begin makes a primary keep its stream. Its id has stood for changing data so far, so it needs a new one.
func (s *stream) begin() {
	s.history, s.kept = replication.NewHistory(), true
	s.effects = s.store.Effects.Attach(effect.Replicas)
}

// Follow goes on from a halted stream with a primary's, and returns where its bytes are to go.
func (f *Feeder) Follow(link *executor.PrimaryLink, id string) (receive func([]byte)) {
	if id != f.history.ID {
		f.e.Log.Noticef("Master replication ID changed to %s", id)
		f.history = f.history.Branch(id, f.Offset())
		f.DropReplicas() // They learn of it when they come back.
	}
	f.link, f.linkFrom = link, f.Offset()
	return f.backlog.Append
}

// History names the stream.
func (s *stream) History() replication.History { return s.history }

func (s *stream) takeEffects() {
	if log := s.effects; log != nil && len(log.Bytes) > 0 {
		s.backlog.Append(log.Bytes)
		if log.Bytes = log.Bytes[:0]; cap(log.Bytes) > retainedBytesMax {
			log.Bytes = nil
		}
	}
}

// say adds a command that is no effect to a primary's stream.
func (s *stream) say(words ...string) {
	if s.effects != nil {
		s.effects.Bytes = replication.AppendCommand(s.effects.Bytes, words...)
	}
}
