package blackbox

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// column lists one field of each map in a list.
func column(list harness.Reply, field string) (texts []string) {
	for _, row := range list.Items {
		texts = append(texts, row.Field(field).Text)
	}
	return texts
}

func rowsBy(list harness.Reply, field string) map[string]harness.Reply {
	rows := map[string]harness.Reply{}
	for _, row := range list.Items {
		rows[row.Field(field).Text] = row
	}
	return rows
}

func TestInsightOfAnEmptyServer(t *testing.T) {
	_, conn := startWith(t, "")
	conn.Call("HELLO", "3")
	for subcommand, list := range map[string]string{"HOTKEYS": "keys", "BIGKEYS": "keys", "PREFIXES": "prefixes", "EXPIRIES": "stampedes"} {
		reply := conn.Call("INSIGHT", subcommand)
		assert.Equal(t, harness.Map, reply.Kind)
		assert.Equal(t, harness.Bool, reply.Field("estimated").Kind)
		assert.Equal(t, "[]", reply.Field(list).String())
	}
}

func TestInsightIsExactForLittleData(t *testing.T) {
	_, conn := startWith(t, "--insight-sampling yes")
	callAll(conn, "SET user:1 a", "SET user:2:cart bb EX 90", "RPUSH queue a b c", "XADD log:app:main * a b",
		"MGET user:1 user:1 user:9", "EVAL \"redis.call('GET', 'user:1')\" 0", "SELECT 3", "SET user:1 "+filler(50_000))

	reply := conn.Call("INSIGHT", "PREFIXES")
	rows := rowsBy(reply.Field("prefixes"), "prefix")
	assert.Equal(t, "100", reply.Field("sampled-percent").Text)
	assert.ElementsMatch(t, []string{"user:", "log:app:", ""}, column(reply.Field("prefixes"), "prefix"))
	big := conn.Call("MEMORY", "USAGE", "user:1").Int
	conn.Call("SELECT", "0")
	bytes := big + conn.Call("MEMORY", "USAGE", "user:1").Int + conn.Call("MEMORY", "USAGE", "user:2:cart").Int
	for field, want := range map[string]int64{"keys": 3, "bytes": bytes, "expiring": 1, "lookups": 7, "hits": 3, "misses": 1} {
		assert.Equal(t, want, rows["user:"].Field(field).Int, field)
	}

	assert.Equal(t, `[["key", "user:1", "name-bytes", 6, "db", 0, "lookups", 4]]`, conn.Call("INSIGHT", "HOTKEYS", "COUNT", "1").Field("keys").String())
	keys := conn.Call("INSIGHT", "BIGKEYS").Field("keys")
	assert.Equal(t, `["key", "user:1", "name-bytes", 6, "db", 3, "type", "string", "bytes", `+strconv.FormatInt(big, 10)+`, "length", 50000]`, keys.Items[0].String())
	assert.EqualValues(t, 3, rowsBy(keys, "key")["queue"].Field("length").Int)
	assert.EqualValues(t, 1, rowsBy(keys, "key")["log:app:main"].Field("length").Int)
	forecast := conn.Call("INSIGHT", "EXPIRIES").Field("prefixes")
	assert.Equal(t, []string{"user:"}, column(forecast, "prefix"))
	assert.EqualValues(t, 1, forecast.Items[0].Field("steps").Items[1].Int)
	assert.Equal(t, 3, infoInt(t, conn, "keyspace_hits"), "looking is no lookup")

	callAll(conn, "SET "+filler(5000)+" v", "CONFIG SET insight-prefix-depth 1")
	assert.Contains(t, column(conn.Call("INSIGHT", "PREFIXES").Field("prefixes"), "prefix"), "log:")
	assert.EqualValues(t, 5000, rowsBy(conn.Call("INSIGHT", "BIGKEYS").Field("keys"), "key")[filler(256)].Field("name-bytes").Int)
	conn.Call("FLUSHALL")
	assert.Empty(t, conn.Call("INSIGHT", "BIGKEYS").Field("keys").Items)
}

func TestInsightEstimatesMuchData(t *testing.T) {
	_, conn := startWith(t, "")
	callAll(conn, "DEBUG POPULATE 200000 page 20", "DEBUG POPULATE 50000 image 400", "SETRANGE blob:1 30000000 x")
	deadline := time.Now().Add(30 * time.Minute).Truncate(time.Second)
	setMany(t, conn, "price:", 20_000, 10, "PXAT", strconv.FormatInt(deadline.UnixMilli(), 10))
	imageBytes, blobBytes := conn.Call("MEMORY", "USAGE", "image:25000").Int, conn.Call("MEMORY", "USAGE", "blob:1").Int
	callAll(conn, "SELECT 5", "DEBUG POPULATE 30000 other")

	eventually(t, "all keys were searched", func() bool { return conn.Call("INSIGHT", "BIGKEYS").Field("searched-percent").Text == "100" })
	assert.Equal(t, []string{"blob:1"}, column(conn.Call("INSIGHT", "BIGKEYS", "COUNT", "1").Field("keys"), "key"))

	// The tolerances are over five standard errors.
	reply := conn.Call("INSIGHT", "PREFIXES")
	rows := rowsBy(reply.Field("prefixes"), "prefix")
	assert.NotEqual(t, "100", reply.Field("sampled-percent").Text)
	assert.InEpsilon(t, 200_000, rows["page:"].Field("keys").Int, 0.03)
	assert.InEpsilon(t, 50_000*imageBytes, rows["image:"].Field("bytes").Int, 0.08)
	assert.InEpsilon(t, 20_000, rows["price:"].Field("expiring").Int, 0.12)
	assert.InEpsilon(t, 30_000, rows["other:"].Field("keys").Int, 0.001)
	assert.Equal(t, blobBytes, rows["blob:"].Field("bytes").Int, "a big key counts once, drawn or not")

	stampedes := conn.Call("INSIGHT", "EXPIRIES", "SECONDS", "600").Field("stampedes")
	require.Equal(t, []string{"price:"}, column(stampedes, "prefix"))
	assert.Equal(t, deadline.UnixMilli(), stampedes.Items[0].Field("from-unix-ms").Int)
	assert.InEpsilon(t, 20_000, stampedes.Items[0].Field("keys").Int, 0.12)

	callAll(conn, "SELECT 0", "DEL blob:1", "CONFIG SET insight-stampede-keys 50000")
	assert.NotContains(t, column(conn.Call("INSIGHT", "BIGKEYS").Field("keys"), "key"), "blob:1")
	assert.Empty(t, conn.Call("INSIGHT", "EXPIRIES").Field("stampedes").Items)
}

func TestInsightEstimatesMuchTraffic(t *testing.T) {
	_, conn := startWith(t, "")
	callAll(conn, "DEBUG POPULATE 30000 item", "SET flag:sale on", "INSIGHT HOTKEYS")
	// In a fixed order, which a fixed gap would misjudge. A quarter of the items are missing.
	conn.Call("EVAL", "for i = 0, 79999 do redis.call('MGET', 'flag:sale', 'item:' .. i % 40000, 'item:' .. i * 7 % 40000) end", "0")
	rows := rowsBy(conn.Call("INSIGHT", "PREFIXES").Field("prefixes"), "prefix")
	assert.InEpsilon(t, 120_000, rows["item:"].Field("hits").Int, 0.2)
	assert.InEpsilon(t, 40_000, rows["item:"].Field("misses").Int, 0.4)
	assert.Zero(t, rows["flag:"].Field("misses").Int)
	hottest := conn.Call("INSIGHT", "HOTKEYS").Field("keys").Items[0]
	assert.Equal(t, "flag:sale", hottest.Field("key").Text)
	assert.InEpsilon(t, 80_000, hottest.Field("lookups").Int, 0.25)
}

func TestInsightHistoryAddsUpToInfo(t *testing.T) {
	_, conn := startWith(t, "--insight-sampling no")
	callAll(conn, "GET before", "INSIGHT HISTORY", "CONFIG RESETSTAT", "SET k v", "MGET k k missing", "SET gone v PX 1", "DEBUG SLEEP 0.02")
	total := func(field string) (sum int64) {
		for _, point := range conn.Call("INSIGHT", "HISTORY").Items {
			sum += point.Field(field).Int
		}
		return sum
	}
	eventually(t, "the history has it all", func() bool {
		time.Sleep(100 * time.Millisecond) // With more calls the slow one would be above the 99th percentile.
		return total("expired") == 1 && total("p99-ns") >= 20e6
	})
	assert.EqualValues(t, 2, total("hits"))
	assert.EqualValues(t, 1, total("misses"))
	assert.Positive(t, total("used-memory"))
	assert.ErrorContains(t, conn.Do("INSIGHT", "HOTKEYS").Err(), "insight-sampling is no")
}

func TestInsightShowsOnlyWhatKeyPatternsAllow(t *testing.T) {
	server, admin := startWith(t, "--insight-sampling yes --insight-stampede-keys 2")
	for _, name := range []string{"app:a:1", "app:a:2", "shop:x:1", "shop:x:2", "inbox:1", "inbox:2", "secret:1", "secret:2", "plain", "app:" + filler(300)} {
		admin.Call("SET", name, "v", "EX", "300")
	}
	callAll(admin, "ACL SETUSER ann on >pw +insight %R~app:* ~shop:x:1 %W~inbox:* (+get ~secret:*)", "ACL SETUSER bob on >pw ~* +@all -@dangerous")
	ann := logIn(t, server, "ann", "pw")
	visible := []string{"app:a:1", "app:a:2", "shop:x:1", "app:" + filler(252)}
	assert.ElementsMatch(t, visible, column(ann.Call("INSIGHT", "HOTKEYS").Field("keys"), "key"))
	assert.ElementsMatch(t, visible, column(ann.Call("INSIGHT", "BIGKEYS").Field("keys"), "key"))
	assert.ElementsMatch(t, []string{"app:", "app:a:"}, column(ann.Call("INSIGHT", "PREFIXES").Field("prefixes"), "prefix"))
	expiries := ann.Call("INSIGHT", "EXPIRIES")
	assert.ElementsMatch(t, []string{"app:", "app:a:"}, column(expiries.Field("prefixes"), "prefix"))
	assert.Equal(t, []string{"app:a:"}, column(expiries.Field("stampedes"), "prefix"))
	for i := range 20 { // Many patterns are looked up in an index.
		admin.Call("ACL", "SETUSER", "ann", "~spare"+strconv.Itoa(i)+":*")
	}
	assert.ElementsMatch(t, []string{"app:", "app:a:"}, column(ann.Call("INSIGHT", "PREFIXES").Field("prefixes"), "prefix"))
	assert.ErrorContains(t, logIn(t, server, "bob", "pw").Do("INSIGHT", "HOTKEYS").Err(), "NOPERM")
}

func TestInsightArgumentsAndTransactions(t *testing.T) {
	_, conn := startWith(t, "")
	for line, refusal := range map[string]string{
		"HOTKEYS COUNT": "syntax", "HOTKEYS COUNT 0": "out of range", "BIGKEYS COUNT 129": "out of range", "PREFIXES SECONDS 1": "syntax",
		"EXPIRIES SECONDS 61": "600, 3600 or 86400", "HISTORY SECONDS 3601": "out of range", "HISTORY SECONDS x": "not an integer",
	} {
		assert.ErrorContains(t, conn.Do(slices.Concat([]string{"INSIGHT"}, harness.Split(line))...).Err(), refusal, line)
	}
	inTransaction := func() harness.Reply {
		callAll(conn, "MULTI", "INSIGHT BIGKEYS")
		return conn.Do("EXEC").Items[0]
	}
	conn.Call("SET", "k", "v")
	assert.ErrorContains(t, inTransaction().Err(), "TRYAGAIN")
	conn.Call("INSIGHT", "BIGKEYS")
	assert.Equal(t, []string{"k"}, column(inTransaction().Field("keys"), "key"))
}

func TestInsightWeighsCrowdedSlotsRightly(t *testing.T) {
	node, conn := startWith(t, harness.ClusterNode)
	require.NoError(t, harness.FormCluster(node))
	callAll(conn, "DEBUG POPULATE 60000 {one}", "DEBUG POPULATE 40000 spread")
	rows := rowsBy(conn.Call("INSIGHT", "PREFIXES").Field("prefixes"), "prefix")
	assert.InEpsilon(t, 60_000, rows["{one}:"].Field("keys").Int, 0.08)
	assert.InEpsilon(t, 40_000, rows["spread:"].Field("keys").Int, 0.12)
}
