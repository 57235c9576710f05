package main

import (
	"fmt"
	"net/http"
	"strconv"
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
	const keys = 5_000_000
	return []scenario{{
		name:  "insight's first sweep of 5 million keys, with 10 scrapes a second",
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
	var biggest harness.Reply
	took, done, err := poll(2*time.Minute, func() (bool, error) {
		for range 10 {
			if page, err := harness.TryFetch(fmt.Sprintf("http://127.0.0.1:%d/metrics", port)); err != nil || page.Status != http.StatusOK {
				return false, fmt.Errorf("a scrape was answered with %d: %w", page.Status, err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		biggest, err = server.admin.Call("INSIGHT", "BIGKEYS", "COUNT", "1")
		return biggest.Field("searched-percent").Text == "100", err
	})
	if err != nil {
		return outcome{}, err
	}
	return outcome{fmt.Sprintf("%.0f s", took.Seconds()), done && biggest.Field("keys").Items[0].Field("key").Text == "big"}, nil
}
