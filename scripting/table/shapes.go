package table

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	// RecordFieldsMax is the most fields that Record takes.
	RecordFieldsMax = 16
	// shapeBytesMax bounds the names that one remembered shape keeps alive.
	shapeBytesMax = 512
)

// Shapes remembers how tables with certain fields are laid out. Decoders meet the
// same fields again and again, and a table that grows one field at a time places
// each key about twice and allocates at every doubling. The zero value is empty.
type Shapes struct {
	slots [256]shape
}

type shape struct {
	names    []string
	template *Table // Each value is the index of its name.
}

// Record returns the table that setting each name to its value, in order, would make. No value may be nil.
func (s *Shapes) Record(meter Meter, names []string, values []lua.LValue) *Table {
	// The hash depends on order, which changes each time that a record is encoded again.
	const multiplier = 0x9e3779b97f4a7c15
	size, hash := 0, uint64(0)
	for _, name := range names {
		if size += len(name); name != "" {
			hash += uint64(len(name))<<16 | uint64(name[0])<<8 | uint64(name[len(name)-1])
		}
		hash *= multiplier
	}
	if size > shapeBytesMax {
		return grown(meter, names, func(i int) lua.LValue { return values[i] })
	}
	slot := &s.slots[hash>>56]
	if slot.template == nil || !slices.Equal(slot.names, names) {
		own := make([]string, len(names))
		for i, name := range names {
			own[i] = strings.Clone(name)
		}
		*slot = shape{own, grown(meter, own, Integer)}
	}
	t := New(meter, 0, len(slot.template.nodes))
	t.free = slot.template.free
	for i, n := range slot.template.nodes {
		if index, ok := n.value.(lua.LNumber); ok {
			n.value = values[int(index)]
			t.nodes[i] = n
		}
	}
	return t
}

func grown(meter Meter, names []string, value func(i int) lua.LValue) *Table {
	t := New(meter, 0, 0)
	for i, name := range names {
		t.Set(meter, lua.LString(name), value(i))
	}
	return t
}
