package store_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
)

func TestSlotsAreCountedListedAndDroppedUnderAnyChange(t *testing.T) {
	const keys = 4000
	types := []store.Type{str.Type{}, list.Type{}}
	s, random := storetest.NewBySlot(t, types...), rand.New(rand.NewPCG(1, 3))
	db := s.DBs()[0]
	drop := func(number int) {
		for left := db.SlotLen(number); left > 0; left = db.SlotLen(number) {
			db.DropFromSlot(number, "DEL")
			require.Less(t, db.SlotLen(number), left)
		}
	}
	for range 5 {
		for i := range 3 * keys {
			changeAtRandom(s, random, keys)
			set(db, "{tag}"+string(rune(i)), "value", store.NoDeadline)
		}
		storetest.CheckSnapshot(t, s, random, func() {
			changeAtRandom(s, random, keys)
			drop(random.IntN(slot.Count))
		}, types...)

		total := 0
		for number := range slot.Count {
			listed := 0
			for k := range db.SlotKeys(number, 1+random.IntN(100)) {
				require.Equal(t, number, slot.Of(k.Name()))
				listed++
			}
			require.Equal(t, listed, db.SlotLen(number))
			total += listed
		}
		require.Equal(t, total, db.Len())
		tagged := slot.Of([]byte("tag"))
		total -= db.SlotLen(tagged)
		drop(tagged)
		require.Equal(t, total, db.Len())
	}
}

func TestGrowingSlotsAreCompactedWithoutAWalkOfTheKeys(t *testing.T) {
	s := storetest.NewBySlot(t, str.Type{})
	for i := range 400_000 {
		set(s.DBs()[0], strconv.Itoa(i), "", store.NoDeadline)
	}
	before, steps := s.Arena.Reclaimable(), 0
	for compaction := s.BeginCompaction(false); !compaction.Step(); {
		steps++
	}
	require.Less(t, s.Arena.Reclaimable(), before/2)
	require.Less(t, steps, 100)
}
