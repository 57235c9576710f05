package web

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/insight"
)

// hostBytesMax is the longest name in the DNS.
const hostBytesMax = 253

// caller is what a request says of who made it.
type caller struct {
	address, localAddress string
	host                  string // in lower case, without a port
	hasPassword           bool
	name, password        string
	commonName            string // of a verified certificate
}

func callerOf(r *http.Request) caller {
	c := caller{address: r.RemoteAddr, localAddress: r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()}
	c.host = strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	c.name, c.password, c.hasPassword = r.BasicAuth()
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		c.commonName = r.TLS.VerifiedChains[0][0].Subject.CommonName
	}
	return c
}

func (c caller) local() bool {
	address, err := netip.ParseAddrPort(c.address)
	return err == nil && address.Addr().IsLoopback()
}

// admit applies the rules that need no user.
func (s *Server) admit(c caller) error {
	if s.LocalOnly() && !c.local() {
		return refusal{http.StatusForbidden, executor.ProtectedModeRefusal}
	}
	if !knownHost(c.host, s.Config.Monitoring.HTTPHosts) {
		return refusal{http.StatusMisdirectedRequest, "DENIED The Host header has a name that is not in the setting http-hosts. " +
			"Add it there, or use the server's IP address."}
	}
	return nil
}

// knownHost keeps out a web site that has pointed its own name at this machine, and so could read
// the answers through a visitor's browser. A browser always sends a name; some probes send none.
func knownHost(host string, patterns []string) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || host == "" {
		return true
	}
	return len(host) <= hostBytesMax && slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, _, _ = strings.Cut(pattern, ":") // A name is often copied with its port.
		return glob.Match([]byte(strings.TrimSuffix(strings.ToLower(pattern), ".")), []byte(host))
	})
}

// visitor is a user who has logged in for one request. It belongs to the executor.
type visitor struct {
	user     *acl.User
	commands *command.Table
}

// through returns the visitor as the caller of a command, and whether that is allowed.
func (v visitor) through(words ...string) (insight.Viewer, bool) {
	spec := v.commands.ResolveLogged(argsOf(words...))
	return insight.Viewer{User: v.user, Command: spec}, spec != nil && v.user.Runs(spec)
}

func (v visitor) may(words ...string) bool {
	_, allowed := v.through(words...)
	return allowed
}

// asUser has the executor call run, if the request comes from a user who may run INFO.
func (s *Server) asUser(r *http.Request, run func(visitor) error) error {
	c := callerOf(r)
	return s.onExecutor(r.Context(), errandTimeout, func() error {
		if err := s.admit(c); err != nil {
			return err
		}
		user, err := s.logIn(c)
		if err != nil {
			return err
		}
		v := visitor{user, s.Commands}
		if v.may("info") {
			return run(v)
		}
		s.logDenial(c, acl.DeniedCommand, "info", user.Name)
		status := http.StatusForbidden
		if !c.hasPassword {
			status = http.StatusUnauthorized // A browser then offers to log in as someone else.
		}
		return refusal{status, "NOPERM User " + insight.Printable(user.Name) + " has no permissions to run the 'info' command"}
	})
}

// logIn follows a connection's order: a password overrides a certificate, which overrides the default user.
func (s *Server) logIn(c caller) (*acl.User, error) {
	if c.hasPassword {
		name := cmp.Or(c.name, acl.DefaultName)
		if user := s.Users.Authenticate([]byte(name), []byte(c.password)); user != nil {
			return user, nil
		}
		s.logDenial(c, acl.DeniedLogin, "AUTH", name)
		return nil, refusal{http.StatusUnauthorized, "WRONGPASS invalid username-password pair or user is disabled."}
	}
	if c.commonName != "" && s.Config.TLS.AuthClientsUser == "CN" {
		if user := s.Users.Find(c.commonName); user != nil && user.Enabled() {
			return user, nil
		}
		s.logDenial(c, acl.DeniedCertificate, "", c.commonName)
	}
	if s.Users.Default.Open() {
		return s.Users.Default, nil
	}
	return nil, refusal{http.StatusUnauthorized, "NOAUTH Authentication required."}
}

func (s *Server) logDenial(c caller, reason acl.Reason, object, name string) {
	s.Denials.Add(acl.NewDenial(reason, acl.TopLevel, []byte(object), []byte(name)),
		fmt.Sprintf("id=0 addr=%s laddr=%s name=http", c.address, c.localAddress), time.Now().UnixMilli(), s.Config.ACLLogMaxLen)
}
