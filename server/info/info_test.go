package info

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReport(t *testing.T) {
	var r Registry
	r.Add(Commandstats, func(w *Writer) { w.Text("a:#\n", "x:\r\ny") })
	r.Add(Memory, func(w *Writer) { w.Size("small", 1023) })
	r.Add(Memory, func(w *Writer) { w.Size("large", 3<<19) })
	report := func(names string) string { return string(r.Report(bytes.Fields([]byte(names)))) }

	assert.Equal(t, "# Memory\r\nsmall:1023\r\nsmall_human:1023B\r\nlarge:1572864\r\nlarge_human:1.50M\r\n"+
		"\r\n# Commandstats\r\na___:x:__y\r\n", report("commandstats MEMORY memory nothing"))
	assert.Empty(t, report("nothing"))
	assert.NotContains(t, report(""), "Commandstats")
	assert.Equal(t, report(""), report("default"))
	assert.Equal(t, report("all"), report("default commandstats latencystats"))
}
