package sentinel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/glob"
	protocol "github.com/kermes-db/kermes/replication/sentinel"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
)

// lookupPollPeriod is in milliseconds: how often a blocked MONITOR looks whether its name has been resolved.
const lookupPollPeriod = 5

func texts(args [][]byte) []string {
	all := make([]string, len(args))
	for i, arg := range args {
		all[i] = string(arg)
	}
	return all
}

func replyTexts(c *command.Call, all ...string) {
	c.Reply.Array(len(all))
	for _, text := range all {
		c.Reply.BulkString(text)
	}
}

func replyFields(c *command.Call, fields []protocol.Field) {
	c.Reply.Map(len(fields))
	for _, field := range fields {
		c.Reply.BulkString(field.Name)
		c.Reply.BulkString(field.Value)
	}
}

func replyStatuses(c *command.Call, describe func(name string) ([]protocol.Status, error)) error {
	statuses, err := describe(string(c.Args[2]))
	if err != nil {
		return err
	}
	c.Reply.Array(len(statuses))
	for _, status := range statuses {
		replyFields(c, status)
	}
	return nil
}

// saveAndReply ends a command that has changed something. The change holds even if it cannot be saved.
func (s *Shell) saveAndReply(c *command.Call) error {
	if s.save() != nil {
		return command.Error("ERR Failed to save config file. Check server logs.")
	}
	return c.ReplyOK()
}

// info is a plain string in RESP3 too, as in Redis's Sentinel.
func (s *Shell) info(c *command.Call) error {
	c.Reply.Bulk(s.Info.Report(c.Args[1:]))
	return nil
}

func (s *Shell) publish(c *command.Call) error {
	if string(c.Args[1]) != protocol.HelloChannel {
		return command.Error("ERR Only HELLO messages are accepted by Sentinel instances.")
	}
	s.machine().Hear(string(c.Args[2]))
	return c.ReplyInt(1)
}

func (s *Shell) role(c *command.Call) error {
	c.Reply.Array(2)
	c.Reply.BulkString("sentinel")
	replyTexts(c, s.state.Groups()...)
	return nil
}

func (s *Shell) myID(c *command.Call) error {
	c.Reply.BulkString(s.state.ID())
	return nil
}

func (s *Shell) address(c *command.Call) error {
	if address, known := s.state.AddressOf(string(c.Args[2])); known {
		replyTexts(c, address.Host, strconv.Itoa(address.Port))
	} else {
		c.Reply.NullArray()
	}
	return nil
}

func (s *Shell) primary(c *command.Call) error {
	status, err := s.machine().Primary(string(c.Args[2]))
	if err == nil {
		replyFields(c, status)
	}
	return err
}

func (s *Shell) primaries(c *command.Call) error {
	names := s.machine().Groups()
	c.Reply.Array(len(names))
	for _, name := range names {
		status, _ := s.state.Primary(name) // The name was just listed.
		replyFields(c, status)
	}
	return nil
}

func (s *Shell) replicas(c *command.Call) error { return replyStatuses(c, s.machine().Replicas) }

func (s *Shell) peers(c *command.Call) error { return replyStatuses(c, s.machine().Peers) }

func (s *Shell) infoCache(c *command.Call) error {
	asked := map[string]bool{}
	for _, name := range c.Args[2:] {
		asked[string(name)] = true
	}
	names := slices.DeleteFunc(s.machine().Groups(), func(name string) bool { return !asked[name] })
	c.Reply.Array(2 * len(names))
	for _, name := range names {
		cache := s.state.InfoCache(name)
		c.Reply.BulkString(name)
		c.Reply.Array(len(cache))
		for _, info := range cache {
			c.Reply.Array(2)
			if c.Reply.Int(int64(info.Age)); info.Text == "" {
				c.Reply.Null()
			} else {
				c.Reply.BulkString(info.Text)
			}
		}
	}
	return nil
}

func (s *Shell) isDown(c *command.Call) error {
	port, portErr := command.Int(c.Args[3])
	epoch, epochErr := command.Int(c.Args[4])
	if portErr != nil || epochErr != nil {
		return command.ErrNotInteger
	}
	primary, candidate := protocol.Address{Host: string(c.Args[2]), Port: int(port)}, string(c.Args[5])
	if s.machine().Canvass(primary, epoch, candidate) && s.savingTime < votingTimeMax {
		s.saveChanges()
	}
	opinion := s.state.Opinion(primary, candidate)
	c.Reply.Array(3)
	_ = c.ReplyBool(opinion.Down) // It never fails.
	c.Reply.BulkString(opinion.Candidate)
	c.Reply.Int(opinion.Epoch)
	return nil
}

func (s *Shell) checkQuorum(c *command.Call) error {
	usable, quorum, majority, err := s.state.CheckQuorum(string(c.Args[2]))
	if err != nil {
		return err
	}
	var lacks []string
	if !quorum {
		lacks = append(lacks, "Not enough available Sentinels to reach the specified quorum for this master")
	}
	if !majority {
		lacks = append(lacks, "Not enough available Sentinels to reach the majority and authorize a failover")
	}
	if lacks != nil {
		return command.Error(fmt.Sprintf("NOQUORUM %d usable Sentinels. %s", usable, strings.Join(lacks, ". ")))
	}
	c.Reply.Status(fmt.Sprintf("OK %d usable Sentinels. Quorum and failover authorization can be reached", usable))
	return nil
}

func (s *Shell) failover(c *command.Call) error {
	switch err := s.machine().Failover(string(c.Args[2])); {
	case errors.Is(err, protocol.ErrInProgress):
		return command.Error("INPROG " + err.Error())
	case errors.Is(err, protocol.ErrNoGoodReplica):
		return command.Error("NOGOODSLAVE " + err.Error())
	case err != nil:
		return err
	}
	return c.ReplyOK()
}

func (s *Shell) monitor(c *command.Call) error {
	quorum, err := command.Int(c.Args[5])
	if err != nil {
		return command.Error("ERR Invalid quorum")
	}
	port, err := command.Int(c.Args[4])
	if err != nil {
		return command.Error("ERR Invalid port")
	}
	err = s.machine().Monitor(string(c.Args[2]), protocol.Address{Host: string(c.Args[3]), Port: int(port)}, quorum)
	if errors.Is(err, protocol.ErrResolving) {
		return c.Block(command.Wait{RetryAt: c.Now() + lookupPollPeriod, Resume: s.monitor})
	}
	if err != nil {
		return err
	}
	return s.saveAndReply(c)
}

func (s *Shell) remove(c *command.Call) error {
	if err := s.machine().Remove(string(c.Args[2])); err != nil {
		return err
	}
	return s.saveAndReply(c)
}

func (s *Shell) reset(c *command.Call) error {
	count := s.machine().Reset(string(c.Args[2]))
	s.saveChanges()
	return c.ReplyInt(count)
}

func (s *Shell) set(c *command.Call) error {
	if err := s.machine().Set(string(c.Args[2]), texts(c.Args[3:])); err != nil {
		return err
	}
	return s.saveAndReply(c)
}

func (s *Shell) debug(c *command.Call) error {
	if len(c.Args) == 2 {
		replyFields(c, s.state.Timings.Fields())
		return nil
	}
	if err := s.state.Timings.Set(texts(c.Args[2:])); err != nil {
		return err
	}
	return c.ReplyOK()
}

func (s *Shell) simulateFailure(c *command.Call) error {
	const afterElection, afterPromotion = "crash-after-election", "crash-after-promotion"
	s.state.Faults = 0
	for _, arg := range c.Args[2:] {
		switch {
		case command.Is(arg, afterElection):
			s.state.Faults |= protocol.CrashAfterElection
			s.Log.Warningf("Failure simulation: this Sentinel will crash once it is elected as the leader of a failover")
		case command.Is(arg, afterPromotion):
			s.state.Faults |= protocol.CrashAfterPromotion
			s.Log.Warningf("Failure simulation: this Sentinel will crash once it has promoted a replica")
		case command.Is(arg, "help"):
			replyTexts(c, afterElection, afterPromotion)
			return nil
		default:
			return command.Error("ERR Unknown failure simulation specified")
		}
	}
	return c.ReplyOK()
}

const logLevel = "loglevel"

func (s *Shell) config(c *command.Call) error {
	switch {
	case command.Is(c.Args[2], "get"):
		return s.configGet(c)
	case command.Is(c.Args[2], "set") && len(c.Args) >= 5:
		return s.configSet(c)
	}
	return command.Error("ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> [<param> <value> ...] are supported.")
}

func (s *Shell) settings() []protocol.Field {
	return append(s.state.Settings().Fields(), protocol.Field(s.Config.Get([]string{logLevel})[0]))
}

func (s *Shell) configGet(c *command.Call) error {
	var found []protocol.Field
	settings := s.settings()
	for _, arg := range c.Args[3:] {
		pattern := []byte(strings.ToLower(string(arg)))
		for _, setting := range settings {
			if !slices.Contains(found, setting) && glob.Match(pattern, []byte(setting.Name)) {
				found = append(found, setting)
			}
		}
	}
	replyFields(c, found)
	return nil
}

// configSet changes copies, so that it takes all values or none.
func (s *Shell) configSet(c *command.Call) error {
	known, seen := s.settings(), map[string]bool{}
	settings, cfg := s.state.Settings(), s.Config.Clone()
	for pair := range slices.Chunk(texts(c.Args[3:]), 2) {
		name := strings.ToLower(pair[0])
		var err error
		switch {
		case !slices.ContainsFunc(known, func(f protocol.Field) bool { return f.Name == name }):
			return fmt.Errorf("Invalid argument '%s' to SENTINEL CONFIG SET", pair[0])
		case seen[name]:
			return fmt.Errorf("Duplicate argument '%s' to SENTINEL CONFIG SET", pair[0])
		case len(pair) < 2:
			return fmt.Errorf("Missing argument '%s' value", pair[0])
		case name != logLevel:
			err = settings.Set(name, pair[1])
		default:
			if _, failure := cfg.Set([]config.Pair{{Name: name, Value: pair[1]}}, true, func(string) error { return nil }); failure != nil {
				err = protocol.ErrBadValue
			}
		}
		if seen[name] = true; errors.Is(err, protocol.ErrBadValue) {
			return fmt.Errorf("Invalid value '%s' to SENTINEL CONFIG SET '%s'", pair[1], pair[0])
		} else if err != nil {
			return err
		}
	}
	*s.Config = *cfg
	s.Reconfigure()
	s.machine().Configure(settings)
	return s.saveAndReply(c)
}
