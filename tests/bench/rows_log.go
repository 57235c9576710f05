package main

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"

	"github.com/kermes-db/kermes/tests/harness"
)

func logTargets() []*target {
	// The CPU clock leaves out a forked child, so rewrites would count for Kermes alone.
	logging := func(policy string) []string {
		return []string{"--appendonly", "yes", "--appendfsync", policy, "--auto-aof-rewrite-percentage", "0"}
	}
	everySecond := &row{
		name: "AOF everysec: SET, -P 64", data: stringData(), flags: logging("everysec"),
		requests: 640_000, load: piped(64, stringKeys, setCommand).run, allocatesNothing: true,
	}
	always := &row{
		name: "AOF always: SET, 50 clients", data: &dataset{}, flags: logging("always"),
		requests: 20_000, load: piped(1, stringKeys, setCommand).run,
	}
	return []*target{
		{title: "The append-only log, synced every second", rowMin: 2, rows: []*row{everySecond}},
		{title: "The append-only log, synced before each reply (ratio of requests a second)", rowMin: notSlower, byRate: true, rows: []*row{always}},
	}
}

// timeReplay starts a second server on a log of commands.
func (b *bench) timeReplay(c *contestant) (float64, error) {
	const dirName, fileName = "replayed", "appendonly.aof.1.incr.aof"
	if dir := filepath.Join(c.Dir, dirName); os.Mkdir(dir, 0o700) == nil {
		manifest := []byte("file " + fileName + " seq 1 type i\n")
		err := errors.Join(os.WriteFile(filepath.Join(dir, "appendonly.aof.manifest"), manifest, 0o600), writeLog(filepath.Join(dir, fileName)))
		if err != nil {
			return 0, err
		}
	}
	return b.timeLoading(c.name, "--dir", c.Dir, "--appendonly", "yes", "--appenddirname", dirName, "--auto-aof-rewrite-percentage", "0")
}

func writeLog(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, set := bufio.NewWriter(file), words("SET "+snapshotKey+" "+value32)
	for i := range snapshotKeys {
		_, _ = out.Write(harness.AppendCommand(out.AvailableBuffer(), set.with(i)...)) // Flush reports it.
	}
	return errors.Join(out.Flush(), file.Sync(), file.Close())
}
