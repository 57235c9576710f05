package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
)

// SavePoint asks for a snapshot once both so much time and so many changes have passed.
type SavePoint struct{ Seconds, Changes int }

// SavePoints yields the pairs of the save setting.
func (c *Config) SavePoints(yield func(SavePoint) bool) {
	for pair := range slices.Chunk(c.Save, 2) {
		seconds, _ := strconv.Atoi(pair[0]) // The setting has checked both.
		changes, _ := strconv.Atoi(pair[1])
		if !yield(SavePoint{seconds, changes}) {
			return
		}
	}
}

// ShutdownOptions are those of SHUTDOWN and of the shutdown-on-* settings.
type ShutdownOptions = uint

// The options, in the order of the settings' values.
const (
	ShutdownSave ShutdownOptions = 1 << iota
	ShutdownNoSave
	ShutdownNow
	ShutdownForce
)

// SavesAtShutdown reports whether a shutdown with these options writes the dump.
func (c *Config) SavesAtShutdown(options ShutdownOptions) bool {
	return options&ShutdownSave != 0 || options&ShutdownNoSave == 0 && len(c.Save) > 0
}

// rdbVersion reads "auto" as 0.
func rdbVersion() kind[int] {
	const auto, accepted = "auto", "auto, 10 to 14, 80"
	return kind[int]{
		about: accepted,
		parse: func(args []string) (int, error) {
			if strings.EqualFold(args[0], auto) {
				return 0, nil
			}
			version, _ := strconv.Atoi(args[0])
			if version < rdbcodec.VersionRedis70 || !(rdbcodec.Format{Version: version}).Readable() {
				return 0, errors.New("argument(s) must be one of the following: " + accepted)
			}
			return version, nil
		},
		format: func(version int) string {
			if version == 0 {
				return auto
			}
			return strconv.Itoa(version)
		},
	}
}
