package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Peer is a reference server, installed by tests/install-peers.
type Peer string

// Redis is the specification. The others join the benchmarks or the tests of replication.
const (
	Redis   Peer = "redis"
	Valkey  Peer = "valkey"
	Redis70 Peer = "redis-7.0" // Debian's
)

// Program returns the path of one of the peer's programs: "server", "cli" or "benchmark".
func (p Peer) Program(name string) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	product, _, _ := strings.Cut(string(p), "-")
	path := filepath.Join(home, ".cache", "kermes-peers", string(p), "bin", product+"-"+name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("run `make peers` to install %s: %w", p, err)
	}
	return path, nil
}

// Launch starts the peer's server.
func (p Peer) Launch(args ...string) (*Server, error) {
	program, err := p.Program("server")
	if err != nil {
		return nil, err
	}
	return Launch(program, args...)
}
