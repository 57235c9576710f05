package client

import "github.com/kermes-db/kermes/server/command"

const (
	// chunkBytes is how much room for arguments a queue takes at a time.
	chunkBytes = 1 << 10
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

// Len is the number of commands.
func (q *Queue) Len() int { return len(q.commands) }

// Size is the bytes that they take.
func (q *Queue) Size() int { return q.size }

// Flags has those that any of the commands has.
func (q *Queue) Flags() command.Flags { return q.flags }

// Add copies a command in.
func (q *Queue) Add(spec *command.Spec, args [][]byte) {
	q.commands = append(q.commands, queued{spec, len(args)})
	q.size += commandOverhead
	q.flags |= spec.Flags
	for _, arg := range args {
		if len(arg) > cap(q.chunk)-len(q.chunk) {
			q.chunk = make([]byte, 0, max(len(arg), chunkBytes))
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
func (q *Queue) Reset() {
	if q.size > chunkBytes+retainedArgsMax*argOverhead {
		*q = Queue{}
		return
	}
	*q = Queue{commands: q.commands[:0], args: q.args[:0], chunk: q.chunk[:0]}
}
