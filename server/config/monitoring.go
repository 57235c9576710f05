package config

// Monitoring is the settings of the HTTP port and of the estimates behind INSIGHT.
type Monitoring struct {
	HTTPPort     int      // 0 turns it off
	HTTPHosts    []string // further names that a request's Host header may have
	Sampling     string   // "auto", "yes" or "no"
	PrefixDepth  int      // segments
	StampedeKeys int
}

func (c *Config) monitoringSettings() []setting {
	m := &c.Monitoring
	return []setting{
		active("http-port", "0", integer(0, portMax).in(&m.HTTPPort)),
		active("http-hosts", "", wordList("host names, each of which may be a pattern").in(&m.HTTPHosts)),
		active("insight-sampling", "auto", name("auto yes no").in(&m.Sampling)),
		active("insight-prefix-depth", "2", integer(1, 8).in(&m.PrefixDepth)),
		active("insight-stampede-keys", "1000", integer(1, int32Max).in(&m.StampedeKeys)),
	}
}
