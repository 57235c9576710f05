package insight

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

func TestPrefixesEndBeforeIdentifiers(t *testing.T) {
	for name, prefix := range map[string]string{
		"":                              "",
		"counter":                       "",
		"user:7":                        "user:",
		"user:7:cart":                   "user:",
		"app:session:abc":               "app:session:",
		"a:b:c:d":                       "a:b:",
		"v2:oauth2:x":                   "v2:oauth2:",
		"img:9f86d081:large":            "img:",
		"my-app:rate-limit:x":           "my-app:rate-limit:",
		"celery-task-meta-9f86d08":      "celery-task-",
		"/api/users/7":                  "/api/",
		"12345:x":                       "",
		strings.Repeat("x", 200) + ":a": "",
	} {
		assert.Equal(t, prefix, string(prefixOf([]byte(name), 2)), name)
	}
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"", "a:b:c", "a-b:c_d/", `\x00`, "\x00\xff\u202e\ufffd<b>", "::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		text := Printable(name)
		require.True(t, utf8.ValidString(text))
		require.False(t, strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }))
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(text, `"`, `\"`) + `"`)
		require.NoError(t, err)
		require.Equal(t, name, back)
		for depth := 8; depth > 0; depth-- {
			if prefix := string(prefixOf([]byte(name), depth)); prefix != "" && len(prefixOf([]byte(name), depth-1)) < len(prefix) {
				require.Equal(t, string(prefixOf([]byte(name), depth-1)), parentOf(prefix))
			}
		}
	})
}

func TestLongNamesStayApartInBoundedRoom(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	a, b := KeyOf(3, []byte(long+"a")), KeyOf(3, []byte(long+"b"))
	assert.NotEqual(t, a.Text(), b.Text())
	assert.Len(t, a, keyHeaderSize+nameBytesMax)
	assert.Equal(t, []int{3, 1<<20 + 1}, []int{a.DB(), a.NameLen()})
}

func TestFoldingKeepsTheSumsAndTheNotablePrefixes(t *testing.T) {
	g, keys := groups{}, 0.0
	add := func(prefix string, n float64) {
		g.at([]byte(prefix)).Keys += n
		keys += n
	}
	for i := range 5000 {
		add(fmt.Sprintf("user:name%d:", i), 1)
		add(fmt.Sprintf("tenant%d:part%d:", i%30, i%31), 1)
	}
	add("user:admin:", 900)
	g.fold()
	require.LessOrEqual(t, len(g), groupsMax)
	assert.Equal(t, 5000.0, g["user:"].Keys)
	assert.Equal(t, 900.0, g["user:admin:"].Keys)
	assert.Same(t, g["user:"], g.home([]byte("user:name7:")))
	for _, sums := range g {
		keys -= sums.Keys
	}
	assert.Zero(t, keys)
}

// wave is keys whose deadlines are spread evenly between two times, in seconds.
type wave struct {
	prefix         string
	keys, from, to int
}

// spotAt gives the spotter one key in ten.
func spotAt(s *spotter, now int, waves ...wave) []Stampede {
	const epoch, weight = 1_800_000_000_000, 10
	random, coming := rand.New(rand.NewPCG(1, uint64(now))), []expiry(nil)
	for _, w := range waves {
		prefix := &Prefix{Name: w.prefix}
		for range w.keys / weight {
			coming = append(coming, expiry{int64(epoch + w.from*1000 + random.IntN((w.to-w.from)*1000+1)), weight, prefix})
		}
	}
	return s.spot(coming, int64(epoch+now*1000), 1000)
}

func TestWhatIsAStampede(t *testing.T) {
	crowd := []wave{}
	for i := range 20 {
		crowd = append(crowd, wave{fmt.Sprint("p", i, ":"), 500, 300, 301})
	}
	for name, c := range map[string]struct {
		waves []wave
		want  []string
	}{
		"one deadline":                  {[]wave{{"a:", 5000, 300, 300}}, []string{"a:"}},
		"a load of half a minute":       {[]wave{{"a:", 50_000, 3600, 3630}}, []string{"a:"}},
		"twice":                         {[]wave{{"a:", 5000, 300, 301}, {"a:", 5000, 7000, 7001}}, []string{"a:", "a:"}},
		"amid its own steady expiries":  {[]wave{{"a:", 100_000, 0, 600}, {"a:", 20_000, 300, 301}}, []string{"a:"}},
		"drowned by another prefix":     {[]wave{{"a:", 200_000, 0, 600}, {"b:", 2000, 300, 301}}, []string{"b:"}},
		"many prefixes, each too small": {crowd, []string{""}},
		"too few keys":                  {[]wave{{"a:", 900, 300, 300}}, nil},
		"with jitter":                   {[]wave{{"a:", 200_000, 3240, 3600}}, nil},
		"a steady TTL of a minute":      {[]wave{{"a:", 200_000, 0, 60}}, nil},
		"a steady TTL of 15 s":          {[]wave{{"a:", 100_000, 0, 15}}, nil},
		"a steady TTL of 3 s":           {[]wave{{"a:", 100_000, 0, 3}}, nil},
		"beyond a day":                  {[]wave{{"a:", 5000, 90_000, 90_000}}, nil},
	} {
		var got []string
		for _, s := range spotAt(&spotter{}, 0, c.waves...) {
			got = append(got, s.Prefix)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestAStampedeIsFlaggedUntilItComes(t *testing.T) {
	var s spotter
	for now := 0; now < 60; now += 5 {
		found := spotAt(&s, now, wave{"a:", 5000, 60, 61})
		require.Len(t, found, 1, now)
		assert.Equal(t, 5000.0, found[0].Keys)
	}
}

func TestRenewedKeysAreNoStampedeUntilTheRenewalsStop(t *testing.T) {
	var s spotter
	for now := 0; now <= 120; now += 5 {
		if found := spotAt(&s, now, wave{"session:", 5000, now + 1795, now + 1800}); now >= 15 {
			require.Empty(t, found, now)
		}
	}
	assert.Len(t, spotAt(&s, 155, wave{"session:", 5000, 1915, 1920}), 1)
}

func TestABurstOfLookupsIsSampledInBoundedRoom(t *testing.T) {
	const count = 2_000_000
	data := store.New(1, str.Type{})
	defer data.Close()
	var sampler traffic
	now, name := time.Now(), []byte("k")
	sampler.start(&executor.Executor{Store: data}, now)
	for round, tolerance := range []float64{0.15, 0.05} {
		for range count {
			data.DBs()[0].Read(name)
		}
		sample := sampler.take(now.Add(time.Duration(round+1) * surveyPeriod))
		assert.Less(t, len(sample.list), 2*lookupsWanted)
		assert.InEpsilon(t, count, sample.total, tolerance)
	}
}

func TestMergedHistoryKeepsCountsAndPeaks(t *testing.T) {
	var h history
	start := time.Unix(1_800_000_000, 0)
	for i := range 3600 {
		h.points = append(h.points, Point{At: start.Add(time.Duration(i+1) * time.Second), Span: time.Second, Counts: Counts{Commands: 7}, Memory: int64(i)})
	}
	h.points[1234].P99 = time.Second
	merged := h.since(start)
	require.LessOrEqual(t, len(merged), shownPointsMax+1)
	var total Point
	for _, p := range merged {
		total.Commands, total.Span, total.P99 = total.Commands+p.Commands, total.Span+p.Span, total.P99+p.P99
	}
	assert.Equal(t, Point{Span: time.Hour, Counts: Counts{Commands: 7 * 3600}, P99: time.Second}, total)
	assert.EqualValues(t, 3599, merged[len(merged)-1].Memory)
	assert.Len(t, h.since(start.Add(3590*time.Second)), 10)
}
