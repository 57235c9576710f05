package differential

import (
	"slices"
	"strings"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// This file handles the commands whose outcome Redis leaves open, by a look at the data.

// isUncertain reports whether a command must be skipped: two right servers could end up with
// different data, or, in a transaction, there is no way to look.
func (s *session) isUncertain(l *link, c *command, args []string) (bool, error) {
	switch v := varianceOf(c, args); {
	case c.group == "scripting" && len(args) > 3 && args[2] == "0":
		return s.isUncertain(l, s.table.find(args[3:]), args[3:]) // The script runs its arguments.
	case c.name == "swapdb":
		// Waiters wake in the order of a hash table, and only Kermes tells tracking clients.
		return l.inMulti || s.blocked > 0 || s.tracked, nil
	case c.name == "set" && hasWord(args, "GET") && hasWord(args, "IFDEQ", "IFDNE"):
		// Redis sends two replies when the digest is malformed.
		at := slices.IndexFunc(args, func(arg string) bool { return hasWord([]string{arg}, "IFDEQ", "IFDNE") })
		return at+1 < len(args) && len(args[at+1]) != len("0123456789abcdef"), nil
	case c.name == "lset" && len(args) > 2:
		return len(args[2]) > len("-2147483648"), nil // Redis cuts the index to 32 bits.
	case c.name == "bitfield" && hasWord(args, "FAIL"):
		return s.tracked, nil // Only Kermes tells of a string that failed writes have grown.
	case s.blocked > 0 && strings.HasSuffix(c.name, "store"):
		return true, nil // Only Kermes wakes a waiter when a value of another type is replaced.
	case v == addOrder:
		// Integers that come first would outgrow the intset, where a listpack could have held them all.
		return s.settings["set-max-intset-entries"] < s.settings["set-max-listpack-entries"], nil
	case c.group == "geo" && hasWord(args, "STOREDIST"):
		return true, nil // The last bit of a distance depends on the C library.
	case l.inMulti:
		return v == randomPick || v == cursorWalk || v == sortTies || v == equalScores, nil
	case v == sortTies && hasWord(args, "LIMIT", "STORE"):
		return s.isAmbiguous(l, args)
	case v == equalScores && len(args) > 2:
		key := args[1]
		if c.name == "zrangestore" {
			key = args[2]
		}
		members, err := s.look(l, "ZRANGE", key, "0", "-1", "WITHSCORES")
		flat := flatten(members[reference])
		return len(flat) > 2 && flat[1] != flat[len(flat)-1], err
	}
	return false, nil
}

// isRememberedEncoding reports whether Redis's encoding differs only by the value's past: a list
// that was once split, or a string that once had a long name. See docs/compatibility.md.
func (s *session) isRememberedEncoding(want, got string) bool {
	return want == "quicklist" && got == "listpack" || want == "raw" && got == "embstr" && s.movedLongName
}

// isAmbiguous reports whether SORT ... BY may leave members in an order of its own: ALPHA does not
// break ties, and a set has no order to keep.
func (s *session) isAmbiguous(l *link, args []string) (bool, error) {
	keyType, err := s.look(l, "TYPE", args[1])
	return hasWord(args, "ALPHA") || keyType[reference].Text == "set", err
}

// look reads from both servers, because a read has effects too: tracking, expiry and events.
func (s *session) look(l *link, args ...string) (both[harness.Reply], error) {
	replies, err := l.ask(args...)
	s.noteCommand(l, ">", args)
	s.noteReplies(l, replies[:subject])
	return replies, err
}

// flatten returns the scalars of a reply in order, whichever protocol nested them.
func flatten(reply harness.Reply) (texts []string) {
	if reply.Kind == harness.Bulk || reply.Kind == harness.Double {
		return []string{reply.Text}
	}
	for _, item := range reply.Items {
		texts = append(texts, flatten(item)...)
	}
	return texts
}

// pickAtRandom checks that the subject picks as many items as the reference, that they exist, and
// that none repeats unless the count is negative.
func (s *session) pickAtRandom(l *link, c *command, st step) error {
	replies, err := s.look(l, st.args...)
	if err != nil {
		return err
	}
	s.counts.add(c, replies[reference])
	topic := "reply to " + c.name
	err = compareReplies(topic, st, shapeOf(replies[reference]), shapeOf(replies[subject]))
	if err != nil || len(flatten(replies[reference])) == 0 {
		return err
	}
	read, stride := []string{"KEYS", "*"}, 1
	if c.name != "randomkey" {
		keyType := strings.Replace(c.group, "sorted-", "z", 1)
		if read, err = equal.ReadValue(keyType, st.args[1]); err != nil {
			return err
		}
		if keyType != "set" {
			stride = 2
		}
	}
	contents, err := s.look(l, read...)
	if err != nil {
		return err
	}
	if c.name == "spop" {
		return s.mirrorPop(l, st, replies, contents)
	}
	width := 1
	if len(st.args) > 3 {
		width = 2 // With values or scores.
	}
	mayRepeat := len(st.args) > 2 && strings.HasPrefix(st.args[2], "-")
	available := map[string][]string{}
	for item := range slices.Chunk(flatten(contents[reference]), stride) {
		available[item[0]] = item[:width]
	}
	for item := range slices.Chunk(flatten(replies[subject]), width) {
		if !slices.Equal(item, available[item[0]]) {
			return differ(topic, "%s\ngot %.600s, in which %q is repeated or is not in %.600s", harness.Quote(st.args), replies[subject], item, contents[reference])
		}
		if !mayRepeat {
			delete(available, item[0])
		}
	}
	return nil
}

// mirrorPop checks that what each server popped and kept adds up to the same set, and then gives
// both the same remainder. It depends on neither's choice, so a round stays repeatable.
func (s *session) mirrorPop(l *link, st step, popped, kept both[harness.Reply]) error {
	var before both[harness.Reply]
	for side := range before {
		before[side] = list(slices.Concat(kept[side].Items, popped[side].Items))
		if popped[side].Kind == harness.Bulk {
			before[side].Items = append(before[side].Items, popped[side])
		}
		before[side] = before[side].Sorted(1)
	}
	remaining := len(kept[reference].Items)
	if err := compareReplies("members popped and kept by spop", st, before[reference], before[subject]); err != nil || remaining == 0 {
		return err
	}
	key := st.args[1]
	if err := s.step(step{connection: l.number, args: []string{"DEL", key}}); err != nil {
		return err
	}
	return s.step(step{connection: l.number, args: append([]string{"SADD", key}, before[reference].Strings()[:remaining]...)})
}

// walkStepsMax is far more calls than a walk over any value in a round needs.
const walkStepsMax = 100_000

// walk follows each server's cursor to the end and compares the distinct items.
func (s *session) walk(l *link, c *command, st step) error {
	pages, err := s.look(l, st.args...)
	if err != nil {
		return err
	}
	s.counts.add(c, pages[reference])
	topic := "items from " + c.name
	cursorAt, width := 2, 1
	if c.name == "scan" {
		cursorAt = 1
	} else if c.name == "zscan" || c.name == "hscan" && !hasWord(st.args, "NOVALUES") {
		width = 2
	}
	if pages[reference].Kind == harness.Error || pages[subject].Kind == harness.Error {
		return compareReplies(topic, st, pages[reference], pages[subject])
	}
	if st.args[cursorAt] != "0" {
		return nil // Another cursor means something else to each server.
	}
	var found both[harness.Reply]
	for side, page := range pages {
		args := slices.Clone(st.args)
		var items []harness.Reply
		for calls := 0; ; calls++ {
			if len(page.Items) != 2 || page.Items[0].Kind != harness.Bulk || page.Items[1].Kind != harness.Array || calls == walkStepsMax {
				return differ(topic, "%s\ngot %.600s at call %d", harness.Quote(args), page, calls)
			}
			for item := range slices.Chunk(page.Items[1].Items, width) {
				items = append(items, list(item))
			}
			if args[cursorAt] = page.Items[0].Text; args[cursorAt] == "0" {
				break
			}
			l.clients[side].Queue(args...)
			replies, err := l.read(side, false)
			if err != nil {
				return err
			}
			page = replies[len(replies)-1]
		}
		found[side] = list(slices.CompactFunc(list(items).Sorted(1).Items, harness.Reply.Equal))
	}
	return compareReplies(topic, st, found[reference], found[subject])
}
