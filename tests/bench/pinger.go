package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// pingGap leaves few pauses unseen, and the server's core to its own work.
const pingGap = 200 * time.Microsecond

// pinger times PINGs while something else loads the server.
type pinger struct {
	stopping atomic.Bool
	done     chan error
	trips    []time.Duration
}

// startPinging uses a blocking socket, so that the kernel wakes the pinger and no goroutine of the load is ahead of it.
func startPinging(server *contestant) (*pinger, error) {
	conn, err := net.Dial("tcp", server.Addr())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	socket, err := blockingCopy(conn.(*net.TCPConn))
	if err != nil {
		return nil, err
	}
	const expected = 1 << 18
	p := &pinger{done: make(chan error), trips: make([]time.Duration, 0, expected)}
	go func() { p.done <- errors.Join(p.ping(socket), socket.Close()) }()
	return p, nil
}

func blockingCopy(conn *net.TCPConn) (*os.File, error) {
	file, err := conn.File()
	if err == nil {
		file.Fd() // This is what makes it block.
	}
	return file, err
}

func (p *pinger) ping(socket *os.File) error {
	const pong = "+PONG\r\n"
	request, reply := []byte("PING\r\n"), make([]byte, len(pong))
	for len(p.trips) == 0 || !p.stopping.Load() {
		sent := time.Now()
		if _, err := socket.Write(request); err != nil {
			return err
		}
		if _, err := socket.Read(reply); err != nil || string(reply) != pong {
			return errors.Join(err, fmt.Errorf("PING was answered %q", reply))
		}
		p.trips = append(p.trips, time.Since(sent))
		// time.Sleep would round up to a millisecond. An interrupted wait is only shorter.
		gap := unix.NsecToTimeval(pingGap.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &gap)
	}
	return nil
}

func (p *pinger) stop() ([]time.Duration, error) {
	p.stopping.Store(true)
	err := <-p.done
	return p.trips, err
}
