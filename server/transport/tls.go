package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"
)

// ErrHandshake is part of the reason for closing a connection that never got through TLS's.
var ErrHandshake = errors.New("TLS handshake failed")

// goodbyeTimeMax is how long a closing connection waits for room to say so.
// crypto/tls would wait five seconds for a client that has stopped reading.
const goodbyeTimeMax = 100 * time.Millisecond

// TLSOptions make a listener speak TLS.
type TLSOptions struct {
	// Config is called for each connection, on the listener's goroutine.
	Config func() *tls.Config
	// HandshakeTimeout frees the place of a client that connects and goes no further.
	HandshakeTimeout time.Duration
}

// handshake runs on the reader, before any read.
func (l *goroutineLink) handshake() error {
	secured := l.Conn.(*tls.Conn)
	ctx, cancel := context.WithTimeout(context.Background(), l.pendingTLS.HandshakeTimeout)
	l.pendingTLS = nil
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		// Not wrapped: even an end of input is a failure here, with no replies left to send.
		return fmt.Errorf("%w: %s", ErrHandshake, err.Error())
	}
	if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
		l.commonName = chains[0][0].Subject.CommonName
		l.hub.mailbox.post(event{kind: eventCertified, link: l})
	}
	return nil
}

func (l *goroutineLink) closeSocket() {
	if l.Conn != l.socket {
		defer time.AfterFunc(goodbyeTimeMax, func() { _ = l.socket.Close() }).Stop()
	}
	_ = l.Conn.Close() // Its output was sent or given up.
}
