// Package sorting is SORT, which reads lists, sets and sorted sets, and strings and hashes by pattern.
package sorting

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/zset"
)

// Family returns the commands.
func Family(e *executor.Executor) command.Family {
	const (
		syntax = "key [BY by-pattern:pattern] [LIMIT offset:int count:int] [GET get-pattern:pattern]... [ASC|DESC] [ALPHA]"
		reads  = command.RO | command.Access
	)
	rows := &table{}
	run := func(c *command.Call) error { return sort(c, rows, e.InScript(), e.ReadsAnyKey(c)) }
	// The keys of patterns, and the destination, have no fixed place.
	sources := command.KeyAt(1, reads).And(command.Keys{{Flags: reads}})
	return command.Family{
		Group: "generic", ACL: command.ACLSet | command.ACLSortedSet | command.ACLList | command.ACLDangerous, Collections: true,
		Specs: []*command.Spec{{
			Name: "sort", Since: "1.0.0", Summary: "Sort a list, set or sorted set, by its elements or by keys named after them.",
			Syntax: syntax + " [STORE destination:key]", Arity: -2, Flags: command.Write | command.DenyOOM,
			Keys: sources.And(command.Keys{{Flags: command.OW | command.Update}}), FindKeys: findKeys, Run: run,
		}, {
			Name: "sort_ro", Since: "7.0.0", Summary: "SORT without STORE, which replicas can run.",
			Syntax: syntax, Arity: -2, Flags: command.ReadOnly, Keys: sources, Run: run,
		}},
	}
}

func findKeys(args [][]byte, found []command.KeyRef) []command.KeyRef {
	found = append(found, command.KeyRef{Position: 1, Flags: command.RO | command.Access})
	var word command.Keyword
	destination := 0
	for i := 2; i < len(args)-1; i++ {
		switch string(word.Of(args[i])) {
		case "limit":
			i += 2
		case "get", "by":
			i++
		case "store":
			i++
			destination = i
		}
	}
	if destination > 0 {
		found = append(found, command.KeyRef{Position: destination, Flags: command.OW | command.Update})
	}
	return found
}

type request struct {
	by, gets                    []pattern // by has one at most
	offset, count               int64
	destination                 []byte
	stores                      bool
	descending, alpha, unsorted bool
}

func parse(c *command.Call, readsAnyKey bool) (r request, err error) {
	var buffer command.Keyword
	r.count = -1
	for args := c.Args[2:]; len(args) > 0 && err == nil; args = args[1:] {
		switch word := buffer.Of(args[0]); {
		case string(word) == "asc", string(word) == "desc":
			r.descending = string(word) == "desc"
		case string(word) == "alpha":
			r.alpha = true
		case string(word) == "limit" && len(args) > 2:
			if r.offset, err = command.Int(args[1]); err == nil {
				r.count, err = command.Int(args[2])
			}
			args = args[2:]
		case string(word) == "store" && len(args) > 1 && c.Spec.Flags&command.Write != 0:
			r.stores, r.destination, args = true, args[1], args[1:]
		case string(word) == "by" && len(args) > 1:
			by := newPattern(args[1])
			r.by, r.unsorted, args = []pattern{by}, r.unsorted || !by.namesKeys, args[1:]
			if by.namesKeys {
				err = checkPattern(c, "BY", args[0], readsAnyKey)
			}
		case string(word) == "get" && len(args) > 1:
			err = checkPattern(c, "GET", args[1], readsAnyKey)
			r.gets, args = append(r.gets, newPattern(args[1])), args[1:]
		default:
			err = command.ErrSyntax
		}
	}
	return r, err
}

// checkPattern refuses an option whose keys the client may not read, or may lie on other nodes.
func checkPattern(c *command.Call, option string, text []byte, readsAnyKey bool) error {
	if number, single := slot.OfPattern(text); string(text) != "#" && (!single || number != slot.Of(c.Args[1])) {
		const reason = " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
		if err := c.NotInCluster(command.Error("ERR " + option + reason)); err != nil {
			return err
		}
	}
	if !readsAnyKey {
		return command.Error("ERR " + option + " option of SORT denied due to insufficient ACL permissions.")
	}
	return nil
}

// window returns which of the sorted elements LIMIT keeps.
func (r *request) window(length int) (first, count int) {
	first = int(min(max(r.offset, 0), int64(length)))
	if count = length - first; r.count >= 0 {
		count = int(min(r.count, int64(count)))
	}
	return first, count
}

func sort(c *command.Call, rows *table, inScript, readsAnyKey bool) error {
	r, err := parse(c, readsAnyKey)
	if err != nil {
		return err
	}
	source := c.DB.Read(c.Args[1])
	// A set has no order of its own, and replicas must arrive at the same one.
	if r.unsorted && source.Exists() && source.Type() == store.TypeSet && (r.stores || inScript) {
		r.unsorted, r.alpha, r.by = false, true, nil
	}
	defer rows.reset()
	if err := rows.read(&source, &r); err != nil {
		return err
	}
	if !r.unsorted {
		if err := rows.weigh(c.DB, &r); err != nil {
			return err
		}
		rows.sort(&r)
	}
	if r.stores {
		return storeRows(c, rows, &r)
	}
	c.Reply.Array(len(rows.items) * max(len(r.gets), 1))
	for value, found := range rows.lookUp(c.DB, r.gets) {
		if !found {
			c.Reply.Null()
		} else if c.Reply.Bulk(value); c.Reply.Overflowed() {
			break
		}
	}
	return nil
}

func storeRows(c *command.Call, rows *table, r *request) error {
	result := list.List{Key: c.DB.Store().Scratch()}
	for value := range rows.lookUp(c.DB, r.gets) {
		result.Push(list.Tail, value)
	}
	if result.Exists() {
		result.Settle()
	}
	// Servers break ties, and read numbers, in different ways.
	return c.StoreOwnResult(r.destination, &result.Key, result.Len(), event.List, "sortstore")
}

// read takes all elements, or if they need no sorting just those that LIMIT keeps.
func (t *table) read(k *store.Key, r *request) error {
	if !k.Exists() {
		return nil
	}
	backwards := r.unsorted && r.descending
	span := func(length int) (first, count int) {
		if first, count = 0, length; r.unsorted {
			first, count = r.window(length)
		}
		t.items = slices.Grow(t.items, count)
		return first, count
	}
	var scratch listpack.Scratch
	switch k.Type() {
	case store.TypeList:
		l := list.List{Key: *k}
		first, count := span(l.Len())
		end := list.Head
		if backwards {
			first, end = l.Len()-first, list.Tail
		}
		cursor := l.Before(first)
		for range count {
			t.add(cursor.Step(end).Text(&scratch))
		}
	case store.TypeSet:
		members := set.Read(k)
		skip, count := span(members.Len())
		for member := range members.All {
			if len(t.items) == count {
				break
			}
			if skip--; skip < 0 {
				t.add(member.Bytes(&scratch))
			}
		}
	default:
		z, err := zset.Of(k)
		if err != nil {
			return err
		}
		z.CallSkiplist() // Redis leaves a sorted set that it has sorted as a skiplist.
		first, count := span(z.Len())
		if backwards {
			first = z.Len() - first - count
		}
		z.Range(first, count, backwards, func(member []byte, _ float64) { t.add(member) })
	}
	return nil
}
