package client

import (
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
)

const (
	// chunkBytes is the first room for arguments that a queue takes, and all that it keeps.
	chunkBytes = 1 << 10
	// chunkBytesMax is where further chunks, which come from a pool, stop doubling.
	chunkBytesMax = 64 << 10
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
	pooled   []*resp.Buffer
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
func (q *Queue) Add(spec *command.Spec, args [][]byte, pool *resp.Pool) {
	q.commands = append(q.commands, queued{spec, len(args)})
	q.size += commandOverhead
	q.flags |= spec.Flags
	for _, arg := range args {
		if len(arg) > cap(q.chunk)-len(q.chunk) {
			q.addChunk(len(arg), pool)
		}
		start := len(q.chunk)
		q.chunk = append(q.chunk, arg...)
		q.args = append(q.args, q.chunk[start:len(q.chunk):len(q.chunk)])
		q.size += len(arg) + argOverhead
	}
}

func (q *Queue) addChunk(needed int, pool *resp.Pool) {
	if q.chunk == nil && needed <= chunkBytes {
		q.chunk = make([]byte, 0, chunkBytes)
		return
	}
	buffer := pool.Get(max(needed, min(2*cap(q.chunk), chunkBytesMax)))
	q.chunk, q.pooled = buffer.Bytes[:0], append(q.pooled, buffer)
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
	if len(q.pooled) > 0 {
		for _, buffer := range q.pooled {
			buffer.Release()
		}
		q.chunk = nil
		clear(q.args)
	}
	if len(q.args) > retainedArgsMax {
		q.commands, q.args = nil, nil
	}
	*q = Queue{commands: q.commands[:0], args: q.args[:0], chunk: q.chunk[:0]}
}
