package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	defaultClients = 50
	// runTimeMax stops redis-benchmark when a server hangs.
	runTimeMax = time.Minute
	// probes is how many replies are looked at closely before each run of redis-benchmark, which itself only notices errors.
	probes = 20
)

// tool is a load that redis-benchmark can express.
type tool struct {
	command  template
	keyspace int // The range of each number in the command.
	pipeline int
	clients  int
	flags    []string // Further ones, which win over the usual.
	want     string   // The reply, as in a transcript, if it is always the same.
}

// piped is the usual load: 50 clients that each keep a pipeline full.
func piped(pipeline, keyspace int, command string) tool {
	return tool{command: words(command), keyspace: keyspace, pipeline: pipeline, clients: defaultClients}
}

func (t tool) replying(want string) tool {
	t.want = want
	return t
}

// checkReply refuses errors and the replies that mean a miss.
func checkReply(reply harness.Reply, want string) error {
	isEmpty := reply.Kind == harness.Array && len(reply.Items) == 0
	switch {
	case reply.Kind == harness.Error:
		return reply.Err()
	case reply.IsNull() || isEmpty || want != "" && reply.String() != want:
		return fmt.Errorf("unexpected reply %.200s", reply)
	}
	for _, item := range reply.Items {
		if err := checkReply(item, ""); err != nil {
			return err
		}
	}
	return nil
}

func (t tool) run(server *contestant, requests int, begin, end func()) (perSecond float64, p99 time.Duration, err error) {
	for range min(probes, requests) {
		reply, err := server.admin.Do(t.command.with(rand.IntN(t.keyspace))...)
		if err == nil {
			err = checkReply(reply, t.want)
		}
		if err != nil {
			return 0, 0, err
		}
	}
	program, err := harness.Redis.Program("benchmark")
	if err != nil {
		return 0, 0, err
	}
	args := []string{
		"--csv", "-p", strconv.Itoa(server.Port), "-n", strconv.Itoa(requests),
		"-c", strconv.Itoa(t.clients), "-P", strconv.Itoa(t.pipeline), "-r", strconv.Itoa(t.keyspace),
	}
	command, input := t.command, ""
	const argumentBytesMax = 4096
	if last := len(command) - 1; len(command[last]) > argumentBytesMax {
		args, command, input = append(args, "-x"), command[:last], command[last]
	}
	ctx, cancel := context.WithTimeout(context.Background(), runTimeMax)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, t.flags, command)...)
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	begin()
	output, err := cmd.Output()
	end()
	if err != nil {
		return 0, 0, fmt.Errorf("redis-benchmark: %w: %.300s", err, complaints.String())
	}
	return parseToolOutput(string(output))
}

// parseToolOutput reads the last line from its end, because the first column holds the command, unescaped.
func parseToolOutput(output string) (perSecond float64, p99 time.Duration, err error) {
	header, _, _ := strings.Cut(output, "\n")
	columns, err := csv.NewReader(strings.NewReader(header)).Read()
	cells := strings.Split(strings.TrimRight(output, "\"\n"), `","`)
	if err != nil || len(cells) < 2*len(columns)-1 {
		return 0, 0, fmt.Errorf("redis-benchmark printed %.300q", output)
	}
	cell := func(name string) (float64, error) {
		return strconv.ParseFloat(cells[len(cells)-len(columns)+max(0, slices.Index(columns, name))], 64)
	}
	perSecond, rateErr := cell("rps")
	milliseconds, latencyErr := cell("p99_latency_ms")
	return perSecond, time.Duration(milliseconds * float64(time.Millisecond)), errors.Join(rateErr, latencyErr)
}
