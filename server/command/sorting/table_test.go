package sorting

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

const long = 100_000

func newDB(t *testing.T) *store.DB {
	s := store.New(1, str.Type{})
	t.Cleanup(s.Close)
	return s.DBs()[0]
}

func TestManyPatternsDoNotMultiplyALongElement(t *testing.T) {
	var rows table
	rows.add(make([]byte, long))
	db, patterns := newDB(t), slices.Repeat([]pattern{newPattern([]byte("*"))}, 500)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	lookups := 0
	for range rows.lookUp(db, patterns) {
		lookups++
	}
	runtime.ReadMemStats(&after)
	assert.Equal(t, len(patterns), lookups)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10*long))
}

func TestARepeatedElementKeepsItsLongWeightOnce(t *testing.T) {
	db, by := newDB(t), newPattern([]byte("*"))
	k := db.Write([]byte("a"))
	str.Set(&k, make([]byte, long), store.NoDeadline)
	var rows table
	for range 500 {
		rows.add([]byte("a"))
	}
	require.NoError(t, rows.weigh(db, &request{by: []pattern{by}, alpha: true}))
	assert.Len(t, rows.bytes, 500+long)
	assert.Len(t, rows.at(rows.items[499].text), long)
}
