package differential

import (
	"fmt"
	"os"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

// saveDelay, in microseconds a key, makes a snapshot last for many moves.
const saveDelay = "2000"

// compactor moves all of the subject's memory after every step, and has a slow
// BGSAVE run from each checkpoint on. That must save what a SAVE just before it did.
type compactor struct {
	subject, judge *harness.Server
	admin          *harness.Client // To the subject.
	saved          []byte          // The dump of that SAVE, or nil.
}

func (c *compactor) call(args ...string) (harness.Reply, error) {
	reply, err := c.admin.Call(args...)
	if err != nil {
		return reply, connectionError(subject, err)
	}
	return reply, nil
}

func (c *compactor) compact() error {
	_, err := c.call("DEBUG", "COMPACT")
	return err
}

func (c *compactor) awaitSnapshot() error {
	for deadline := time.Now().Add(replyWaitMax); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if info, err := c.call("INFO", "persistence"); err != nil || info.InfoField("rdb_bgsave_in_progress") == "0" {
			return err
		}
		if err := c.compact(); err != nil {
			return err
		}
	}
	return &mismatch{topic: "BGSAVE never ends", broken: true}
}

// checkpoint checks the running snapshot, and unless it is the last starts the next.
func (c *compactor) checkpoint(last bool) (err error) {
	if err = c.awaitSnapshot(); err == nil && c.saved != nil {
		err = c.compareDumps()
	}
	if err != nil || last {
		return err
	}
	if _, err = c.call("SAVE"); err != nil {
		return err
	}
	if c.saved, err = os.ReadFile(c.subject.DumpPath()); err != nil {
		return err
	}
	for _, line := range []string{"CONFIG SET rdb-key-save-delay " + saveDelay, "BGSAVE", "CONFIG SET rdb-key-save-delay 0"} {
		if _, err := c.call(harness.Split(line)...); err != nil {
			return err
		}
	}
	return nil
}

func (c *compactor) compareDumps() error {
	slow, err := os.ReadFile(c.subject.DumpPath())
	if err != nil {
		return err
	}
	var digests both[harness.Reply]
	for i, dump := range [][]byte{c.saved, slow} {
		if err := c.judge.LoadDump(dump); err != nil {
			return differ("loading a snapshot", "%v", err)
		}
		if digests[i], err = c.judge.Call("DEBUG", "DIGEST"); err != nil {
			return fmt.Errorf("the judge of snapshots failed: %w", err)
		}
	}
	if !digests[0].Equal(digests[1]) {
		return differ("snapshot", "BGSAVE saved other data than there was when it began")
	}
	return nil
}
