// Command failover writes through go-redis's failover client until a second server
// has taken its writes, and checks that those which a replica had confirmed are there.
// Its arguments are the primary's name and the Sentinels' addresses.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	patience = time.Minute // Only a failure waits this long.
	// writesEach is how many confirmed writes each of the two primaries must take.
	writesEach = 50
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(name string, sentinels []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: name, SentinelAddrs: sentinels})
	defer client.Close()

	var confirmed []string
	byServer, serversDone := map[string]int{}, 0
	for i := 0; serversDone < 2; i++ {
		if ctx.Err() != nil {
			return fmt.Errorf("no second primary has taken writes: %v", byServer)
		}
		// One connection carries all three, so they speak of the same server.
		key, pipe := fmt.Sprint("key:", i), client.Pipeline()
		pipe.Set(ctx, key, i, 0)
		replicas, info := pipe.Do(ctx, "WAIT", 1, 1000), redis.NewInfoCmd(ctx, "INFO", "server")
		_ = pipe.Process(ctx, info) // It only queues.
		if _, err := pipe.Exec(ctx); err != nil || replicas.Val() == int64(0) {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		server := info.Item("Server", "run_id")
		confirmed = append(confirmed, key)
		if byServer[server]++; byServer[server] == writesEach {
			serversDone++
			fmt.Println("served by", server)
		}
	}
	found, err := client.Exists(ctx, confirmed...).Result()
	if err == nil && int(found) != len(confirmed) {
		err = fmt.Errorf("only %d of %d confirmed writes are left", found, len(confirmed))
	}
	return err
}
