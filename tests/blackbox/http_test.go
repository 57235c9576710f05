package blackbox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kermes "github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

const overviewPath = "/insight.json?past=600&ahead=3600"

type adjustment = func(*http.Request, *http.Transport)

func withPassword(user, password string) adjustment {
	return func(r *http.Request, _ *http.Transport) { r.SetBasicAuth(user, password) }
}

func withHost(host string) adjustment {
	return func(r *http.Request, _ *http.Transport) { r.Host = host }
}

func withTLS(config *tls.Config) adjustment {
	return func(_ *http.Request, transport *http.Transport) { transport.TLSClientConfig = config }
}

func startHTTP(t *testing.T, flags string) (server *harness.Server, conn harness.Conn, url string) {
	server, conn = startWith(t, flags)
	return server, conn, "http://" + conn.OpenHTTP()
}

// awaitPage allows for a machine so loaded that a request times out.
func awaitPage(t *testing.T, url string, status int, text string, adjust ...adjustment) (page harness.Page) {
	t.Helper()
	eventually(t, url+" has "+text, func() bool {
		page = harness.Fetch(t, url, adjust...)
		return page.Status == status && strings.Contains(page.Body, text)
	})
	return page
}

func TestHTTPPortFollowsTheSettings(t *testing.T) {
	server, conn := startWith(t, "")
	assert.Equal(t, "0", conn.Call("CONFIG", "GET", "http-port").Items[1].Text)
	address := conn.OpenHTTP()
	awaitPage(t, "http://"+address+"/healthz", http.StatusOK, "OK")

	_, taken, _ := net.SplitHostPort(server.Addr())
	assert.ErrorContains(t, conn.Do("CONFIG", "SET", "http-port", taken).Err(), "Unable to listen")
	awaitPage(t, "http://"+address+"/healthz", http.StatusOK, "OK")

	kept, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer kept.Close()
	harness.Fetch(t, "http://"+address+"/") // By now the other has been accepted.
	conn.Call("CONFIG", "SET", "http-port", "0")
	require.NoError(t, kept.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = kept.Read(make([]byte, 1))
	assert.True(t, harness.IsClosed(err), err)

	address = conn.OpenHTTP()
	if conn.Do("CONFIG", "SET", "bind", "127.0.0.2").Err() != nil {
		t.Skip("this system has one loopback address")
	}
	awaitPage(t, "http://"+strings.Replace(address, "127.0.0.1", "127.0.0.2", 1)+"/healthz", http.StatusOK, "OK")
}

func TestHTTPIsReadOnlyAndSelfContained(t *testing.T) {
	_, _, url := startHTTP(t, "")
	for path, kind := range map[string]string{
		"/": "text/html", "/page.js": "text/javascript", "/charts.js": "text/javascript", "/page.css": "text/css",
		"/icon.svg": "image/svg+xml", "/metrics": "text/plain", overviewPath: "application/json",
	} {
		page := harness.Fetch(t, url+path)
		assert.Equal(t, http.StatusOK, page.Status, path)
		assert.Contains(t, page.Header.Get("Content-Type"), kind)
		assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
		assert.Equal(t, "nosniff", page.Header.Get("X-Content-Type-Options"))
		assert.Equal(t, http.StatusMethodNotAllowed, harness.Fetch(t, url+path, func(r *http.Request, _ *http.Transport) { r.Method = http.MethodPost }).Status)
	}
	for path, status := range map[string]int{
		"/debug/vars": http.StatusNotFound, "/page/": http.StatusNotFound, "/insight.json": http.StatusBadRequest,
		"/insight.json?past=99999999999999&ahead=600": http.StatusBadRequest, "/insight.json?past=60&ahead=7": http.StatusBadRequest,
	} {
		assert.Equal(t, status, harness.Fetch(t, url+path).Status, path)
	}
}

func TestHTTPChecksTheHostHeader(t *testing.T) {
	_, conn, url := startHTTP(t, "")
	check := func(status int, hosts ...string) {
		for _, host := range hosts {
			for _, path := range []string{"/", "/healthz", "/metrics", overviewPath} {
				awaitPage(t, url+path, status, "", withHost(host))
			}
		}
	}
	check(http.StatusOK, "localhost", "LocalHost.:80", "[::1]:9121", "127.0.0.1")
	check(http.StatusMisdirectedRequest, "cache.test", "localhost.other.test", "127.0.0.1.other.test:80")
	conn.Call("CONFIG", "SET", "http-hosts", "Cache.test *.svc.test:9121")
	check(http.StatusOK, "cache.test:9121", "a.b.svc.test")
	check(http.StatusMisdirectedRequest, "cache.test.other.test", "svc.test")
}

func TestHTTPFollowsProtectedMode(t *testing.T) {
	server, conn, url := startHTTP(t, "")
	own := dialAsStranger(t, server).LocalAddr().(*net.TCPAddr).IP
	asStranger := func(_ *http.Request, transport *http.Transport) {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: own}}).DialContext(ctx, network, address)
		}
	}
	for _, path := range []string{"/", "/healthz", "/metrics", overviewPath} {
		awaitPage(t, url+path, http.StatusForbidden, "protected mode", asStranger)
	}
	conn.Call("CONFIG", "SET", "requirepass", "door")
	awaitPage(t, url+"/metrics", http.StatusOK, "redis_up 1", asStranger, withPassword("", "door"))
}

func TestHTTPLogsInAsAUser(t *testing.T) {
	_, admin, url := startHTTP(t, "")
	callAll(admin, "CONFIG SET requirepass door", "ACL SETUSER ann on >pw +info", "ACL SETUSER bob on >pw +get")
	awaitPage(t, url+"/healthz", http.StatusOK, "OK")
	for _, path := range []string{"/", "/metrics", overviewPath} {
		assert.Contains(t, awaitPage(t, url+path, http.StatusUnauthorized, "NOAUTH").Header.Get("WWW-Authenticate"), "Basic")
		awaitPage(t, url+path, http.StatusOK, "", withPassword("default", "door"))
		awaitPage(t, url+path, http.StatusOK, "", withPassword("ann", "pw"))
	}
	assert.Empty(t, admin.Call("ACL", "LOG").Items)

	awaitPage(t, url+"/metrics", http.StatusUnauthorized, "WRONGPASS", withPassword("ann", "hunter2"))
	denial := latestDenial(admin)
	assert.Equal(t, []string{"auth", "ann"}, []string{denial["reason"], denial["username"]})
	assert.Contains(t, denial["client-info"], "name=http")
	assert.NotContains(t, admin.Call("ACL", "LOG").String(), "hunter2")

	awaitPage(t, url+"/metrics", http.StatusForbidden, "NOPERM", withPassword("bob", "pw"))
	assert.Equal(t, "info", latestDenial(admin)["object"])
	admin.Call("ACL", "SETUSER", "ann", "off")
	awaitPage(t, url+"/metrics", http.StatusUnauthorized, "WRONGPASS", withPassword("ann", "pw"))
}

func TestHTTPShowsOnlyWhatAUserMaySeeAndNoValues(t *testing.T) {
	_, admin, url := startHTTP(t, "--slowlog-log-slower-than 0 --insight-stampede-keys 1")
	callAll(admin, "ACL SETUSER ann on >pw +info +insight +slowlog|get ~app:*", "ACL SETUSER bob on >pw +info ~*",
		"SET app:1 hidden-value EX 300", "SET theirs:1 hidden-value EX 300", "HSET app:2 hidden-field hidden-value", "ECHO hidden-value",
		"SPUBLISH hidden-channel hidden-value", "EVAL \"return 'hidden-value'\" 1 app:3 hidden-value", "MSET app:4 v"+strings.Repeat(" app:5 hidden-value", 40),
		"INSIGHT PREFIXES")
	for _, path := range []string{"/metrics", overviewPath} {
		all, ann, bob := harness.Fetch(t, url+path).Body, harness.Fetch(t, url+path, withPassword("ann", "pw")).Body, harness.Fetch(t, url+path, withPassword("bob", "pw")).Body
		assert.Contains(t, all, "theirs:1")
		assert.NotContains(t, all, "hidden-")
		assert.Contains(t, ann, "app:1")
		assert.NotContains(t, ann, "theirs")
		assert.Contains(t, bob, "used_memory")
		for _, text := range []string{"app:", "theirs", "redis_slowlog", "redis_config_", "redis_commands_latencies", `"commands"`} {
			assert.NotContains(t, bob, text)
		}
	}
	assert.Contains(t, harness.Fetch(t, url+overviewPath).Body, `"command":"eval","key":"app:3"`)
}

func TestHTTPFollowsTLS(t *testing.T) {
	t.Parallel()
	s := startSecured(t, harness.Poller, certtest.NewAuthority(), harness.Split("--requirepass door --tls-auth-clients-user CN --user ann on +info")...)
	address := s.admin.OpenHTTP()
	url := "https://" + address + "/metrics"
	awaitPage(t, url, http.StatusOK, "redis_up 1", withTLS(s.as("ann")))
	awaitPage(t, url, http.StatusUnauthorized, "NOAUTH", withTLS(s.as("nobody")))
	assert.Equal(t, "tls-cert", latestDenial(s.admin)["reason"])
	awaitPage(t, url, http.StatusOK, "redis_config_maxmemory", withTLS(s.as("ann")), withPassword("", "door"))

	foreign := certtest.NewAuthority().Issue("ann")
	for _, config := range []*tls.Config{s.authority.Client(nil), s.authority.Client(&foreign)} {
		_, err := harness.TryFetch(url, withTLS(config), withPassword("", "door"))
		assert.Error(t, err)
	}
	plain, _ := harness.TryFetch("http://"+address+"/metrics", withPassword("", "door")) // It may be reset before it has read the refusal.
	assert.NotEqual(t, http.StatusOK, plain.Status)

	s.admin.Call("CONFIG", "SET", "tls-auth-clients", "no")
	awaitPage(t, url, http.StatusOK, "redis_up 1", withTLS(s.authority.Client(nil)), withPassword("", "door"))
	s.admin.Call("CONFIG", "SET", "tls-port", "0")
	awaitPage(t, "http://"+address+"/healthz", http.StatusOK, "OK")
}

func TestHTTPDuringABusyScriptAndAStall(t *testing.T) {
	server, conn, url := startHTTP(t, "--busy-reply-threshold 10")
	runner := server.Connect(t)
	runner.Send("EVAL", "while true do end", "0")
	for _, path := range []string{"/healthz", "/metrics", overviewPath} {
		awaitPage(t, url+path, http.StatusServiceUnavailable, "BUSY")
	}
	awaitPage(t, url+"/", http.StatusOK, "Kermes")
	conn.Call("SCRIPT", "KILL")
	awaitPage(t, url+"/healthz", http.StatusOK, "OK")

	eventually(t, "a stall is reported", func() bool {
		conn.Send("DEBUG", "SLEEP", "2.5")
		defer conn.Read()
		time.Sleep(20 * time.Millisecond)
		return strings.HasPrefix(harness.Fetch(t, url+"/healthz").Body, "STALLED")
	})
	awaitPage(t, url+"/healthz", http.StatusOK, "OK")
}

func TestHTTPWhileLoading(t *testing.T) {
	earlier, conn := startWith(t, "--rdbcompression no")
	callAll(conn, "DEBUG POPULATE 20000 key 1000", "SAVE")
	var loading *kermes.Server
	var port string
	eventually(t, "a port is free", func() bool {
		port = freePort(t)
		loading, _ = kermes.Open(kermes.Options{Args: append(harness.Split("--port 0 --bind 127.0.0.1 --save '' --key-load-delay 5000 "+
			"--loading-process-events-interval-bytes 1024"), "--unixsocket", socketPath(t), "--dir", earlier.Dir, "--http-port", port)})
		return loading != nil
	})
	defer loading.Close()
	url := "http://127.0.0.1:" + port
	awaitPage(t, url+"/healthz", http.StatusServiceUnavailable, "LOADING")
	awaitPage(t, url+"/metrics", http.StatusOK, "redis_loading_dump_file 1")
	awaitPage(t, url+overviewPath, http.StatusOK, `"loading":"1"`)
}

func TestHTTPBoundsConnectionsAndHeaders(t *testing.T) {
	const connectionsMax = 64
	_, conn, url := startHTTP(t, "")
	var held []net.Conn
	for range connectionsMax {
		idle, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		require.NoError(t, err)
		defer idle.Close()
		held = append(held, idle)
	}
	withBigHeader := func(r *http.Request, _ *http.Transport) { r.Header.Set("Cookie", filler(40<<10)) }
	assert.Equal(t, http.StatusNotFound, harness.Fetch(t, url+"/none").Status, "idle connections lock nobody out")
	// Sooner than the timeout for a request, which would close it too.
	require.NoError(t, held[0].SetDeadline(time.Now().Add(9*time.Second)))
	_, err := held[0].Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	conn.Call("PING")

	eventually(t, "the refusal is read before the reset", func() bool {
		page, _ := harness.TryFetch(url+"/healthz", withBigHeader)
		return page.Status == http.StatusRequestHeaderFieldsTooLarge
	})
}

func TestAnyKeyNameIsTextInMetrics(t *testing.T) {
	_, conn, url := startHTTP(t, "")
	names := map[string]string{
		"a\"} 1\nforged 1\n#:k": `a"} 1\x0aforged 1\x0a#:k`, "\xff\x00:k": `\xff\x00:k`, `\xff\x00:k`: `\\xff\\x00:k`,
		"<script>:k": "<script>:k", "\u202egnp.é": `\xe2\x80\xaegnp.é`, "": "",
	}
	for name := range names {
		conn.Call("SET", name, "v", "EX", "300")
	}
	for _, end := range []string{"a", "b"} {
		conn.Call("SET", filler(1<<20)+end, "v")
	}
	for _, code := range []string{"\xfe", "\xff"} {
		conn.Do("EVAL", "return redis.error_reply(ARGV[1])", "0", code+" in the code")
	}
	conn.Call("INSIGHT", "BIGKEYS")

	body, parser := awaitPage(t, url+"/metrics", http.StatusOK, "redis_up 1").Body, expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	require.NoError(t, err)
	assert.Less(t, len(body), 200<<10)
	assert.NotContains(t, families, "forged")
	assert.Len(t, families["redis_errors_total"].Metric, 2)
	var labels []string
	for _, metric := range families["kermes_estimated_big_key_bytes"].Metric {
		labels = append(labels, metric.Label[1].GetValue())
	}
	assert.Len(t, labels, len(names)+2)
	for _, text := range names {
		assert.Contains(t, labels, text)
	}
	assert.True(t, json.Valid([]byte(harness.Fetch(t, url+overviewPath).Body)))
}

func TestFieldsOfInfoBecomeMetrics(t *testing.T) {
	_, conn, url := startHTTP(t, "")
	callAll(conn, "LEASE.GET k 60000", "DEBUG SLEEP 0.02")
	body := harness.Fetch(t, url+"/metrics").Body
	for _, line := range []string{
		"kermes_leases_granted_total 1", "# TYPE kermes_leases_granted_total counter", "kermes_leases_active 1", "kermes_delmatch_in_progress 0",
		`kermes_command_duration_seconds_bucket{le="17.179869184"} 3`,
	} {
		assert.Contains(t, body, "\n"+line+"\n")
	}
}

func TestHTTPOnAReplicaThatServesNothingStale(t *testing.T) {
	_, conn, url := startHTTP(t, "--replica-serve-stale-data no")
	primary := harness.StartKermes(t, harness.Poller, "--requirepass", "door", "--repl-diskless-sync-delay", "0")
	_, port, _ := net.SplitHostPort(primary.Addr())
	conn.Call("REPLICAOF", "127.0.0.1", port)
	awaitPage(t, url+"/healthz", http.StatusServiceUnavailable, "MASTERDOWN")
	link := `redis_master_link_up{master_host="127.0.0.1",master_port="` + port + `"} `
	awaitPage(t, url+"/metrics", http.StatusOK, link+"0")
	conn.Call("CONFIG", "SET", "masterauth", "door")
	awaitPage(t, url+"/healthz", http.StatusOK, "OK")
	awaitPage(t, url+"/metrics", http.StatusOK, link+"1")
}

func TestHTTPOnASentinel(t *testing.T) {
	primary, _ := startWith(t, "")
	_, port, _ := net.SplitHostPort(primary.Addr())
	var url string
	eventually(t, "a port is free", func() bool {
		httpPort := freePort(t)
		s, err := harness.Embed(nil, harness.SentinelArgs(t, "http-port "+httpPort, "sentinel monitor shop 127.0.0.1 "+port+" 1")...)
		if url = "http://127.0.0.1:" + httpPort; err == nil {
			t.Cleanup(func() { assert.NoError(t, s.Close()) })
		}
		return err == nil
	})
	awaitPage(t, url+"/healthz", http.StatusOK, "OK")
	awaitPage(t, url+overviewPath, http.StatusOK, "name=shop")
	page := awaitPage(t, url+"/metrics", http.StatusOK, `redis_sentinel_master_status{master_address="`+primary.Addr()+`",master_name="shop",master_status="ok"} 1`)
	assert.Contains(t, page.Body, "\nredis_sentinel_masters 1\n")
	assert.NotContains(t, page.Body, "redis_db_keys")
}
