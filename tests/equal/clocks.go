package equal

import (
	"slices"

	"github.com/kermes-db/kermes/tests/harness"
)

// Two servers that run one command read different clocks. The functions here copy a time from a to b
// when the two are within a slack, and touch nothing else, so an exact comparison can follow.

// AlignTimes aligns a time, or each in an array of times. Negative numbers are codes, and stay.
func AlignTimes(a, b *harness.Reply, slack int64) {
	if a.Int >= 0 && b.Int >= 0 && max(a.Int-b.Int, b.Int-a.Int) <= slack {
		b.Int = a.Int
	}
	EachItem(a, b, func(a, b *harness.Reply) { AlignTimes(a, b, slack) })
}

// AlignColumn aligns the time at one index of each row.
func AlignColumn(a, b *harness.Reply, column int, slack int64) {
	EachItem(a, b, func(a, b *harness.Reply) {
		if column < min(len(a.Items), len(b.Items)) {
			AlignTimes(&a.Items[column], &b.Items[column], slack)
		}
	})
}

// AlignStreamInfo aligns the times in a reply to XINFO STREAM or XINFO CONSUMERS.
// It also hides the number of radix tree nodes, which describes Redis's index and not the data.
func AlignStreamInfo(a, b *harness.Reply, slack int64) {
	for i := range min(len(a.Items), len(b.Items)) {
		name := ""
		if i%2 == 1 {
			name = a.Items[i-1].Text
		}
		itemA, itemB := &a.Items[i], &b.Items[i]
		switch name {
		case "radix-tree-nodes":
			itemB.Int = itemA.Int
		case "radix-tree-keys":
			// Redis also counts a node that trimming has left without entries.
			itemB.Int = max(itemA.Int, itemB.Int)
		case "seen-time", "active-time", "idle", "inactive":
			AlignTimes(itemA, itemB, slack)
		case "pending":
			// In a group's list and in a consumer's, each row ends with the time and the delivery count.
			if len(itemA.Items) > 0 {
				AlignColumn(itemA, itemB, max(0, len(itemA.Items[0].Items)-2), slack)
			}
		default:
			AlignStreamInfo(itemA, itemB, slack)
		}
	}
}

// copyFields copies the fields with these names, at any depth.
func copyFields(a, b *harness.Reply, names ...string) {
	for i := range min(len(a.Items), len(b.Items)) {
		if i%2 == 1 && slices.Contains(names, a.Items[i-1].Text) {
			b.Items[i] = a.Items[i]
		}
	}
	EachItem(a, b, func(a, b *harness.Reply) { copyFields(a, b, names...) })
}

// EachItem visits the items that two aggregates have at the same index.
func EachItem(a, b *harness.Reply, visit func(a, b *harness.Reply)) {
	for i := range min(len(a.Items), len(b.Items)) {
		visit(&a.Items[i], &b.Items[i])
	}
}
