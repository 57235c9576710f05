package logging

import (
	"log/syslog"
	"strings"
)

// UseSyslog sends each further message to the system's log too. The facility is
// "user" or one of "local0" to "local7".
func (l *Logger) UseSyslog(identity, facility string) error {
	priority := syslog.LOG_USER
	if number, isLocal := strings.CutPrefix(facility, "local"); isLocal {
		priority = syslog.LOG_LOCAL0 + syslog.Priority(number[0]-'0')*(syslog.LOG_LOCAL1-syslog.LOG_LOCAL0)
	}
	system, err := syslog.New(priority, identity)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.system = []func(string) error{Debug: system.Debug, Verbose: system.Info, Notice: system.Notice, Warning: system.Warning}
	return nil
}
