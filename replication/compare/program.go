package compare

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

// The exit codes. The first three are those of diff and cmp.
const (
	exitEqual = iota
	exitDifferent
	exitTrouble
	exitUnverified
)

const usage = `Usage: kermes-server --compare [options] URL URL

Checks that two live servers hold the same data. It only reads.

  URL                  host:port, redis://[[user:]password@]host[:port], unix://[user:password@]/path
                       or rediss://...[?cacert=FILE&cert=FILE&key=FILE&sni=NAME&insecure=yes]
  --max-findings N     stop after N findings; 0 lists all (default 100)
  --ttl-slack TIME     let deadlines differ by this much, such as 2s (default 0)

REDISCLI_AUTH is the password for a URL that has none.
Exits with 0 if they are equal, 1 if not, 2 on an error, and 3 if some keys could not be verified.
`

// Main is the program behind --compare, and takes the arguments after that word.
func Main(args []string, stdout, stderr io.Writer) (exitCode int) {
	var options Options
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.DurationVar(&options.Slack, "ttl-slack", 0, "")
	findingsMax := flags.Uint("max-findings", 100, "")
	servers, err := parseArguments(flags, args)
	if err == nil && options.Slack < 0 {
		err = errors.New("--ttl-slack cannot be negative")
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		return exitEqual
	} else if err != nil {
		fmt.Fprintf(stderr, "kermes-server cannot compare: %v\n\n%s", err, usage)
		return exitTrouble
	}
	var different, unverified uint
	stopped := false
	totals, err := Run(servers[0], servers[1], options, func(f Finding) bool {
		if f.Unverified {
			unverified++
			fmt.Fprintln(stdout, "unverified:", f)
		} else {
			different++
			fmt.Fprintln(stdout, "different:", f)
		}
		stopped = different+unverified == *findingsMax
		return !stopped
	})
	if err != nil {
		fmt.Fprintln(stderr, "kermes-server cannot compare:", err)
		return exitTrouble
	}
	if stopped {
		fmt.Fprintln(stdout, "Stopped early; --max-findings 0 lists all.")
	}
	verdict, exitCode := "EQUAL", exitEqual
	if different > 0 {
		verdict, exitCode = "DIFFERENT", exitDifferent
	} else if unverified > 0 {
		verdict, exitCode = "UNVERIFIED", exitUnverified
	}
	fmt.Fprintf(stdout, "%s: keys=%d databases=%d different=%d unverified=%d\n", verdict, totals.Keys, totals.Databases, different, unverified)
	return exitCode
}

// parseArguments takes options before, between and after the URLs.
func parseArguments(flags *flag.FlagSet, args []string) (servers []Server, err error) {
	for ; ; args = flags.Args()[1:] {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			break
		}
		server, err := ParseURL(flags.Arg(0))
		if err != nil {
			return nil, fmt.Errorf("URL %d: %w", len(servers)+1, err)
		}
		server.Password = cmp.Or(server.Password, os.Getenv("REDISCLI_AUTH"))
		servers = append(servers, server)
	}
	if len(servers) != len(both[Server]{}) {
		return nil, errors.New("it takes two URLs")
	}
	return servers, nil
}
