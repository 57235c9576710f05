package server

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/transport"
)

// handshakeTimeout allows for several lost packets and for a crowd that reconnects at once.
const handshakeTimeout = 10 * time.Second

// listeners are those of one port: plain, TLS, HTTP or the cluster bus.
type listeners struct {
	kind  string
	open  []func() // each closes one
	bound endpoint // what they were opened for
}

// endpoint is the settings that choose listeners.
type endpoint struct {
	port      int
	addresses []string
	https     bool
}

func (e endpoint) equal(other endpoint) bool {
	return e.port == other.port && e.https == other.https && slices.Equal(e.addresses, other.addresses)
}

func (p *process) openNetwork() error {
	p.tcp.kind, p.tls.kind, p.cluster.kind, p.http.kind = "tcp", "tls", "cluster", "http"
	if _, err := p.loadCertificates(); err != nil {
		return fmt.Errorf("Failed to configure TLS: %w", err)
	}
	return p.rebind()
}

func (p *process) loadCertificates() (undo func(), err error) {
	if p.Config.TLSPort == 0 && !p.Config.TLS.Cluster && !p.Config.TLS.Replication {
		return func() {}, nil
	}
	return p.TLS.Configure(p.Config)
}

// applyNetwork follows all the settings at once, since one CONFIG SET may swap
// the ports, or give tls-port before its certificate. A failure changes nothing.
func (p *process) applyNetwork(setting string) (err error) {
	undo := func() {}
	if strings.HasPrefix(setting, "tls-") || p.Config.TLSPort != p.tls.bound.port {
		if undo, err = p.loadCertificates(); err != nil {
			p.Log.Warningf("Failed to configure TLS: %v", err)
			return errors.New("Unable to update TLS configuration. Check server logs.")
		}
	}
	if p.rebind() == nil {
		return nil
	}
	if undo(); setting == "bind" {
		return errors.New("Failed to bind to specified addresses.")
	}
	return errors.New("Unable to listen on this port. Check server logs.")
}

// rebind moves the listeners to what the settings say, or else leaves them where they were.
func (p *process) rebind() error {
	if err := p.bus.Check(); err != nil {
		p.Log.Warningf("%v", err)
		return err
	}
	cfg, oldPlain, oldTLS, oldBus, oldHTTP := p.Config, p.tcp.bound, p.tls.bound, p.cluster.bound, p.http.bound
	at := func(port int) endpoint { return endpoint{port: port, addresses: cfg.Bind} }
	err := p.moveListeners(at(cfg.Port), at(cfg.TLSPort), at(p.bus.Port()), endpoint{cfg.Monitoring.HTTPPort, cfg.Bind, cfg.TLSPort != 0})
	if err != nil && p.moveListeners(oldPlain, oldTLS, oldBus, oldHTTP) != nil {
		p.Log.Warningf("Failed listening on the previous addresses again: they accept no new connections.")
	}
	return err
}

func (p *process) moveListeners(plain, secure, bus, http endpoint) error {
	// The old and the new addresses may overlap, so the old ones go first.
	p.tcp.closeUnlessAt(plain)
	p.tls.closeUnlessAt(secure)
	p.cluster.closeUnlessAt(bus)
	p.http.closeUnlessAt(http)
	options := p.listenOptions()
	plainErr := p.listen(&p.tcp, plain, p.forClients(options))
	options.TLS = &transport.TLSOptions{Config: p.TLS.Server, HandshakeTimeout: handshakeTimeout}
	return errors.Join(plainErr, p.listen(&p.tls, secure, p.forClients(options)), p.listen(&p.cluster, bus, p.bus.Listen),
		p.listen(&p.http, http, func(network, address string) (func(), error) { return p.web.Listen(network, address, http.https) }))
}

// opener starts one listener.
type opener func(network, address string) (stop func(), err error)

func (p *process) forClients(options transport.ListenOptions) opener {
	return func(network, address string) (func(), error) {
		listener, err := p.Hub.Listen(network, address, options)
		if err != nil {
			return nil, err
		}
		return listener.Close, nil
	}
}

func (l *listeners) closeUnlessAt(at endpoint) {
	if !l.bound.equal(at) {
		l.close()
	}
}

func (l *listeners) close() {
	for _, stop := range l.open {
		stop()
	}
	l.open, l.bound = nil, endpoint{}
}

// listen opens a listener for each address, or none at all.
func (p *process) listen(l *listeners, at endpoint, open opener) error {
	if l.bound.equal(at) {
		return nil
	}
	for _, address := range at.addresses {
		if at.port == 0 {
			break
		}
		host, optional := strings.CutPrefix(address, "-")
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		if host == "*" || host == "::*" {
			host = ""
		}
		stop, err := open(network, net.JoinHostPort(host, strconv.Itoa(at.port)))
		if err == nil {
			l.open = append(l.open, stop)
			continue
		}
		p.Log.Warningf("Warning: Could not create server TCP listening socket %s:%d: %v", address, at.port, err)
		// As in Redis, a system without IPv6 is no reason to stop, even without the "-".
		unsupported := errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EPROTONOSUPPORT)
		if excused := unsupported || optional && errors.Is(err, syscall.EADDRNOTAVAIL); !excused {
			p.Log.Warningf("Failed listening on port %d (%s), aborting.", at.port, l.kind)
			l.close()
			return err
		}
	}
	l.bound = at
	return nil
}

func (l *listeners) report(w *info.Writer, field string) {
	if len(l.open) > 0 {
		w.Textf(field, "name=%s,bind=%s,port=%d", l.kind, strings.Join(l.bound.addresses, ",bind="), l.bound.port)
	}
}
