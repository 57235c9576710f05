package pubsub

import (
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/client"
)

// IndexBySlot prepares a Broker without subscribers for CloseSlot.
func (b *Broker) IndexBySlot() { b.bySlot = map[int]map[*topic]struct{}{} }

func (b *Broker) indexShardChannel(t *topic) {
	number := slot.Of(t.name)
	if b.bySlot[number] == nil {
		b.bySlot[number] = map[*topic]struct{}{}
	}
	b.bySlot[number][t] = struct{}{}
}

// CloseSlot ends all subscriptions to a slot's shard channels. Each subscriber
// is told as if it had asked for that, and is then passed to left.
func (b *Broker) CloseSlot(number int, left func(*client.Client)) {
	for t := range b.bySlot[number] {
		for len(t.subscribers) > 0 {
			c := t.subscribers[0]
			b.Unsubscribe(c, Shard, t.name)
			out := c.Push()
			out.Push(3)
			out.BulkString("sunsubscribe")
			out.Bulk(t.name)
			out.Int(int64(b.CountOf(c, Shard)))
			left(c)
		}
	}
	delete(b.bySlot, number)
}
