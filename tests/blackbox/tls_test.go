package blackbox

import (
	"crypto/tls"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kermes "github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

// secured is a server with a plain port and a TLS one.
type secured struct {
	*harness.Server
	admin     harness.Conn
	authority certtest.Identity
	files     string // a folder with ca.crt, server.crt and server.key
	port      string
}

func tlsFiles(t *testing.T, authority certtest.Identity) (dir string, flags []string) {
	dir = t.TempDir()
	require.NoError(t, authority.Save(dir+"/ca"))
	require.NoError(t, authority.Issue("first").Save(dir+"/server"))
	return dir, []string{"--tls-cert-file", dir + "/server.crt", "--tls-key-file", dir + "/server.key", "--tls-ca-cert-file", dir + "/ca.crt"}
}

func startSecured(t *testing.T, transport harness.Transport, authority certtest.Identity, flags ...string) *secured {
	files, fileFlags := tlsFiles(t, authority)
	s := &secured{Server: harness.StartKermes(t, transport, slices.Concat(fileFlags, flags)...), authority: authority, files: files}
	s.admin = s.Connect(t)
	s.admin.Do("AUTH", "door")
	s.moveTLSPort(t)
	return s
}

func (s *secured) moveTLSPort(t *testing.T) {
	// Another process may take a port between its choice and its use.
	eventually(t, "a port is free", func() bool {
		s.port = freePort(t)
		return s.admin.Do("CONFIG", "SET", "tls-port", s.port).Err() == nil
	})
}

func onEachSecured(t *testing.T, flags string, test func(t *testing.T, s *secured)) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		test(t, startSecured(t, transport, certtest.NewAuthority(), harness.Split(flags)...))
	})
}

// as is the configuration of a client with a good certificate.
func (s *secured) as(commonName string) *tls.Config {
	identity := s.authority.Issue(commonName)
	return s.authority.Client(&identity)
}

func (s *secured) connect(t *testing.T, config *tls.Config) harness.Conn {
	return harness.ConnectTLS(t, "127.0.0.1:"+s.port, config)
}

// try reports whether a client is served, and how.
func (s *secured) try(config *tls.Config) (state tls.ConnectionState, served bool) {
	client, err := harness.DialTLS("127.0.0.1:"+s.port, config)
	if err != nil {
		return state, false
	}
	defer client.Close()
	_, err = client.Call("PING")
	return client.Conn.(*tls.Conn).ConnectionState(), err == nil
}

func (s *secured) serves(config *tls.Config) bool {
	_, served := s.try(config)
	return served
}

func (s *secured) shownName(t *testing.T) string {
	state, served := s.try(s.as("client"))
	require.True(t, served)
	return state.PeerCertificates[0].Subject.CommonName
}

func TestTLSCarriesPipelinesLargeValuesAndPushes(t *testing.T) {
	onEachSecured(t, "", func(t *testing.T, s *secured) {
		conn, value := s.connect(t, s.as("client")), filler(3<<20)
		conn.Call("SET", "big", value)
		const count = 5000
		conn.Write(strings.Repeat(command("INCR", "n"), count) + command("GET", "big"))
		for i := range count {
			require.EqualValues(t, i+1, conn.Read().Int)
		}
		require.Len(t, conn.Read().Text, len(value))

		conn.Send("BLPOP", "q", "0")
		awaitInfo(t, s.admin, "blocked_clients", 1)
		s.admin.Call("RPUSH", "q", "a")
		assert.Equal(t, []string{"q", "a"}, conn.Read().Strings())

		conn.Write(command("ECHO", "last"))
		require.NoError(t, conn.Client.Conn.(*tls.Conn).CloseWrite())
		assert.Equal(t, "last", conn.Read().Text)
		requireClosed(t, conn)
		assert.Equal(t, "name=tls,bind=127.0.0.1,port="+s.port, s.admin.Call("INFO").InfoField("listener2"))
	})
}

func TestTLSClientCertificates(t *testing.T) {
	onEachSecured(t, "--loglevel verbose", func(t *testing.T, s *secured) {
		stranger := certtest.NewAuthority().Issue("client")
		good, none, foreign := s.as("client"), s.authority.Client(nil), s.authority.Client(&stranger)
		for mode, want := range map[string][]bool{"yes": {true, false, false}, "optional": {true, true, false}, "no": {true, true, true}} {
			s.admin.Call("CONFIG", "SET", "tls-auth-clients", mode)
			assert.Equal(t, want, []bool{s.serves(good), s.serves(none), s.serves(foreign)}, mode)
		}
		plain, err := harness.Dial("tcp", "127.0.0.1:"+s.port)
		require.NoError(t, err)
		defer plain.Close()
		_, err = plain.Do("PING")
		assert.Error(t, err)
		awaitInfo(t, s.admin, "connected_clients", 1)
		eventually(t, "the cause is logged", func() bool { return strings.Contains(s.Log(), "does not look like a TLS handshake") })
	})
}

func TestTLSCertificateNamesTheUser(t *testing.T) {
	onEachSecured(t, "--requirepass door --tls-auth-clients-user CN", func(t *testing.T, s *secured) {
		s.admin.Call("ACL", "SETUSER", "ann", "on", "+acl|whoami")
		s.admin.Call("ACL", "SETUSER", "bob", "off", "+@all")
		config := s.as("ann")
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		for range 2 { // The second resumes the session.
			ann := s.connect(t, config)
			assert.Equal(t, "ann", ann.Call("ACL", "WHOAMI").Text)
			assert.Contains(t, ann.Do("PING").Text, "NOPERM")
		}
		for _, name := range []string{"bob", "Ann"} {
			assert.Contains(t, s.connect(t, s.as(name)).Do("PING").Text, "NOAUTH")
			entry := latestDenial(s.admin)
			assert.Equal(t, []string{"tls-cert", name}, []string{entry["reason"], entry["username"]})
		}
		assert.Equal(t, 2, infoInt(t, s.admin, "acl_access_denied_tls_cert"))

		for _, setting := range [][]string{{"tls-auth-clients-user", "off"}, {"tls-auth-clients-user", "CN", "tls-auth-clients", "no"}} {
			s.admin.Call(append([]string{"CONFIG", "SET"}, setting...)...)
			assert.Contains(t, s.connect(t, config).Do("ACL", "WHOAMI").Text, "NOAUTH")
		}
	})
}

func TestTLSFilesAreFollowed(t *testing.T) {
	t.Parallel()
	s := startSecured(t, harness.Poller, certtest.NewAuthority())
	old, second := s.connect(t, s.as("client")), s.authority.Issue("second")
	require.NoError(t, os.WriteFile(s.files+"/server.crt", second.CertPEM(), 0o600))
	eventually(t, "the half-done change is noticed", func() bool {
		require.Equal(t, "first", s.shownName(t))
		return strings.Contains(s.Log(), "previous ones stay in effect")
	})
	require.NoError(t, os.WriteFile(s.files+"/server.key", second.KeyPEM(), 0o600))
	eventually(t, "the new certificate is shown", func() bool { return s.shownName(t) == "second" })
	old.Call("PING")
}

func TestTLSSettingsChangeTogetherOrNotAtAll(t *testing.T) {
	onEachSecured(t, "", func(t *testing.T, s *secured) {
		old, next := s.connect(t, s.as("client")), s.files+"/next"
		require.NoError(t, s.authority.Issue("next").Save(next))
		pair := []string{"tls-cert-file", next + ".crt", "tls-key-file", next + ".key"}
		taken := strconv.Itoa(harness.StartKermes(t, harness.Poller).Port)
		for _, c := range []struct {
			settings []string
			want     string
		}{
			{pair[:2], "Unable to update TLS configuration"},
			{[]string{"tls-ca-cert-file", ""}, "Unable to update TLS configuration"},
			{[]string{"tls-protocols", "SSLv3"}, "Unable to update TLS configuration"},
			{append([]string{"tls-port", taken}, pair...), "Unable to listen on this port"},
			{slices.Concat(pair, []string{"maxclients", "4000000000"}), "not able to handle"},
		} {
			assert.Contains(t, s.admin.Do(append([]string{"CONFIG", "SET"}, c.settings...)...).Text, c.want)
			assert.Equal(t, "first", s.shownName(t), c.settings)
		}
		s.admin.Call(append([]string{"CONFIG", "SET"}, pair...)...)
		s.moveTLSPort(t)
		assert.Equal(t, "next", s.shownName(t))

		s.port = strconv.Itoa(s.Port)
		s.admin.Call("CONFIG", "SET", "tls-port", s.port, "port", "0")
		assert.Equal(t, "next", s.shownName(t))
		assert.Equal(t, s.Port, infoInt(t, old, "tcp_port"))
	})
}

func TestTLSVersionsCiphersAndSessions(t *testing.T) {
	t.Parallel()
	s := startSecured(t, harness.Poller, certtest.NewAuthority(), "--tls-ciphersuites", "TLS_AES_256_GCM_SHA384")
	assert.Contains(t, s.Log(), "'tls-ciphersuites' has no effect")
	only := func(version uint16) *tls.Config {
		config := s.as("client")
		config.MinVersion, config.MaxVersion = version, version
		return config
	}
	for protocols, want := range map[string][]bool{"": {false, true, true}, "tlsv1.3": {false, false, true}, "TLSv1.1 TLSv1.3": {true, false, true}} {
		s.admin.Call("CONFIG", "SET", "tls-protocols", protocols)
		assert.Equal(t, want, []bool{s.serves(only(tls.VersionTLS11)), s.serves(only(tls.VersionTLS12)), s.serves(only(tls.VersionTLS13))}, protocols)
	}
	s.admin.Call("CONFIG", "SET", "tls-protocols", "", "tls-ciphers", "ECDHE+AESGCM:!AES128")
	state, _ := s.try(only(tls.VersionTLS12))
	assert.Equal(t, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, state.CipherSuite)

	for settings, want := range map[[2]string]bool{{"yes", "300"}: true, {"no", "300"}: false, {"yes", "0"}: false} {
		s.admin.Call("CONFIG", "SET", "tls-session-caching", settings[0], "tls-session-cache-timeout", settings[1])
		config := s.as("client")
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		require.True(t, s.serves(config))
		state, _ := s.try(config)
		assert.Equal(t, want, state.DidResume, settings)
	}
}

func TestMigrateOverTLS(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority()
	source, target := startSecured(t, harness.Poller, authority), startSecured(t, harness.Poller, authority)
	stranger := startSecured(t, harness.Poller, certtest.NewAuthority(), "--tls-auth-clients", "no")
	migrate := func(to *secured) string {
		return source.admin.Do("MIGRATE", "127.0.0.1", to.port, "k", "0", "30000").Text
	}
	source.admin.Call("SET", "k", "v")
	assert.Contains(t, migrate(target), "IOERR")
	source.admin.Call("CONFIG", "SET", "tls-cluster", "yes")
	assert.Contains(t, migrate(stranger), "IOERR")
	assert.Equal(t, "OK", migrate(target))
	assert.Equal(t, "v", target.admin.Call("GET", "k").Text)
}

func TestTLSAloneFromTheStart(t *testing.T) {
	t.Parallel()
	s := &secured{authority: certtest.NewAuthority()}
	dir, flags := tlsFiles(t, s.authority)
	start := func(more ...string) (*kermes.Server, error) {
		s.port = freePort(t)
		return kermes.Start(kermes.Options{Args: slices.Concat(flags,
			[]string{"--port", "0", "--bind", "127.0.0.1", "--tls-port", s.port, "--dir", dir, "--save", ""}, more)})
	}
	_, err := start("--tls-key-file", "missing.key")
	require.ErrorContains(t, err, "missing.key: no such file")

	eventually(t, "a port is free", func() bool {
		server, err := start("--tls-key-file", "server.key")
		if err == nil {
			t.Cleanup(server.Close)
		}
		return err == nil
	})
	assert.Equal(t, "first", s.shownName(t))
}
