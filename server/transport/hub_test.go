package transport

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTCPAddresses(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		check := func() {
			c := r.dial()
			require.Equal(r, c.LocalAddr().String(), c.server.RemoteAddr())
			require.Equal(r, c.RemoteAddr().String(), c.server.LocalAddr())
			require.True(r, c.server.IsLoopback())
			require.False(r, c.server.IsUnix())
		}
		check()
		var err error
		if r.listener, err = r.hub.Listen("tcp6", "[::1]:0", r.options); err != nil {
			r.Skip("no IPv6:", err)
		}
		check()
	})
}

func TestUnixSocket(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.Chdir(r.TempDir()) // Socket paths must be short.
		stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "s"})
		require.NoError(r, err)
		stale.SetUnlinkOnClose(false)
		require.NoError(r, stale.Close())

		r.options.UnixPerm = 0o660
		r.listen("unix", "s")
		info, err := os.Stat("s")
		require.NoError(r, err)
		require.Equal(r, fs.FileMode(0o660), info.Mode().Perm())
		c := r.dial()
		c.ping()
		require.True(r, c.server.IsUnix())
		require.Equal(r, "s:0", c.server.RemoteAddr())
		r.listener.Close()
		require.NoFileExists(r, "s")

		require.NoError(r, os.WriteFile("data", nil, 0o600))
		_, err = r.hub.Listen("unix", "data", r.options)
		require.Error(r, err)
		require.FileExists(r, "data")
	})
}

func TestListenErrorsKeepTheirErrno(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		_, err := r.hub.Listen("tcp4", r.listener.Addr().String(), r.options)
		require.ErrorIs(r, err, syscall.EADDRINUSE)
		_, err = r.hub.Listen("unix", filepath.Join("missing", "s"), r.options)
		require.ErrorIs(r, err, syscall.ENOENT)
	})
}

func TestConnectionsOutliveTheirListener(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		first := r.dial()
		r.listener.Close()
		r.options.Goroutines = !r.options.Goroutines
		r.listen("tcp4", r.listener.Addr().String())
		r.dial().ping()
		first.ping()
	})
}

func TestSocketOptions(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		isSet := func(c *client, level, option int) bool {
			value, err := syscall.GetsockoptInt(c.server.FD(), level, option)
			require.NoError(r, err)
			return value != 0
		}
		require.False(r, isSet(r.dial(), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE))
		r.hub.Configure(Settings{KeepAlive: 100 * time.Hour})
		c := r.dial()
		require.True(r, isSet(c, syscall.SOL_SOCKET, syscall.SO_KEEPALIVE))
		require.True(r, isSet(c, syscall.IPPROTO_TCP, syscall.TCP_NODELAY))
	})
}

// A lost wake-up hangs these tests.
func TestWake(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		for i := range 200 {
			time.AfterFunc(time.Duration(i*i)*time.Microsecond/8, r.hub.Wake)
			r.hub.Poll(time.Hour)
		}
		r.hub.Wake()
		r.hub.Nested(func() { r.hub.Poll(time.Hour) })
		r.hub.Poll(time.Hour)
		r.hub.Close()
		r.hub.Wake()
	})
}

// requireRest checks that Poll waits rather than spins.
func (r *rig) requireRest() {
	polls := 0
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; polls++ {
		r.hub.Poll(20 * time.Millisecond)
		r.hub.Flush()
	}
	require.Less(r, polls, 100)
}

func TestHeldConnectionDoesNotSpin(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		c := r.dial()
		c.send(command("FILL", stalling))
		c.expect("x")
		c.server.Hold(true)
		require.NoError(r, c.Close())
		r.requireRest()
		c.server.Hold(false)
		require.Error(r, c.closeReason())
	})
}

func TestOutOfDescriptors(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems drop the connection that could not be accepted")
	}
	onBothTransports(t, func(r *rig) {
		established := r.dial()
		waiting, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		require.NoError(r, err)
		defer syscall.Close(waiting)

		var limit syscall.Rlimit
		require.NoError(r, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		restore := func() { require.NoError(r, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
		defer restore()
		require.NoError(r, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
		address := &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: r.listener.Addr().(*net.TCPAddr).Port}
		require.NoError(r, syscall.Connect(waiting, address))

		r.until(func() bool { return r.hub.Stats().AcceptFailures > 0 })
		r.requireRest()
		established.ping()
		require.Less(r, r.hub.Stats().AcceptFailures, int64(1000))
		restore()
		r.until(func() bool { return len(r.conns) == 2 })
	})
}

func TestCloseFreesEverything(t *testing.T) {
	descriptors := func() int {
		dir, err := os.Open("/dev/fd")
		require.NoError(t, err)
		defer dir.Close()
		names, err := dir.Readdirnames(0)
		require.NoError(t, err)
		return len(names)
	}
	newRig(t, true).hub.Close() // The runtime opens its own poller once.
	openBefore := descriptors()
	onBothTransports(t, func(r *rig) {
		idle, stalled, partial := r.dial(), r.dial(), r.dial()
		stalled.send(command("FILL", stalling))
		stalled.expect("x")
		partial.sendUnread("*1\r\n")
		unannounced, err := net.Dial("tcp", r.listener.Addr().String())
		require.NoError(r, err)
		defer unannounced.Close()
		r.hub.Close()
		require.Len(r, r.closed, 3)
		require.ErrorIs(r, r.closed[idle.server], net.ErrClosed)
	})
	require.Equal(t, openBefore, descriptors())
	require.Eventually(t, func() bool {
		stacks := make([]byte, 1<<20)
		text := string(stacks[:runtime.Stack(stacks, true)])
		return !strings.Contains(text, "redcon") && !strings.Contains(text, "goroutineLink")
	}, patience, time.Millisecond)
}
