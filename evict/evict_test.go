package evict

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
)

const keysPerKind = 3000

func eachKey(s *store.Store, kind string, visit func(*store.Key)) {
	for i := range keysPerKind {
		k := s.DBs()[i%2].Write([]byte(kind + strconv.Itoa(i)))
		visit(&k)
	}
}

func count(s *store.Store, kind string) (n int) {
	for place := range storetest.Contents(s) {
		if strings.HasPrefix(place.Name, kind) {
			n++
		}
	}
	return n
}

func start(t *testing.T, policyName string) (*store.Store, *Evictor) {
	t.Helper()
	s, policy := storetest.New(t, str.Type{}), PolicyNamed(policyName)
	s.TrackUsage(policy.Usage, 10, 1)
	e := New(s)
	e.Configure(policy, 5)
	return s, e
}

func TestEachPolicyPrefersItsKeys(t *testing.T) {
	for policy, favourite := range map[string]string{
		"allkeys-lru": "read", "volatile-lru": "read", "allkeys-lfu": "read", "volatile-lfu": "read",
		"allkeys-lrm": "written", "volatile-lrm": "written", "volatile-ttl": "lasting",
	} {
		t.Run(policy, func(t *testing.T) {
			s, e := start(t, policy)
			for kind, ttl := range map[string]int64{"read": 1e6, "written": 1e6, "lasting": 1e7} {
				eachKey(s, kind, func(k *store.Key) { str.Set(k, nil, s.Now()+ttl) })
			}
			s.SetNow(s.Now() + 5000)
			eachKey(s, "written", func(k *store.Key) { str.Set(k, nil, k.Deadline()) })
			s.SetNow(s.Now() + 5000)
			for range 50 {
				eachKey(s, "read", func(*store.Key) {})
			}
			for range keysPerKind {
				require.True(t, e.EvictOne())
			}
			require.Greater(t, count(s, favourite), keysPerKind*97/100)
			require.EqualValues(t, keysPerKind, s.Stats.EvictedKeys)
		})
	}
}

func TestVolatilePoliciesFindEveryDeadlineAndNothingElse(t *testing.T) {
	for _, policy := range []string{"volatile-lru", "volatile-random", "volatile-ttl"} {
		s, e := start(t, policy)
		eachKey(s, "kept", func(k *store.Key) { str.Set(k, nil, store.NoDeadline) })
		n := 0
		eachKey(s, "other", func(k *store.Key) {
			if n++; n%100 < 2 {
				str.Set(k, nil, s.Now()+1000)
			}
		})
		require.True(t, e.EvictOne())
		// Those that wait in the pool must be spared once they have no deadline.
		eachKey(s, "other", func(k *store.Key) {
			if k.Exists() && k.DB().ID() == 0 {
				k.SetDeadline(store.NoDeadline)
			}
		})
		spared := s.DBs()[0].Len()
		for more := true; more; {
			more = e.EvictOne()
		}
		require.Equal(t, spared, s.DBs()[0].Len())
		require.Equal(t, keysPerKind/2, s.DBs()[1].Len())
	}
}

func TestAllKeysCanGoUnlessEvictionIsOff(t *testing.T) {
	s, e := start(t, "noeviction")
	eachKey(s, "key", func(k *store.Key) { str.Set(k, nil, store.NoDeadline) })
	require.False(t, e.EvictOne())
	e.Configure(PolicyNamed("allkeys-random"), 5)
	for range keysPerKind {
		require.True(t, e.EvictOne())
	}
	require.False(t, e.EvictOne())
}

func TestFrequencyGrowsSlowlyAndDecays(t *testing.T) {
	s, _ := start(t, "allkeys-lfu")
	k := s.DBs()[0].Write([]byte("k"))
	str.Set(&k, nil, store.NoDeadline)
	require.Equal(t, 5, k.Frequency())
	for range 100_000 {
		k = s.DBs()[0].Read([]byte("k"))
	}
	grown := k.Frequency()
	require.InDelta(t, 146, grown, 40)
	s.SetNow(s.Now() + 10*60_000)
	require.Equal(t, grown-10, k.Frequency())
}

func TestHighestAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		var ranks []int64
		for place := range 1 + random.IntN(100) {
			ranks = append(ranks, random.Int64N(4)<<placeBits|int64(place))
		}
		wanted, sorted := 1+random.IntN(len(ranks)), slices.Sorted(slices.Values(ranks))
		require.Equal(t, sorted[len(sorted)-wanted:], highest(ranks, wanted))
	}
}
