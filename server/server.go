// Package server runs a Kermes server inside a Go program.
package server

import (
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/store"
)

// Options say how to start a server.
type Options struct {
	// Args are redis-server's command-line arguments.
	Args []string
	// Log gets the log; nil discards it.
	Log io.Writer
}

// Server is a running server.
type Server struct {
	executor *executor.Executor
	done     chan struct{}
}

// Start returns once the server accepts connections.
func Start(options Options) (*Server, error) {
	cfg, _, err := config.Load(options.Args, nil)
	if err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = io.Discard
	}
	e, err := executor.New(cfg, logging.New(options.Log, cfg.LogLevel), store.New(cfg.Databases, valueTypes()...))
	if err != nil {
		return nil, err
	}
	s := &Server{executor: e, done: make(chan struct{})}
	e.Commands.Add(families(e)...)
	e.Reconfigure()
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(cfg.Port))
	if _, err := e.Hub.Listen("tcp4", address, transport.ListenOptions{Goroutines: cfg.IOThreads > 1}); err != nil {
		s.release()
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	go func() {
		defer close(s.done)
		defer s.release()
		e.Run()
	}()
	return s, nil
}

func (s *Server) release() {
	s.executor.Hub.Close()
	s.executor.Store.Close()
}

// Close stops the server and frees its memory.
func (s *Server) Close() {
	s.executor.Stop()
	<-s.done
}
