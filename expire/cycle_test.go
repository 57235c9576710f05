package expire

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
)

func fill(db *store.DB, prefix string, count int, deadline int64) {
	for i := range count {
		k := db.Write([]byte(prefix + strconv.Itoa(i)))
		str.Set(&k, nil, deadline)
	}
}

func TestOnlyPassedDeadlinesGoAndInSlices(t *testing.T) {
	s := storetest.New(t, str.Type{})
	for _, db := range s.DBs()[1:] {
		fill(db, "short", 5000, s.Now()+10)
		fill(db, "long", 5000, s.Now()+11)
		fill(db, "lasting", 5000, store.NoDeadline)
	}
	s.SetNow(s.Now() + 11)

	c := NewCycle(s)
	require.False(t, c.Pending(), "before the first tick")
	c.Tick(time.Hour, 1)
	c.Paused = true
	require.False(t, c.Pending())
	c.Paused = false

	slices := 0
	for ; c.Pending(); slices++ {
		c.Run(func() bool { return false })
	}
	require.Greater(t, slices, 10)
	require.EqualValues(t, 10_000, s.Stats.ExpiredKeysActive)
	for _, db := range s.DBs()[1:] {
		require.Equal(t, 10_000, db.Len())
		require.Equal(t, 5000, db.DeadlineCount())
	}
}

func TestATickGrantsLimitedTime(t *testing.T) {
	s := storetest.New(t, str.Type{})
	fill(s.DBs()[0], "short", 20_000, s.Now())
	s.SetNow(s.Now() + 1)
	c := NewCycle(s)
	c.Tick(time.Microsecond, 1)
	c.Run(func() bool { return false })
	require.False(t, c.Pending())
	require.Positive(t, s.DBs()[0].Len())
	c.Tick(time.Microsecond, 1)
	require.EqualValues(t, 1, c.Stats.CapReached)
	require.True(t, c.Pending())
}
