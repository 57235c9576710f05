package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	growthRow  = "pauses while growing to 50 million keys"
	growthKeys = 50_000_000
	pauseMax   = 10 * time.Millisecond
	// keysPerWrite keeps a write near a tenth of a millisecond, so that its round trip shows any pause.
	keysPerWrite = 200
)

func (b *bench) measureGrowth() {
	fmt.Printf("\n## Growing to 50 million keys\n\nRound trips of one client's MSETs of %d new keys, with the server unpinned.\n\n", keysPerWrite)
	printHeader("Server", "Longest, ms", "Target", "Over 10 ms", "p99.99, ms", "Median, ms", "Resident MB")
	for _, name := range b.ownTargetServers() {
		fmt.Fprintln(os.Stderr, "measuring", growthRow, "on", name)
		trips, resident, err := b.grow(name)
		if err != nil {
			printLine(name, b.describeFailure(err))
			continue
		}
		slices.Sort(trips)
		within, _ := slices.BinarySearch(trips, pauseMax+1)
		claim := ""
		if name == kermes {
			claim = b.judge("10 ms or less", within == len(trips))
		}
		printLine(name, milliseconds(trips[len(trips)-1]), claim, strconv.Itoa(len(trips)-within),
			milliseconds(trips[len(trips)*9999/10000]), milliseconds(trips[len(trips)/2]), fmt.Sprintf("%.0f", resident/1e6))
	}
}

func (b *bench) grow(name string) (trips []time.Duration, resident float64, err error) {
	server, err := b.launchUnpinned(name)
	if err != nil {
		return nil, 0, err
	}
	defer server.stop()
	// The loop allocates next to nothing, and a collection here would look like a pause there.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const firstKey = 100_000_000 // All keys then have one length, and each write can reuse the last one's bytes.
	args := []string{"MSET"}
	for range keysPerWrite {
		args = append(args, "key:"+strconv.Itoa(firstKey), "value")
	}
	write := harness.AppendCommand(nil, args...)
	const tail = len("100000000\r\n$5\r\nvalue\r\n")
	const pairBytes = len("$13\r\nkey:") + tail
	trips = make([]time.Duration, 0, growthKeys/keysPerWrite)
	for key := 0; key < growthKeys; {
		for i := range keysPerWrite {
			at := len(write) - tail - i*pairBytes
			strconv.AppendInt(write[:at], int64(firstKey+key), 10)
			key++
		}
		if err := server.loader.Conn.SetWriteDeadline(time.Now().Add(harness.Patience)); err != nil {
			return nil, 0, err
		}
		sent := time.Now()
		if _, err := server.loader.Conn.Write(write); err != nil {
			return nil, 0, err
		}
		if err := readChecked(server.loader, 1, ""); err != nil {
			return nil, 0, err
		}
		trips = append(trips, time.Since(sent))
	}
	server.admin.Queue("DBSIZE")
	if err := readChecked(server.admin, 1, strconv.Itoa(growthKeys)); err != nil {
		return nil, 0, err
	}
	resident, err = server.residentBytes()
	return trips, resident, err
}
