package differential

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// variance is a way in which two right replies to one command may differ.
type variance int

const (
	none        variance = iota
	itemOrder            // Items come in any order.
	pairOrder            // Fields and values come in any order.
	clock                // It holds times.
	identity             // It describes the server.
	randomPick           // Checked against the whole value.
	cursorWalk           // Checked by walking to the end.
	sortTies             // Depends on the key's type: see session.isAmbiguous.
	equalScores          // Specified only when all scores are equal.
	addOrder             // The result's encoding may depend on the order in which members are added.
)

func hasWord(args []string, words ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(words, strings.ToUpper(arg)) })
}

func varianceOf(c *command, args []string) variance {
	switch c.name {
	case "keys", "smembers", "sinter", "sunion", "sdiff", "hkeys", "hvals", "pubsub|channels", "pubsub|shardchannels":
		return itemOrder
	case "hgetall":
		return pairOrder
	case "ttl", "pttl", "httl", "hpttl", "expiretime", "pexpiretime", "hexpiretime", "hpexpiretime",
		"xadd", "xpending", "xreadgroup", "xinfo|stream", "xinfo|consumers":
		return clock
	case "sinterstore", "sunionstore", "sdiffstore":
		return addOrder
	case "hello":
		return identity
	case "spop", "srandmember", "hrandfield", "zrandmember", "randomkey":
		return randomPick
	case "scan", "sscan", "hscan", "zscan":
		return cursorWalk
	case "sort", "sort_ro":
		if hasWord(args, "BY") {
			return sortTies
		}
	case "zrangebylex", "zrevrangebylex", "zlexcount", "zremrangebylex":
		return equalScores
	case "zrange", "zrangestore":
		if hasWord(args, "BYLEX") {
			return equalScores
		}
	}
	return none
}

func isExact(c *command, args []string) bool { return varianceOf(c, args) == none }

// reconcile removes from two replies the variance that needs no further look at the servers.
// Slack is how far apart the servers may have read their clocks.
func reconcile(c *command, args []string, want, got *harness.Reply, slack time.Duration) {
	switch varianceOf(c, args) {
	case itemOrder:
		*want, *got = want.Sorted(1), got.Sorted(1)
	case pairOrder:
		*want, *got = want.Sorted(2), got.Sorted(2)
	case clock:
		alignClocks(c.name, want, got, slack.Milliseconds())
	case identity:
		if want.Field("proto").Equal(got.Field("proto")) && want.Kind == got.Kind && want.Kind != harness.Error {
			*got = *want
		}
	}
}

func alignClocks(name string, want, got *harness.Reply, slack int64) {
	// A span of time holds two readings of each clock: when it began, and now.
	spanSlack := 2 * slack
	alignDeadline := func(want, got *harness.Reply) {
		absolute, tolerance := int64(farFuture), slack/1000+1
		if strings.Contains(name, "pexpire") {
			absolute, tolerance = farFuture*1000, slack
		}
		if want.Kind == harness.Integer && want.Int < absolute {
			equal.AlignTimes(want, got, tolerance)
		}
	}
	switch name {
	case "ttl", "httl":
		equal.AlignTimes(want, got, spanSlack/1000+1)
	case "pttl", "hpttl":
		equal.AlignTimes(want, got, spanSlack)
	case "expiretime", "pexpiretime":
		alignDeadline(want, got)
	case "hexpiretime", "hpexpiretime":
		equal.EachItem(want, got, alignDeadline)
	case "xinfo|stream", "xinfo|consumers":
		equal.AlignStreamInfo(want, got, spanSlack)
	case "xpending":
		equal.AlignColumn(want, got, 2, spanSlack)
	case "xreadgroup":
		alignEntries := func(want, got *harness.Reply) { equal.AlignColumn(want, got, 2, spanSlack) }
		if want.Kind == harness.Map {
			equal.EachItem(want, got, alignEntries)
		} else {
			equal.EachItem(want, got, func(want, got *harness.Reply) { equal.EachItem(want, got, alignEntries) })
		}
	case "xadd":
		wantTime, wantErr := strconv.ParseInt(strings.TrimSuffix(want.Text, "-0"), 10, 64)
		gotTime, gotErr := strconv.ParseInt(strings.TrimSuffix(got.Text, "-0"), 10, 64)
		isNow := time.Since(time.UnixMilli(wantTime)).Abs() < time.Hour
		if wantErr == nil && gotErr == nil && isNow && max(wantTime-gotTime, gotTime-wantTime) <= slack {
			got.Text = want.Text
		}
	}
}

// shapeOf keeps a reply's types and lengths, and the text of an error.
func shapeOf(reply harness.Reply) harness.Reply {
	if reply.Kind == harness.Error {
		return reply
	}
	shape := harness.Reply{Kind: reply.Kind}
	for _, item := range reply.Items {
		shape.Items = append(shape.Items, shapeOf(item))
	}
	return shape
}

const invalidationChannel = "__redis__:invalidate"

func messageType(reply harness.Reply) string {
	if len(reply.Items) < 2 || reply.Items[0].Text == "pmessage" && len(reply.Items) != 4 {
		return ""
	}
	return reply.Items[0].Text
}

// invalidatedKeys returns what a tracking message invalidates, one reply for each key.
func invalidatedKeys(reply harness.Reply) (keys []harness.Reply, isInvalidation bool) {
	pushed := reply.Kind == harness.Push && messageType(reply) == "invalidate"
	if !pushed && (messageType(reply) != "message" || reply.Items[1].Text != invalidationChannel) {
		return nil, false
	}
	payload := reply.Items[len(reply.Items)-1]
	if payload.IsNull() {
		return []harness.Reply{{Kind: harness.Null}}, true // Redis picks the form by the wrong client's protocol.
	}
	return payload.Items, payload.Kind == harness.Array
}

// orderMessages sorts what a server sends in the order of one of its hash tables: one message's
// copies for several patterns, the channels that are left all at once, and the keys that SORT misses.
func orderMessages(messages []harness.Reply) {
	isKeyMiss := func(m harness.Reply) bool {
		return messageType(m) == "pmessage" && strings.Contains(m.Items[2].Text+m.Items[3].Text, "keymiss")
	}
	for start := 0; start < len(messages); {
		end := start
		for end < len(messages) && isKeyMiss(messages[end]) {
			end++
		}
		slices.SortFunc(messages[start:end], harness.Compare)
		start = end + 1
	}
	together := func(a, b harness.Reply) bool {
		if messageType(a) != messageType(b) {
			return false
		}
		return strings.HasSuffix(messageType(a), "unsubscribe") ||
			messageType(a) == "pmessage" && slices.EqualFunc(a.Items[2:], b.Items[2:], harness.Reply.Equal)
	}
	for len(messages) > 0 {
		names := []harness.Reply{}
		for len(names) < len(messages) && together(messages[0], messages[len(names)]) {
			names = append(names, messages[len(names)].Items[1])
		}
		slices.SortFunc(names, harness.Compare)
		for i, name := range names {
			messages[i].Items[1] = name
		}
		messages = messages[max(1, len(names)):]
	}
}
