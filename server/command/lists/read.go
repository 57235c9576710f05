package lists

import (
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/list"
)

func readSpecs() []*command.Spec {
	reads := command.KeyAt(1, command.RO|command.Access)
	return []*command.Spec{{
		Name: "llen", Since: "1.0.0", Summary: "Count the elements of a list.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly | command.Fast, Keys: command.KeyAt(1, command.RO), Run: length,
	}, {
		Name: "lindex", Since: "1.0.0", Summary: "Read the element at an index.", Syntax: "key index:int",
		Arity: 3, Flags: command.ReadOnly | command.Brief, Keys: reads, Run: index,
	}, {
		Name: "lrange", Since: "1.0.0", Summary: "Read the elements between two indexes.", Syntax: "key start:int stop:int",
		Arity: 4, Flags: command.ReadOnly | command.Brief, Keys: reads, Run: readRange,
	}, {
		Name: "lpos", Since: "6.0.6", Summary: "Find the indexes at which an element stands.",
		Syntax: "key element [RANK rank:int] [COUNT num-matches:int] [MAXLEN len:int]",
		Arity:  -3, Flags: command.ReadOnly, Keys: reads, Run: position,
	}}
}

func length(c *command.Call) error {
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForReading); err != nil {
		return err
	}
	return c.ReplyInt(l.Len())
}

// parseIndex returns -1 for an index that the list does not have.
func parseIndex(arg []byte, length int) (int, error) {
	at, err := command.Int(arg)
	return positionOf(at, length), err
}

func positionOf(index int64, length int) int {
	if index < 0 {
		index += int64(length)
	}
	if index < 0 || index >= int64(length) {
		return -1
	}
	return int(index)
}

func index(c *command.Call) error {
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForReading); err != nil {
		return err
	}
	if !l.Exists() {
		return c.ReplyNull()
	}
	at, err := parseIndex(c.Args[2], l.Len())
	if err != nil {
		return err
	}
	if at < 0 {
		return c.ReplyNull()
	}
	cursor := l.Before(at)
	c.ReplyText(collection.FromElement(cursor.Next()))
	return nil
}

func parseBounds(c *command.Call) (start, stop int64, err error) {
	if start, err = command.Int(c.Args[2]); err == nil {
		stop, err = command.Int(c.Args[3])
	}
	return start, stop, err
}

func readRange(c *command.Call) error {
	start, stop, err := parseBounds(c)
	if err != nil {
		return err
	}
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForReading); err != nil {
		return err
	}
	first, count := command.Range(start, stop, l.Len())
	if c.Reply.Array(count); count > 0 {
		cursor := l.Before(first)
		for range count {
			c.ReplyText(collection.FromElement(cursor.Next()))
		}
	}
	return nil
}

type positionOptions struct {
	rank, count, examinedMax int64
	counted                  bool
}

func parsePositionOptions(args [][]byte) (o positionOptions, err error) {
	var word command.Keyword
	for o.rank = 1; len(args) >= 2 && err == nil; args = args[2:] {
		switch string(word.Of(args[0])) {
		case "rank":
			if o.rank, err = command.IntIn(args[1], -math.MaxInt64, math.MaxInt64); err == nil && o.rank == 0 {
				err = command.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list")
			}
		case "count":
			o.counted = true
			o.count, err = command.IntAtLeast(args[1], 0, command.Error("ERR COUNT can't be negative"))
		case "maxlen":
			o.examinedMax, err = command.IntAtLeast(args[1], 0, command.Error("ERR MAXLEN can't be negative"))
		default:
			err = command.ErrSyntax
		}
	}
	if err == nil && len(args) > 0 {
		err = command.ErrSyntax
	}
	return o, err
}

func position(c *command.Call) error {
	o, err := parsePositionOptions(c.Args[3:])
	if err != nil {
		return err
	}
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForReading); err != nil {
		return err
	}
	if !o.counted {
		o.count = 1
	}
	var room [16]int
	found := findPositions(&l, c.Args[2], o, room[:0])
	if o.counted {
		c.Reply.Array(len(found))
	} else if len(found) == 0 {
		c.Reply.Null()
	}
	for _, at := range found {
		c.Reply.Int(int64(at))
	}
	return nil
}

func findPositions(l *list.List, value []byte, o positionOptions, found []int) []int {
	if !l.Exists() {
		return found
	}
	end, skip, total := list.Head, o.rank-1, l.Len()
	if o.rank < 0 {
		end, skip = list.Tail, -o.rank-1
	}
	examined := total
	if o.examinedMax > 0 {
		examined = int(min(o.examinedMax, int64(total)))
	}
	needle, cursor := listpack.FromBytes(value), l.From(end)
	for i := 0; i < examined && (o.count == 0 || int64(len(found)) < o.count); i++ {
		switch {
		case !cursor.Step(end).Equal(needle):
		case skip > 0:
			skip--
		case end == list.Head:
			found = append(found, i)
		default:
			found = append(found, total-1-i)
		}
	}
	return found
}
