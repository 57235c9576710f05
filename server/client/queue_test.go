package client

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
)

func TestQueuesShareAPoolButNeverItsBytes(t *testing.T) {
	var pool resp.Pool
	var queues [2]Queue
	spec := &command.Spec{}
	values := [2][][]byte{{bytes.Repeat([]byte("a"), 3000)}, {bytes.Repeat([]byte("b"), 3000)}}
	for range 5 {
		for range 10 {
			for i := range queues {
				queues[i].Add(spec, values[i], &pool)
			}
		}
		for i := range queues {
			require.Equal(t, 10, queues[i].Len())
			for _, args := range queues[i].All {
				require.Equal(t, values[i], args)
			}
			queues[i].Reset()
			require.LessOrEqual(t, cap(queues[i].chunk), chunkBytes)
		}
	}
}
