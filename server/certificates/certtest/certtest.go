// Package certtest makes short-lived certificates for tests and benchmarks.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// Identity is a certificate with its key.
type Identity struct{ tls.Certificate }

// NewAuthority returns an identity that signed itself and can Issue others.
func NewAuthority() Identity {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// Issue returns an identity for a client, or for a server on 127.0.0.1.
func (i Identity) Issue(commonName string) Identity {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature,
	}, &i)
}

func sign(template *x509.Certificate, authority *Identity) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if authority == nil {
		authority = &Identity{tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey))
	return Identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}}
}

// must is for calls that only a fault in this package can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// CertPEM is the content of a certificate file.
func (i Identity) CertPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Leaf.Raw})
}

// KeyPEM is the content of a key file.
func (i Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.PrivateKey))})
}

// Save writes base.crt and base.key.
func (i Identity) Save(base string) error {
	return errors.Join(os.WriteFile(base+".crt", i.CertPEM(), 0o600), os.WriteFile(base+".key", i.KeyPEM(), 0o600))
}

// Pool trusts only this authority.
func (i Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(i.Leaf)
	return pool
}

// Client trusts the authority and shows the identity, if there is one, whoever issued it.
func (i Identity) Client(shown *Identity) *tls.Config {
	config := &tls.Config{RootCAs: i.Pool(), ServerName: "127.0.0.1"}
	if shown != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown.Certificate, nil }
	}
	return config
}
