package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kermes-db/kermes/tests/harness"
)

const kermes = "kermes"

// prepareMachine moves this process, and so the programs that it starts, to the load's core.
func (b *bench) prepareMachine() error {
	if runtime.GOOS != "linux" {
		return errors.New("pinning and the CPU clocks of other processes need Linux")
	}
	if err := pin(os.Getpid(), strconv.Itoa(b.loadCPU)); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000) // The heap is small, and each collection would show in the latencies.
	// Go raises its own limit on open files, but passes it on to redis-benchmark only once it is set.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)
}

func pin(pid int, cpus string) error {
	if output, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", cpus, strconv.Itoa(pid)).CombinedOutput(); err != nil {
		return fmt.Errorf("taskset: %w: %s", err, output)
	}
	return nil
}

// contestant is a running server.
type contestant struct {
	*harness.Server
	name    string
	admin   *harness.Client
	loader  *harness.Client // Stays open, because a data set may include subscriptions.
	partner *contestant     // Its replica or primary, which stops with it.
}

func (b *bench) launch(name, cpus string, args ...string) (*contestant, error) {
	program := b.kermes
	if name != kermes {
		var err error
		if program, err = harness.Peer(name).Program("server"); err != nil {
			return nil, err
		}
	}
	sole := slices.Index(args, soleNode)
	if sole >= 0 {
		args = slices.Concat(args[:sole], []string{harness.ClusterNode}, args[sole+1:])
	}
	server, err := harness.LaunchUnder([]string{"taskset", "--cpu-list", cpus, program}, args...)
	if err != nil {
		return nil, err
	}
	c := &contestant{Server: server, name: name}
	if c.admin, err = c.Dial(); err == nil {
		c.loader, err = c.Dial()
	}
	if err == nil && sole >= 0 {
		err = harness.FormCluster(server)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (b *bench) launchPinned(name string, args ...string) (*contestant, error) {
	return b.launch(name, strconv.Itoa(b.serverCPU), args...)
}

func (b *bench) launchUnpinned(name string, args ...string) (*contestant, error) {
	return b.launch(name, fmt.Sprintf("%d,%d", b.serverCPU, b.loadCPU), args...)
}

func (c *contestant) stop() {
	if c.partner != nil {
		defer c.partner.stop()
	}
	if err := errors.Join(c.admin.Close(), c.loader.Close(), c.Close()); err != nil {
		fmt.Fprintln(os.Stderr, "stopping a server:", err)
	}
}

// cpuTime is the process's time on all threads. The total is the scheduler's exact count;
// the rest is sampled at each timer tick, and only gives the kernel's rough share.
type cpuTime struct{ total, sampled, sampledInUserMode time.Duration }

func (c *contestant) cpuTime() (t cpuTime, err error) {
	// Linux numbers a process's three clocks in this order, in the low bits of the ID.
	for clock, into := range []*time.Duration{&t.sampled, &t.sampledInUserMode, &t.total} {
		var now unix.Timespec
		if err := unix.ClockGettime(^int32(c.Process.Pid)<<3|int32(clock), &now); err != nil {
			return t, err
		}
		*into = time.Duration(now.Nano())
	}
	return t, nil
}

// restingCPUTime waits until the server sleeps, because the time of a running thread is only counted at each timer tick.
func (c *contestant) restingCPUTime() (time.Duration, error) {
	tasks := fmt.Sprintf("/proc/%d/task/", c.Process.Pid)
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); {
		threads, err := os.ReadDir(tasks)
		if err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
			state, _ := os.ReadFile(tasks + thread.Name() + "/stat") // A thread that has ended is not running.
			return strings.Contains(string(state), ") R ")
		}) {
			t, err := c.cpuTime()
			return t.total, err
		}
	}
	return 0, errors.New("the server never came to rest")
}

// residentBytes is exact, unlike the counters in "status".
func (c *contestant) residentBytes() (float64, error) { return c.procBytes("smaps_rollup", "Rss") }

func (c *contestant) procBytes(file, field string) (float64, error) {
	kilobytes, err := strconv.ParseFloat(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/%s", c.Process.Pid, file), field), " kB"), 64)
	if err != nil {
		return 0, fmt.Errorf("reading the resident size: %w", err)
	}
	return kilobytes * 1024, nil
}

// procField returns the value on a "name: value" line of a file, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path) // An unreadable file has no such line.
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
