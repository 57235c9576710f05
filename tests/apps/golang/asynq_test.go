package golang_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAsynq(t *testing.T) {
	options := asynq.RedisClientOpt{Addr: address(t), DB: 6, DialTimeout: patience, ReadTimeout: patience}
	client, inspector := asynq.NewClient(options), asynq.NewInspector(options)
	defer client.Close()
	defer inspector.Close()
	enqueue := func(kind string, options ...asynq.Option) string {
		return must(client.Enqueue(asynq.NewTask(kind, []byte("payload")), append(options, asynq.Retention(time.Hour))...)).ID
	}
	unique := enqueue("echo", asynq.Unique(time.Hour))
	_, err := client.Enqueue(asynq.NewTask("echo", []byte("payload")), asynq.Unique(time.Hour))
	require.ErrorIs(t, err, asynq.ErrDuplicateTask)
	wanted := map[string]asynq.TaskState{
		unique: asynq.TaskStateCompleted,
		enqueue("echo", asynq.ProcessIn(time.Second)): asynq.TaskStateCompleted,
		enqueue("echo", asynq.ProcessIn(time.Hour)):   asynq.TaskStateScheduled,
		enqueue("flaky", asynq.MaxRetry(2)):           asynq.TaskStateCompleted,
		enqueue("flaky", asynq.MaxRetry(1)):           asynq.TaskStateArchived,
	}

	server := asynq.NewServer(options, asynq.Config{
		Concurrency: 4, TaskCheckInterval: tick, DelayedTaskCheckInterval: tick,
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return tick },
	})
	require.NoError(t, server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		if retries, _ := asynq.GetRetryCount(ctx); task.Type() == "flaky" && retries < 2 {
			return errors.New("not yet")
		}
		_, err := task.ResultWriter().Write(task.Payload())
		return err
	})))
	defer server.Shutdown()

	for id, state := range wanted {
		require.Eventually(t, func() bool { return must(inspector.GetTaskInfo("default", id)).State == state }, patience, tick, "no task became %s", state)
	}
	assert.Equal(t, "payload", string(must(inspector.GetTaskInfo("default", unique)).Result))
	queue := must(inspector.GetQueueInfo("default"))
	assert.Equal(t, []int{3, 1, 1}, []int{queue.Completed, queue.Scheduled, queue.Archived})
	assert.Positive(t, queue.MemoryUsage)
}
