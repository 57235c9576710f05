package client

import "github.com/kermes-db/kermes/server/command"

const (
	// chunkBytes is the first room for arguments that a queue takes, and all that it keeps.
	chunkBytes = 1 << 10
	// spareBytesMax is where chunks stop doubling.
	spareBytesMax = 256 << 10
	// retainedArgsMax bounds what an idle queue keeps for the next transaction.
	retainedArgsMax = 128
	// argOverhead and commandOverhead are bytes of bookkeeping, counted so that
	// empty arguments are not free.
	argOverhead     = 24
	commandOverhead = 16
)

// Queue is the commands between MULTI and EXEC.
type Queue struct {
	// Refused is set when a command could not be queued, which dooms the transaction.
	Refused bool
	// Slot is that of their keys, in a cluster, once EXEC has been routed.
	Slot int

	commands []queued
	args     [][]byte
	chunk    []byte
	size     int
	flags    command.Flags
}

type queued struct {
	spec     *command.Spec
	argCount int
}

// Spare is a large chunk that the queues of a server pass on to each other, so
// that long transactions neither allocate nor leave their clients holding memory.
type Spare struct{ chunk []byte }

func (s *Spare) take(size int) (chunk []byte) {
	if size <= chunkBytes || size > cap(s.chunk) {
		return make([]byte, 0, size)
	}
	chunk, s.chunk = s.chunk, nil
	return chunk
}

// Len is the number of commands.
func (q *Queue) Len() int { return len(q.commands) }

// Size is the bytes that they take.
func (q *Queue) Size() int { return q.size }

// Flags has those that any of the commands has.
func (q *Queue) Flags() command.Flags { return q.flags }

// Add copies a command in.
func (q *Queue) Add(spec *command.Spec, args [][]byte, spare *Spare) {
	q.commands = append(q.commands, queued{spec, len(args)})
	q.size += commandOverhead
	q.flags |= spec.Flags
	for _, arg := range args {
		if len(arg) > cap(q.chunk)-len(q.chunk) {
			q.chunk = spare.take(max(len(arg), chunkBytes, min(2*cap(q.chunk), spareBytesMax)))
		}
		start := len(q.chunk)
		q.chunk = append(q.chunk, arg...)
		q.args = append(q.args, q.chunk[start:len(q.chunk):len(q.chunk)])
		q.size += len(arg) + argOverhead
	}
}

// All yields the commands in order.
func (q *Queue) All(yield func(*command.Spec, [][]byte) bool) {
	args := q.args
	for _, next := range q.commands {
		if !yield(next.spec, args[:next.argCount:next.argCount]) {
			return
		}
		args = args[next.argCount:]
	}
}

// Reset empties the queue.
func (q *Queue) Reset(spare *Spare) {
	if size := cap(q.chunk); size > chunkBytes {
		if size > cap(spare.chunk) && size <= spareBytesMax {
			spare.chunk = q.chunk[:0]
		}
		q.chunk = nil
		clear(q.args)
	}
	if len(q.args) > retainedArgsMax {
		q.commands, q.args = nil, nil
	}
	*q = Queue{commands: q.commands[:0], args: q.args[:0], chunk: q.chunk[:0]}
}
