package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

const (
	idleRow  = "memory, idle connection"
	embedRow = "starting and closing an embedded server"
)

func operationTargets() []*target {
	threaded, flags := stringData(), []string{"--io-threads", "2"}
	unpipelined := tool{command: words(getCommand), keyspace: stringKeys, pipeline: 1, clients: defaultClients}
	return []*target{
		{title: "Short connections", rowMin: notSlower, rows: []*row{
			{name: "connect, PING, close", data: &dataset{}, requests: 4000, load: reconnecting},
		}},
		{title: "io-threads 2, sharing two cores with the load", byRate: true, rows: []*row{
			{name: "GET, io-threads 2, 50 clients", data: threaded, flags: flags, unpinned: true, requests: 10_000, load: unpipelined.run},
			{name: "GET, io-threads 2, pipelined", data: threaded, flags: flags, unpinned: true, requests: 320_000, load: piped(64, stringKeys, getCommand).run},
		}},
	}
}

func reconnecting(server *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
	const clients = 10
	return drive(clients, 1, func(*harness.Client, int, int) error {
		c, err := server.Dial()
		if err != nil {
			return err
		}
		_, err = c.Call("PING")
		return errors.Join(err, c.Close())
	})(server, requests, begin, end)
}

func (b *bench) measureIdleConnections() {
	const count = 10_000
	fmt.Printf("\n## Resident bytes for each of %d idle connections\n\n", count)
	printHeader(append([]string{"Target"}, b.servers...)...)
	var cells []string
	sizes := map[string]float64{}
	for _, name := range b.servers {
		size, err := b.bytesPerConnection(name, count)
		if sizes[name] = size; err != nil {
			cells = append(cells, b.describeFailure(err))
		} else {
			cells = append(cells, fmt.Sprintf("%.0f", size))
		}
	}
	claim := "no more than Redis"
	if sizes[kermes] > 0 && sizes["redis"] > 0 {
		claim = b.judge(claim, sizes[kermes] <= sizes["redis"])
	}
	printLine(append([]string{claim}, cells...)...)
}

func (b *bench) bytesPerConnection(name string, count int) (float64, error) {
	server, err := b.launchPinned(name, "--maxclients", fmt.Sprint(count+100))
	if err != nil {
		return 0, err
	}
	defer server.stop()
	empty, err := server.residentBytes()
	if err != nil {
		return 0, err
	}
	_, closeAll, err := dialMany(server, count)
	if err != nil {
		return 0, err
	}
	defer closeAll()
	const shrinkTime = 3 * time.Second // The peers shrink an idle client's buffers after two.
	time.Sleep(shrinkTime)
	resident, err := server.residentBytes()
	return (resident - empty) / float64(count), err
}

func (b *bench) measureEmbedding() {
	fmt.Print("\n## server.Start and Close, the median of 21\n\n")
	printHeader("Settings", "Milliseconds", "Target")
	for _, mode := range [][]string{{"--save", ""}, nil} {
		times := make([]time.Duration, 21)
		var err error
		for i := 0; i < len(times) && err == nil; i++ {
			times[i], err = startAndClose(mode)
		}
		slices.Sort(times)
		median, name := times[len(times)/2], fmt.Sprintf("`%q`", mode)
		if mode == nil {
			name = "the defaults, which create and sync a log and a dump"
		}
		if err != nil {
			printLine(name, b.describeFailure(err), "")
		} else {
			printLine(name, fmt.Sprintf("%.1f", median.Seconds()*1000), b.judge("under 10 ms", median < 10*time.Millisecond))
		}
	}
}

func startAndClose(args []string) (time.Duration, error) {
	folder, err := os.MkdirTemp("", "kermes")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)
	began := time.Now()
	s, err := server.Start(server.Options{Args: append([]string{"--port", "0", "--unixsocket", "socket", "--dir", folder}, args...)})
	if err != nil {
		return 0, err
	}
	s.Close()
	return time.Since(began), nil
}
