// Package pubsub delivers messages to subscribers, keyspace events among them.
package pubsub

import (
	"maps"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/prefixes"
)

// Kind is one of the three separate spaces of subscriptions.
type Kind uint8

// The kinds.
const (
	Channel Kind = iota
	Pattern
	Shard

	kindCount
)

// retainedFrameBytesMax bounds the buffer that is kept after a large message.
const retainedFrameBytesMax = 64 << 10

// topic is a channel or pattern that has subscribers.
type topic struct {
	name        []byte
	subscribers []*client.Client
}

// subscriptions are one client's.
type subscriptions struct {
	places [kindCount]map[*topic]int // among the subscribers of each topic
	bytes  int
}

// subscriptionOverhead estimates the bytes of a subscription, without its name.
const subscriptionOverhead = 128

// Broker is a server's subscriptions.
type Broker struct {
	topics   [kindCount]map[string]*topic
	patterns prefixes.Index[*topic] // so that a message meets only the patterns that it may match
	clients  map[*client.Client]*subscriptions
	frame    []byte
	bySlot   map[int]map[*topic]struct{} // the shard channels, after IndexBySlot
}

// NewBroker returns a Broker with no subscribers.
func NewBroker() *Broker {
	b := &Broker{clients: map[*client.Client]*subscriptions{}}
	for kind := range b.topics {
		b.topics[kind] = map[string]*topic{}
	}
	return b
}

// Subscribe does nothing if the client already has that subscription.
func (b *Broker) Subscribe(c *client.Client, kind Kind, name []byte) {
	t := b.topics[kind][string(name)]
	if t == nil {
		t = &topic{name: slices.Clone(name)}
		if b.topics[kind][string(name)] = t; kind == Pattern {
			b.patterns.Add(glob.LiteralPrefix(name), t)
		} else if kind == Shard && b.bySlot != nil {
			b.indexShardChannel(t)
		}
	}
	own := b.clients[c]
	if own == nil {
		own = &subscriptions{}
		b.clients[c] = own
		c.Flags |= client.Subscribed
	}
	if own.places[kind] == nil {
		own.places[kind] = map[*topic]int{}
	}
	if _, already := own.places[kind][t]; !already {
		own.places[kind][t], t.subscribers = len(t.subscribers), append(t.subscribers, c)
		own.bytes += subscriptionOverhead + len(name)
	}
}

// Unsubscribe does nothing if the client has no such subscription.
func (b *Broker) Unsubscribe(c *client.Client, kind Kind, name []byte) {
	own, t := b.clients[c], b.topics[kind][string(name)]
	if own == nil {
		return
	}
	place, subscribed := own.places[kind][t]
	if !subscribed {
		return
	}
	last := len(t.subscribers) - 1
	moved := t.subscribers[last]
	t.subscribers[place], b.clients[moved].places[kind][t] = moved, place
	delete(own.places[kind], t)
	own.bytes -= subscriptionOverhead + len(name)
	if t.subscribers = slices.Delete(t.subscribers, last, last+1); last == 0 {
		if delete(b.topics[kind], string(name)); kind == Pattern {
			b.patterns.Remove(glob.LiteralPrefix(name), t)
		} else if kind == Shard && b.bySlot != nil {
			delete(b.bySlot[slot.Of(name)], t)
		}
	}
	if len(own.places[Channel])+len(own.places[Pattern])+len(own.places[Shard]) == 0 {
		delete(b.clients, c)
		c.Flags &^= client.Subscribed
	}
}

// UnsubscribeAll ends every subscription of a client.
func (b *Broker) UnsubscribeAll(c *client.Client) {
	for kind := range kindCount {
		for _, name := range b.NamesOf(c, kind) {
			b.Unsubscribe(c, kind, name)
		}
	}
}

// NamesOf lists what a client subscribes to, in order.
func (b *Broker) NamesOf(c *client.Client, kind Kind) (names [][]byte) {
	if own := b.clients[c]; own != nil {
		for t := range maps.Keys(own.places[kind]) {
			names = append(names, t.name)
		}
	}
	slices.SortFunc(names, slices.Compare)
	return names
}

// CountOf counts a client's subscriptions of a kind.
func (b *Broker) CountOf(c *client.Client, kind Kind) int {
	if own := b.clients[c]; own != nil {
		return len(own.places[kind])
	}
	return 0
}

// MemoryOf estimates the bytes of the subscriptions of a client that has some.
func (b *Broker) MemoryOf(c *client.Client) int { return b.clients[c].bytes }

// Names lists the channels or patterns of a kind that have subscribers.
func (b *Broker) Names(kind Kind) (names [][]byte) {
	for _, t := range b.topics[kind] {
		names = append(names, t.name)
	}
	return names
}

// TopicCount is how many Names there are.
func (b *Broker) TopicCount(kind Kind) int { return len(b.topics[kind]) }

// ClientCount counts the clients that have any subscription.
func (b *Broker) ClientCount() int { return len(b.clients) }

// SubscriberCount counts the subscribers of one name.
func (b *Broker) SubscriberCount(kind Kind, name []byte) int {
	if t := b.topics[kind][string(name)]; t != nil {
		return len(t.subscribers)
	}
	return 0
}

// Publish sends a message to a channel's subscribers and to those of matching
// patterns, and returns how many copies that took.
func (b *Broker) Publish(channel, message []byte) (sent int) {
	if t := b.topics[Channel][string(channel)]; t != nil {
		sent = b.deliver(t, append(b.frame[:0], "*3\r\n$7\r\nmessage\r\n"...), channel, message)
	}
	b.patterns.Visit(channel, func(t *topic) {
		if glob.Match(t.name, channel) {
			start := redcon.AppendBulk(append(b.frame[:0], "*4\r\n$8\r\npmessage\r\n"...), t.name)
			sent += b.deliver(t, start, channel, message)
		}
	})
	return sent
}

// PublishToShard is Publish for a shard channel, which patterns do not match.
func (b *Broker) PublishToShard(channel, message []byte) (sent int) {
	if t := b.topics[Shard][string(channel)]; t != nil {
		sent = b.deliver(t, append(b.frame[:0], "*3\r\n$8\r\nsmessage\r\n"...), channel, message)
	}
	return sent
}

// deliver encodes a message once for all subscribers: the protocols differ only in its first byte.
func (b *Broker) deliver(t *topic, start, channel, message []byte) (sent int) {
	frame := redcon.AppendBulk(redcon.AppendBulk(start, channel), message)
	for _, c := range t.subscribers {
		out := c.Push()
		if frame[0] = byte(resp.KindArray); out.Protocol() == 3 {
			frame[0] = byte(resp.KindPush)
		}
		out.Raw(frame)
	}
	if cap(frame) <= retainedFrameBytesMax {
		b.frame = frame
	}
	return len(t.subscribers)
}
