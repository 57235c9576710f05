package server

import (
	"io"

	"github.com/kermes-db/kermes/replication/compare"
)

// Compare is kermes-server --compare, and takes the arguments after that word.
func Compare(args []string, stdout, stderr io.Writer) (exitCode int) {
	return compare.Main(args, stdout, stderr)
}
