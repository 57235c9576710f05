// Package insights is the INSIGHT command, which replies with the figures of the monitoring page.
package insights

import (
	"math"
	"slices"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/insight"
)

const (
	defaultCount = 10
	// pollMillis is how often a client that waits for a survey looks for it.
	pollMillis = 2

	errOff      command.Error = "ERR keys are not sampled, since insight-sampling is no"
	errNoSurvey command.Error = "TRYAGAIN the first survey of the keys has just begun"
	errHorizon  command.Error = "ERR SECONDS must be 600, 3600 or 86400"
)

type handlers struct{ *insight.Observer }

// Family returns the command.
func Family(o *insight.Observer) command.Family {
	const since, flags = info.Version, command.Admin | command.NoScript | command.Stale
	h, tips := handlers{o}, []string{command.TipRandomOutput, command.TipAllShards, command.TipSpecialReply}
	ranking := func(name, summary string, write func(fields, *insight.Report, insight.Viewer, int)) *command.Spec {
		return &command.Spec{
			Name: name, Since: since, Summary: summary, Syntax: "[COUNT count:int]", Arity: -2, Flags: flags | command.Blocking, Tips: tips,
			Run: func(c *command.Call) error {
				count, err := option(c, "count", defaultCount, insight.RankedMax)
				if err != nil {
					return err
				}
				return h.survey(c, func(f fields, r *insight.Report, v insight.Viewer) { write(f, r, v, count) })
			},
		}
	}
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "insight", Since: since, Summary: "Estimate where the traffic and the memory go, and what will expire.", Arity: -2,
		Subcommands: []*command.Spec{
			ranking("hotkeys", "Estimate which keys were looked up most in the last minute.", hotKeys),
			ranking("bigkeys", "Estimate which keys take the most memory.", bigKeys),
			ranking("prefixes", "Estimate the keys, memory, hits and misses under each prefix.", prefixes),
			{
				Name: "expiries", Since: since, Summary: "Estimate the coming expiries by time and prefix, and list stampedes.",
				Syntax: "[SECONDS seconds:int]", Arity: -2, Flags: flags | command.Blocking, Tips: tips, Run: h.expiries,
			}, {
				Name: "history", Since: since, Summary: "Reply with recent throughput, latency, hits, evictions and memory.",
				Syntax: "[SECONDS seconds:int]", Arity: -2, Flags: flags, Tips: tips, Run: h.history,
			},
			command.Help(since, 0),
		},
	}}}
}

// option parses a subcommand's one option.
func option(c *command.Call, name string, preset, most int) (int, error) {
	if len(c.Args) == 2 {
		return preset, nil
	}
	if len(c.Args) != 4 || !command.Is(c.Args[2], name) {
		return 0, command.ErrSyntax
	}
	n, err := command.IntIn(c.Args[3], 1, int64(most))
	return int(n), err
}

// survey replies from a survey that begins after the call, or in a transaction from the latest.
func (h handlers) survey(c *command.Call, write func(fields, *insight.Report, insight.Viewer)) error {
	if h.Ask(); !h.Sampling() {
		return errOff
	}
	round := h.Refresh()
	var reply func(*command.Call) error
	reply = func(c *command.Call) error {
		report := h.Report()
		switch {
		case !h.Sampling():
			return errOff
		case c.MayBlock && (report == nil || report.Round < round):
			return c.Block(command.Wait{Resume: reply, RetryAt: c.Now() + pollMillis})
		case report == nil:
			return errNoSurvey
		}
		writeMap(c.Reply, func(f fields) {
			f.name("estimated").Bool(true)
			f.integer("unix-ms", report.At.UnixMilli())
			write(f, report, insight.Viewer{User: h.Connection().User, Command: c.Spec})
		})
		return nil
	}
	return reply(c)
}

func hotKeys(f fields, r *insight.Report, v insight.Viewer, count int) {
	f.integer("window-ms", r.Window.Milliseconds())
	writeList(f.name("keys"), r.HotKeys(v), count, func(f fields, hot insight.HotKey) {
		f.key(hot.Key)
		f.integer("lookups", hot.Lookups)
	})
}

func bigKeys(f fields, r *insight.Report, v insight.Viewer, count int) {
	f.percent("searched-percent", r.Swept)
	writeList(f.name("keys"), r.BigKeys(v), count, func(f fields, big insight.BigKey) {
		f.key(big.Key)
		f.name("type").BulkString(big.Type)
		f.integer("bytes", int64(big.Bytes))
		f.integer("length", int64(big.Length))
	})
}

func prefixes(f fields, r *insight.Report, v insight.Viewer, count int) {
	f.percent("sampled-percent", r.Sampled)
	f.integer("window-ms", r.Window.Milliseconds())
	writeList(f.name("prefixes"), r.Prefixes(v), count, func(f fields, p *insight.Prefix) {
		f.name("prefix").BulkString(p.Name)
		f.rounded("keys", p.Keys)
		f.rounded("bytes", p.Bytes)
		f.rounded("expiring", p.Expiring)
		f.rounded("lookups", p.Lookups)
		f.rounded("hits", p.Hits)
		f.rounded("misses", p.Misses)
	})
}

func (h handlers) expiries(c *command.Call) error {
	seconds, err := option(c, "seconds", int(time.Hour.Seconds()), math.MaxInt32)
	if err != nil {
		return err
	}
	span, horizons := time.Duration(seconds)*time.Second, insight.Horizons()
	horizon := slices.Index(horizons[:], span)
	if horizon < 0 {
		return errHorizon
	}
	return h.survey(c, func(f fields, r *insight.Report, v insight.Viewer) {
		f.percent("sampled-percent", r.Sampled)
		writeList(f.name("stampedes"), r.Stampedes(v), math.MaxInt, func(f fields, s insight.Stampede) {
			f.name("prefix").BulkString(s.Prefix)
			f.integer("from-unix-ms", s.From.UnixMilli())
			f.integer("to-unix-ms", s.To.UnixMilli())
			f.rounded("keys", s.Keys)
		})
		f.integer("step-ms", span.Milliseconds()/insight.ForecastSteps)
		writeList(f.name("prefixes"), insight.Forecasts(r.Prefixes(v), horizon), math.MaxInt, func(f fields, forecast insight.Forecast) {
			f.name("prefix").BulkString(forecast.Prefix)
			f.rounded("keys", forecast.Total)
			f.name("steps").Array(insight.ForecastSteps)
			for _, keys := range forecast.Steps {
				f.Int(int64(math.Round(keys)))
			}
		})
	})
}

func (h handlers) history(c *command.Call) error {
	seconds, err := option(c, "seconds", int(time.Minute.Seconds()), int(insight.HistorySpan.Seconds()))
	if err != nil {
		return err
	}
	h.Ask()
	writeList(c.Reply, h.History(time.Duration(seconds)*time.Second), math.MaxInt, func(f fields, p insight.Point) {
		f.integer("unix-ms", p.At.UnixMilli())
		f.integer("span-ms", p.Span.Milliseconds())
		f.integer("commands", p.Commands)
		f.integer("hits", p.Hits)
		f.integer("misses", p.Misses)
		f.integer("evicted", p.Evicted)
		f.integer("expired", p.Expired)
		f.integer("p50-ns", p.P50.Nanoseconds())
		f.integer("p99-ns", p.P99.Nanoseconds())
		f.integer("used-memory", p.Memory)
	})
	return nil
}

// fields writes the entries of a map, and counts them.
type fields struct {
	*resp.Writer
	count *int
}

func writeMap(w *resp.Writer, write func(fields)) {
	length, count := w.Defer(), 0
	write(fields{w, &count})
	w.SetMap(length, count)
}

// writeList writes up to count items, each as a map.
func writeList[T any](w *resp.Writer, items []T, count int, write func(fields, T)) {
	items = items[:min(len(items), count)]
	w.Array(len(items))
	for _, item := range items {
		writeMap(w, func(f fields) { write(f, item) })
	}
}

// name begins an entry, whose value must follow.
func (f fields) name(name string) *resp.Writer {
	*f.count++
	f.BulkString(name)
	return f.Writer
}

func (f fields) integer(name string, n int64) { f.name(name).Int(n) }

func (f fields) rounded(name string, n float64) { f.integer(name, int64(math.Round(n))) }

func (f fields) percent(name string, share float64) { f.name(name).Double(math.Round(share*1e5) / 1e3) }

func (f fields) key(key insight.Key) {
	f.name("key").BulkString(key.Name())
	f.integer("name-bytes", int64(key.NameLen()))
	f.integer("db", int64(key.DB()))
}
