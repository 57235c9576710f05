package stdlib

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

func openTable(m *vm.Machine) lua.LValue {
	return m.Library(
		m.Builtin("concat", concat),
		m.Builtin("foreach", forEach),
		m.Builtin("foreachi", forEachItem),
		m.Builtin("getn", func(m *vm.Machine) int { return m.Return(table.Integer(m.CheckTable(1).Len())) }),
		m.Builtin("insert", insert),
		m.Builtin("maxn", maxN),
		m.Builtin("remove", remove),
		m.Builtin("setn", func(m *vm.Machine) int {
			m.CheckTable(1)
			m.Errorf("'setn' is obsolete")
			return 0
		}),
		m.Builtin("sort", sortItems),
	)
}

func concat(m *vm.Machine) int {
	separator := m.OptString(2, "")
	t := m.CheckTable(1)
	first, last := m.OptInt(3, 1), m.OptInt(4, t.Len())
	joined := m.Buffer()
	for i := first; i <= last; i++ {
		m.Work(vm.InstructionWork)
		text, ok := vm.ToString(t.At(i))
		if !ok {
			m.Errorf("invalid value (%s) at index %d in table for 'concat'", vm.TypeName(t.At(i)), i)
		}
		joined.Add(text)
		if i < last {
			joined.Add(separator)
		}
	}
	return m.Return(joined.Finish())
}

func forEach(m *vm.Machine) int {
	t, visit := m.CheckTable(1), m.CheckFunction(2)
	for key, value := following(m, t, nil); key != nil; key, value = following(m, t, key) {
		if result := m.Apply(visit, key, value); result != nil {
			return m.Return(result)
		}
	}
	return 0
}

func forEachItem(m *vm.Machine) int {
	t, visit := m.CheckTable(1), m.CheckFunction(2)
	for i := range t.Len() {
		if result := m.Apply(visit, table.Integer(i+1), t.At(i+1)); result != nil {
			return m.Return(result)
		}
	}
	return 0
}

func maxN(m *vm.Machine) int {
	t, largest := m.CheckTable(1), lua.LNumber(0)
	for key, _ := following(m, t, nil); key != nil; key, _ = following(m, t, key) {
		if n, ok := key.(lua.LNumber); ok {
			largest = max(largest, n)
		}
	}
	return m.ReturnNumber(float64(largest))
}

func insert(m *vm.Machine) int {
	t := m.CheckTable(1)
	end := t.Len() + 1
	position := end
	switch m.Top() {
	case 2:
	case 3:
		position = m.CheckInt(2)
		if position < end {
			m.RawSetAt(t, end, t.At(end-1))
			shift(m, t, position+1, position, end-1-position)
		}
	default:
		m.Errorf("wrong number of arguments to 'insert'")
	}
	m.RawSetAt(t, position, m.Arg(-1))
	return 0
}

func remove(m *vm.Machine) int {
	t := m.CheckTable(1)
	end := t.Len()
	position := m.OptInt(2, end)
	if position < 1 || position > end {
		return 0
	}
	m.CheckWritable(t)
	removed := t.At(position)
	shift(m, t, position, position+1, end-position)
	t.SetAt(m, end, nil)
	return m.Return(removed)
}

// shift copies count items, between ranges that may overlap.
func shift(m *vm.Machine, t *table.Table, to, from, count int) {
	if items := t.Items(); min(to, from) > 0 && max(to, from)-1+count <= len(items) {
		m.Work(count * vm.InstructionWork)
		copy(items[to-1:], items[from-1:][:count])
		return
	}
	for i := range count {
		if to > from {
			i = count - 1 - i
		}
		m.Work(vm.InstructionWork)
		t.SetAt(m, to+i, t.At(from+i))
	}
}

// A sorter is a quicksort with the median of three as its pivot. It is not
// stable, and scripts that sort ties must get the order that Redis gives them.
type sorter struct {
	m     *vm.Machine
	t     *table.Table
	order lua.LValue
}

func sortItems(m *vm.Machine) int {
	s := sorter{m: m, t: m.CheckTable(1)}
	if m.Arg(2) != nil {
		s.order = m.CheckFunction(2)
	}
	s.sort(1, s.t.Len())
	return 0
}

func (s *sorter) less(a, b lua.LValue) bool {
	if s.order != nil {
		return vm.Truthy(s.m.Apply(s.order, a, b))
	}
	s.m.Work(vm.InstructionWork)
	return s.m.Less(a, b)
}

// An item is a value with the index that it was read from.
type item struct {
	index int
	value lua.LValue
}

func (s *sorter) item(index int) item { return item{index, s.t.At(index)} }

func (s *sorter) swap(a, b item) {
	s.m.RawSetAt(s.t, a.index, b.value)
	s.m.RawSetAt(s.t, b.index, a.value)
}

func (s *sorter) sort(low, high int) {
	for low < high {
		if first, last := s.item(low), s.item(high); s.less(last.value, first.value) {
			s.swap(first, last)
		}
		if high-low == 1 {
			return
		}
		middle := s.item((low + high) / 2)
		if first := s.item(low); s.less(middle.value, first.value) {
			s.swap(middle, first)
		} else if last := s.item(high); s.less(last.value, middle.value) {
			s.swap(middle, last)
		}
		if high-low == 2 {
			return
		}
		// Recursing into the smaller side alone bounds the depth.
		if pivot := s.partition(low, s.item(middle.index), high); pivot-low < high-pivot {
			s.sort(low, pivot-1)
			low = pivot + 1
		} else {
			s.sort(pivot+1, high)
			high = pivot - 1
		}
	}
}

// partition splits the range around the pivot, and returns where that ends up.
func (s *sorter) partition(low int, pivot item, high int) int {
	s.swap(pivot, s.item(high-1))
	left, right := item{index: low}, item{index: high - 1}
	for {
		for left = s.item(left.index + 1); s.less(left.value, pivot.value); left = s.item(left.index + 1) {
			s.checkWithin(left.index <= high)
		}
		for right = s.item(right.index - 1); s.less(pivot.value, right.value); right = s.item(right.index - 1) {
			s.checkWithin(right.index >= low)
		}
		if right.index < left.index {
			s.swap(s.item(high-1), s.item(left.index))
			return left.index
		}
		s.swap(left, right)
	}
}

func (s *sorter) checkWithin(ok bool) {
	if !ok {
		s.m.Errorf("invalid order function for sorting")
	}
}
