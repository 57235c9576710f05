package command

import (
	"slices"
	"strings"
)

// ModuleOf names the feature of a command from the modules that Redis 8's packages load, or returns "".
// The name is in lower case.
func ModuleOf(name string) string {
	prefix, rest, _ := strings.Cut(name, ".")
	if rest == "" {
		return ""
	}
	switch prefix {
	case "json":
		return "JSON"
	case "ft", "_ft", "search":
		return "search"
	case "ts", "timeseries":
		return "time series"
	case "bf", "cf", "cms", "tdigest", "topk":
		return "probabilistic data types"
	}
	return ""
}

// lackingFeature is ModuleOf for every command of Redis that Kermes lacks.
func lackingFeature(name string) string {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), name) }
	switch {
	case among("arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop " +
		"arring arscan arseek arset"):
		return "arrays"
	case among("vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim"):
		return "vector sets"
	case name == "trimslots":
		return "atomic slot migration"
	}
	return ModuleOf(name)
}
