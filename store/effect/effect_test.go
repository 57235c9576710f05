package effect

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// take returns a log's commands with their words separated by spaces.
func take(log *Log) string {
	text := regexp.MustCompile(`\$\d+\r\n`).ReplaceAllString(string(log.Bytes), "")
	log.Bytes = nil
	return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", " "))
}

func TestSeveralEffectsBecomeATransaction(t *testing.T) {
	var s Stream
	s.Begin(0, "SET").Word("nobody").Word("listens")
	require.False(t, s.Pending())

	log := s.Attach(AOF)
	s.Repeat(2, [][]byte{[]byte("incr"), []byte("n")})
	s.Commit()
	require.Equal(t, "*2 SELECT 2 *2 incr n", take(log))

	s.Begin(2, "PEXPIREAT").Arg([]byte("k")).Int(-5)
	s.Begin(AnyDB, "PUBLISH").Word("c").Word("m")
	s.Begin(3, "DEL").Word("k")
	s.Commit()
	require.Equal(t, "*1 MULTI *3 PEXPIREAT k -5 *3 PUBLISH c m *2 SELECT 3 *2 DEL k *1 EXEC", take(log))

	s.Begin(3, "DEL").Word("a")
	s.Begin(3, "DEL").Word("b")
	s.CommitEach()
	require.Equal(t, "*2 DEL a *2 DEL b", take(log))
}

func TestMutedTargetsMissAnEffect(t *testing.T) {
	var s Stream
	file, replicas := s.Attach(AOF), s.Attach(Replicas)
	s.Muted = AOF
	s.Begin(0, "DEL").Word("a")
	s.Commit()
	require.Empty(t, take(file))
	require.Equal(t, "*2 SELECT 0 *2 DEL a", take(replicas))

	s.Detach(replicas)
	require.False(t, s.Active())
}
