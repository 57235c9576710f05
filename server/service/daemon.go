// Package service is what a server does as a process of its own: going into the
// background, reporting to a supervisor, what ps shows of it, and its standing
// with the kernel's out-of-memory killer.
package service

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Go cannot fork, so a daemon is the same program started again. The variable
// names the process that did so, and waits on reportFD to hear how it went.
const (
	parentVariable = "KERMES_DAEMON_OF"
	reportFD       = 3
	reportStarted  = "started"
)

// Detach starts the program again in the background, with the given standard
// input. It returns once that process listens, or with the reason why it does not.
func Detach(stdin []byte) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	reports, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	daemon := &exec.Cmd{
		Path: program, Args: os.Args, Env: append(os.Environ(), parentVariable+"="+strconv.Itoa(os.Getpid())),
		Stdin: bytes.NewReader(stdin), ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := errors.Join(daemon.Start(), theirs.Close()); err != nil {
		return fmt.Errorf("daemonize: %w", err)
	}
	switch report, err := io.ReadAll(reports); {
	case string(report) == reportStarted:
		return nil
	case len(report) > 0:
		return errors.New(string(report))
	default:
		return errors.Join(errors.New("daemonize: the new process ended before it listened"), err, daemon.Wait())
	}
}

// IsDaemon reports whether Detach started this process and waits for its Report.
func IsDaemon() bool { return os.Getenv(parentVariable) == strconv.Itoa(os.Getppid()) }

// Report lets the process that waits in Detach end, with the start's error or nil.
func Report(failure error) {
	report := reportStarted
	if failure != nil {
		report = failure.Error()
	}
	// If nobody waits any more, there is nobody to tell.
	pipe := os.NewFile(reportFD, "report")
	_, _ = io.WriteString(pipe, report)
	_ = pipe.Close()
}
