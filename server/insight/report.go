package insight

import (
	"cmp"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/command"
)

const (
	horizonCount = 3
	// ForecastSteps is how many equal parts a forecast has.
	ForecastSteps = 60
)

// Horizons are how far the forecasts look ahead.
func Horizons() [horizonCount]time.Duration {
	return [...]time.Duration{10 * time.Minute, time.Hour, 24 * time.Hour}
}

// Report is the estimates at one time.
type Report struct {
	Round int64
	At    time.Time
	// Window is the time before At that the figures about lookups cover.
	Window time.Duration
	// Sampled is the share of the keys behind the sums, and Swept of those searched for big ones.
	Sampled, Swept float64

	hot       []HotKey
	big       []BigKey
	prefixes  []*Prefix
	stampedes []Stampede
	cost      time.Duration
}

// HotKey is one of the keys that are looked up most.
type HotKey struct {
	Key     Key
	Lookups int64
}

// Prefix is the keys that start with Name, and with no longer Name of the Report.
type Prefix struct {
	Name string
	Sums
	// Expiries counts deadlines from the Report's time on, for each of the Horizons.
	Expiries [horizonCount][ForecastSteps]float64
}

func (p *Prefix) addExpiry(inMillis int64, keys float64) {
	for i, horizon := range Horizons() {
		if inMillis < horizon.Milliseconds() {
			p.Expiries[i][inMillis*ForecastSteps/horizon.Milliseconds()] += keys
		}
	}
}

// Viewer is a user who asks through a command, whose key patterns limit what is shown.
// It belongs to the executor.
type Viewer struct {
	User    *acl.User
	Command *command.Spec
}

// Sees reports whether the viewer may know of a key.
func (v Viewer) Sees(key Key) bool {
	if key.Cut() {
		return v.seesAllUnder(key.Name())
	}
	return v.User.Sees(v.Command, []byte(key.Name()))
}

func (v Viewer) seesAllUnder(prefix string) bool {
	return v.User.SeesAllUnder(v.Command, []byte(prefix))
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !wanted(item) })
}

// HotKeys lists the hottest first.
func (r *Report) HotKeys(v Viewer) []HotKey {
	return keep(r.hot, func(hot HotKey) bool { return v.Sees(hot.Key) })
}

// BigKeys lists the largest first.
func (r *Report) BigKeys(v Viewer) []BigKey {
	return keep(r.big, func(big BigKey) bool { return v.Sees(big.Key) })
}

// Prefixes lists those with the most memory first.
func (r *Report) Prefixes(v Viewer) []*Prefix {
	return keep(r.prefixes, func(p *Prefix) bool { return v.seesAllUnder(p.Name) })
}

// Stampedes lists the soonest first.
func (r *Report) Stampedes(v Viewer) []Stampede {
	return keep(r.stampedes, func(s Stampede) bool { return v.seesAllUnder(s.Prefix) })
}

// Estimates are the parts of a Report that one user may see. Any goroutine may read them.
type Estimates struct {
	Report   *Report // nil before the first
	Hot      []HotKey
	Big      []BigKey
	Prefixes []*Prefix
	// Expiring is the prefixes whose expiries may be shown.
	Expiring  []*Prefix
	Stampedes []Stampede
}

// Forecast is the keys under a prefix that expire in each step of a horizon.
type Forecast struct {
	Prefix string
	Total  float64
	Steps  *[ForecastSteps]float64
}

// Forecasts lists the prefixes with expiries within one of the Horizons, those with the most first.
func Forecasts(prefixes []*Prefix, horizon int) (forecasts []Forecast) {
	for _, p := range prefixes {
		f := Forecast{Prefix: p.Name, Steps: &p.Expiries[horizon]}
		for _, keys := range f.Steps {
			f.Total += keys
		}
		if f.Total > 0 {
			forecasts = append(forecasts, f)
		}
	}
	slices.SortStableFunc(forecasts, func(a, b Forecast) int { return cmp.Compare(b.Total, a.Total) })
	return forecasts
}
