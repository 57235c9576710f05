package sentinel

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	protocol "github.com/kermes-db/kermes/replication/sentinel"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/logging"
)

// The limits are Redis's, which users' scripts are written for.
const (
	scriptsQueuedMax  = 256
	scriptsRunningMax = 16
	scriptAttemptsMax = 10

	exitCodeRetry = 1
	// exitCodeNotRun is reported for a script that cannot be started.
	exitCodeNotRun = 2
)

// script is one call of a user's program, from when it is queued until it is not to be tried again.
type script struct {
	args     []string
	attempts int
	pid      int             // 0 unless it runs
	at       protocol.Millis // when it started, or is to start
}

func (s *Shell) runnable(path string) bool {
	path = s.Config.Path(path)
	stat, err := os.Stat(path)
	return err == nil && stat.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// queueScript makes room by dropping the oldest that waits: the latest news matters most.
func (s *Shell) queueScript(args []string) {
	if len(s.scripts) >= scriptsQueuedMax {
		oldest := s.scripts[slices.IndexFunc(s.scripts, func(job *script) bool { return job.pid == 0 })]
		s.Log.Warningf("The queue of scripts is full, so this call is dropped: %q", oldest.args)
		s.dropScript(oldest)
	}
	s.scripts = append(s.scripts, &script{args: args})
}

func (s *Shell) dropScript(job *script) {
	s.scripts = slices.DeleteFunc(s.scripts, func(other *script) bool { return other == job })
}

func (s *Shell) runningScripts() (count int) {
	for _, job := range s.scripts {
		if job.pid != 0 {
			count++
		}
	}
	return count
}

func (s *Shell) startScripts() {
	for _, job := range slices.Clone(s.scripts) {
		if job.pid == 0 && job.at <= s.now() && s.runningScripts() < scriptsRunningMax {
			s.startScript(job)
		}
	}
}

// startScript gives a script a process group, so that a timeout ends its children too.
// One that is running when the server stops is left to finish.
func (s *Shell) startScript(job *script) {
	cmd := &exec.Cmd{Path: s.Config.Path(job.args[0]), Args: job.args, Dir: s.Config.Dir, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	if s.ownsProcess {
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	}
	job.attempts++
	if err := cmd.Start(); err != nil {
		s.Log.Warningf("Failed to start a script: %v", err)
		s.endScript(job, 0, exitCodeNotRun)
		return
	}
	pid := cmd.Process.Pid
	job.pid, job.at = pid, s.now()
	s.emit(logging.Debug, "+script-child", fmt.Sprint(pid))
	const runtimeMax = protocol.Millis(1 << 42) // what a Duration can hold
	timeout := time.AfterFunc(time.Duration(min(s.state.Timings.ScriptMaxRuntime, runtimeMax))*time.Millisecond, func() {
		s.Post(func() { s.emit(logging.Warning, "-script-timeout", fmt.Sprint(job.args[0], " ", pid)) })
		_ = syscall.Kill(-pid, syscall.SIGKILL) // It fails only if the script has just ended.
	})
	go func() {
		_ = cmd.Wait() // The status says it all.
		timeout.Stop()
		signal, exitCode := 0, cmd.ProcessState.ExitCode()
		if cmd.ProcessState != nil {
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				signal, exitCode = int(status.Signal()), 0
			}
		}
		s.Post(func() {
			s.emit(logging.Debug, "-script-child", fmt.Sprint(pid, exitCode, signal))
			s.endScript(job, signal, exitCode)
			s.startScripts()
		})
	}()
}

func (s *Shell) endScript(job *script, signal, exitCode int) {
	if (signal != 0 || exitCode == exitCodeRetry) && job.attempts < scriptAttemptsMax {
		job.pid, job.at = 0, s.now()+s.state.Timings.ScriptRetryDelay<<(job.attempts-1)
		return
	}
	if signal != 0 || exitCode != 0 {
		s.emit(logging.Warning, "-script-error", fmt.Sprintf("%s %d %d", job.args[0], signal, exitCode))
	}
	s.dropScript(job)
}

func (s *Shell) pendingScripts(c *command.Call) error {
	c.Reply.Array(len(s.scripts))
	for _, job := range s.scripts {
		state, timeName, duration := "scheduled", "run-delay", max(job.at-s.now(), 0)
		if job.pid != 0 {
			state, timeName, duration = "running", "run-time", s.now()-job.at
		}
		c.Reply.Map(5)
		c.Reply.BulkString("argv")
		replyTexts(c, job.args...)
		for _, text := range []string{
			"flags", state, "pid", fmt.Sprint(job.pid), timeName, fmt.Sprint(duration), "retry-num", fmt.Sprint(job.attempts),
		} {
			c.Reply.BulkString(text)
		}
	}
	return nil
}
