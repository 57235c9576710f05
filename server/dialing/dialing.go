// Package dialing connects to other servers, as the settings say.
package dialing

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/kermes-db/kermes/server/certificates"
	"github.com/kermes-db/kermes/server/config"
)

// Dialer holds the settings of one moment, so any goroutine may use it.
type Dialer struct {
	source    string
	keepAlive time.Duration
	secure    *tls.Config
}

// For returns a Dialer that uses TLS if secure is true.
func For(cfg *config.Config, certs *certificates.Store, secure bool) Dialer {
	d := Dialer{source: cfg.BindSourceAddr, keepAlive: time.Duration(cfg.TCPKeepAlive) * time.Second}
	if secure {
		d.secure = certs.Client()
	}
	return d
}

// Dial connects to "host:port".
func (d Dialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	plain := &net.Dialer{KeepAlive: d.keepAlive}
	if d.source != "" {
		ip := net.ParseIP(d.source)
		if ip == nil {
			return nil, fmt.Errorf("bind-source-addr %q is not an IP address", d.source)
		}
		plain.LocalAddr = &net.TCPAddr{IP: ip}
	}
	if d.secure == nil {
		return plain.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: plain, Config: d.secure}).DialContext(ctx, "tcp", address)
}

// Hold is Dial for a connection that is closed when ctx ends. What is unsent is then dropped.
func (d Dialer) Hold(ctx context.Context, address string) (net.Conn, error) {
	conn, err := d.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	socket := conn
	if secured, ok := conn.(*tls.Conn); ok {
		socket = secured.NetConn() // TLS's own goodbye would wait for a server that has stalled.
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return conn, nil
}
