package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// connectionsMax is room for several scrapers, probes and browsers, which take up to six each.
const connectionsMax = 64

// connections bounds their number. At the limit the one that has waited longest for a request
// gives way: refusing the new one would let idle ones, which need no login, lock out a probe.
type connections struct {
	mutex sync.Mutex
	// idleSince is zero for one that is being served.
	idleSince map[net.Conn]time.Time
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch _, open := c.idleSince[conn]; {
	case state == http.StateNew:
		if c.idleSince[conn] = time.Now(); len(c.idleSince) > connectionsMax {
			c.makeRoom(conn)
		}
	case !open: // It has given way.
	case state == http.StateIdle:
		c.idleSince[conn] = time.Now()
	case state == http.StateActive:
		c.idleSince[conn] = time.Time{}
	default:
		delete(c.idleSince, conn)
	}
}

// makeRoom closes the newest connection if all others are being served.
func (c *connections) makeRoom(newest net.Conn) {
	idlest := newest
	for conn, since := range c.idleSince {
		if !since.IsZero() && since.Before(c.idleSince[idlest]) {
			idlest = conn
		}
	}
	delete(c.idleSince, idlest)
	if secure, isTLS := idlest.(*tls.Conn); isTLS {
		idlest = secure.NetConn() // Its goodbye could take seconds.
	}
	_ = idlest.Close() // Its read then fails, which ends it.
}
