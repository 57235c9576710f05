package server

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/command/admin"
	"github.com/kermes-db/kermes/server/command/caching"
	"github.com/kermes-db/kermes/server/command/connection"
	"github.com/kermes-db/kermes/server/command/introspection"
	"github.com/kermes-db/kermes/server/command/messaging"
	"github.com/kermes-db/kermes/server/command/users"
	"github.com/kermes-db/kermes/server/sentinel"
)

// openSentinel starts a server that holds no data, and so has no dump and no log of commands.
func openSentinel(p *process) (*Server, error) {
	e := p.Executor
	s := &Server{executor: e, process: p, loaded: make(chan struct{}), done: make(chan struct{})}
	shell, err := sentinel.New(e, p.owned)
	var families []command.Family
	if err == nil {
		families, err = shell.Families(
			admin.Family(e, p), connection.Family(e), caching.Family(e), introspection.Family(e.Commands),
			messaging.Family(e), users.Family(e),
		)
	}
	if err == nil {
		e.Commands.Add(families...)
		err = s.openDoors()
	}
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		s.release()
		return nil, err
	}
	go func() {
		defer close(s.done)
		s.serve()
	}()
	return s, nil
}
