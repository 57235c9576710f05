package main

import (
	"fmt"
	"strings"
)

const stringKeys = 2_000_000

const (
	getCommand = "GET key:" + number
	setCommand = "SET key:" + number + " " + value32
)

func stringData() *dataset {
	return &dataset{batched(stringKeys, "MSET", "key:"+number+" "+value32)}
}

func stringTargets() []*target {
	// SET EX has keys of its own, so that the other rows never meet a deadline.
	plain, expiring := stringData(), stringData()
	counters := &dataset{batched(stringKeys, "MSET", "counter:"+number+" 1000")}
	pipelined := func(pipeline, requests int) []*row {
		at := fmt.Sprintf(", -P %d", pipeline)
		run := func(command string) load { return piped(pipeline, stringKeys, command).run }
		return []*row{
			{name: "GET" + at, data: plain, requests: requests, load: run(getCommand), allocatesNothing: pipeline == 64},
			{name: "SET" + at, data: plain, requests: requests, load: run(setCommand), allocatesNothing: pipeline == 64},
			{name: "SET EX" + at, data: expiring, requests: requests * 2 / 3, load: run(setCommand + " EX 3600")},
			{name: "INCR" + at, data: counters, requests: requests, load: run("INCR counter:" + number)},
			{name: "MGET of 10 keys" + at, data: plain, requests: requests / 5, load: run("MGET" + strings.Repeat(" key:"+number, 10))},
		}
	}

	var unpipelined []*row
	getAndSet := func(how string, data *dataset, keys, clients, requests int, value string) {
		for _, command := range []template{words(getCommand), {"SET", "key:" + number, value}} {
			unpipelined = append(unpipelined, &row{
				name: command[0] + ", " + how, data: data, requests: requests,
				load: tool{command: command, keyspace: keys, pipeline: 1, clients: clients}.run,
			})
		}
	}
	getAndSet("1 client", plain, stringKeys, 1, 12_000, value32)
	getAndSet("50 clients", plain, stringKeys, 50, 40_000, value32)
	getAndSet("5,000 clients", plain, stringKeys, 5000, 50_000, value32)
	for _, size := range []struct {
		name                  string
		bytes, keys, requests int
	}{{"16 KB", 16 << 10, 10_000, 24_000}, {"1 MB", 1 << 20, 200, 800}} {
		value := strings.Repeat("v", size.bytes)
		data := &dataset{{count: size.keys, item: template{"SET", "key:" + number, value}.with}}
		getAndSet(size.name+" values", data, size.keys, defaultClients, size.requests, value)
	}

	return []*target{
		{title: "Strings at -P 64, on 2 million keys of 32 bytes", rowMin: 2, rows: pipelined(64, 960_000)},
		{title: "Strings at -P 16", rowMin: 1.3, rows: pipelined(16, 480_000)},
		{title: "No pipeline", rowMin: notSlower, checkP99: true, rows: unpipelined},
	}
}
