package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/tests/harness"
)

// soleNode, among a server's flags, makes it a cluster by itself. With all slots its tables are at their largest.
const soleNode = "--sole-node"

func clusterTargets() []*target {
	const requests = 1_920_000
	var own, peers []*row
	for _, kind := range []struct{ name, key string }{{"", "key:" + number}, {" under one hash tag", "key:{tag}:" + number}} {
		fill := batched(stringKeys, "MSET", kind.key+" "+value32)
		if kind.name == "" {
			fill = each(stringKeys, "SET "+kind.key+" "+value32)
		}
		ownData, peerData := &dataset{fill}, &dataset{fill}
		add := func(name, command string, requests int) {
			r := row{requests: requests, load: piped(64, stringKeys, command).run, flags: []string{soleNode}}
			beside := r
			r.name, r.data, r.alone, r.allocatesNothing = "cluster "+name+kind.name, ownData, true, true
			beside.name, beside.data, beside.requests = r.name+", beside the peers", peerData, requests/2
			own, peers = append(own, &r), append(peers, &beside)
		}
		add("GET", "GET "+kind.key, requests)
		add("SET", "SET "+kind.key+" "+value32, requests)
		if kind.name != "" {
			add("MGET of 10 keys", "MGET"+strings.Repeat(" "+kind.key, 10), requests/5)
		}
	}
	return []*target{
		{title: "A cluster node beside a standalone server, at -P 64", rowMin: 0.9, rows: own},
		{title: "Cluster nodes at -P 64", rowMin: 1.8, rows: peers},
	}
}

// clusterRow is a figure of which less is better.
type clusterRow struct {
	name, claim string
	// measure returns the figures as text, and whether they meet the claim.
	measure func(*bench) (outcome, error)
}

func clusterRows() []clusterRow {
	memory := func(name, key string) clusterRow {
		keys := each(million, "SET "+key+shortNumber+" v"+shortNumber)
		return clusterRow{"cluster memory, " + name, "within 10%", func(b *bench) (outcome, error) { return b.nodeMemory(keys) }}
	}
	return []clusterRow{
		memory("tiny string", "key:"),
		memory("tiny string under one hash tag", "{key}:"),
		{"cluster memory, empty node", "under 30 MB", (*bench).emptyNode},
		{"cluster reshard of 1,000 slots with a million keys", "not slower than Redis", (*bench).reshards},
	}
}

func (b *bench) measureCluster(rows []clusterRow) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n## Cluster nodes\n\n")
	printHeader("Work", "Result", "Target")
	for _, r := range rows {
		fmt.Fprintln(os.Stderr, "measuring", r.name)
		if result, err := r.measure(b); err != nil {
			printLine(r.name, b.describeFailure(err))
		} else {
			printLine(r.name, result.text, b.judge(r.claim, result.met))
		}
	}
}

func (b *bench) nodeMemory(keys fill) (outcome, error) {
	node, nodeErr := b.bytesPerItem(kermes, keys, soleNode)
	alone, err := b.bytesPerItem(kermes, keys)
	mean := func(sizes []float64) (sum float64) {
		for _, size := range sizes {
			sum += size / sizesPerDoubling
		}
		return sum
	}
	return outcome{
		text: fmt.Sprintf("%.1f resident bytes a key; %.1f standalone", mean(node), mean(alone)), met: mean(node) <= 1.1*mean(alone),
	}, errors.Join(nodeErr, err)
}

func (b *bench) emptyNode() (outcome, error) {
	node, err := b.launchPinned(kermes, soleNode)
	if err != nil {
		return outcome{}, err
	}
	defer node.stop()
	resident, err := node.residentBytes()
	return outcome{text: fmt.Sprintf("%.1f MB", resident/1e6), met: resident < 30e6}, err
}

func (b *bench) reshards() (outcome, error) {
	own, ownErr := b.reshard(kermes)
	redis, err := b.reshard("redis")
	return outcome{
		text: fmt.Sprintf("%.1f s; Redis %.1f s", own.Seconds(), redis.Seconds()), met: redis.Seconds() >= notSlower*own.Seconds(),
	}, errors.Join(ownErr, err)
}

// reshard times redis-cli, with its default of ten keys for each MIGRATE, between two nodes that share a core.
func (b *bench) reshard(name string) (time.Duration, error) {
	const slots = 1000
	var nodes []*contestant
	for range 2 {
		node, err := b.launchPinned(name, harness.ClusterNode)
		if err != nil {
			return 0, err
		}
		defer node.stop()
		nodes = append(nodes, node)
	}
	source, target, tags := nodes[0], nodes[1], make([]string, slots)
	for n := 0; slices.Contains(tags, ""); n++ {
		if at := slot.Of([]byte(strconv.Itoa(n))); at < slots {
			tags[at] = strconv.Itoa(n)
		}
	}
	if err := harness.FormCluster(source.Server, target.Server); err != nil {
		return 0, err
	}
	keys := fill{count: million, item: func(i int) []string {
		return []string{"SET", "{" + tags[i%slots] + "}:" + strconv.Itoa(i), value32}
	}}
	if err := source.load(keys); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := harness.Reshard(source.Server, target.Server, slots); err != nil {
		return 0, err
	}
	took := time.Since(began)
	arrived, err := target.admin.Call("DBSIZE")
	if err == nil && arrived.Int != million {
		err = fmt.Errorf("%d keys arrived", arrived.Int)
	}
	return took, err
}
