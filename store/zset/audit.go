package zset

import (
	"bytes"
	"math/rand/v2"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

func (b boxed) auditDue() bool { return rand.IntN(1+b.len()/nodeSlots) == 0 }

// auditor checks a skiplist against its invariants and its table.
type auditor struct {
	boxed
	lastNodes [levelsMax]arena.Ref
	lastEntry table.Entry
}

func must(holds bool, invariant string) {
	if !holds {
		panic("zset: broken invariant: " + invariant)
	}
}

func (b boxed) audit() {
	a := auditor{boxed: b}
	must(a.checkNode(b.list.top, b.list.height) == b.len(), "the list has every member")
	for _, last := range a.lastNodes[:b.list.height+1] {
		must(arena.At[node](b.arena, last).next == 0, "a level ends")
	}
}

func (a *auditor) checkNode(ref arena.Ref, level int) (span int) {
	v, last := viewOf(a.arena, ref, level), a.lastNodes[level]
	must(v.count > 0 || ref == a.list.top, "no node is empty")
	must(v.previous == last && (last == 0 || arena.At[node](a.arena, last).next == ref), "a level is linked")
	a.lastNodes[level] = ref
	for slot := range nodeSlots {
		switch {
		case slot >= v.count:
			must(v.orders[slot] == noOrder, "unused slots sort last")
		case level == 0:
			a.checkMember(v.orders[slot], v.entry(a.arena, slot))
		default:
			below := arena.At[node](a.arena, v.links[slot].down)
			must(v.orders[slot] == below.orders[0] && v.ref(slot) == below.ref(0), "a slot leads to its member")
			must(a.checkNode(v.links[slot].down, level-1) == v.links[slot].span, "spans are exact")
		}
	}
	return v.span(0, v.count)
}

func (a *auditor) checkMember(o order, e table.Entry) {
	must(a.table().Get(e.Key()) == e && orderOf(scoreOf(e)) == o, "a slot matches its entry")
	if last := a.lastEntry; last.Exists() {
		must(scoreOf(last) < scoreOf(e) || scoreOf(last) == scoreOf(e) && bytes.Compare(last.Key(), e.Key()) < 0,
			"members are in order")
	}
	a.lastEntry = e
}
