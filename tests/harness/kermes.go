package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server"
)

// Transport is one of Kermes's two ways to serve connections.
type Transport string

// Poller is the default on Linux; elsewhere both mean Goroutines.
const (
	Poller     Transport = "poller"
	Goroutines Transport = "goroutines"
)

// Args returns the flags that select the transport.
func (tr Transport) Args() []string {
	if tr == Goroutines {
		return []string{"--io-threads", "2"}
	}
	return nil
}

// OnEachTransport runs test once for each transport, as parallel subtests.
func OnEachTransport(t *testing.T, test func(t *testing.T, transport Transport)) {
	for _, transport := range []Transport{Poller, Goroutines} {
		t.Run(string(transport), func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

// StartKermes runs Kermes inside this process until the test ends. It takes the same arguments as Launch.
func StartKermes(t testing.TB, transport Transport, args ...string) *Server {
	t.Helper()
	s, err := Embed(nil, slices.Concat(args, transport.Args())...)
	return adopt(t, s, err)
}

// Embed is Launch for Kermes inside this process, on the given disk or, for nil, the real one.
func Embed(files disk.FS, args ...string) (*Server, error) {
	return start(args, func(s *Server, args []string) error {
		kermes, err := server.Start(server.Options{Args: args, Log: &s.log, Disk: files})
		s.stop = func() error {
			kermes.Close()
			return nil
		}
		return err
	})
}

// BuildKermes compiles cmd/kermes-server with the given build tags and returns the program's path.
// It does without the profile, for which every package would be compiled once more.
func BuildKermes(t testing.TB, tags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "kermes-server")
	build := exec.Command("go", "build", "-pgo=off", "-tags", strings.Join(tags, ","), "-o", program, "github.com/kermes-db/kermes/cmd/kermes-server")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
