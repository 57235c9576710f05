package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Server is a running server on a free loopback port, with an empty folder of its own.
type Server struct {
	Port    int
	BusPort int // of a ClusterNode
	Dir     string
	Process *os.Process // Nil for a server inside this process.

	log    logBuffer
	exited chan error
	stop   func() error
}

// Addr is the server's TCP address.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port)) }

// Dial opens a connection.
func (s *Server) Dial() (*Client, error) { return Dial("tcp", s.Addr()) }

// Log returns what the server has logged so far.
func (s *Server) Log() string { return s.log.String() }

// Close stops the server without saving and removes its folder.
func (s *Server) Close() error { return errors.Join(s.stop(), os.RemoveAll(s.Dir)) }

// Wait waits for a launched program to end, and returns the error of its exit status.
func (s *Server) Wait() error {
	select {
	case err := <-s.exited:
		s.exited <- err
		return err
	case <-time.After(Patience):
		return errors.New("the server did not exit")
	}
}

// Launch runs a program that takes redis-server's arguments, and waits until it serves.
// Its flags come after the harness's own and so override them; a configuration file may come first.
func Launch(program string, args ...string) (*Server, error) {
	return LaunchUnder([]string{program}, args...)
}

// LaunchUnder is Launch for a command line that ends in the program, such as taskset's.
func LaunchUnder(command []string, args ...string) (*Server, error) {
	return start(args, func(s *Server, args []string) error {
		cmd := exec.Command(command[0], slices.Concat(command[1:], args)...)
		cmd.Stdout, cmd.Stderr = &s.log, &s.log
		cmd.SysProcAttr = dieWithParent()
		started := make(chan error)
		s.exited = make(chan error, 1)
		go func() {
			// The child dies with the thread that started it, so nothing else may have that thread and end it.
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started <- cmd.Start()
			s.exited <- cmd.Wait()
		}()
		if err := <-started; err != nil {
			return err
		}
		s.Process = cmd.Process
		s.stop = func() error {
			if err := s.Process.Signal(syscall.SIGKILL); err != nil && !errors.Is(err, os.ErrProcessDone) {
				return err
			}
			s.exited <- <-s.exited
			return nil
		}
		return s.awaitReady()
	})
}

func (s *Server) awaitReady() error {
	// Redis's Sentinel logs only the second.
	ready := regexp.MustCompile("Ready to accept connections|Sentinel ID is")
	for deadline := time.Now().Add(Patience); !ready.MatchString(s.Log()); {
		if len(s.exited) > 0 {
			return errors.Join(errors.New("the server exited"), s.Wait())
		}
		if time.Now().After(deadline) {
			return errors.Join(errors.New("the server did not become ready"), s.stop())
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

// portAttemptsMax allows for another process taking a port between its choice and its use.
const portAttemptsMax = 5

// DefaultPersistence, among a server's arguments, leaves out the --save "" that it otherwise gets.
const DefaultPersistence = "--default-persistence"

// start gives run a server to fill in and its whole argument list.
func start(args []string, run func(s *Server, args []string) error) (*Server, error) {
	var file []string
	if len(args) > 0 && !strings.HasPrefix(args[0], "--") {
		file, args = args[:1], args[1:]
	}
	if at := slices.Index(args, DefaultPersistence); at >= 0 {
		args = slices.Concat(args[:at], args[at+1:])
	} else {
		args = slices.Concat([]string{"--save", ""}, args)
	}
	clustered := slices.Index(args, ClusterNode)
	if clustered >= 0 {
		args = slices.Concat(args[:clustered], args[clustered+1:])
	}
	for attempt := 1; ; attempt++ {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		s := &Server{Port: port}
		var own []string
		if clustered >= 0 {
			if s.BusPort, err = FreePort(); err != nil {
				return nil, err
			}
			own = []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(s.BusPort)}
		}
		if s.Dir, err = os.MkdirTemp("", "kermes-test-"); err != nil {
			return nil, err
		}
		err = run(s, slices.Concat(file, []string{
			"--port", strconv.Itoa(port), "--bind", "127.0.0.1", "--dir", s.Dir, "--enable-debug-command", "yes",
		}, own, args))
		if err == nil {
			return s, nil
		}
		err = errors.Join(fmt.Errorf("%w\n%s", err, s.Log()), os.RemoveAll(s.Dir))
		portWasTaken := errors.Is(err, syscall.EADDRINUSE) || strings.Contains(err.Error(), "Failed listening on port ")
		if attempt == portAttemptsMax || !portWasTaken {
			return nil, err
		}
	}
}

// FreePort returns a loopback port that nothing was using a moment ago.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// logBuffer is read by tests while a server writes to it.
type logBuffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}
