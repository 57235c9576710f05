package compile

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/syntax"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// itemsPerBatch is how many positional fields wait in registers before they are
// stored. It is Lua's, because it decides who wins in {[1] = 'a', 'b'}.
const itemsPerBatch = 50

// roundedSize rounds up to four significant bits, as Lua does to a constructor's
// sizes. The room in a table shows in its border and the order of its keys.
func roundedSize(n int) int {
	shift := 0
	for ; n >= 16; shift++ {
		n = (n + 1) / 2
	}
	return n << shift
}

func (f *function) constructor(e *syntax.Table) {
	var items, values []syntax.Expr
	var names []*table.Name
	for _, field := range e.Fields {
		values = append(values, field.Value)
		if field.Key == nil {
			items = append(items, field.Value)
		} else if name, ok := field.Key.(*syntax.String); ok {
			names = append(names, table.NewName(name.Value))
		}
	}
	itemCount, fieldCount := len(items), roundedSize(len(values)-len(items))
	if n := len(values); n > 0 && e.Fields[n-1].Key == nil && syntax.IsMultiple(values[n-1]) {
		itemCount--
	}
	maker := f.m.ListMaker(roundedSize(itemCount), fieldCount)

	// A plain list or record is one call, unless registers are getting scarce.
	roomy := f.free+len(values) < registersMax/2
	switch {
	case len(items) == len(values) && len(items) <= itemsPerBatch:
		base := f.reserve(1)
		f.load(base, maker)
		f.finishCall(lua.OP_CALL, base, f.pushAll(items), 1)
	case len(names) == len(values) && roomy:
		f.operateEagerly(f.m.RecordMaker(names, fieldCount), 1, vm.Site{}, e.Line, values)
	default:
		f.operate(maker, 1, vm.Site{}, e.Line)
		f.fill(&held{register: f.free - 1}, e.Fields)
	}
}

// fill stores keyed fields as it meets them, and positional ones in batches.
func (f *function) fill(t *held, fields []syntax.Field) {
	batch, stored, waiting := t.register+1, 0, 0
	for i, field := range fields {
		last, open := i == len(fields)-1, false
		if field.Key != nil {
			f.store(&syntax.Index{Object: t, Key: field.Key}, field.Value, field.Line)
		} else {
			if waiting == 0 {
				f.beginOperator(f.m.ItemSetter(stored), t)
			}
			if waiting++; last {
				open = f.pushAll([]syntax.Expr{field.Value})
			} else {
				f.push(field.Value)
			}
		}
		if waiting == itemsPerBatch || waiting > 0 && last {
			f.finishCall(lua.OP_CALL, batch, open, 0)
			stored, waiting = stored+waiting, 0
		}
	}
}
