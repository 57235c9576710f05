package web

import (
	"embed"
	"io"
	"net/http"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

//go:embed page
var page embed.FS

// contentPolicy allows the page its own files and its data. With Trusted Types
// and no policy for them, the browser refuses to parse any string as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		refuse(w, err)
	}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", handler(s.serveHealth))
	mux.Handle("GET /metrics", handler(s.serveMetrics))
	mux.Handle("GET /insight.json", handler(s.serveOverview))
	mux.Handle("GET /{$}", s.file("index.html", "text/html"))
	mux.Handle("GET /page.css", s.file("page.css", "text/css"))
	mux.Handle("GET /page.js", s.file("page.js", "text/javascript"))
	mux.Handle("GET /charts.js", s.file("charts.js", "text/javascript"))
	mux.Handle("GET /icon.svg", s.file("icon.svg", "image/svg+xml"))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// file needs a login though it holds no data, so that a browser asks for one at once.
func (s *Server) file(name, contentType string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := s.asUser(r, func(visitor) error { return nil }); err != nil {
			return err
		}
		w.Header().Set("Content-Type", contentType+"; charset=utf-8")
		http.ServeFileFS(w, r, page, "page/"+name)
		return nil
	}
}

// serveHealth says whether commands are being served. Probes have no password, so it needs none.
func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	err := s.onExecutor(r.Context(), healthTimeout, func() error {
		if err := s.admit(c); err != nil {
			return err
		}
		switch {
		case s.Loading():
			return unavailable(executor.ErrLoading)
		case s.Stale():
			return unavailable(executor.ErrStale)
		}
		return unavailable(s.Busy())
	})
	if err == nil {
		_, _ = io.WriteString(w, "OK\n") // It fails only if the client has gone.
	}
	return err
}

func unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	return refusal{http.StatusServiceUnavailable, command.ErrorText(cause)}
}

// report is INFO and CLUSTER INFO, which a busy script refuses as it does to a client: its data may be half changed.
func (s *Server) report(v visitor, sections ...string) (string, error) {
	if s.Busy() != nil && !s.Loading() {
		return "", unavailable(s.Busy())
	}
	var reply resp.Writer
	if viewer, allowed := v.through("cluster", "info"); allowed && s.Config.ClusterEnabled {
		call := command.Call{Args: argsOf("cluster", "info"), Reply: &reply, Spec: viewer.Command, Config: s.Config}
		if err := viewer.Command.Run(&call); err != nil {
			return "", err
		}
	}
	// The reply's own framing is lines that are no fields.
	return string(s.Info.Report(argsOf(sections...))) + string(reply.Bytes()), nil
}

func argsOf(words ...string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}
