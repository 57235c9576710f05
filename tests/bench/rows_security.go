package main

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

func securityTargets() []*target {
	data := stringData()
	restriction := &dataset{each(1, "ACL SETUSER default resetkeys ~session:* ~key:* resetchannels -@all +@read +@write +info +config|get")}
	get, set := piped(64, stringKeys, getCommand), piped(64, stringKeys, setCommand)
	return []*target{
		{title: "A user restricted to categories and key patterns, at -P 64", rowMin: 0.9, rows: []*row{
			{name: "GET, restricted user", data: data, burden: restriction, requests: 1_920_000, load: get.run, allocatesNothing: true},
			{name: "SET, restricted user", data: data, burden: restriction, requests: 1_920_000, load: set.run, allocatesNothing: true},
		}},
		{title: "TLS with client certificates", rowMin: notSlower, rows: []*row{
			{name: "GET over TLS, -P 64", data: data, requests: 1_920_000, load: get.runOverTLS},
		}},
	}
}

// runOverTLS gives the server a TLS port for one run.
func (t tool) runOverTLS(server *contestant, requests int, begin, end func()) (perSecond float64, p99 time.Duration, err error) {
	dir, err := os.MkdirTemp(server.Dir, "tls-")
	if err != nil {
		return 0, 0, err
	}
	authority, ca, own := certtest.NewAuthority(), dir+"/ca", dir+"/own"
	port, err := harness.FreePort()
	if err := errors.Join(err, authority.Save(ca), authority.Issue("bench").Save(own)); err != nil {
		return 0, 0, err
	}
	if _, err := server.admin.Call("CONFIG", "SET", "tls-cert-file", own+".crt", "tls-key-file", own+".key",
		"tls-ca-cert-file", ca+".crt", "tls-port", strconv.Itoa(port)); err != nil {
		return 0, 0, err
	}
	t.flags = []string{"-p", strconv.Itoa(port), "--tls", "--cacert", ca + ".crt", "--cert", own + ".crt", "--key", own + ".key"}
	return t.run(server, requests, begin, end)
}
