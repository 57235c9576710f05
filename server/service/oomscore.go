package service

import (
	"os"
	"strconv"
	"strings"
)

const (
	oomScoreFile = "/proc/self/oom_score_adj"
	oomScoreMax  = 1000
)

// OOMScore is how readily Linux kills the process when memory runs out.
type OOMScore struct {
	changed  bool
	original int
}

// Set gives the process a score, either as it is or on top of the one that it started with.
func (o *OOMScore) Set(score int, relative bool) error {
	if !o.changed {
		text, err := os.ReadFile(oomScoreFile)
		if err != nil {
			return err
		}
		if o.original, err = strconv.Atoi(strings.TrimSpace(string(text))); err != nil {
			return err
		}
	}
	if o.changed = true; relative {
		score += o.original
	}
	return os.WriteFile(oomScoreFile, []byte(strconv.Itoa(min(max(score, -oomScoreMax), oomScoreMax))), 0)
}

// Restore undoes any Set.
func (o *OOMScore) Restore() error {
	if !o.changed {
		return nil
	}
	err := o.Set(0, true)
	o.changed = err != nil
	return err
}
