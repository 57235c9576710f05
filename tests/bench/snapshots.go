package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	snapshotKeys    = 4_000_000
	hugeKeyMembers  = 5_000_000
	snapshotKey     = "key:" + number
	snapshotSpeedup = 2
	peakRatioMax    = 1.1
	// slowDiskDelay, in microseconds a key, stands for a disk of 25 MB/s.
	slowDiskDelay = "2"
)

// snapshotRow is one figure of a server that holds millions of strings. Lower is better.
type snapshotRow struct {
	name, unit string
	// limit is Kermes's target. Without one it is snapshotSpeedup over the better peer.
	limit      float64
	kermesOnly bool
	// extra is added to the data, and stays for the later rows.
	extra   []fill
	measure func(*bench, *contestant) (float64, error)
}

func snapshotRows() []snapshotRow {
	pauseLimit := pauseMax.Seconds() * 1000
	return []snapshotRow{
		{name: "snapshot: SAVE", unit: "ms", measure: (*bench).timeSave},
		{name: "snapshot: start-up", unit: "ms", measure: (*bench).timeStartUp},
		{name: "snapshot: start-up from an AOF of as many SETs", unit: "ms", measure: (*bench).timeReplay},
		{name: "snapshot: peak memory under overwrites", unit: "x resting", limit: peakRatioMax, measure: (*bench).peakMemory},
		{
			name: "snapshot: peak memory under overwrites, slow disk", unit: "x resting", limit: peakRatioMax,
			kermesOnly: true, measure: onSlowDisk((*bench).peakMemory), // The peers sleep far longer than they are told to.
		},
		{
			name: "snapshot: longest wait, writing to a key of 5 million members", unit: "ms", limit: pauseLimit,
			extra: []fill{batched(hugeKeyMembers, "ZADD huge", shortNumber+" member:"+number)}, measure: (*bench).longestWait,
		},
	}
}

func (b *bench) measureSnapshots(title string, keys int, rows []snapshotRow, flags ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n## %s\n\nOf %d strings of 32 bytes. Times are the median round's; peaks and waits the worst round's.\n\n", title, keys)
	printHeader(append([]string{"Work", "Unit", "Ratio", "Target"}, b.servers...)...)
	figures, cells := make([]map[string]float64, len(rows)), make([][]string, len(rows))
	for _, name := range b.servers {
		server, loadErr := b.launchPinned(name, flags...)
		if loadErr == nil {
			loadErr = server.load(each(keys, "SET "+snapshotKey+" "+value32))
		}
		for i, row := range rows {
			if figures[i] == nil {
				figures[i] = map[string]float64{}
			}
			cell, err := "", loadErr
			if err == nil && (name == kermes || !row.kermesOnly) {
				fmt.Fprintln(os.Stderr, "measuring", row.name, "on", name)
				figures[i][name], err = b.measureRounds(row, server)
				cell = fmt.Sprintf("%.2f", figures[i][name])
			}
			if err != nil {
				cell = b.describeFailure(err)
			}
			cells[i] = append(cells[i], cell)
		}
		if server != nil {
			server.stop()
		}
	}
	for i, row := range rows {
		ratio, claim := b.judgeSnapshot(row, figures[i])
		printLine(append([]string{row.name, row.unit, ratio, claim}, cells[i]...)...)
	}
}

func (b *bench) measureRounds(row snapshotRow, server *contestant) (float64, error) {
	figures, err := make([]float64, b.rounds), server.load(row.extra...)
	for i := 0; i < b.rounds && err == nil; i++ {
		figures[i], err = row.measure(b, server)
	}
	switch slices.Sort(figures); {
	case err != nil:
		return 0, err
	case row.limit > 0:
		return figures[b.rounds-1], nil
	}
	return figures[b.rounds/2], nil
}

func (b *bench) judgeSnapshot(row snapshotRow, figures map[string]float64) (ratio, claim string) {
	own, best := figures[kermes], 0.0
	for name, figure := range figures {
		if name != kermes && figure > 0 && (best == 0 || figure < best) {
			best = figure
		}
	}
	switch {
	case own > 0 && row.limit > 0:
		return "", b.judge(fmt.Sprintf("%g or less", row.limit), own <= row.limit)
	case own > 0 && best > 0:
		return fmt.Sprintf("%.2fx", best/own), b.judge(fmt.Sprintf("%dx", snapshotSpeedup), best/own >= snapshotSpeedup)
	}
	return "", ""
}

func millisSince(began time.Time) float64 { return time.Since(began).Seconds() * 1000 }

func (b *bench) timeSave(c *contestant) (float64, error) {
	// Freeing the last round's file would be timed with this one's.
	if err := os.RemoveAll(c.DumpPath()); err != nil {
		return 0, err
	}
	began := time.Now()
	_, err := c.admin.Call("SAVE")
	return millisSince(began), err
}

// timeStartUp starts a second server on the first one's dump.
func (b *bench) timeStartUp(c *contestant) (float64, error) {
	if _, err := c.admin.Call("SAVE"); err != nil {
		return 0, err
	}
	return b.timeLoading(c.name, "--dir", c.Dir)
}

// timeLoading returns the milliseconds until a new server has all the keys.
func (b *bench) timeLoading(name string, args ...string) (float64, error) {
	began := time.Now()
	second, err := b.launchPinned(name, args...)
	if err != nil {
		return 0, err
	}
	defer second.stop()
	second.admin.Queue("DBSIZE")
	err = readChecked(second.admin, 1, strconv.Itoa(snapshotKeys))
	return millisSince(began), err
}

// duringBackgroundSave calls step from before a BGSAVE is sent until it is over.
func (c *contestant) duringBackgroundSave(step func() error) error {
	const pollPeriod = 20 * time.Millisecond
	if err := errors.Join(step(), c.admin.Send("BGSAVE"), step(), readChecked(c.admin, 1, "")); err != nil {
		return err
	}
	for {
		for began := time.Now(); time.Since(began) < pollPeriod; {
			if err := step(); err != nil {
				return err
			}
		}
		state, err := c.admin.Call("INFO", "persistence")
		switch {
		case err != nil:
			return err
		case state.InfoField("rdb_last_bgsave_status") != "ok":
			return errors.New("BGSAVE failed")
		case state.InfoField("rdb_bgsave_in_progress") == "0":
			return nil
		}
	}
}

func (b *bench) peakMemory(c *contestant) (float64, error) {
	return c.peakUnderOverwrites(snapshotKeys, func(sample func() error) error {
		return c.duringBackgroundSave(func() error {
			time.Sleep(10 * time.Millisecond)
			return sample()
		})
	})
}

// peakUnderOverwrites returns the most memory that work samples, over the resting memory.
func (c *contestant) peakUnderOverwrites(keys int, work func(sample func() error) error) (float64, error) {
	time.Sleep(settleTime)
	resting, err := c.proportionalBytes()
	if err != nil {
		return 0, err
	}
	tool, err := harness.Redis.Program("benchmark")
	if err != nil {
		return 0, err
	}
	load := exec.Command(tool, "-p", strconv.Itoa(c.Port), "-l", "-n", "1000000000", "-c", "50", "-P", "16",
		"-r", strconv.Itoa(keys), "SET", snapshotKey, value32)
	if err := load.Start(); err != nil {
		return 0, err
	}
	defer func() { _, _ = load.Process.Kill(), load.Wait() }() // It never ends by itself.
	time.Sleep(settleTime)
	peak := resting
	err = work(func() error {
		now, err := c.proportionalBytes()
		peak = max(peak, now)
		return err
	})
	return peak / resting, err
}

// proportionalBytes is the memory of the server and its forked children, with shared pages counted once.
func (c *contestant) proportionalBytes() (bytes float64, err error) {
	pid := strconv.Itoa(c.Process.Pid)
	children, err := os.ReadFile("/proc/" + pid + "/task/" + pid + "/children")
	for _, process := range append(strings.Fields(string(children)), pid) {
		// A child that has just ended counts as nothing.
		kilobytes, _ := strconv.ParseFloat(strings.TrimSuffix(procField("/proc/"+process+"/smaps_rollup", "Pss"), " kB"), 64)
		bytes += kilobytes * 1024
	}
	return bytes, err
}

func onSlowDisk(measure func(*bench, *contestant) (float64, error)) func(*bench, *contestant) (float64, error) {
	return func(b *bench, c *contestant) (float64, error) {
		if _, err := c.admin.Call("CONFIG", "SET", "rdb-key-save-delay", slowDiskDelay); err != nil {
			return 0, err
		}
		figure, err := measure(b, c)
		_, resetErr := c.admin.Call("CONFIG", "SET", "rdb-key-save-delay", "0")
		return figure, errors.Join(err, resetErr)
	}
}

// longestWait times one client's pipelines, which move members of the huge key and overwrite strings.
func (b *bench) longestWait(c *contestant) (float64, error) {
	const pairsPerPipeline = 16
	// A collection here would look like a pause there.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	move, overwrite := words("ZINCRBY huge 1000 member:"+number), words("SET "+snapshotKey+" "+value32)
	var longest float64
	err := c.duringBackgroundSave(func() error {
		for range pairsPerPipeline {
			c.loader.Queue(move.with(rand.IntN(hugeKeyMembers))...)
			c.loader.Queue(overwrite.with(rand.IntN(snapshotKeys))...)
		}
		sent := time.Now()
		err := readChecked(c.loader, 2*pairsPerPipeline, "")
		longest = max(longest, millisSince(sent))
		return err
	})
	return longest, err
}
