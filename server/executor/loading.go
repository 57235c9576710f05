package executor

import (
	"errors"
	"fmt"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
)

// ErrLoading refuses the commands that are not flagged Loading.
const ErrLoading command.Error = "LOADING Redis is loading the dataset in memory"

// Load calls load to fill the store, before Run or from a command that is not
// Nested. Meanwhile it may call Replay and ServeOthers, and a shutdown saves nothing.
func (e *Executor) Load(load func() error) error {
	running, callers := e.Connection(), e.frames
	e.park(running)
	e.loading, e.frames = true, e.newFrames()
	e.frames.stack[0].call.MayBlock = false
	e.clock.sync()
	err := load()
	e.loading, e.frames = false, callers
	e.unpark(running)
	e.clock.sync()
	return err
}

// Loading reports whether the data is incomplete: Load is running, or a primary's snapshot is on its way in.
func (e *Executor) Loading() bool { return e.loading || e.role.Loading }

// ErrReplayFailed marks a command that was fit to be replayed, but answered with an error.
var ErrReplayFailed = errors.New("a command failed")

// ErrUnknownCommand marks a logged command that this server does not have.
var ErrUnknownCommand = errors.New("Unknown command")

// Replayer runs the commands of a log, inside Load.
type Replayer struct {
	e       *Executor
	client  client.Client
	replies resp.Writer
	window  [windowSize]struct {
		spec     *command.Spec
		firstKey int
	}
}

// NewReplayer returns one that starts in database 0.
func (e *Executor) NewReplayer() *Replayer {
	return &Replayer{e: e, client: client.Client{DB: e.Store.DBs()[0]}}
}

// Run runs commands without effects, and returns how many came before an error.
func (r *Replayer) Run(commands [][][]byte) (ran int, err error) {
	s := r.e.Store
	defer func(muted effect.Targets) { s.Effects.Muted = muted }(s.Effects.Muted)
	for ran < len(commands) && err == nil {
		count := r.prefetch(&s.Prefetcher, commands[ran:])
		for _, request := range r.window[:count] {
			s.Prefetcher.Expect(request.firstKey)
			s.Effects.Muted = effect.All // A script resets it.
			if err = r.run(request.spec, commands[ran]); err != nil {
				break
			}
			ran++
		}
		s.Prefetcher.Reset()
		s.Effects.Discard()
		r.replies.Reset()
	}
	return ran, err
}

func (r *Replayer) prefetch(p *store.Prefetcher, commands [][][]byte) (count int) {
	p.Reset()
	for ; count < min(len(commands), windowSize) && !p.Full(); count++ {
		args := commands[count]
		spec := r.e.Commands.ResolveLogged(args)
		r.window[count].spec, r.window[count].firstKey = spec, p.Len()
		if spec != nil && spec.Accepts(len(args)) {
			spec.Prefetch(p, r.client.DB, args)
		}
	}
	p.Run()
	return count
}

var errMisplaced = errors.New("Misplaced command")

// checkEffect refuses a command that has no place in a stream of effects.
func checkEffect(spec *command.Spec, args [][]byte) error {
	switch {
	case spec == nil:
		name := rdbcodec.Quote(args[0])
		return fmt.Errorf("%w '%s'", ErrUnknownCommand, name[1:len(name)-1])
	case !spec.Accepts(len(args)):
		return fmt.Errorf("Wrong number of arguments for '%s'", spec.FullName)
	case spec.Flags&command.Write == 0 && !needsNoConnection(spec):
		return fmt.Errorf("%w '%s'", errMisplaced, spec.FullName)
	}
	return nil
}

func (r *Replayer) run(spec *command.Spec, args [][]byte) error {
	if err := checkEffect(spec, args); err != nil {
		return err
	}
	frames := &r.e.frames
	f := &frames.stack[0]
	f.client, f.call.Args, f.call.DB, f.call.Reply, f.call.Spec = &r.client, args, r.client.DB, &r.replies, spec
	frames.depth = 1
	err := spec.Run(&f.call)
	frames.depth = 0
	// Before version 7 Redis logged whole scripts, and those may fail after they have written.
	if err != nil && !RunsScript(spec) {
		return fmt.Errorf("%w (%s: %s)", ErrReplayFailed, spec.FullName, command.ErrorText(err))
	}
	return nil
}

func needsNoConnection(spec *command.Spec) bool {
	return spec.FullName == "select" || spec.FullName == "ping" || spec.FullName == "script|load" || spec.FullName == "script|flush" ||
		RunsScript(spec) || spec.Flags&(command.ReadOnly|command.MayReplicate) != 0
}

// RunsScript reports whether a command is EVAL, FCALL or one of their kin.
func RunsScript(spec *command.Spec) bool {
	return spec.ACL&command.ACLScripting != 0 && spec.Parent == nil && spec.Subcommands == nil
}
