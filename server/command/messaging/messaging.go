// Package messaging is the commands of pub/sub.
package messaging

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/pubsub"
	"github.com/kermes-db/kermes/server/routing"
	"github.com/kermes-db/kermes/store/effect"
)

const anyState = command.PubSub | command.Loading | command.Stale

type handlers struct {
	*executor.Executor
	events *pubsub.Events
}

// Family returns the commands, and has the executor publish keyspace events.
func Family(e *executor.Executor) command.Family {
	h := handlers{e, pubsub.NewEvents(e.Broker, e.Store)}
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, func() { h.events.Configure(e.Config.NotifyKeyspaceEvents) })
	e.Hooks.Reset = append(e.Hooks.Reset, func(c *client.Client) {
		if c.Is(client.Subscribed) {
			e.Broker.UnsubscribeAll(c)
			h.subscriptionsChanged(c)
		}
	})
	if e.Routes != nil {
		e.Broker.IndexBySlot()
		e.Hooks.SlotsMoved = append(e.Hooks.SlotsMoved, h.closeLostChannels)
	}
	return command.Family{Group: "pubsub", Specs: append(h.subscriptionSpecs(), h.otherSpecs()...)}
}

func (h handlers) subscriptionSpecs() []*command.Spec {
	const (
		leaves = anyState | command.NoScript | command.WhileSubscribed | command.RepliesByPush
		joins  = leaves | command.DenyOOM
	)
	shards := command.KeysFrom(1, command.NotKey)
	return []*command.Spec{{
		Name: "subscribe", Since: "2.0.0", Summary: "Listen to channels.", Syntax: "channel...",
		Arity: -2, Flags: joins, Channels: command.AllAreChannels, Run: h.subscribe(pubsub.Channel),
	}, {
		Name: "psubscribe", Since: "2.0.0", Summary: "Listen to the channels that match patterns.", Syntax: "pattern:pattern...",
		Arity: -2, Flags: joins, Channels: command.AllArePatterns, Run: h.subscribe(pubsub.Pattern),
	}, {
		Name: "ssubscribe", Since: "7.0.0", Summary: "Listen to shard channels.", Syntax: "shardchannel...",
		Arity: -2, Flags: joins, Keys: shards, Channels: command.AllAreChannels, Run: h.subscribe(pubsub.Shard),
	}, {
		Name: "unsubscribe", Since: "2.0.0", Summary: "Stop listening to some channels, or to all.", Syntax: "[channel...]",
		Arity: -1, Flags: leaves, Run: h.unsubscribe(pubsub.Channel),
	}, {
		Name: "punsubscribe", Since: "2.0.0", Summary: "Stop listening to some patterns, or to all.", Syntax: "[pattern:pattern...]",
		Arity: -1, Flags: leaves, Run: h.unsubscribe(pubsub.Pattern),
	}, {
		Name: "sunsubscribe", Since: "7.0.0", Summary: "Stop listening to some shard channels, or to all.", Syntax: "[shardchannel...]",
		Arity: -1, Flags: leaves, Keys: shards, Run: h.unsubscribe(pubsub.Shard),
	}}
}

func (h handlers) otherSpecs() []*command.Spec {
	const publishes = anyState | command.Fast | command.MayReplicate
	return []*command.Spec{{
		Name: "publish", Since: "2.0.0", Summary: "Send a message to a channel's listeners.", Syntax: "channel message",
		Arity: 3, Flags: publishes, Channels: command.FirstIsChannel,
		Run: func(c *command.Call) error {
			return h.published(c, pubsub.Channel, h.Broker.Publish(c.Args[1], c.Args[2]))
		},
	}, {
		Name: "spublish", Since: "7.0.0", Summary: "Send a message to a shard channel's listeners.", Syntax: "shardchannel message",
		Arity: 3, Flags: publishes, Keys: command.KeyAt(1, command.NotKey), Channels: command.FirstIsChannel,
		Run: func(c *command.Call) error {
			return h.published(c, pubsub.Shard, h.Broker.PublishToShard(c.Args[1], c.Args[2]))
		},
	}, {
		Name: "pubsub", Since: "2.8.0", Summary: "Ask who listens to what.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "channels", Since: "2.8.0", Summary: "List the channels that have listeners.", Syntax: "[pattern:pattern]",
			Arity: -2, Flags: anyState, Run: h.listChannels(pubsub.Channel),
		}, {
			Name: "shardchannels", Since: "7.0.0", Summary: "List the shard channels that have listeners.", Syntax: "[pattern:pattern]",
			Arity: -2, Flags: anyState, Run: h.listChannels(pubsub.Shard),
		}, {
			Name: "numsub", Since: "2.8.0", Summary: "Count the listeners of channels, not those by pattern.", Syntax: "[channel...]",
			Arity: -2, Flags: anyState, Run: h.countSubscribers(pubsub.Channel),
		}, {
			Name: "shardnumsub", Since: "7.0.0", Summary: "Count the listeners of shard channels.", Syntax: "[shardchannel...]",
			Arity: -2, Flags: anyState, Run: h.countSubscribers(pubsub.Shard),
		}, {
			Name: "numpat", Since: "2.8.0", Summary: "Count the patterns that have listeners.", Arity: 2, Flags: anyState,
			Run: func(c *command.Call) error { return c.ReplyInt(h.Broker.TopicCount(pubsub.Pattern)) },
		}, command.Help("6.2.0", 0)},
	}}
}

func (h handlers) subscriptionsChanged(c *client.Client) {
	h.ApplyOutputLimit(c)
	h.events.Refresh()
}

// closeLostChannels ends the subscriptions to shard channels whose slots have left this shard.
func (h handlers) closeLostChannels(moved []int) {
	for _, number := range moved {
		if h.Routes.Route(number).Share == routing.Foreign {
			h.Broker.CloseSlot(number, h.subscriptionsChanged)
		}
	}
}

func (h handlers) subscribe(kind pubsub.Kind) func(*command.Call) error {
	return func(c *command.Call) error {
		if h.Nested() && kind == pubsub.Shard {
			return command.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		for _, name := range c.Args[1:] {
			h.Broker.Subscribe(h.Client(), kind, name)
			h.confirm(c, kind, &name)
		}
		h.subscriptionsChanged(h.Client())
		return nil
	}
}

func (h handlers) unsubscribe(kind pubsub.Kind) func(*command.Call) error {
	return func(c *command.Call) error {
		names := c.Args[1:]
		if len(names) == 0 {
			if names = h.Broker.NamesOf(h.Client(), kind); len(names) == 0 {
				h.confirm(c, kind, nil)
			}
		}
		for _, name := range names {
			h.Broker.Unsubscribe(h.Client(), kind, name)
			h.confirm(c, kind, &name)
		}
		h.subscriptionsChanged(h.Client())
		return nil
	}
}

// confirm answers for one name, or for none.
func (h handlers) confirm(c *command.Call, kind pubsub.Kind, name *[]byte) {
	c.Reply.Push(3)
	if c.Reply.BulkString(c.Spec.Name); name == nil {
		c.Reply.Null()
	} else {
		c.Reply.Bulk(*name)
	}
	count := h.Broker.CountOf(h.Client(), pubsub.Shard)
	if kind != pubsub.Shard {
		count = h.Broker.CountOf(h.Client(), pubsub.Channel) + h.Broker.CountOf(h.Client(), pubsub.Pattern)
	}
	c.Reply.Int(int64(count))
}

// published passes a message on to the cluster, or else to replicas. It is not data, so the log does not get it.
func (h handlers) published(c *command.Call, kind pubsub.Kind, receivers int) error {
	if h.Hooks.Publish != nil {
		if err := h.Hooks.Publish(kind, c.Args[1], c.Args[2]); err != nil {
			return err
		}
		return c.ReplyInt(receivers)
	}
	effects := &h.Store.Effects
	muted := effects.Muted
	effects.Muted |= effect.AOF
	effects.Repeat(c.DB.ID(), c.Args)
	effects.Muted = muted
	return c.ReplyInt(receivers)
}

func (h handlers) listChannels(kind pubsub.Kind) func(*command.Call) error {
	return func(c *command.Call) error {
		if len(c.Args) > 3 {
			return c.SubcommandError()
		}
		names := h.Broker.Names(kind)
		if len(c.Args) == 3 {
			names = slices.DeleteFunc(names, func(name []byte) bool { return !glob.Match(c.Args[2], name) })
		}
		c.Reply.Array(len(names))
		for _, name := range names {
			c.Reply.Bulk(name)
		}
		return nil
	}
}

func (h handlers) countSubscribers(kind pubsub.Kind) func(*command.Call) error {
	return func(c *command.Call) error {
		c.Reply.Array(2 * len(c.Args[2:]))
		for _, name := range c.Args[2:] {
			c.Reply.Bulk(name)
			c.Reply.Int(int64(h.Broker.SubscriberCount(kind, name)))
		}
		return nil
	}
}
