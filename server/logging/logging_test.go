package logging

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinesHaveRedisFormatAndObeyTheLevel(t *testing.T) {
	var out bytes.Buffer
	log := New(&out, Verbose)
	log.Debugf("dropped")
	log.Verbosef("one %d", 1)
	log.Noticef("two")
	log.Warningf("three")
	log.SetLevel(Nothing)
	log.Warningf("dropped")

	const prefix = `\d+:M \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d\.\d{3} `
	assert.Regexp(t, "^"+prefix+"- one 1\n"+prefix+`\* two`+"\n"+prefix+"# three\n$", out.String())
}

func TestUserTextCannotForgeALine(t *testing.T) {
	var out bytes.Buffer
	New(&out, Debug).Noticef("name=%s", "é\r\n1:M \x1b[2J\xff\u2028%s")
	assert.True(t, strings.HasSuffix(out.String(), `name=é\r\n1:M \x1b[2J\xff\u2028%s`+"\n"), out.String())
}

func TestLongMessagesAreCut(t *testing.T) {
	var out bytes.Buffer
	New(&out, Debug).Noticef("%s", strings.Repeat("x", 10*messageBytesMax))
	assert.Equal(t, messageBytesMax, strings.Count(out.String(), "x"))
}

func TestConcurrentLinesStayWhole(t *testing.T) {
	var out bytes.Buffer
	log := New(&out, Notice)
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() { log.Noticef("line") })
	}
	wg.Wait()
	assert.Equal(t, 50, strings.Count(out.String(), " * line\n"))
}

func TestFileSurvivesRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kermes.log")
	log := New(File(path), Notice)
	log.Noticef("before")
	require.NoError(t, os.Rename(path, path+".1"))
	log.Noticef("after")

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), "after")
	assert.NotContains(t, string(text), "before")
}
