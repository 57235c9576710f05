package certificates

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/logging"
)

func goodConfig(t *testing.T, authority, own certtest.Identity) *config.Config {
	cfg := config.Default()
	cfg.Dir = t.TempDir()
	require.NoError(t, authority.Save(cfg.Path("ca")))
	require.NoError(t, own.Save(cfg.Path("own")))
	cfg.TLS.Server, cfg.TLS.CACertFile = config.KeyPair{CertFile: "own.crt", KeyFile: "own.key"}, "ca.crt"
	return cfg
}

func configure(cfg *config.Config) (*Store, error) {
	s := NewStore(logging.New(io.Discard, cfg.LogLevel))
	_, err := s.Configure(cfg)
	return s, err
}

func TestFaultsNameTheirCause(t *testing.T) {
	authority := certtest.NewAuthority()
	for want, spoil := range map[string]func(*config.TLS){
		"No tls-cert-file":           func(c *config.TLS) { c.Server.CertFile = "" },
		"No tls-key-file":            func(c *config.TLS) { c.Server.KeyFile = "" },
		"not a regular file":         func(c *config.TLS) { c.Server.CertFile = "." },
		"does not match":             func(c *config.TLS) { c.Server.KeyFile = "ca.key" },
		"no private key in PEM form": func(c *config.TLS) { c.Server.KeyFile = "own.crt" },
		"must be set together":       func(c *config.TLS) { c.Client.CertFile = "own.crt" },
		"Either tls-ca-cert-file":    func(c *config.TLS) { c.CACertFile = "" },
		"no certificate in PEM form": func(c *config.TLS) { c.CACertFile = "ca.key" },
		"openssl rehash":             func(c *config.TLS) { c.CACertFile, c.CACertDir = "", "." },
		"leaves none":                func(c *config.TLS) { c.Ciphers = "RC4" },
	} {
		cfg := goodConfig(t, authority, authority.Issue("own"))
		spoil(&cfg.TLS)
		_, err := configure(cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestFilesAsPeopleKeepThem(t *testing.T) {
	authority := certtest.NewAuthority()
	own := authority.Issue("own")
	cfg := goodConfig(t, authority, own)
	joined := slices.Concat([]byte("\uFEFF"), own.CertPEM(), []byte("\uFEFF"), own.KeyPEM())
	require.NoError(t, os.WriteFile(cfg.Path("both.pem"), bytes.ReplaceAll(joined, []byte("\n"), []byte("\r\n")), 0o600))
	require.NoError(t, os.Symlink("ca.crt", cfg.Path("0123abcd.0")))
	require.NoError(t, os.Symlink("gone.crt", cfg.Path("0123abcd.1")))
	cfg.TLS.Server = config.KeyPair{CertFile: "both.pem", KeyFile: "both.pem"}
	cfg.TLS.Client = config.KeyPair{CertFile: "ca.crt", KeyFile: "ca.key"}
	cfg.TLS.CACertFile, cfg.TLS.CACertDir = "", "."

	s, err := configure(cfg)
	require.NoError(t, err)
	require.Equal(t, own.Certificate.Certificate, s.Server().Certificates[0].Certificate)
	require.True(t, s.Server().ClientCAs.Equal(authority.Pool()))
	shown, err := s.Client().GetClientCertificate(nil)
	require.NoError(t, err)
	require.Equal(t, authority.Certificate.Certificate, shown.Certificate)
}

// encryptPKCS8 writes what "openssl pkcs8 -topk8" does by default.
func encryptPKCS8(t testing.TB, plain []byte, passphrase string) []byte {
	var file encryptedKey
	derivation, encryption := &file.Scheme.Parameters.Derivation, &file.Scheme.Parameters.Encryption
	file.Scheme.ID, derivation.ID = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	p := &derivation.Parameters
	p.Salt, p.Iterations, p.Function.Algorithm = []byte("saltsalt"), 16, asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
	encryption.ID, encryption.IV = asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 42}, make([]byte, aes.BlockSize)
	key, err := pbkdf2.Key(sha256.New, passphrase, p.Salt, p.Iterations, 32)
	require.NoError(t, err)
	block, err := aes.NewCipher(key)
	require.NoError(t, err)
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	file.Data = slices.Concat(plain, bytes.Repeat([]byte{byte(padding)}, padding))
	cipher.NewCBCEncrypter(block, encryption.IV).CryptBlocks(file.Data, file.Data)
	der, err := asn1.Marshal(file)
	require.NoError(t, err)
	return der
}

func TestEncryptedKeys(t *testing.T) {
	authority := certtest.NewAuthority()
	own := authority.Issue("own")
	plain, _ := pem.Decode(own.KeyPEM())
	old, err := x509.EncryptPEMBlock(rand.Reader, plain.Type, plain.Bytes, []byte("sesame"), x509.PEMCipherAES256) //nolint:staticcheck // The old form.
	require.NoError(t, err)
	for _, block := range []*pem.Block{old, {Type: "ENCRYPTED PRIVATE KEY", Bytes: encryptPKCS8(t, plain.Bytes, "sesame")}} {
		cfg := goodConfig(t, authority, own)
		require.NoError(t, os.WriteFile(cfg.Path("own.key"), pem.EncodeToMemory(block), 0o600))
		for passphrase, opens := range map[string]bool{"sesame": true, "barley": false, "": false} {
			cfg.TLS.Server.Passphrase = passphrase
			_, err := configure(cfg)
			require.Equal(t, opens, err == nil, "%s with %q: %v", block.Type, passphrase, err)
		}
	}
}

func FuzzEncryptedKey(f *testing.F) {
	f.Add(encryptPKCS8(f, []byte{0x30, 0}, "sesame"))
	f.Fuzz(func(t *testing.T, der []byte) {
		plain, err := decryptPKCS8(der, "sesame")
		require.Equal(t, err == nil, len(plain) > 0)
	})
}

func TestCipherLists(t *testing.T) {
	for list, want := range map[string][]uint16{
		"ECDHE-RSA-AES256-GCM-SHA384:DHE-RSA-AES256-GCM-SHA384": {tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384},
		"!aRSA:DEFAULT@SECLEVEL=2:!MEDIUM:!AES:@STRENGTH":       {tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256},
		"HIGH,-ALL EECDH+aRSA+AES128+SHA1:+AES256":              {tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA},
	} {
		got, err := parseCiphers(list)
		require.NoError(t, err)
		require.Equal(t, want, got, list)
	}
}

func FuzzCiphersAndProtocols(f *testing.F) {
	f.Add("DEFAULT@SECLEVEL=2:!aNULL,-ECDHE+AESGCM HIGH")
	f.Add("TLSv1.2 tlsv1.3")
	f.Fuzz(func(t *testing.T, setting string) {
		ids, err := parseCiphers(setting)
		require.True(t, err != nil || len(ids) > 0 || setting == "")
		for _, insecure := range tls.InsecureCipherSuites() {
			require.NotContains(t, ids, insecure.ID)
		}
		versions, err := parseProtocols(setting)
		require.True(t, err != nil || len(versions) > 0)
	})
}
