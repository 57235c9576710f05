package client

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kermes-db/kermes/server/transport"
)

func TestMessagesThatWaitForAReplyObeyTheOutputLimit(t *testing.T) {
	const limit = 1 << 20
	for _, size := range []int{limit / 10, 2 * limit} {
		c := &Client{Conn: &transport.Conn{}, Running: true}
		c.Conn.Out.SetLimit(limit)
		for range 20 {
			c.Push().Raw(make([]byte, size))
		}
		assert.LessOrEqual(t, c.Push().Len(), limit)
		c.EndCommand()
		assert.True(t, c.Conn.Out.Overflowed())
	}
}
