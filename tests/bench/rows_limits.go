package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	million = 1_000_000
	// freshKeys is a range so wide that nearly every SET adds a key.
	freshKeys = 1000 * million
)

func limit(size, policy string) fill {
	return once("CONFIG", "SET", "maxmemory", size, "maxmemory-policy", policy)
}

// populate makes the keys key:0 and so on, with values of 32 bytes.
func populate(count int) fill { return once("DEBUG", "POPULATE", strconv.Itoa(count), "key", "32") }

func loading(fills ...fill) func(*contestant) error {
	return func(server *contestant) error { return server.load(fills...) }
}

func fullCache(policy string) dataset {
	return dataset{limit("128mb", policy), batched(5*million/2, "MSET", "key:"+number+" "+value32)}
}

func limitTargets() []*target {
	t := &target{title: "SET of new keys at maxmemory 128mb, at -P 64", rowMin: 2}
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		data := fullCache(policy)
		t.rows = append(t.rows, &row{
			name: "SET at the limit, " + policy, data: &data, requests: 640_000,
			load: piped(64, freshKeys, setCommand).run, allocatesNothing: true, redisMayRefuse: true,
		})
	}
	return []*target{t}
}

func scenarios() []scenario {
	const inTime = "2 s or less"
	return []scenario{{
		name: "pauses at the limit, allkeys-lru", prepare: loading(fullCache("allkeys-lru")...), run: writeAtTheLimit,
	}, {
		name: "pauses at the limit, allkeys-lfu", prepare: loading(fullCache("allkeys-lfu")...), run: writeAtTheLimit,
	}, {
		name: "values drift from 50 B to 5 KB at maxmemory 1gb", claim: "1.1x or less",
		prepare: loading(limit("1gb", "allkeys-lru")), run: drift,
	}, {
		name: "deleting 90% of 10 million keys", claim: "1.25x or less in 30 s",
		prepare: loading(populate(10 * million)), run: deleteMost,
	}, {
		name: "a million keys expire at once, among 5 million", claim: inTime,
		prepare: loading(populate(5 * million)), run: expireTogether(million, 4*time.Second),
	}, {
		name: "10,000 keys expire among 10 million with long TTLs", claim: inTime,
		prepare: loading(each(10*million, "SET key:"+shortNumber+" v EX 86400")), run: expireTogether(10_000, time.Second),
	}, {
		name:    "DEL of a sorted set of 10 million members",
		prepare: loading(batched(10*million, "ZADD big", shortNumber+" member:"+shortNumber)), run: deleteBig,
	}, {
		name: "halving maxmemory under 10 million keys", prepare: loading(populate(10 * million)), run: halve,
	}}
}

// writeAtTheLimit keeps 256 commands in flight: a PING waits for all that came before it.
func writeAtTheLimit(server *contestant) (outcome, error) {
	writers := piped(64, freshKeys, setCommand)
	writers.clients = 4
	perSecond, _, err := writers.run(server, 4*million, func() {}, func() {})
	return outcome{text: fmt.Sprintf("%.0f thousand SETs a second", perSecond/1000)}, err
}

// streamWriter sets new keys as fast as one connection can, and notes its longest wait.
type streamWriter struct {
	client  *harness.Client
	next    int
	longest time.Duration
}

func (w *streamWriter) write(valueBytes, totalBytes int) error {
	const batchBytes, keyBytes = 32 << 10, 20
	value, count := strings.Repeat("v", valueBytes), batchBytes/(valueBytes+keyBytes)
	for written := 0; written < totalBytes; written += count * (valueBytes + keyBytes) {
		for range count {
			w.next++
			w.client.Queue("SET", "new:"+strconv.Itoa(w.next), value)
		}
		sent := time.Now()
		if err := readChecked(w.client, count, ""); err != nil {
			return err
		}
		w.longest = max(w.longest, time.Since(sent))
	}
	return nil
}

// drift fills the server with the smallest values, and writes an eighth of the limit at each size from there on.
func drift(server *contestant) (outcome, error) {
	const limitBytes, smallest, largest = 1 << 30, 50, 5 << 10
	w := &streamWriter{client: server.loader}
	err := w.write(smallest, limitBytes)
	for size := smallest; size < largest && err == nil; {
		size = min(size*5/4, largest)
		err = w.write(size, limitBytes/8)
	}
	if err == nil {
		err = w.write(largest, limitBytes)
	}
	peak, peakErr := server.roughResidentBytes("VmHWM")
	return outcome{
		text: fmt.Sprintf("resident %.3fx the limit at its peak; writes waited %s ms at most", peak/limitBytes, milliseconds(w.longest)),
		met:  peak <= 1.1*limitBytes,
	}, errors.Join(err, peakErr)
}

func deleteMost(server *contestant) (outcome, error) {
	const keys = 10 * million
	random, args := rand.New(rand.NewPCG(1, 1)), []string{"DEL"}
	for i := range keys {
		if random.IntN(10) > 0 {
			args = append(args, "key:"+strconv.Itoa(i))
		}
		if len(args) > itemsPerCommand || i == keys-1 && len(args) > 1 {
			if _, err := server.loader.Call(args...); err != nil {
				return outcome{}, err
			}
			args = args[:1]
		}
	}
	var ratio float64
	took, met, err := poll(30*time.Second, func() (bool, error) {
		used, usedErr := server.infoNumber("memory", "used_memory")
		resident, err := server.roughResidentBytes("VmRSS")
		ratio = resident / used
		return ratio <= 1.25, errors.Join(usedErr, err)
	})
	return outcome{fmt.Sprintf("resident %.2fx used_memory after %.1f s", ratio, took.Seconds()), met}, err
}

// expireTogether gives count new keys one deadline, which leaves lead for writing them.
func expireTogether(count int, lead time.Duration) func(*contestant) (outcome, error) {
	return func(server *contestant) (outcome, error) {
		deadline := time.Now().Add(lead)
		write := each(count, fmt.Sprintf("SET brief:%s v PXAT %d", shortNumber, deadline.UnixMilli()))
		if err := server.loadGently(write); err != nil {
			return outcome{}, err
		}
		if time.Now().After(deadline) {
			return outcome{}, errors.New("the keys' deadline passed while they were written")
		}
		time.Sleep(time.Until(deadline))
		took, gone, err := poll(30*time.Second, func() (bool, error) {
			expired, err := server.infoNumber("stats", "expired_keys")
			return int(expired) == count, err
		})
		if !gone {
			return outcome{text: fmt.Sprintf("not gone after %.0f s", took.Seconds())}, err
		}
		return outcome{fmt.Sprintf("gone in %.2f s", took.Seconds()), took <= 2*time.Second}, err
	}
}

// loadGently is load in pipelines so short that a PING behind one hardly waits.
func (c *contestant) loadGently(f fill) error {
	const pipeline = 200
	for from := 0; from < f.count; from += pipeline {
		if err := c.loadRange(f, from, min(from+pipeline, f.count)); err != nil {
			return err
		}
	}
	return nil
}

// awaitResident waits for the resident size to fall to a goal.
func awaitResident(server *contestant, goal float64, meanwhile func() error) (time.Duration, error) {
	took, reached, err := poll(time.Minute, func() (bool, error) {
		resident, err := server.roughResidentBytes("VmRSS")
		return resident <= goal, errors.Join(err, meanwhile())
	})
	if err == nil && !reached {
		err = fmt.Errorf("the resident size stayed above %.0f MB", goal/1e6)
	}
	return took, err
}

func deleteBig(server *contestant) (outcome, error) {
	before, err := server.roughResidentBytes("VmRSS")
	if err = errors.Join(err, server.load(once("DEL", "big"))); err != nil {
		return outcome{}, err
	}
	took, err := awaitResident(server, before/10, func() error { return nil })
	return outcome{text: fmt.Sprintf("nine tenths of the memory returned in %.2f s", took.Seconds())}, err
}

func halve(server *contestant) (outcome, error) {
	used, err := server.infoNumber("memory", "used_memory")
	if err = errors.Join(err, server.load(limit(strconv.Itoa(int(used/2)), "allkeys-lru"))); err != nil {
		return outcome{}, err
	}
	w := &streamWriter{client: server.loader}
	took, err := awaitResident(server, used/2*1.2, func() error { return w.write(len(value32), 1) })
	return outcome{text: fmt.Sprintf("resident 1.2x the new limit in %.1f s; writes waited %s ms at most", took.Seconds(), milliseconds(w.longest))}, err
}
