//go:build !race

package transport

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The race detector makes pools drop buffers, hence the build constraint.
func TestSteadyRequestsAllocateNothing(t *testing.T) {
	r := newRig(t, false)
	c := r.dial()
	for _, value := range []string{"small", pattern(20_000)} {
		request, reply := []byte(command("ECHO", value)), make([]byte, len(bulk(value)))
		var err error
		require.Zero(t, testing.AllocsPerRun(200, func() {
			sent := c.server.BytesOut()
			for _, err = c.Write(request); err == nil && c.server.BytesOut() == sent; {
				r.turn()
			}
			_, err = io.ReadFull(c.Conn, reply)
		}))
		require.NoError(t, err)
	}
}

func TestOneReadAndOneWriteARequest(t *testing.T) {
	r := newRig(t, false)
	c := r.dial()
	require.NoError(t, c.SetDeadline(time.Now().Add(patience)))
	for range 10 {
		c.ping()
	}
	require.Equal(t, Stats{BytesIn: 140, BytesOut: 70, Reads: 10, Writes: 10}, r.hub.Stats())
}
