package streams

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/stream"
)

// handlers runs commands on a store, without a server.
type handlers struct {
	t     testing.TB
	store *store.Store
	specs map[string]*command.Spec
	reply resp.Writer
}

func newHandlers(t testing.TB) *handlers {
	t.Helper()
	h := &handlers{t: t, store: storetest.New(t, stream.Type{}), specs: map[string]*command.Spec{}}
	for _, spec := range Family().Specs {
		h.specs[spec.Name] = spec
		for _, sub := range spec.Subcommands {
			h.specs[spec.Name+" "+sub.Name] = sub
		}
	}
	return h
}

// prepare returns a function that runs some commands, separated by "; ".
func (h *handlers) prepare(script string) func() {
	var calls []*command.Call
	for line := range strings.SplitSeq(script, "; ") {
		words := strings.Fields(line)
		spec := h.specs[words[0]]
		if spec.Run == nil {
			spec = h.specs[words[0]+" "+words[1]]
		}
		calls = append(calls, &command.Call{Args: bytes.Fields([]byte(line)), DB: h.store.DBs()[0], Reply: &h.reply, Spec: spec})
	}
	return func() {
		for _, call := range calls {
			h.reply.Reset()
			if err := call.Spec.Run(call); err != nil {
				h.t.Fatal(script, ": ", err)
			}
			h.store.Effects.CommitEach()
		}
	}
}

// words drops the lengths from RESP.
func words(encoded []byte) string {
	return strings.Join(strings.Fields(regexp.MustCompile(`[*$]\d+\r`).ReplaceAllString(string(encoded), "")), " ")
}

func TestHotCommandsAllocateNothing(t *testing.T) {
	h := newHandlers(t)
	h.store.Effects.Attach(effect.AOF)
	h.prepare("xadd s 1 a b; xadd s 2 a b; xgroup create s g 0; xgroup create capped g 0 mkstream")()
	for _, script := range []string{
		"xadd s * a b", "xadd capped maxlen ~ 10 * a b", "xadd s idmp p i * a b", "xadd s idmpauto p * a b",
		"xrange s - + count 10", "xrevrange s + - count 10", "xread count 10 streams s capped 0 0",
		"xgroup setid s g 0; xreadgroup group g c count 2 streams s >; xreadgroup group g c streams s 0; xack s g 1 2",
		"xclaim s g c 0 1 force; xautoclaim s g d 0 -; xnack s g fail ids 1 1; xreadgroup group g c count 1 claim 0 streams s >",
		"xpending s g - + 10", "xackdel s g acked ids 1 9", "xdel s 9", "xlen s",
	} {
		require.Zero(t, testing.AllocsPerRun(20, h.prepare(script)), script)
	}
}

func TestEffects(t *testing.T) {
	h := newHandlers(t)
	log := h.store.Effects.Attach(effect.AOF)
	const now, claimed = "1800000000000", " TIME 1800000000000 RETRYCOUNT 1 FORCE JUSTID "
	h.prepare("xadd s 1 a b; xadd s 2 a b; xadd s 3 a b; xgroup create s g 0")()
	for _, step := range [][2]string{
		{"xadd s maxlen ~ 1 4-* a b", "XADD s 4-0 a b"},
		{"xreadgroup group g c count 3 streams s >",
			"XCLAIM s g c 0 1-0" + claimed + "XCLAIM s g c 0 2-0" + claimed + "XCLAIM s g c 0 3-0" + claimed +
				"XGROUP SETID s g 3-0 ENTRIESREAD 3"},
		{"xreadgroup group g idle streams s 0; xclaim s g other 0 9", "XGROUP CREATECONSUMER s g idle XGROUP CREATECONSUMER s g other"},
		{"xack s g 2; xtrim s maxlen ~ 0 acked", "XTRIM s MINID 2-1 ACKED XDEL s 2-0"},
		{"xadd s idmp p i minid 2 * a b", "XADD s " + now + "-0 a b XIDMPRECORD s p i " + now + "-0 XTRIM s MAXLEN 3"},
		{"xadd s idmp p i * a b", ""},
		{"xautoclaim s g c 0 - justid", "XCLAIM s g c 0 3-0" + claimed + "XACK s g 1-0"},
		{"xdelex s delref ids 2 3 9", "XACK s g 3-0 XDEL s 3-0"},
		{"xadd s " + now + "-1 a b; xgroup setid s g $ entriesread 99; xclaim s g c 0 4 force justid",
			"XADD s " + now + "-1 a b XGROUP setid s g $ ENTRIESREAD 6 XCLAIM s g c 0 4-0" + strings.TrimRight(claimed, " ")},
		{"xtrim s maxlen 2 acked", "XDEL s " + now + "-0 XSETID s " + now + "-1 MAXDELETEDID 3-0"},
		{"xadd s delref maxlen 2 * a b", "XACK s g 4-0 XADD s MAXLEN 2 " + now + "-2 a b"},
		{"xtrim s maxlen 1 acked", "XTRIM s MAXLEN 1"},
	} {
		log.Bytes = nil
		h.prepare(step[0])()
		require.Equal(t, step[1], words(log.Bytes))
	}
}

func TestGreatestCountsStay(t *testing.T) {
	h := newHandlers(t)
	log := h.store.Effects.Attach(effect.AOF)
	const greatest = "9223372036854775807"
	h.prepare("xadd s 1 a b; xsetid s 1 entriesadded " + greatest + "; xgroup create s g 1 entriesread " + greatest + "; xadd s 2 a b")()
	log.Bytes = nil
	h.prepare("xreadgroup group g c noack streams s >")()
	require.Equal(t, "XGROUP SETID s g 2-0 ENTRIESREAD "+greatest+" XGROUP CREATECONSUMER s g c", words(log.Bytes))
}

func TestFormsThatOnlyRedisLogsHave(t *testing.T) {
	h := newHandlers(t)
	h.store.KeepExpired = true
	h.prepare("xadd s 1 a b; xadd s idmp p i maxlen = 1 limit 5 2-0 a b; xadd s idmp p i * a b; xrange s - +")()
	require.Equal(t, "2-0 a b", words(h.reply.Bytes()))
}

func TestLogMayRecordATokenAgainAfterItExpired(t *testing.T) {
	for _, again := range []string{"xadd s 4 a b; xidmprecord s p second 4", "xadd s idmp p second 4-0 a b"} {
		h := newHandlers(t)
		h.store.KeepExpired = true
		h.prepare("xadd s idmp p first 1 a b; xadd s idmp p second 2 a b; xadd s idmp p third 3 a b; " + again)()
		for token, want := range map[string]string{"first": "1800000000000-0", "second": "4-0", "third": "3-0"} {
			h.prepare("xadd s idmp p " + token + " * a b")()
			require.Equal(t, want, words(h.reply.Bytes()), again)
		}
	}
}

func TestTokensAreThoseInRedisDumps(t *testing.T) {
	for content, want := range map[string]string{
		"a b":                               "d6d908589f096a8947096f2ddd9dc09c",
		"a b cc ddd":                        "ab1ad61cb15d0e87bd0d78f30fa96d21",
		"a b a b":                           "242e89abe84b3bb5c44ecc0d6bacf753",
		"sensor 12 reading 21.5":            "13743a0eca91dccdcf6b92d05d0087a7",
		"k vv":                              "b885fbd8b7d3f7cf93ae4b09454c69da",
		"x yyy":                             "4ca54a18260d72fce140ea742adf3dce",
		"long " + strings.Repeat("v", 3000): "b122e1fead83c13ead82222d72f8afc7",
	} {
		token := tokenOf(bytes.Fields([]byte(content)))
		require.Equal(t, want, hex.EncodeToString(token[:]), content)
	}
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"1-2", "18446744073709551615", " +1--1", "1-\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, arg []byte) {
		id, err := parseID(arg)
		if len(arg) < idBytesMax {
			// A final zero byte changes nothing but keeps the ID off the quick path.
			slowID, slowErr := parseID(append(bytes.Clone(arg), 0))
			require.Equal(t, slowID, id)
			require.Equal(t, slowErr, err)
		}
	})
}

func TestReadsFromRedis70AreCounted(t *testing.T) {
	h := newHandlers(t)
	h.store.KeepExpired = true
	h.prepare("xadd s 1 a b; xadd s 2 a b; xadd s 3 a b; xgroup create s g 0 entriesread 0; " +
		"xclaim s g c 0 1-0 time 5 retrycount 1 force justid lastid 1-0; xinfo groups s")()
	require.Contains(t, words(h.reply.Bytes()), "entries-read :1 lag :2")
}
