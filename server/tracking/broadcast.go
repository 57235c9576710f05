package tracking

import (
	"maps"
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
)

// broadcast is one prefix, and the keys with it that changed in this turn.
type broadcast struct {
	prefix    string
	listeners map[*State]struct{}
	// changed has the client that wrote each key, or nil if there was none or several.
	changed map[string]*client.Client
}

// prefixOverhead estimates the bytes of listening to a prefix, without its text.
const prefixOverhead = 256

func (t *Tracker) listen(state *State, prefix string) {
	b := t.broadcasts[prefix]
	if b == nil {
		b = &broadcast{prefix: prefix, listeners: map[*State]struct{}{}}
		t.broadcasts[prefix] = b
		t.byPrefix.Add([]byte(prefix), b)
	}
	if _, already := b.listeners[state]; !already {
		b.listeners[state], state.Prefixes = struct{}{}, append(state.Prefixes, prefix)
		state.bytes += prefixOverhead + len(prefix)
	}
}

func (t *Tracker) stopListening(state *State, prefix string) {
	b := t.broadcasts[prefix]
	if delete(b.listeners, state); len(b.listeners) == 0 {
		delete(t.broadcasts, prefix)
		t.byPrefix.Remove([]byte(prefix), b)
	}
}

func (t *Tracker) noteForBroadcast(key []byte, writer *client.Client) {
	t.byPrefix.Visit(key, func(b *broadcast) {
		if len(key) < len(b.prefix) || string(key[:len(b.prefix)]) != b.prefix {
			return
		}
		if b.changed == nil {
			b.changed, t.due = map[string]*client.Client{}, append(t.due, b)
		}
		if earlier, again := b.changed[string(key)]; !again {
			b.changed[string(key)] = writer
		} else if earlier != writer {
			b.changed[string(key)] = nil
		}
	})
}

// Broadcast sends the keys that changed since it was last called.
func (t *Tracker) Broadcast() {
	if len(t.due) == 0 {
		return
	}
	for _, b := range t.due {
		keys := slices.Sorted(maps.Keys(b.changed))
		for state := range b.listeners {
			t.broadcastTo(state, b, keys)
		}
		b.changed = nil
	}
	t.due = slices.Delete(t.due, 0, len(t.due))
}

func (t *Tracker) broadcastTo(state *State, b *broadcast, keys []string) {
	if state.NoLoop {
		keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return b.changed[key] == state.client })
	}
	if len(keys) == 0 {
		return
	}
	if out := t.beginMessage(state); out != nil {
		out.Array(len(keys))
		for _, key := range keys {
			out.BulkString(key)
		}
	}
}

// beginMessage writes an invalidation up to its keys, or returns nil if the
// client has no way to get one.
func (t *Tracker) beginMessage(state *State) *resp.Writer {
	target := state.client
	if state.Redirect != 0 {
		if target = t.clients.ClientByID(state.Redirect); target == nil {
			state.reportBrokenRedirect()
			return nil
		}
	}
	switch {
	case target.Conn.Out.Protocol() == 3:
		out := target.Push()
		out.Push(2)
		out.BulkString("invalidate")
		return out
	case state.Redirect != 0 && target.Is(client.Subscribed):
		out := target.Push()
		out.Push(3)
		out.BulkString("message")
		out.BulkString("__redis__:invalidate")
		return out
	}
	return nil
}

func (s *State) reportBrokenRedirect() {
	if s.BrokenRedirect = true; s.client.Conn.Out.Protocol() == 3 {
		out := s.client.Push()
		out.Push(2)
		out.BulkString("tracking-redir-broken")
		out.Int(s.Redirect)
	}
}
