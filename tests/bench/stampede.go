package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	stampedeRow = "stampedes and stale fills"

	crowdSize = 1000
	playTime  = 3 * time.Second
	// A client pauses for up to thinkTimeMax between requests, so that the load's one core keeps up.
	thinkTimeMax = 100 * time.Millisecond
	// A load of the simulated database takes from a half to one and a half times loadTime.
	loadTime   = 20 * time.Millisecond
	racedKeys  = 50 // and as many writers
	holdMillis = "5000"
	ttlMillis  = "500"
)

// origin is the simulated database behind the cache. A row's value is its version.
type origin struct {
	versions [racedKeys]atomic.Int64
	// invalidated is the latest version whose writer has had the reply to its DEL.
	invalidated [racedKeys]atomic.Int64

	lock                       sync.Mutex
	loads, loading, mostAtOnce int
	readTimes                  []time.Duration
	staleReads                 int
}

func rowKey(row int) string { return "row:" + strconv.Itoa(row) }

func (o *origin) locked(change func()) {
	o.lock.Lock()
	defer o.lock.Unlock()
	change()
}

func (o *origin) load(row int) string {
	o.locked(func() { o.loads, o.loading, o.mostAtOnce = o.loads+1, o.loading+1, max(o.mostAtOnce, o.loading+1) })
	defer o.locked(func() { o.loading-- })
	version := o.versions[row].Load()
	time.Sleep(loadTime/2 + rand.N(loadTime))
	return strconv.FormatInt(version, 10)
}

// cachedRead is one way to read a row through the cache.
type cachedRead func(o *origin, c *harness.Client, row int) (value string, err error)

func readPlainly(o *origin, c *harness.Client, row int) (string, error) {
	cached, err := c.Call("GET", rowKey(row))
	if err != nil || !cached.IsNull() {
		return cached.Text, err
	}
	value := o.load(row)
	_, err = c.Call("SET", rowKey(row), value, "PX", ttlMillis)
	return value, err
}

func readUnderMutex(o *origin, c *harness.Client, row int) (string, error) {
	for mutex := "mutex:" + rowKey(row); ; time.Sleep(loadTime / 2) {
		cached, err := c.Call("GET", rowKey(row))
		if err != nil || !cached.IsNull() {
			return cached.Text, err
		}
		taken, err := c.Call("SET", mutex, "1", "NX", "PX", holdMillis)
		if err != nil {
			return "", err
		}
		if !taken.IsNull() {
			value, err := readPlainly(o, c, row) // The last holder may just have filled it.
			_, unlockErr := c.Call("DEL", mutex)
			return value, errors.Join(err, unlockErr)
		}
	}
}

func readWithLease(options ...string) cachedRead {
	return func(o *origin, c *harness.Client, row int) (string, error) {
		reply, err := c.Call(append([]string{"LEASE.GET", rowKey(row), holdMillis, "BLOCK", "0"}, options...)...)
		if err != nil {
			return "", err
		}
		if reply.Items[0].Text == "hit" {
			return reply.Items[1].Text, nil
		}
		value := o.load(row)
		_, err = c.Call("LEASE.SET", rowKey(row), reply.Items[1].Text, value, "PX", ttlMillis)
		return value, err
	}
}

// read counts a value as stale if a newer one had been written and invalidated before the read began.
func (o *origin) read(how cachedRead, c *harness.Client, row int) error {
	floor, began := o.invalidated[row].Load(), time.Now()
	value, err := how(o, c, row)
	if err != nil {
		return err
	}
	version, err := strconv.ParseInt(value, 10, 64)
	o.locked(func() {
		if o.readTimes = append(o.readTimes, time.Since(began)); version < floor {
			o.staleReads++
		}
	})
	return err
}

func (o *origin) write(c *harness.Client, row int) error {
	version := o.versions[row].Add(1)
	_, err := c.Call("DEL", rowKey(row))
	o.invalidated[row].Store(version)
	return err
}

// playCrowd has each client act again and again, and returns how many expiries a read has followed.
func (b *bench) playCrowd(act func(i int, c *harness.Client) error) (expiries int, err error) {
	server, err := b.launchPinned(kermes)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	clients, closeAll, err := dialMany(server, crowdSize)
	if err != nil {
		return 0, err
	}
	defer closeAll()
	if err := server.load(once("SET", rowKey(0), "0", "PX", ttlMillis)); err != nil {
		return 0, err
	}
	end := time.Now().Add(playTime)
	if err := inParallel(clients, func(i int, c *harness.Client) (err error) {
		for err == nil && time.Now().Before(end) {
			time.Sleep(rand.N(thinkTimeMax))
			err = act(i, c)
		}
		return err
	})(); err != nil {
		return 0, err
	}
	// No expiry can follow this. If the key is gone, nobody has asked since it went.
	kept, err := server.admin.Call("PERSIST", rowKey(0))
	expired, infoErr := server.infoNumber("stats", "expired_keys")
	return int(expired) - int(1-kept.Int), errors.Join(err, infoErr)
}

func (b *bench) measureStampedes() {
	if !slices.Contains(b.servers, kermes) {
		return
	}
	fmt.Fprintln(os.Stderr, "measuring", stampedeRow)
	ways := []struct {
		name          string
		read          cachedRead
		leases, early bool
	}{
		{name: "GET and SET", read: readPlainly},
		{name: "SET NX mutex", read: readUnderMutex},
		{name: "leases", read: readWithLease(), leases: true},
		{name: "leases with EARLY", read: readWithLease("EARLY", strconv.FormatInt(loadTime.Milliseconds(), 10)), leases: true, early: true},
	}

	fmt.Printf("\n## 1,000 clients on one key that lives for 500 ms\n\nA database load takes about %v.\n\n", loadTime)
	printHeader("Way", "Reads", "Expiries", "Loads", "Most loads at once", "Read p99, ms", "Target")
	for _, way := range ways {
		o := &origin{}
		expiries, err := b.playCrowd(func(_ int, c *harness.Client) error { return o.read(way.read, c, 0) })
		if err != nil {
			printLine(way.name, b.describeFailure(err))
			continue
		}
		var claim string
		if way.early {
			claim = b.judge("one load at a time", o.mostAtOnce == 1)
		} else if way.leases {
			claim = b.judge("one load for each expiry", expiries > 0 && o.loads == expiries)
		}
		slices.Sort(o.readTimes)
		printLine(way.name, strconv.Itoa(len(o.readTimes)), strconv.Itoa(expiries), strconv.Itoa(o.loads), strconv.Itoa(o.mostAtOnce),
			milliseconds(o.readTimes[len(o.readTimes)*99/100]), claim)
	}

	fmt.Printf("\n## %d readers racing %d writers, who each update a row and delete its key\n\n", crowdSize-racedKeys, racedKeys)
	printHeader("Way", "Reads", "Loads", "Stale reads", "Target")
	for _, way := range ways {
		o := &origin{}
		_, err := b.playCrowd(func(i int, c *harness.Client) error {
			if i < racedKeys {
				return o.write(c, i)
			}
			return o.read(way.read, c, rand.IntN(racedKeys))
		})
		if err != nil {
			printLine(way.name, b.describeFailure(err))
			continue
		}
		var claim string
		if way.leases {
			claim = b.judge("none", o.staleReads == 0)
		}
		printLine(way.name, strconv.Itoa(len(o.readTimes)), strconv.Itoa(o.loads), strconv.Itoa(o.staleReads), claim)
	}
}
