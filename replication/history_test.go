package replication

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/rdb"
)

func FuzzPosition(f *testing.F) {
	f.Add("3", oneID, "1234")
	f.Add("-1", "short", "9223372036854775807")
	f.Fuzz(func(t *testing.T, db, id, offset string) {
		const databases = 16
		fields := []rdb.Field{{Name: dbField, Value: db}, {Name: idField, Value: id}, {Name: offsetField, Value: offset}}
		p, complete := PositionIn(rdb.Header{Fields: fields}, databases)
		require.True(t, p.DB >= 0 && p.DB < databases && p.Offset >= 0)
		if complete {
			again, _ := PositionIn(rdb.Header{Fields: p.Fields()}, databases)
			require.Equal(t, p, again)
		}
	})
}
