package pubsub

import (
	"bytes"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
)

// Events publishes keyspace notifications.
type Events struct {
	broker *Broker
	store  *store.Store

	classes event.Class
	// Which of the six kinds of channel are on, by their letters.
	keyspace, keyevent                                          bool // K, E
	subkeyspace, subkeyevent, subkeyspaceItem, subkeyspaceEvent bool // S, T, I, V

	channel, message []byte
}

// NewEvents returns Events that are off.
func NewEvents(b *Broker, s *store.Store) *Events { return &Events{broker: b, store: s} }

// Configure takes the letters of notify-keyspace-events, with "A" spelled out.
func (e *Events) Configure(letters string) {
	has := func(letter rune) bool { return strings.ContainsRune(letters, letter) }
	e.classes = 0
	for letter, class := range map[rune]event.Class{
		'g': event.Generic, '$': event.String, 'l': event.List, 's': event.Set, 'h': event.Hash, 'z': event.SortedSet,
		'x': event.Expired, 'e': event.Evicted, 't': event.Stream, 'm': event.KeyMiss, 'n': event.NewKey,
		'o': event.Overwritten, 'c': event.TypeChanged,
	} {
		if has(letter) {
			e.classes |= class
		}
	}
	e.keyspace, e.keyevent = has('K'), has('E')
	e.subkeyspace, e.subkeyevent, e.subkeyspaceItem, e.subkeyspaceEvent = has('S'), has('T'), has('I'), has('V')
	e.Refresh()
}

// Refresh is called when subscriptions change. With nobody to hear them, the
// store does not even report events.
func (e *Events) Refresh() {
	if e.broker.TopicCount(Channel)+e.broker.TopicCount(Pattern) == 0 {
		e.store.SetNotifier(nil, 0)
	} else {
		e.store.SetNotifier(e, e.classes)
	}
}

// Notify implements event.Notifier.
func (e *Events) Notify(_ event.Class, name string, db int, key []byte, subkeys [][]byte) {
	if e.keyspace {
		e.publish(append(e.begin("keyspace", db), key...), append(e.message[:0], name...))
	}
	if e.keyevent {
		e.publish(append(e.begin("keyevent", db), name...), append(e.message[:0], key...))
	}
	if len(subkeys) == 0 {
		return
	}
	if e.subkeyspace {
		message := append(append(e.message[:0], name...), '|')
		e.publish(append(e.begin("subkeyspace", db), key...), appendCounted(message, subkeys...))
	}
	if e.subkeyevent {
		message := append(appendCounted(e.message[:0], key), '|')
		e.publish(append(e.begin("subkeyevent", db), name...), appendCounted(message, subkeys...))
	}
	// A line feed in the key would make the channel ambiguous.
	if e.subkeyspaceItem && bytes.IndexByte(key, '\n') < 0 {
		for _, subkey := range subkeys {
			channel := append(append(e.begin("subkeyspaceitem", db), key...), '\n')
			e.publish(append(channel, subkey...), append(e.message[:0], name...))
		}
	}
	if e.subkeyspaceEvent {
		channel := append(append(e.begin("subkeyspaceevent", db), name...), '|')
		e.publish(append(channel, key...), appendCounted(e.message[:0], subkeys...))
	}
}

// begin starts a channel's name: "__kind@db__:".
func (e *Events) begin(kind string, db int) []byte {
	channel := append(append(append(e.channel[:0], "__"...), kind...), '@')
	return append(number.AppendInt(channel, int64(db)), "__:"...)
}

func (e *Events) publish(channel, message []byte) {
	e.broker.Publish(channel, message)
	if cap(channel)+cap(message) <= retainedFrameBytesMax {
		e.channel, e.message = channel, message
	}
}

// appendCounted appends "length:bytes" for each word, with commas between.
func appendCounted(dst []byte, words ...[]byte) []byte {
	for i, word := range words {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(number.AppendInt(dst, int64(len(word))), ':'), word...)
	}
	return dst
}
