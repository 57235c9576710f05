package routing

import (
	"slices"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

// Dropper is the job that deletes the keys of slots that other nodes have taken
// over. No command on keys reaches them meanwhile, so there is no hurry.
type Dropper struct {
	Table  *Table
	Config *config.Config
	Store  *store.Store
	// Held reports whether the data must stay as it is for now.
	Held func() bool

	lost []int
}

// Add has a slot's keys deleted.
func (d *Dropper) Add(number int) {
	if d.Store.DBs()[0].SlotLen(number) > 0 {
		d.lost = append(d.lost, number)
	}
}

// Abandon is for a node that has become a replica: its primary decides what there is.
func (d *Dropper) Abandon() { d.lost = nil }

// Pending implements executor.Job.
func (d *Dropper) Pending() bool { return len(d.lost) > 0 && !d.Held() }

// Run implements executor.Job.
func (d *Dropper) Run(more func() bool) {
	for going := true; going && len(d.lost) > 0; going = more() {
		if d.step(d.lost[0]) {
			d.lost = d.lost[1:]
		}
		d.Store.Effects.CommitEach()
	}
}

func (d *Dropper) step(number int) (done bool) {
	effect, db := "DEL", d.Store.DBs()[0]
	if d.Config.LazyServerDel {
		effect = "UNLINK"
	}
	db.DropFromSlot(number, effect)
	return db.SlotLen(number) == 0
}

// Review follows a change of routes. A slot that comes back is emptied at once,
// since its old keys would be served again.
func (d *Dropper) Review() {
	d.lost = slices.DeleteFunc(d.lost, func(number int) bool {
		route := d.Table.Route(number)
		back := route.Share == Owned || route.Importing
		for done := !back; !done; {
			done = d.step(number)
		}
		return back
	})
}
