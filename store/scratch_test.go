package store

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLargeScratchIsReleased(t *testing.T) {
	const keys = 20_000
	s := New(1)
	defer s.Close()
	db, longName := s.DBs()[0], make([]byte, 1<<20)
	for i := range keys {
		k := db.Write([]byte(strconv.Itoa(i)))
		k.PutInline(TypeString, 0, 0)
	}
	k := db.Write(longName)
	k.ReplaceInline(TypeString, 0, 0, 1)
	s.SetNow(2)
	db.Scan(AllSlots, 0, 2*keys)
	db.Prefetch([][]byte{longName}, 1)
	assert.Greater(t, cap(s.entries), keys)

	s.ReleaseScratch()
	assert.Zero(t, cap(s.entries))
	assert.Zero(t, cap(s.name))
	assert.Nil(t, s.ahead.lookups[0].key)
}
