package config

// TLS is the settings that shape TLS connections. File names are as they were given.
type TLS struct {
	Server, Client        KeyPair // Client is for connections that the server makes
	CACertFile, CACertDir string
	AuthClients           string // "no", "yes" or "optional"
	AuthClientsUser       string // "CN" or "off"
	Cluster, Replication  bool
	Protocols, Ciphers    string
	SessionCaching        bool
	SessionCacheTimeout   int // seconds
}

// KeyPair names a certificate and its private key.
type KeyPair struct{ CertFile, KeyFile, Passphrase string }

// MainPort is the port by which the server is known.
func (c *Config) MainPort() int {
	if c.Port == 0 {
		return c.TLSPort
	}
	return c.Port
}

func (c *Config) tlsSettings() []setting {
	t := &c.TLS
	return []setting{
		active("tls-port", "0", integer(0, portMax).in(&c.TLSPort)),
		active("tls-cert-file", "", text().in(&t.Server.CertFile)),
		active("tls-key-file", "", text().in(&t.Server.KeyFile)),
		active("tls-key-file-pass", "", text().in(&t.Server.Passphrase)).is(sensitive),
		active("tls-client-cert-file", "", text().in(&t.Client.CertFile)),
		active("tls-client-key-file", "", text().in(&t.Client.KeyFile)),
		active("tls-client-key-file-pass", "", text().in(&t.Client.Passphrase)).is(sensitive),
		active("tls-ca-cert-file", "", text().in(&t.CACertFile)),
		active("tls-ca-cert-dir", "", text().in(&t.CACertDir)),
		active("tls-auth-clients", "yes", name("no yes optional").in(&t.AuthClients)),
		active("tls-auth-clients-user", "off", name("CN off").in(&t.AuthClientsUser)),
		active("tls-cluster", "no", boolean().in(&t.Cluster)),
		active("tls-replication", "no", boolean().in(&t.Replication)),
		active("tls-protocols", "", text().in(&t.Protocols)),
		active("tls-ciphers", "", text().in(&t.Ciphers)),
		moot("tls-ciphersuites", "", text(), "Go always offers its three TLS 1.3 suites"),
		moot("tls-prefer-server-ciphers", "no", boolean(), "Go orders the suites itself"),
		moot("tls-dh-params-file", "", text(), "Go has no finite-field Diffie-Hellman"),
		active("tls-session-caching", "yes", boolean().in(&t.SessionCaching)),
		moot("tls-session-cache-size", "20480", integer(0, int32Max), "clients keep their own sessions, as tickets"),
		active("tls-session-cache-timeout", "300", integer(0, int32Max).in(&t.SessionCacheTimeout)),
	}
}
