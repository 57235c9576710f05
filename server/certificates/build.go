package certificates

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kermes-db/kermes/server/config"
)

func build(t *config.TLS, f *files) (server, client *tls.Config, err error) {
	own, err := loadKeyPair(t.Server, f.server)
	if err != nil {
		return nil, nil, err
	}
	outgoing := own
	if t.Client.CertFile != "" {
		if outgoing, err = loadKeyPair(t.Client, f.client); err != nil {
			return nil, nil, err
		}
	}
	authorities, err := loadAuthorities(t, f)
	if err != nil {
		return nil, nil, err
	}
	versions, err := parseProtocols(t.Protocols)
	if err != nil {
		return nil, nil, err
	}
	suites, err := parseCiphers(t.Ciphers)
	if err != nil {
		return nil, nil, err
	}

	// Go takes a range of versions, but the list may have a gap.
	checkVersion := func(state tls.ConnectionState) error {
		if !slices.Contains(versions, state.Version) {
			return fmt.Errorf("tls-protocols does not allow %s", tls.VersionName(state.Version))
		}
		return nil
	}
	server = &tls.Config{
		MinVersion: slices.Min(versions), MaxVersion: slices.Max(versions), CipherSuites: suites, VerifyConnection: checkVersion,
		// Short first records help a browser to start drawing; here they only add system calls.
		DynamicRecordSizingDisabled: true,
	}

	client = server.Clone()
	client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &outgoing, nil }
	// Servers know each other by address, so as in Redis the chain is checked and the name is not.
	client.InsecureSkipVerify = true
	client.VerifyConnection = func(state tls.ConnectionState) error {
		return errors.Join(checkVersion(state), verifyChain(state.PeerCertificates, authorities))
	}

	server.Certificates, server.ClientCAs = []tls.Certificate{own}, authorities
	server.ClientAuth = map[string]tls.ClientAuthType{
		"no": tls.NoClientCert, "optional": tls.VerifyClientCertIfGiven, "yes": tls.RequireAndVerifyClientCert,
	}[t.AuthClients]
	server.SessionTicketsDisabled = !t.SessionCaching
	limitSessions(server, time.Duration(t.SessionCacheTimeout)*time.Second)
	return server, client, nil
}

func loadKeyPair(names config.KeyPair, content keyPair) (pair tls.Certificate, err error) {
	key, err := decryptKey(content.key, names.Passphrase)
	if err != nil {
		return pair, fmt.Errorf("Failed to load private key %s: %w", names.KeyFile, err)
	}
	if pair, err = tls.X509KeyPair(content.cert, key); err != nil {
		return pair, fmt.Errorf("Failed to load certificate %s with key %s: %w", names.CertFile, names.KeyFile, err)
	}
	return pair, nil
}

// loadAuthorities never returns a nil pool, which would mean the system's.
func loadAuthorities(t *config.TLS, f *files) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	found := pool.AppendCertsFromPEM(f.caFile)
	if !found && t.CACertFile != "" {
		return nil, fmt.Errorf("tls-ca-cert-file %s holds no certificate in PEM form", t.CACertFile)
	}
	for _, content := range f.caDir {
		found = pool.AppendCertsFromPEM(content) || found
	}
	if !found && t.CACertDir != "" {
		return nil, fmt.Errorf("tls-ca-cert-dir %s holds no certificate under its hashed name: run 'openssl rehash' on it", t.CACertDir)
	}
	return pool, nil
}

// verifyChain checks a server's certificates, of which crypto/tls has demanded at least one.
func verifyChain(chain []*x509.Certificate, authorities *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}

func parseProtocols(setting string) (versions []uint16, err error) {
	known := map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	for name := range strings.FieldsSeq(strings.ToLower(setting)) {
		if known[name] == 0 {
			return nil, errors.New("Invalid tls-protocols specified. Use a combination of 'TLSv1', 'TLSv1.1', 'TLSv1.2' and 'TLSv1.3'")
		}
		versions = append(versions, known[name])
	}
	if versions == nil {
		versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	return versions, nil
}

// limitSessions seals an end into each ticket, since Go's own limit is fixed at a week.
func limitSessions(c *tls.Config, lifetime time.Duration) {
	c.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		session.Extra = [][]byte{binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(lifetime).UnixMilli()))}
		return c.EncryptTicket(state, session)
	}
	c.UnwrapSession = func(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
		session, err := c.DecryptTicket(ticket, state)
		if session == nil || time.Now().UnixMilli() >= int64(binary.BigEndian.Uint64(session.Extra[0])) {
			return nil, err
		}
		return session, nil
	}
}
