package clustering

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

const (
	// answerBytesMax bounds what waits on an inbound link, whatever cluster-link-sendbuf-limit
	// says. Only pongs go there, and a node that reads them has one due at a time.
	answerBytesMax = 2 * wire.ControlBytesMax
	// strangerBytesMax bounds the buffers of all unknown nodes together. Those that
	// join take a few KB each, and a crowd could otherwise hold tens of GB.
	strangerBytesMax = 32 << 20
)

// enforceLimits runs at each tick, as in Redis, so a burst that the peer takes at once does no harm.
func (b *Bus) enforceLimits(now time.Time) {
	limit := b.Config.Cluster.SendBufferLimit
	for _, c := range b.conns {
		// A node may be heard on its own link while this one leads nowhere, and publications pile up.
		if c.stuckFor(now) > b.connectTime() || limit > 0 && uint64(c.queued.Load()) > limit {
			b.overflow(c)
		}
	}
	b.shedStrangers()
}

func (c *conn) stuckFor(now time.Time) time.Duration {
	if c.flowed.Swap(false) || c.queued.Load() == 0 {
		c.stuckSince = time.Time{}
		return 0
	}
	c.stuckSince = cmp.Or(c.stuckSince, now)
	return now.Sub(c.stuckSince)
}

// shedStrangers keeps the smallest that fit their budget.
func (b *Bus) shedStrangers() {
	type stranger struct {
		*conn
		bytes int64
	}
	var strangers []stranger
	for link, c := range b.conns {
		if link.Member == nil {
			strangers = append(strangers, stranger{c, c.reading.Load() + c.queued.Load()})
		}
	}
	slices.SortFunc(strangers, func(one, other stranger) int { return cmp.Compare(one.bytes, other.bytes) })
	var total int64
	for _, s := range strangers {
		if total += s.bytes; total > strangerBytesMax {
			b.warnOfPeer("Closing the cluster bus link with %s: %v", s.link.IP, errCrowded)
			b.node.Drop(s.link)
		}
	}
}

var errCrowded = errors.New("unknown nodes are taking too much memory")

func (b *Bus) overflow(c *conn) {
	if c.link.Connected {
		b.overflows++
		b.Log.Warningf("Closing the cluster bus link with %s, which has left %d bytes unread.", c.link.IP, c.queued.Load())
		b.node.Drop(c.link)
	}
}
