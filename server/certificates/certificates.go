// Package certificates turns the tls-* settings into configurations of
// crypto/tls, and keeps those in step with the files.
//
// The files are read again when a connection needs them and the last look is a
// while ago. Comparing their content, not their times, also notices a swapped
// link or a copy that kept its date, and an idle server does nothing at all.
package certificates

import (
	"crypto/tls"
	"sync"
	"time"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/logging"
)

// lookPeriod is the least time between two readings of the files.
const lookPeriod = time.Second

// Store holds a server's certificates. Any goroutine may use it.
type Store struct {
	log *logging.Logger

	mu     sync.Mutex
	loaded loaded
}

type loaded struct {
	settings       config.TLS // with absolute paths
	server, client *tls.Config
	seen           string // what the last look found, usable or not
	lookedAt       time.Time
}

// NewStore returns a Store that is empty until Configure.
func NewStore(log *logging.Logger) *Store { return &Store{log: log} }

// Configure loads what the settings name, or changes nothing. undo goes back to what was there before.
func (s *Store) Configure(cfg *config.Config) (undo func(), err error) {
	next := loaded{settings: cfg.TLS, lookedAt: time.Now()}
	t := &next.settings
	for _, name := range []*string{&t.Server.CertFile, &t.Server.KeyFile, &t.Client.CertFile, &t.Client.KeyFile, &t.CACertFile, &t.CACertDir} {
		if *name != "" {
			*name = cfg.Path(*name)
		}
	}
	if _, err := next.refresh(); err != nil {
		return nil, err
	}
	previous := s.swap(next)
	return func() { s.swap(previous) }, nil
}

func (s *Store) swap(next loaded) (previous loaded) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.loaded = s.loaded, next
	return previous
}

// refresh reads the files. It reports a change, or a fault, only the first time it finds it.
func (l *loaded) refresh() (changed bool, err error) {
	found, err := readFiles(&l.settings)
	state := found.digest()
	if err != nil {
		state = err.Error()
	}
	if state == l.seen {
		return false, nil
	}
	if l.seen = state; err != nil {
		return false, err
	}
	server, client, err := build(&l.settings, &found)
	if err != nil {
		return false, err
	}
	l.server, l.client = server, client
	return true, nil
}

func (s *Store) current() (server, client *tls.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := &s.loaded; time.Since(l.lookedAt) >= lookPeriod {
		l.lookedAt = time.Now()
		if changed, err := l.refresh(); err != nil {
			s.log.Warningf("The TLS files have changed but cannot be used, so the previous ones stay in effect: %v", err)
		} else if changed {
			s.log.Noticef("The TLS files have changed and were loaded again.")
		}
	}
	return s.loaded.server, s.loaded.client
}

// Server is the configuration for accepting one connection.
func (s *Store) Server() *tls.Config {
	server, _ := s.current()
	return server
}

// Client is the configuration for making one connection to another server.
func (s *Store) Client() *tls.Config {
	_, client := s.current()
	return client
}
