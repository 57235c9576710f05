package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// session plays moves on two emptied servers. Any sequence of moves is sound: what a connection's
// state would make uncertain is skipped here, and not avoided by the generator.
type session struct {
	*tester
	admin         *link
	links         [connectionsMax]*link
	mirror        *mirror    // Nil without Options.Mirror.
	compactor     *compactor // Nil without Options.SnapshotJudge.
	blocked       int
	tracked       bool           // whether a connection has asked for tracking
	movedLongName bool           // whether a value may have left the long name for a short one
	settings      map[string]int // The thresholds in force.
	slack         time.Duration  // The longest step so far, which bounds how far apart clocks were read.
	stepStart     time.Time
	counts        tallies          // Nil when replaying.
	transcript    *strings.Builder // Nil unless a reproduction is being written.
}

func (s *session) open() (err error) {
	if s.admin, err = dial(s.servers, 0); err != nil {
		return err
	}
	// Until a server has noticed that the last session's connections are gone, they still subscribe and wait.
	for deadline := time.Now().Add(replyWaitMax); ; time.Sleep(time.Millisecond) {
		info, err := s.admin.ask("INFO", "clients")
		if err != nil {
			return err
		}
		want, got := info[reference].InfoField("connected_clients"), info[subject].InfoField("connected_clients")
		if want == "1" && got == "1" {
			break
		}
		if time.Now().After(deadline) {
			return &mismatch{topic: "closed connections linger", detail: "connected_clients is " + got, broken: true}
		}
	}
	if s.SnapshotJudge != nil {
		s.compactor = &compactor{subject: s.servers[subject], judge: s.SnapshotJudge, admin: s.admin.clients[subject]}
	}
	s.settings = map[string]int{}
	var resets [][]string
	for _, setting := range append(thresholds(), []string{"notify-keyspace-events", ""}) {
		s.noteSetting(setting[0], setting[1])
		resets = append(resets, []string{"CONFIG", "SET", setting[0], setting[1]})
	}
	for _, line := range []string{"DEBUG SET-ACTIVE-EXPIRE 0", "FLUSHALL", "SCRIPT FLUSH", "FUNCTION FLUSH"} {
		resets = append(resets, harness.Split(line))
	}
	for _, args := range resets {
		s.admin.queue(args...)
	}
	if _, err = s.admin.drain(); err != nil || s.Mirror == nil {
		return err
	}
	s.mirror = &mirror{server: s.Mirror, subject: s.servers[subject]}
	if err := s.mirror.open(); err != nil {
		return err
	}
	return s.mirror.configure(resets...)
}

func (s *session) noteSetting(name, value string) {
	if number, err := strconv.Atoi(value); err == nil {
		s.settings[name] = number
	}
}

func (s *session) close() {
	if s.mirror != nil {
		s.mirror.close()
	}
	for _, l := range append(s.links[:], s.admin) {
		if l != nil {
			l.close()
		}
	}
}

func (s *session) link(number int) (l *link, err error) {
	if s.links[number] == nil {
		s.links[number], err = dial(s.servers, number)
	}
	return s.links[number], err
}

func (s *session) clockSlack() time.Duration {
	const rounding = 2 * time.Millisecond
	s.slack = max(s.slack, time.Since(s.stepStart)+rounding)
	return s.slack
}

func (s *session) play(m move) error {
	for _, st := range m {
		s.stepStart = time.Now()
		if err := s.step(st); err != nil {
			return err
		}
		if err := s.collectUnblocked(); err != nil {
			return err
		}
		if s.compactor != nil {
			if err := s.compactor.compact(); err != nil {
				return err
			}
		}
		s.clockSlack()
		if st.expires {
			const outlastsOneMillisecond = 2100 * time.Microsecond
			time.Sleep(outlastsOneMillisecond)
			s.note("sleep 3")
		}
	}
	return nil
}

func (s *session) step(st step) error {
	l, err := s.link(st.connection)
	if err != nil {
		return err
	}
	if l.blockedIn != nil {
		if err := s.unblock(l); err != nil {
			return err
		}
	}
	if st.args[0] == "CONFIG" {
		s.noteSetting(st.args[2], st.args[3])
		if s.mirror != nil && !l.inMulti {
			if err := s.mirror.configure(st.args); err != nil {
				return err
			}
		}
	}
	c := s.table.find(st.args)
	s.tracked = s.tracked || c.name == "client|tracking"
	s.movedLongName = s.movedLongName || slices.Contains(st.args, longName) && hasWord(st.args, "RENAME", "RENAMENX", "COPY")
	if uncertain, err := s.isUncertain(l, c, st.args); uncertain || err != nil {
		return err
	}
	switch v := varianceOf(c, st.args); {
	case v == randomPick:
		return s.pickAtRandom(l, c, st)
	case v == cursorWalk:
		return s.walk(l, c, st)
	case l.inMulti && !c.matches([]string{"exec", "discard", "reset"}), c.name == "multi", c.name == "client|caching":
		return s.stepWithoutMarker(l, c, st)
	case c.has("blocking"):
		return s.block(l, st)
	}
	if err := s.send(l, st); err != nil {
		return err
	}
	probed := s.keysToProbe(l, c, st)
	for _, key := range probed {
		l.queue("OBJECT", "ENCODING", key)
	}
	replies, err := l.drain()
	if err != nil {
		return err
	}
	err = s.compare(l, c, st, replies, probed)
	l.inMulti, l.queued = false, nil
	return err
}

// send queues a step's command, with each server's own client IDs.
func (s *session) send(l *link, st step) error {
	args := both[[]string]{st.args, st.args}
	for i, arg := range st.args {
		if number, isID := strings.CutPrefix(arg, idPlaceholder); isID {
			other, err := s.link(int(number[0] - '0'))
			if err != nil {
				return err
			}
			for side := range args {
				args[side] = slices.Replace(slices.Clone(args[side]), i, i+1, other.ids[side])
			}
		}
	}
	for side, client := range l.clients {
		client.Queue(args[side]...)
	}
	s.noteCommand(l, ">", st.args)
	return nil
}

func (s *session) keysToProbe(l *link, c *command, st step) []string {
	if l.number >= firstSubscriber || s.table["object|encoding"] == nil {
		return nil
	}
	keys := st.keys
	if c.name == "exec" {
		for _, queued := range l.queued {
			keys = append(keys, queued.keys...)
		}
	}
	return keys
}

// stepWithoutMarker is for where a PING would be queued, or would use up CLIENT CACHING.
func (s *session) stepWithoutMarker(l *link, c *command, st step) error {
	if err := s.send(l, st); err != nil {
		return err
	}
	replies, err := l.readBoth(false)
	if err != nil {
		return err
	}
	switch reply := replies[reference][0]; {
	case reply.Text == "QUEUED":
		l.queued = append(l.queued, st)
	case c.name == "multi" && reply.Kind == harness.Status:
		l.inMulti = true
	}
	s.noteReplies(l, replies[reference])
	s.counts.add(c, replies[reference][0])
	return compareReplies("reply to "+c.name, st, list(replies[reference]), list(replies[subject]))
}

// compare checks all that a connection received for a step: any messages, the reply, then the encodings.
func (s *session) compare(l *link, c *command, st step, replies both[[]harness.Reply], probed []string) error {
	want, got := replies[reference], replies[subject]
	last := len(want) - len(probed) - 1
	s.noteReplies(l, want[:last+1])
	if len(want) != len(got) {
		return compareReplies("replies and messages at "+c.name, st, list(want), list(got))
	}
	s.counts.add(c, want[last])
	switch v := varianceOf(c, st.args); {
	case c.name == "exec":
		for i := range min(len(l.queued), len(want[last].Items), len(got[last].Items)) {
			queued := s.table.find(l.queued[i].args)
			s.counts.add(queued, want[last].Items[i])
			reconcile(queued, l.queued[i].args, &want[last].Items[i], &got[last].Items[i], s.clockSlack())
		}
	case v == sortTies:
		ambiguous, err := s.isAmbiguous(l, st.args)
		if err != nil {
			return err
		}
		if ambiguous {
			want[last], got[last] = want[last].Sorted(1), got[last].Sorted(1)
		}
	case len(probed) == 0 || len(st.args) < 2 || probed[0] != st.args[1] || !keepsOrder(c, want[last+1].Text):
		reconcile(c, st.args, &want[last], &got[last], s.clockSlack())
	}
	if c.name == "object|encoding" && s.isRememberedEncoding(want[last].Text, got[last].Text) {
		got[last] = want[last]
	}
	if l.number >= firstSubscriber {
		orderMessages(want)
		orderMessages(got)
	}
	if err := compareReplies("reply to "+c.name, st, list(want[:last+1]), list(got[:last+1])); err != nil {
		return err
	}
	for i, key := range probed {
		if want, got := want[last+1+i], got[last+1+i]; !want.Equal(got) && !s.isRememberedEncoding(want.Text, got.Text) {
			probe := step{args: []string{"OBJECT", "ENCODING", key}}
			s.noteCommand(l, ">", probe.args)
			s.noteReplies(l, []harness.Reply{want})
			return compareReplies("encoding after "+c.name, probe, want, got)
		}
	}
	return nil
}

// keepsOrder reports whether programs can count on the order of a reply that is unordered in general.
func keepsOrder(c *command, encoding string) bool {
	return c.group == "hash" && encoding == "listpack" && strings.Contains("hgetall hkeys hvals", c.name) ||
		c.name == "smembers" && encoding == "intset"
}

func compareReplies(topic string, st step, want, got harness.Reply) error {
	if want.Equal(got) {
		return nil
	}
	if want.Kind == got.Kind && len(want.Items) == 1 && len(got.Items) == 1 {
		want, got = want.Items[0], got.Items[0]
	}
	return differ(topic, "%.600s\nwant %.600s\ngot  %.600s\nfirst difference: %s", harness.Quote(st.args), want, got, equal.Difference(want, got))
}

// block sends a command that may block. The reply to a PING in the same write shows that a server has taken it.
func (s *session) block(l *link, st step) error {
	l.queue("PING", marker)
	l.queue(st.args...)
	l.queue("PING", marker)
	s.noteCommand(l, ">>", st.args)
	if _, err := l.readBoth(true); err != nil {
		return err
	}
	l.blockedIn = &st
	s.blocked++
	return nil
}

func (s *session) unblock(l *link) error {
	if err := s.send(s.admin, step{args: []string{"CLIENT", "UNBLOCK", idPlaceholder + strconv.Itoa(l.number)}}); err != nil {
		return err
	}
	replies, err := s.admin.drain()
	if err != nil {
		return err
	}
	s.noteReplies(s.admin, replies[reference])
	if err := compareReplies("reply to client|unblock", *l.blockedIn, list(replies[reference]), list(replies[subject])); err != nil {
		return err
	}
	return s.collectUnblocked()
}

// collectUnblocked checks that the same connections still wait, and compares the replies of the others.
func (s *session) collectUnblocked() error {
	if s.blocked == 0 {
		return nil
	}
	info, err := s.admin.ask("INFO", "clients")
	count := strconv.Itoa(s.blocked)
	if err != nil || info[reference].InfoField("blocked_clients") == count && info[subject].InfoField("blocked_clients") == count {
		return err
	}
	clients, err := s.admin.ask("CLIENT", "LIST")
	if err != nil {
		return err
	}
	for _, l := range s.links {
		if l == nil || l.blockedIn == nil {
			continue
		}
		st, c := *l.blockedIn, s.table.find(l.blockedIn.args)
		want, got := l.isBlocked(reference, clients[reference]), l.isBlocked(subject, clients[subject])
		if want != got {
			return differ("blocking in "+c.name, "%s\nwant blocked: %t\ngot  blocked: %t", harness.Quote(st.args), want, got)
		}
		if want {
			continue
		}
		l.blockedIn = nil
		s.blocked--
		replies, err := l.readBoth(true)
		if err != nil {
			return err
		}
		s.noteCommand(l, "<<", nil)
		if err := s.compare(l, c, st, replies, nil); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint compares what arrives outside replies, and then all the data.
func (s *session) checkpoint() error {
	for _, l := range s.links {
		if l == nil || l.inMulti || l.blockedIn != nil {
			continue
		}
		messages, err := l.drain()
		if err != nil {
			return err
		}
		if len(messages[reference]) > 0 {
			s.noteCommand(l, "<<", nil)
			s.noteReplies(l, messages[reference])
		}
		topic := "messages"
		if l.number == eventsConnection {
			topic = "keyspace notifications"
		}
		orderMessages(messages[reference])
		orderMessages(messages[subject])
		if err := compareReplies(topic, step{}, list(messages[reference]), list(messages[subject])); err != nil {
			return err
		}
		if err := l.compareInvalidations(); err != nil {
			return err
		}
	}
	if err := equal.Data(s.servers[reference], s.servers[subject], s.slack); err != nil {
		return differ("data", "the reference's against the subject's: %v", err)
	}
	if s.mirror != nil {
		return s.mirror.check()
	}
	return nil
}

func (s *session) note(line string) {
	if s.transcript != nil {
		fmt.Fprintln(s.transcript, line)
	}
}

func (s *session) noteCommand(l *link, verb string, args []string) {
	if s.transcript != nil {
		s.note(strings.TrimSpace(strings.TrimPrefix(strconv.Itoa(l.number), "1") + verb + " " + harness.Quote(args)))
	}
}

func (s *session) noteReplies(l *link, replies []harness.Reply) {
	if s.transcript == nil {
		return
	}
	for i, reply := range replies {
		if i > 0 {
			s.noteCommand(l, "<<", nil)
		}
		if isHello := reply.Field("proto").Kind == harness.Integer; isHello {
			s.note("<? " + strconv.Quote(reply.Kind.String()))
		} else {
			s.note("< " + reply.String())
		}
	}
}
