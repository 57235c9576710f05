package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
)

func (l *look) wholeKey(db int) error {
	var kind, deadline question
	for side, server := range l.servers {
		if server.selected == db {
			kind[side], deadline[side] = command{"TYPE", l.key}, command{"PEXPIRETIME", l.key}
		}
	}
	answers, err := l.ask(kind, deadline)
	if err != nil {
		return err
	}
	first, second := cmp.Or(answers[0][0].Text, "none"), cmp.Or(answers[0][1].Text, "none")
	switch {
	case first == "none" && second == "none":
		return nil
	case first == "none":
		return &difference{detail: "only on the second server"}
	case second == "none":
		return &difference{detail: "only on the first server"}
	case first != second:
		return differ("type", quote(first), quote(second))
	}
	if err := l.deadlines("deadline", answers[1][0].Int, answers[1][1].Int); err != nil {
		return err
	}
	switch first {
	case "string":
		return l.text()
	case "list":
		return l.list()
	case "set":
		return l.set()
	case "zset":
		return l.sortedSet()
	case "hash":
		return l.hash()
	case "stream":
		return l.stream()
	}
	return &difference{detail: "values of type " + quote(first) + " cannot be compared", unverified: true}
}

// deadlines takes Unix milliseconds, or a negative number for none.
func (l *look) deadlines(what string, first, second int64) error {
	if first < 0 && second < 0 || min(first, second) >= 0 && max(first-second, second-first) <= l.Slack.Milliseconds() {
		return nil
	}
	text := func(deadline int64) string {
		if deadline < 0 {
			return "none"
		}
		return time.UnixMilli(deadline).UTC().Format("2006-01-02T15:04:05.000Z")
	}
	return differ(what, text(first), text(second))
}

// length runs a command such as LLEN.
func (l *look) length(name string) (int, error) {
	lengths, err := l.askBoth(name, l.key)
	if err == nil && lengths[0].Int != lengths[1].Int {
		err = differ("length", lengths[0].Int, lengths[1].Int)
	}
	return int(lengths[0].Int), err
}

// pages passes each page of a value with positions to check. A step is that many positions.
func (l *look) pages(lengthCommand string, step int, read func(from, to string) command, check func(start int, page both[resp.Reply]) error) error {
	length, err := l.length(lengthCommand)
	for start, end := 0, 0; start < length && err == nil; start = end {
		end = start + l.count()*step
		var page both[resp.Reply]
		if page, err = l.askBoth(read(strconv.Itoa(start), strconv.Itoa(end-1))...); err == nil {
			err = check(start, page)
			l.turnPage(page)
		}
	}
	return err
}

func (l *look) text() error {
	const bytesPerStep = pageBytes / pageMax
	read := func(from, to string) command { return command{"GETRANGE", l.key, from, to} }
	return l.pages("STRLEN", bytesPerStep, read, func(start int, page both[resp.Reply]) error {
		first, second := page[0].Text, page[1].Text
		if start == 0 {
			first, second = withoutCachedCount(first), withoutCachedCount(second)
		}
		if first == second {
			return nil
		}
		if start == 0 && max(len(first), len(second)) <= quotedBytesMax {
			return differ("value", quote(first), quote(second))
		}
		same := 0
		for same < min(len(first), len(second)) && first[same] == second[same] {
			same++
		}
		excerpt := func(text string) string { return quote(text[same:min(len(text), same+quotedBytesMax)]) }
		return differ(fmt.Sprintf("value from byte %d", start+same), excerpt(first), excerpt(second))
	})
}

// withoutCachedCount blanks the count in a HyperLogLog's header, which PFCOUNT writes even on a replica.
func withoutCachedCount(value string) string {
	const from, to = 8, 16
	if len(value) < to || !strings.HasPrefix(value, "HYLL") {
		return value
	}
	return value[:from] + strings.Repeat("\x00", to-from) + value[to:]
}

func (l *look) list() error {
	read := func(from, to string) command { return command{"LRANGE", l.key, from, to} }
	return l.pages("LLEN", 1, read, func(start int, page both[resp.Reply]) error {
		for i, elements := range rows(page, 1) {
			if err := same(elements[0], elements[1], "element %d", start+i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *look) sortedSet() error {
	read := func(from, to string) command { return command{"ZRANGE", l.key, from, to, "WITHSCORES"} }
	return l.pages("ZCARD", 1, read, func(start int, page both[resp.Reply]) error {
		for i, row := range rows(page, 2) {
			first, second := row[0], row[1]
			if len(first) == 2 && len(second) == 2 && first[0].Text == second[0].Text && sameScore(first[1].Text, second[1].Text) {
				continue
			}
			return differ(fmt.Sprintf("member and score at rank %d", start+i), describe(first...), describe(second...))
		}
		return nil
	})
}

// sameScore allows for servers that print one number with other digits.
func sameScore(first, second string) bool {
	if first == second {
		return true
	}
	a, errA := strconv.ParseFloat(first, 64)
	b, errB := strconv.ParseFloat(second, 64)
	return errA == nil && errB == nil && a == b
}

// scan passes each page of SSCAN or HSCAN on one server to check.
func (l *look) scan(name string, side int, check func(page []resp.Reply) error) error {
	for cursor := ""; cursor != "0"; {
		var q question
		q[side] = command{name, l.key, cmp.Or(cursor, "0"), "COUNT", strconv.Itoa(l.count())}
		answers, err := l.ask(q)
		if err != nil {
			return err
		}
		reply := answers[0][side]
		if len(reply.Elements) != 2 {
			return l.servers[side].refused(q[side], reply)
		}
		cursor = reply.Elements[0].Text
		if l.turnPage(answers[0]); len(reply.Elements[1].Elements) > 0 {
			if err := check(reply.Elements[1].Elements); err != nil {
				return err
			}
		}
	}
	return nil
}

// set needs one direction only, because the lengths are equal.
func (l *look) set() error {
	if _, err := l.length("SCARD"); err != nil {
		return err
	}
	return l.scan("SSCAN", 0, func(members []resp.Reply) error {
		answers, err := l.ask(question{1: append(command{"SMISMEMBER", l.key}, texts(members, 1)...)})
		if err != nil {
			return err
		}
		for i, member := range members {
			if at(answers[0][1], i).Int != 1 {
				return &difference{detail: "member " + quote(member.Text) + " is only on the first server"}
			}
		}
		return nil
	})
}

// hash goes both ways, because HLEN counts the fields that have expired and are not deleted yet.
func (l *look) hash() error {
	for side := range l.servers {
		if err := l.scan("HSCAN", side, func(page []resp.Reply) error { return l.fields(side, page) }); err != nil {
			return err
		}
	}
	return nil
}

// fields checks a page of names and values that one side gave.
func (l *look) fields(side int, page []resp.Reply) error {
	names, other := texts(page, 2), 1-side
	var values, deadlines question
	values[other] = append(command{"HMGET", l.key}, names...)
	for each, server := range l.servers {
		if side == 0 && !server.lacksFieldDeadlines {
			deadlines[each] = append(command{"HPEXPIRETIME", l.key, "FIELDS", strconv.Itoa(len(names))}, names...)
		}
	}
	answers, err := l.try(values, deadlines)
	if err != nil {
		return err
	}
	for each, server := range l.servers {
		if answers[1][each].IsError(unknownCommand) {
			server.lacksFieldDeadlines, answers[1][each] = true, resp.Reply{}
		}
	}
	if err := cmp.Or(l.refusal(values, answers[0]), l.refusal(deadlines, answers[1])); err != nil {
		return err
	}
	for i, name := range names {
		var value both[[]resp.Reply]
		value[side], value[other] = page[2*i+1:2*i+2], []resp.Reply{at(answers[0][other], i)}
		if !slices.EqualFunc(value[0], value[1], equal) {
			return differ("field "+quote(name), describe(value[0]...), describe(value[1]...))
		}
		deadline := func(side int) int64 { return cmp.Or(at(answers[1][side], i).Int, -1) }
		if deadline(0) != deadline(1) {
			if err := l.deadlines("deadline of field "+quote(name), deadline(0), deadline(1)); err != nil {
				return err
			}
		}
	}
	return nil
}

// stream leaves out what Redis does not always tell its replicas: when and how
// often entries were delivered, how many a group has read, and consumers that hold none.
func (l *look) stream() error {
	info, err := l.askBoth("XINFO", "STREAM", l.key)
	if err != nil {
		return err
	}
	for _, name := range []string{"length", "last-generated-id", "max-deleted-entry-id", "entries-added", "idmp-duration", "idmp-maxsize"} {
		if first, second := field(info[0], name), field(info[1], name); first != nil && second != nil {
			if err := same(first, second, "%s", name); err != nil {
				return err
			}
		}
	}
	err = l.byID("entry", 2, func(from, count string) command { return command{"XRANGE", l.key, from, "+", "COUNT", count} })
	if err != nil {
		return err
	}
	groups, err := l.askBoth("XINFO", "GROUPS", l.key)
	if err != nil {
		return err
	}
	names, err := sameByName(groups, "name", "last-delivered-id", "last delivered ID of group")
	for i := 0; i < len(names) && err == nil; i++ {
		err = l.byID("pending entry of group "+quote(names[i]), 2, func(from, count string) command {
			return command{"XPENDING", l.key, names[i], from, "+", count}
		})
	}
	return err
}

// byID compares the first columns of rows that start with a stream ID.
func (l *look) byID(what string, columns int, read func(from, count string) command) error {
	const greatestID = "18446744073709551615-18446744073709551615"
	for from := "-"; ; {
		count := l.count()
		page, err := l.askBoth(read(from, strconv.Itoa(count))...)
		if err != nil {
			return err
		}
		for i := range max(len(page[0].Elements), len(page[1].Elements)) {
			first, second := at(page[0], i).Elements, at(page[1], i).Elements
			if err := same(first[:min(columns, len(first))], second[:min(columns, len(second))], "%s", what); err != nil {
				return err
			}
		}
		last := at(at(page[0], count-1), 0).Text
		if last == "" || last == greatestID {
			return nil
		}
		from = "(" + last
		l.turnPage(page)
	}
}

func (l *look) libraries() error {
	list := command{"FUNCTION", "LIST", "WITHCODE"}
	answers, err := l.try(question{list, list})
	if err != nil {
		return err
	}
	for side, reply := range answers[0] {
		if reply.IsError(unknownCommand) {
			answers[0][side] = resp.Reply{}
		}
	}
	if err = l.refusal(question{list, list}, answers[0]); err == nil {
		_, err = sameByName(answers[0], "library_name", "library_code", "code of library")
	}
	return err
}

// sameByName compares one field of the records that two lists have in any order, and returns their names.
func sameByName(lists both[resp.Reply], nameField, valueField, what string) ([]string, error) {
	values := map[string]both[[]resp.Reply]{}
	for side, list := range lists {
		for _, record := range list.Elements {
			for _, name := range field(record, nameField) {
				value := values[name.Text]
				value[side] = field(record, valueField)
				values[name.Text] = value
			}
		}
	}
	names := slices.Sorted(maps.Keys(values))
	for _, name := range names {
		if err := same(values[name][0], values[name][1], "%s %s", what, quote(name)); err != nil {
			return nil, err
		}
	}
	return names, nil
}
