// Package web serves http-port: /metrics, /healthz and the page.
//
// Go's HTTP server runs on goroutines of its own, which may touch nothing of the
// executor's. So each request makes one errand: the executor checks who is asking
// and copies what they may see, and the request's goroutine formats the copy.
// Errands are also run while data is loaded or a script is busy, so that the
// answer can say so. One that the executor does not get to in time is answered with 503.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/kermes-db/kermes/server/insight"
	"github.com/kermes-db/kermes/server/logging"
)

const (
	// headerBytesMax allows for other programs' cookies on the same host.
	headerBytesMax = 32 << 10

	// readTimeout is for the TLS handshake, and again for a request.
	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second
	// idleTimeout outlasts Prometheus's default minute between scrapes.
	idleTimeout = 75 * time.Second
	// errandTimeout is under the 10 s that Prometheus waits, and healthTimeout is for probes.
	errandTimeout = 6 * time.Second
	healthTimeout = 2 * time.Second
)

// Server is the HTTP side of one server.
type Server struct {
	*insight.Observer
	errands     chan *errand
	connections connections
}

// New returns a Server with no listeners yet.
func New(o *insight.Observer) *Server {
	s := &Server{Observer: o, errands: make(chan *errand, connectionsMax)}
	s.connections.idleSince = map[net.Conn]time.Time{}
	o.AddJob(s)
	o.Hooks.BeforeReplies = append(o.Hooks.BeforeReplies, func() {
		// Jobs do not run then.
		if o.Busy() != nil && s.Pending() {
			s.Run(func() bool { return false })
		}
	})
	return s
}

// Listen serves a "tcp4" or "tcp6" address, with the TLS port's certificates and rules if secure.
// stop frees the address and closes its connections, without waiting for them.
func (s *Server) Listen(network, address string, secure bool) (stop func(), err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	socket, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	accepting, scheme := socket, "http"
	if secure {
		scheme = "https"
		accepting = tls.NewListener(socket, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.TLS.Server(), nil },
		})
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: s.routes(), ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: headerBytesMax, DisableGeneralOptionsHandler: true, ConnState: s.connections.track,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(verboseLog{s.Log}, "", 0),
	}
	s.Log.Noticef("The monitoring page is at %s://%s/", scheme, socket.Addr())
	go func() {
		if err := server.Serve(accepting); ctx.Err() == nil {
			s.Log.Warningf("The HTTP port accepts no more connections: %v", err)
		}
	}()
	return func() {
		cancel()
		_ = socket.Close() // It fails only if Serve has closed it.
		go server.Close()  // A TLS connection's goodbye can take seconds.
	}, nil
}

// verboseLog takes what clients can cause at will, such as failed handshakes.
type verboseLog struct{ *logging.Logger }

func (l verboseLog) Write(line []byte) (int, error) {
	l.Verbosef("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

// errand is work for the executor that a request waits for.
type errand struct {
	ctx  context.Context
	run  func() error
	done chan error
}

// Pending implements executor.Job.
func (s *Server) Pending() bool { return len(s.errands) > 0 }

// Run implements executor.Job.
func (s *Server) Run(more func() bool) {
	for goOn := true; goOn; goOn = s.Pending() && more() {
		if e := <-s.errands; e.ctx.Err() == nil {
			e.done <- e.run()
		}
	}
}

// onExecutor returns run's result. After an error, run may still be running.
func (s *Server) onExecutor(ctx context.Context, patience time.Duration, run func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e := &errand{ctx, run, make(chan error, 1)}
	select {
	case s.errands <- e:
		s.Hub.Wake()
	case <-ctx.Done():
	}
	select {
	case err := <-e.done:
		return err
	case <-ctx.Done():
		return refusal{http.StatusServiceUnavailable, "STALLED The server did not get to this request within " + patience.String() + "."}
	}
}

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func refuse(w http.ResponseWriter, err error) {
	r := refusal{http.StatusInternalServerError, err.Error()}
	errors.As(err, &r)
	switch r.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="Kermes", charset="UTF-8"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	// A stranger does not get to keep one of the few connections.
	w.Header().Set("Connection", "close")
	http.Error(w, r.text, r.status)
}
