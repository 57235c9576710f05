package transport

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server/certificates/certtest"
)

// newTLSRig also returns a client's configuration.
func newTLSRig(t *testing.T, handshakeTimeout time.Duration) (*rig, *tls.Config) {
	authority := certtest.NewAuthority()
	config := &tls.Config{
		Certificates: []tls.Certificate{authority.Issue("server").Certificate},
		ClientCAs:    authority.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	}
	r, ann := newRig(t, false), authority.Issue("ann")
	r.options.TLS = &TLSOptions{Config: func() *tls.Config { return config }, HandshakeTimeout: handshakeTimeout}
	r.listen("tcp4", "127.0.0.1:0")
	client := authority.Client(&ann)
	client.DynamicRecordSizingDisabled = true
	return r, client
}

func TestSilentClientsLoseTheirPlace(t *testing.T) {
	r, _ := newTLSRig(t, 20*time.Millisecond)
	silent, err := net.Dial("tcp", r.listener.Addr().String())
	require.NoError(t, err)
	defer silent.Close()
	r.until(func() bool { return len(r.closed) == 1 })
	require.ErrorIs(t, r.closed[r.conns[0]], ErrHandshake)
}

func TestCloseInterruptsHandshakes(t *testing.T) {
	r, _ := newTLSRig(t, time.Hour)
	silent, err := net.Dial("tcp", r.listener.Addr().String())
	require.NoError(t, err)
	defer silent.Close()
	r.until(func() bool { return len(r.conns) == 1 })
	r.hub.Close()
	require.ErrorIs(t, r.closed[r.conns[0]], net.ErrClosed)
}

func TestRepeatedPipelinesTakeOneReadEach(t *testing.T) {
	r, config := newTLSRig(t, patience)
	client, err := tls.Dial("tcp", r.listener.Addr().String(), config)
	require.NoError(t, err)
	defer client.Close()
	var pipeline []byte
	for len(pipeline) <= readerBytesMin {
		pipeline = append(pipeline, "*1\r\n$4\r\nPING\r\n"...)
	}
	const rounds = 10
	for round := 1; round <= rounds; round++ {
		_, err := client.Write(pipeline)
		require.NoError(t, err)
		r.until(func() bool { return r.hub.Stats().BytesIn == int64(round*len(pipeline)) })
	}
	require.Equal(t, []string{"ann"}, r.certified)
	require.EqualValues(t, rounds+1, r.hub.Stats().Reads, "only the first is split")
}
