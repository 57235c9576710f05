// Command kermes-server is a server that takes the place of redis-server.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kermes-db/kermes/server"
)

const usage = `Usage: kermes-server [redis.conf] [--setting value ...] [-]

  kermes-server                               serve on port 6379
  kermes-server --port 7000 --requirepass x   any setting can be an option
  kermes-server redis.conf --loglevel debug   options win over the file
  kermes-server -                             read settings from standard input
  kermes-server sentinel.conf --sentinel      be a Sentinel, as under the name redis-sentinel
  kermes-server --version                     or -v
  kermes-server --compare URL URL             check that two servers hold the same data
  kermes-server --help                        or -h

docs/configuration.md lists the settings.
`

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) (exitCode int) {
	if len(args) > 0 {
		switch args[0] {
		case "-v", "--version":
			// Scripts take the version from "v=", the third word, as they do with Redis.
			fmt.Printf("Kermes server v=%s kermes=%s go=%s\n", server.RedisVersion, server.Version, runtime.Version())
			return 0
		case "-h", "--help":
			fmt.Print(usage)
			return 0
		case "--compare":
			return server.Compare(args[1:], os.Stdout, os.Stderr)
		}
	}

	if strings.Contains(filepath.Base(os.Args[0]), "redis-sentinel") {
		// A "-" for standard input has to stay last.
		end := len(args)
		if end > 0 && args[end-1] == "-" {
			end--
		}
		args = slices.Insert(slices.Clone(args), end, "--sentinel")
	}

	// With one processor, any other goroutine could hold up the executor for a whole time slice.
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}

	// Neither a closed terminal nor a closed log pipe should cost the data.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)

	s, err := server.Open(server.Options{Args: args, Stdin: os.Stdin, Log: os.Stdout, OwnsProcess: true})
	if errors.Is(err, server.ErrDetached) {
		return 0
	}
	if err != nil {
		return cannotStart(err)
	}
	for stopping := false; ; stopping = true {
		select {
		case <-s.Done():
			if err := s.Loaded(); err != nil {
				return cannotStart(err)
			}
			return 0
		case received := <-signals:
			if stopping && received == syscall.SIGINT {
				fmt.Fprintln(os.Stderr, "kermes-server: interrupted while stopping; exiting now")
				return 1
			}
			s.Shutdown(unix.SignalName(received.(syscall.Signal)))
		}
	}
}

func cannotStart(err error) (exitCode int) {
	fmt.Fprintln(os.Stderr, "kermes-server cannot start:", err)
	return 1
}
