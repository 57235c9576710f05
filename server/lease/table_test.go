package lease_test

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/lease"
	"github.com/kermes-db/kermes/store"
)

type wakeCounter int

func (w *wakeCounter) KeyReady(*store.DB, []byte) { *w++ }

func newTable(t *testing.T) (*lease.Table, *store.Store, *wakeCounter) {
	s, table, woken := store.New(2), &lease.Table{}, new(wakeCounter)
	t.Cleanup(s.Close)
	s.SetNow(1)
	table.Init(s, woken)
	return table, s, woken
}

func name(i int) []byte { return []byte("key:" + strconv.Itoa(i)) }

func always() bool { return true }

func requireBalanced(t *testing.T, table *lease.Table) {
	t.Helper()
	s := table.Stats
	require.Equal(t, s.Granted, int64(table.Len())+s.Filled+s.Released+s.Voided+s.Lapsed+s.Shed)
}

func TestTableAgreesWithAModel(t *testing.T) {
	type place struct{ db, key int }
	type grant struct {
		token    string
		deadline int64
	}
	table, s, _ := newTable(t)
	random, model, tokens := rand.New(rand.NewPCG(1, 2)), map[place]grant{}, map[string]bool{}
	for step := range 200_000 {
		at := place{random.IntN(2), random.IntN(400)}
		db, key, held := s.DBs()[at.db], name(at.key), model[at]
		stands := held.deadline > s.Now()
		switch roll := random.IntN(10_000); {
		case roll < 5000:
			require.Equal(t, stands, table.Standing(db, key) != nil, "step %d", step)
			if !stands {
				deadline := s.Now() + 1 + random.Int64N(400)
				model[at] = grant{string(table.Grant(db, key, deadline)), deadline}
				require.False(t, tokens[model[at].token])
				tokens[model[at].token] = true
			}
		case roll < 6000:
			require.Equal(t, stands, table.Redeem(db, key, []byte(held.token)), "step %d", step)
			delete(model, at)
		case roll < 7000:
			require.False(t, table.Release(db, key, []byte(model[place{1 - at.db, at.key}].token)))
		case roll < 7500:
			table.KeyChanging(db, key)
			delete(model, at)
		case roll < 7502:
			s.Flush(db)
			for key := range 400 {
				delete(model, place{at.db, key})
			}
		case roll < 7503:
			table.VoidAll()
			clear(model)
		case roll < 7550:
			table.VoidSlots([]int{slot.Of(key)})
			maps.DeleteFunc(model, func(p place, _ grant) bool { return slot.Of(name(p.key)) == slot.Of(key) })
		case roll < 9000:
			s.SetNow(s.Now() + 1)
		default:
			table.Tick()
			table.Run(func() bool { return false })
		}
	}
	requireBalanced(t, table)

	table.Run(always)
	s.SetNow(s.Now() + 400)
	table.Tick()
	table.Run(always)
	assert.Zero(t, table.Len(), "a sweep finds every lapsed lease")
	assert.Zero(t, table.Bytes())
}

func TestAWalkMissesNoLeaseWhileOthersComeAndGo(t *testing.T) {
	const count = 5000
	table, s, _ := newTable(t)
	db, random := s.DBs()[0], rand.New(rand.NewPCG(3, 4))
	for i := range count {
		table.Grant(db, name(i), 100)
	}
	chosen := func(name []byte) bool { return name[len(name)-1] == '7' }
	for walk, next := table.NewWalk(db), count; !walk.Done(); next++ {
		table.VoidNext(&walk, chosen)
		table.Grant(db, name(next), 100)
		table.KeyChanging(db, name(random.IntN(count/10)*10))
	}
	for i := range count {
		if i%10 != 0 {
			require.Equal(t, chosen(name(i)), table.Standing(db, name(i)) == nil, i)
		}
	}
}

func TestASlotMoveWakesOnlyItsWaiters(t *testing.T) {
	table, s, woken := newTable(t)
	for _, key := range []string{"{a}1", "{a}2", "{b}1"} {
		table.Grant(s.DBs()[0], []byte(key), 100)
	}
	table.VoidSlots([]int{slot.Of([]byte("a"))})
	table.Run(always)
	assert.EqualValues(t, 2, *woken)
	assert.Equal(t, 1, table.Len())
}

func TestAFlushEndsAWalk(t *testing.T) {
	table, s, _ := newTable(t)
	db := s.DBs()[0]
	table.Grant(db, name(1), 100)
	walk := table.NewWalk(db)
	s.Flush(db)
	table.Grant(db, name(1), 100)
	table.VoidNext(&walk, func([]byte) bool { return true })
	assert.True(t, walk.Done())
	assert.Equal(t, 1, table.Len())
}

func TestTheFullestDatabaseGivesWayAtTheLimit(t *testing.T) {
	const maxMemory, limit = 16 << 20, 1 << 20
	table, s, woken := newTable(t)
	table.FitInto(maxMemory)
	modest := string(table.Grant(s.DBs()[1], name(0), 100))
	for i := range 20_000 {
		key := append(name(i), strings.Repeat("x", i%3*i%2000)...)
		table.Grant(s.DBs()[0], key, 100)
		require.NotNil(t, table.Standing(s.DBs()[0], key))
		require.LessOrEqual(t, table.Bytes(), limit)
	}
	assert.Greater(t, table.Bytes(), limit*9/10)
	assert.EqualValues(t, table.Stats.Shed, *woken)

	table.FitInto(maxMemory / 2)
	for i := range 20_000 {
		table.Grant(s.DBs()[0], name(-1-i), 100)
	}
	assert.LessOrEqual(t, table.Bytes(), limit/2)
	assert.True(t, table.Redeem(s.DBs()[1], name(0), []byte(modest)))
	requireBalanced(t, table)
}
