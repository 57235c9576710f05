package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

func insightTargets() []*target {
	data, sampling := stringData(), &dataset{each(1, "CONFIG SET insight-sampling yes")}
	get, set := piped(64, stringKeys, getCommand), piped(64, stringKeys, setCommand)
	return []*target{
		{title: "With insight's sampling, surveys and sweeps, at -P 64", rowMin: 0.97, rows: []*row{
			{name: "GET, insight on", data: data, burden: sampling, requests: 5_120_000, load: get.run},
			{name: "SET, insight on", data: data, burden: sampling, requests: 5_120_000, load: set.run},
		}},
	}
}

func insightScenarios() []scenario {
	const keys = 2_000_000
	return []scenario{{
		name:  "insight's first sweep of two million keys, with a scrape each second",
		claim: "finds the big key",
		prepare: func(server *contestant) error {
			return server.load(each(keys, "SET key:"+number+" "+value32), each(1, "SETRANGE big 1000000 x"))
		},
		run: sweepAndScrape,
	}}
}

func sweepAndScrape(server *contestant) (outcome, error) {
	port, err := harness.FreePort()
	if err != nil {
		return outcome{}, err
	}
	if _, err := server.admin.Call("CONFIG", "SET", "http-port", strconv.Itoa(port)); err != nil {
		return outcome{}, err
	}
	url := fmt.Sprint("http://127.0.0.1:", port)
	var metrics harness.Page
	took, _, err := poll(2*time.Minute, func() (bool, error) {
		time.Sleep(time.Second)
		overview, overviewErr := harness.TryFetch(url + "/insight.json?past=600&ahead=3600")
		metrics, err = harness.TryFetch(url + "/metrics")
		return strings.Contains(overview.Body, `"swept":1,`), errors.Join(overviewErr, err)
	})
	if err != nil {
		return outcome{}, err
	}
	return outcome{fmt.Sprintf("%.0f s", took.Seconds()), strings.Contains(metrics.Body, `key="big"`)}, nil
}
