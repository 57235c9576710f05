package harness

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Relay passes connections on to a server, and breaks them on request.
type Relay struct {
	Port int

	open    sync.RWMutex // Locked while new connections have to wait.
	mutex   sync.Mutex
	conns   []net.Conn
	allowed int // bytes from the server before the next cut, or negative
}

// StartRelay listens on loopback until the test ends.
func StartRelay(t testing.TB, address string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &Relay{Port: listener.Addr().(*net.TCPAddr).Port, allowed: -1}
	t.Cleanup(func() {
		listener.Close()
		r.cut()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.serve(client, address)
		}
	}()
	return r
}

func (r *Relay) serve(client net.Conn, address string) {
	defer client.Close()
	r.open.RLock()
	server, err := net.Dial("tcp", address)
	if err == nil {
		r.mutex.Lock()
		r.conns = append(r.conns, client, server)
		r.mutex.Unlock()
	}
	if r.open.RUnlock(); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client) // Any end will do.
		server.Close()
	}()
	for buffer := make([]byte, 32<<10); ; {
		count, readErr := server.Read(buffer)
		passed, last := r.admit(count)
		if _, err := client.Write(buffer[:passed]); err != nil || readErr != nil || last {
			return
		}
	}
}

func (r *Relay) admit(count int) (passed int, last bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.allowed < 0 {
		return count, false
	}
	passed = min(count, r.allowed)
	r.allowed -= count
	return passed, r.allowed < 0
}

// CutAfter ends a connection once the server has sent that many more bytes. A negative count calls that off.
func (r *Relay) CutAfter(count int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.allowed = count
}

// Sever ends all connections, and keeps new ones waiting until restore is called.
func (r *Relay) Sever() (restore func()) {
	r.open.Lock()
	r.cut()
	return r.open.Unlock
}

func (r *Relay) cut() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns = nil
}
