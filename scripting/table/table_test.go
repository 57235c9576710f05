package table

import (
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
)

type unlimited struct{}

func (unlimited) Allocate(int) {}
func (unlimited) Work(int)     {}

// collidingNumber returns numbers whose two halves have the same sum.
func collidingNumber(i int) lua.LValue {
	return lua.LNumber(math.Float64frombits(uint64(0x3f000000+i)<<32 | uint64(0x7fffffff-i)))
}

func TestAgreesWithAMap(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		span, others := 4<<(seed%8), []lua.LValue{lua.LTrue, lua.LFalse, &Table{}, &Table{}, lua.LNumber(0.5)}
		table, model := New(unlimited{}, random.IntN(5), random.IntN(3)), map[lua.LValue]lua.LValue{}
		for step := range 3000 {
			i := random.IntN(span)
			key := []lua.LValue{
				Integer(i), Integer(table.Len() + 1), lua.LString(strconv.Itoa(i)), others[i%len(others)], collidingNumber(i),
			}[random.IntN(3+int(seed%3))]
			if random.IntN(3) == 0 {
				table.Set(unlimited{}, key, nil)
				delete(model, key)
			} else if model[key] = Integer(step); key.Type() == lua.LTString {
				table.SetField(unlimited{}, NewName(key.String()), model[key])
			} else {
				table.Set(unlimited{}, key, model[key])
			}
			if border := table.Len(); table.Get(key) != model[key] || model[Integer(border+1)] != nil || border > 0 && model[Integer(border)] == nil {
				require.Fail(t, "wrong value or border", "seed %d, step %d", seed, step)
			}
		}
		require.True(t, maps.Equal(model, maps.Collect(table.All)), "seed %d", seed)

		// Clearing each key as it is visited does not disturb a traversal.
		for key, _, _ := table.Entry(0); key != nil; {
			require.Equal(t, model[key], table.Get(key))
			table.Set(unlimited{}, key, nil)
			delete(model, key)
			position, ok := table.After(key)
			require.True(t, ok)
			key, _, _ = table.Entry(position)
		}
		require.Empty(t, model, "seed %d", seed)
	}
}

func TestCollidingKeysDoNotMakeLongChains(t *testing.T) {
	table := &Table{}
	for i := range 20_000 {
		table.Set(unlimited{}, collidingNumber(i), lua.LTrue)
	}
	for i := range table.nodes {
		require.False(t, table.chainTooLong(&table.nodes[i]))
	}
	count, _, _ := table.Census(unlimited{})
	assert.Equal(t, 20_000, count)
}

func TestOrdinaryKeysKeepRedisOrder(t *testing.T) {
	table := &Table{}
	for i := range 50_000 {
		table.Set(unlimited{}, lua.LString("user:"+strconv.Itoa(i)), lua.LTrue)
		table.Set(unlimited{}, Integer(1_700_000_000_000+i*1000), lua.LTrue)
	}
	assert.False(t, table.seeded)
}
