// Command cluster writes through go-redis's cluster client while the test reshards, and then while it kills a primary.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	writers, counters = 4, 5000
	patience          = 2 * time.Minute // Only a failure waits this long.
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func counter(i int) string { return "counter:" + strconv.Itoa(i) }

func main() {
	port := os.Getenv("KERMES_PORT")
	if port == "" {
		log.Fatal("KERMES_PORT must name the port of a node under test")
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{"127.0.0.1:" + port}, ReadTimeout: patience, MaxRedirects: 16})
	steps := bufio.NewScanner(os.Stdin)

	// Each write raises a counter and makes a new key, so that both old and new keys meet moving slots.
	var counts [counters]int64
	var next atomic.Int64
	write := func() {
		n := int(next.Add(1))
		check(client.Incr(ctx, counter(n%counters)).Err())
		atomic.AddInt64(&counts[n%counters], 1)
		check(client.Set(ctx, "key:"+strconv.Itoa(n), n, 0).Err())
	}
	for range counters {
		write()
	}
	during(steps, "writing", write)
	verify := func() error {
		for i, want := range counts {
			if got, err := client.Get(ctx, counter(i)).Int64(); err != nil || got != want {
				return fmt.Errorf("%s is %d, not %d: %v", counter(i), got, want, err)
			}
		}
		if keys, err := client.DBSize(ctx).Result(); err != nil || keys != counters+next.Load() {
			return fmt.Errorf("%d keys, not %d: %v", keys, counters+next.Load(), err)
		}
		return nil
	}
	client.ReloadState(ctx)
	check(verify())

	fmt.Println("nothing is lost or doubled")
	steps.Scan()
	began := time.Now()
	for i := range counters {
		for err := client.Incr(ctx, counter(i)).Err(); err != nil; err = client.Incr(ctx, counter(i)).Err() {
			if time.Since(began) > patience {
				log.Fatal(err)
			}
			time.Sleep(50 * time.Millisecond)
			client.ReloadState(ctx)
		}
		counts[i]++
	}
	check(verify())
}

// during announces a step, and writes until the test has taken it.
func during(steps *bufio.Scanner, announcement string, write func()) {
	var stop atomic.Bool
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for !stop.Load() {
				write()
			}
		})
	}
	fmt.Println(announcement)
	steps.Scan()
	stop.Store(true)
	running.Wait()
}
