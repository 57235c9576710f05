package harness

import (
	"io"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// OpenHTTP gives the server a free http-port, and returns its address.
func (c Conn) OpenHTTP() string {
	c.t.Helper()
	for attempt := 1; ; attempt++ {
		port, err := FreePort()
		require.NoError(c.t, err)
		if err = c.Do("CONFIG", "SET", "http-port", strconv.Itoa(port)).Err(); err == nil {
			return "127.0.0.1:" + strconv.Itoa(port)
		}
		require.Less(c.t, attempt, portAttemptsMax, err)
	}
}

// Page is the answer to an HTTP request.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// Fetch makes a GET request on a connection of its own, once adjust has had its say.
func Fetch(t testing.TB, url string, adjust ...func(*http.Request, *http.Transport)) Page {
	t.Helper()
	page, err := TryFetch(url, adjust...)
	require.NoError(t, err)
	return page
}

// TryFetch is Fetch for a request that may get no answer.
func TryFetch(url string, adjust ...func(*http.Request, *http.Transport)) (Page, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return Page{}, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	for _, f := range adjust {
		f(request, transport)
	}
	response, err := (&http.Client{Transport: transport, Timeout: Patience}).Do(request)
	if err != nil {
		return Page{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Page{response.StatusCode, response.Header, string(body)}, err
}
