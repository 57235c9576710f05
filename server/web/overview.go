package web

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/insight"
)

const (
	// rowsMax is the length of the page's lists of keys and slow calls.
	rowsMax = 25
	// forecastsMax prefixes have a colour of their own, and the rest share one.
	forecastsMax = 5
)

// overview is the page's data. Names are insight.Printable, and times are Unix milliseconds.
type overview struct {
	Now      int64             `json:"now"`
	Info     map[string]string `json:"info"`
	Sampling bool              `json:"sampling"`
	// Denied lists the commands behind the parts that are left out.
	Denied []string `json:"denied"`

	History []point    `json:"history"`
	Slow    []slowCall `json:"slow"`
	Survey  *survey    `json:"survey"`
}

type point struct {
	At       int64   `json:"at"`
	Seconds  float64 `json:"seconds"`
	Commands int64   `json:"commands"`
	Hits     int64   `json:"hits"`
	Misses   int64   `json:"misses"`
	Evicted  int64   `json:"evicted"`
	Expired  int64   `json:"expired"`
	P50      float64 `json:"p50"`
	P99      float64 `json:"p99"`
	Memory   int64   `json:"memory"`
}

// slowCall has no argument but the first key, since the others may be values.
type slowCall struct {
	At      int64   `json:"at"`
	Seconds float64 `json:"seconds"`
	Command string  `json:"command"`
	Key     *string `json:"key"`
	Client  string  `json:"client"`
}

type survey struct {
	At            int64      `json:"at"`
	WindowSeconds float64    `json:"windowSeconds"`
	Sampled       float64    `json:"sampled"`
	Swept         float64    `json:"swept"`
	Hot           []key      `json:"hot"`
	Big           []key      `json:"big"`
	Prefixes      []prefix   `json:"prefixes"`
	StepSeconds   float64    `json:"stepSeconds"`
	Forecasts     []forecast `json:"forecasts"`
	Stampedes     []stampede `json:"stampedes"`
}

type key struct {
	Name    string `json:"name"`
	DB      int    `json:"db"`
	Lookups int64  `json:"lookups,omitzero"`
	Type    string `json:"type,omitzero"`
	Bytes   int    `json:"bytes,omitzero"`
	Length  int    `json:"length"`
}

type prefix struct {
	Name     string  `json:"name"`
	Keys     float64 `json:"keys"`
	Bytes    float64 `json:"bytes"`
	Expiring float64 `json:"expiring"`
	Lookups  float64 `json:"lookups"`
	Hits     float64 `json:"hits"`
	Misses   float64 `json:"misses"`
}

type forecast struct {
	Prefix string                       `json:"prefix"`
	Steps  [insight.ForecastSteps]int64 `json:"steps"`
}

type stampede struct {
	Prefix string  `json:"prefix"`
	From   int64   `json:"from"`
	To     int64   `json:"to"`
	Keys   float64 `json:"keys"`
}

func (s *Server) serveOverview(w http.ResponseWriter, r *http.Request) error {
	past, ahead, horizons := secondsIn(r, "past"), secondsIn(r, "ahead"), insight.Horizons()
	horizon := slices.Index(horizons[:], ahead)
	if past <= 0 || past > insight.HistorySpan || horizon < 0 {
		return refusal{http.StatusBadRequest, "ERR past must be from 1 to 3600, and ahead 600, 3600 or 86400"}
	}
	var (
		o         = overview{Info: map[string]string{}}
		report    string
		history   []insight.Point
		estimates insight.Estimates
	)
	if err := s.asUser(r, func(v visitor) (err error) {
		if report, err = s.report(v, "server", "clients", "memory", "persistence", "replication", "cluster", "keyspace", "sentinel"); err != nil {
			return err
		}
		for _, name := range []string{"insight history", "insight hotkeys", "insight bigkeys", "insight prefixes", "insight expiries", "slowlog get"} {
			if !v.may(strings.Fields(name)...) {
				o.Denied = append(o.Denied, name)
			}
		}
		if v.may("insight", "history") {
			history = s.History(past)
		}
		if viewer, allowed := v.through("slowlog", "get"); allowed {
			o.Slow = s.slowCalls(viewer)
		}
		o.Sampling, estimates = s.Sampling(), s.estimates(v)
		return nil
	}); err != nil {
		return err
	}
	for name, value := range info.Fields(report) {
		o.Info[name] = insight.Printable(value)
	}
	for _, p := range history {
		o.History = append(o.History, point{
			p.At.UnixMilli(), p.Span.Seconds(), p.Commands, p.Hits, p.Misses, p.Evicted, p.Expired, p.P50.Seconds(), p.P99.Seconds(), p.Memory,
		})
	}
	o.Now, o.Survey = time.Now().UnixMilli(), surveyOf(estimates, horizon)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(o) // It fails only if the client has gone.
	return nil
}

// secondsIn is 0 for anything but a number.
func secondsIn(r *http.Request, name string) time.Duration {
	seconds, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 32)
	return time.Duration(seconds) * time.Second
}

func (s *Server) slowCalls(v insight.Viewer) (shown []slowCall) {
	calls := s.SlowLog.Calls()
	for _, call := range slices.Backward(calls[max(len(calls)-rowsMax, 0):]) {
		row := slowCall{At: call.At * 1000, Seconds: call.Duration.Seconds(), Client: call.Address}
		if call.Name != "" {
			row.Client = insight.KeyOf(0, []byte(call.Name)).Text() + " " + call.Address
		}
		if spec, name := s.subjectOf(call); spec != nil {
			if row.Command = spec.FullName; name != nil && v.Sees(insight.KeyOf(0, name)) {
				row.Key = new(insight.KeyOf(0, name).Text())
			}
		}
		shown = append(shown, row)
	}
	return shown
}

// subjectOf finds a logged call's command and its first key, as far as the log has kept them.
func (s *Server) subjectOf(call diagnostics.SlowCall) (spec *command.Spec, key []byte) {
	// These reach any usual first key, and bound the copying whatever the log's settings.
	const argsMax, argBytesMax = 32, 1 << 10
	var args [][]byte
	for _, arg := range call.Args[:min(len(call.Args), argsMax)] {
		args = append(args, []byte(arg[:min(len(arg), argBytesMax)]))
	}
	if spec = s.Commands.Resolve(args); spec == nil || !spec.Accepts(len(args)) {
		return spec, nil
	}
	if keys, _ := spec.KeysOf(args, nil); len(keys) > 0 && keys[0].Flags&command.NotKey == 0 {
		return spec, args[keys[0].Position]
	}
	return spec, nil
}

func surveyOf(e insight.Estimates, horizon int) *survey {
	r := e.Report
	if r == nil {
		return nil
	}
	s := &survey{
		At: r.At.UnixMilli(), WindowSeconds: r.Window.Seconds(), Sampled: r.Sampled, Swept: r.Swept,
		StepSeconds: insight.Horizons()[horizon].Seconds() / insight.ForecastSteps,
	}
	for _, hot := range e.Hot[:min(len(e.Hot), rowsMax)] {
		s.Hot = append(s.Hot, key{Name: hot.Key.Text(), DB: hot.Key.DB(), Lookups: hot.Lookups})
	}
	for _, big := range e.Big[:min(len(e.Big), rowsMax)] {
		s.Big = append(s.Big, key{Name: big.Key.Text(), DB: big.Key.DB(), Type: big.Type, Bytes: big.Bytes, Length: big.Length})
	}
	for _, p := range e.Prefixes {
		s.Prefixes = append(s.Prefixes, prefix{insight.Printable(p.Name), p.Keys, p.Bytes, p.Expiring, p.Lookups, p.Hits, p.Misses})
	}
	for _, one := range e.Stampedes {
		s.Stampedes = append(s.Stampedes, stampede{insight.Printable(one.Prefix), one.From.UnixMilli(), one.To.UnixMilli(), one.Keys})
	}
	var rest forecast
	for _, f := range insight.Forecasts(e.Expiring, horizon) {
		into := &rest
		if f.Prefix != "" && len(s.Forecasts) < forecastsMax {
			s.Forecasts = append(s.Forecasts, forecast{Prefix: insight.Printable(f.Prefix)})
			into = &s.Forecasts[len(s.Forecasts)-1]
		}
		for step, keys := range f.Steps {
			into.Steps[step] += int64(math.Round(keys))
		}
	}
	if rest != (forecast{}) {
		s.Forecasts = append(s.Forecasts, rest)
	}
	return s
}
