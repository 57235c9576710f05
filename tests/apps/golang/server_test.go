// Package golang_test runs Go's clients. It is a module of its own, so that Kermes does not depend on them.
package golang_test

import (
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	patience = time.Minute // Only a failure waits this long.
	tick     = 10 * time.Millisecond
)

func address(t *testing.T) string {
	port := os.Getenv("KERMES_PORT")
	require.NotEmpty(t, port, "KERMES_PORT must name the port of the server under test")
	return "127.0.0.1:" + port
}

func connect(t *testing.T, options redis.Options) *redis.Client {
	options.Addr, options.DialTimeout, options.ReadTimeout = address(t), patience, patience
	client := redis.NewClient(&options)
	t.Cleanup(func() { client.Close() })
	return client
}

// must panics on an error, which fails the run with the caller's line in the trace.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
