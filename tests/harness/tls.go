package harness

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// DialTLS connects and shakes hands. In TLS 1.3 a refused certificate shows only at the first read.
func DialTLS(address string, config *tls.Config) (*Client, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: Patience}, "tcp", address, config)
	if err != nil {
		return nil, err
	}
	return newClient(conn), nil
}

// ConnectTLS opens a connection until the test ends.
func ConnectTLS(t testing.TB, address string, config *tls.Config) Conn {
	t.Helper()
	client, err := DialTLS(address, config)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return Conn{Client: client, t: t}
}
