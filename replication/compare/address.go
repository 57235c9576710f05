package compare

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
)

const defaultPort = "6379"

// ParseURL takes redis-cli's form of URL, or host:port. Its errors never quote a password.
func ParseURL(text string) (s Server, err error) {
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" {
		return s, errors.New("it is not a URL; write / ? # and % in a password as %2F %3F %23 and %25")
	}
	// As in redis-cli, a lone word is a password.
	if password, found := u.User.Password(); found {
		s.User, s.Password = u.User.Username(), password
	} else {
		s.Password = u.User.Username()
	}
	s.Network, s.Address = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
	secure := u.Scheme == "rediss" || u.Scheme == "valkeys"
	switch {
	case u.Scheme == "unix":
		s.Network, s.Address = "unix", u.Host+u.Path
	case !secure && u.Scheme != "redis" && u.Scheme != "valkey":
		return s, errors.New("the scheme must be redis, rediss or unix")
	case u.Hostname() == "":
		return s, errors.New("it names no host")
	case u.Path != "" && u.Path != "/":
		return s, errors.New("it must end after the port, since all databases are compared")
	}
	if secure {
		s.TLS, err = parseTLS(u.RawQuery)
	} else if u.RawQuery != "" {
		err = errors.New("only rediss:// takes options")
	}
	return s, err
}

func parseTLS(query string) (*tls.Config, error) {
	options, err := url.ParseQuery(query)
	if err != nil {
		return nil, errors.New("its options are not name=value, joined by &")
	}
	take := func(name string) string {
		defer options.Del(name)
		return options.Get(name)
	}
	config := &tls.Config{ServerName: take("sni"), InsecureSkipVerify: take("insecure") == "yes"}
	authorities, certificate, key := take("cacert"), take("cert"), take("key")
	if len(options) > 0 {
		return nil, errors.New("its options may be cacert, cert, key, sni and insecure")
	}
	if authorities != "" {
		pem, err := os.ReadFile(authorities)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", authorities)
		}
	}
	if certificate != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(certificate, key), cmp.Or(key, certificate))
		if err != nil {
			return nil, fmt.Errorf("cannot load cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
