package snapshots

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/info"
)

const (
	// chunkBytes takes some hundreds of microseconds to compress and write.
	chunkBytes = 64 << 10
	// chunksInFlight bounds how long the writing goroutine can keep a core that
	// it shares with the executor.
	chunksInFlight = 4
	// visibleKeyDelay is the rdb-key-save-delay from which a chunk is one key.
	visibleKeyDelay = 100 * time.Microsecond
)

// walk is one pass over the data, for one or more jobs.
type walk struct {
	// The executor's.
	encoder      *rdb.Encoder
	limit        int // bytes in a chunk
	keysSent     int
	retainedPeak int64

	// Shared with the writing goroutine.
	parts     chan part // with room for every chunk, so that sending never waits
	spare     chan rdbcodec.Chunk
	poked     chan struct{} // a job was cancelled, or the delay was
	abandoned atomic.Bool   // no job is left, but the marks must still be reset
	hurried   atomic.Bool   // someone waits, so rdb-key-save-delay is off
}

// part is a chunk of the body, or the reason why there are no more.
type part struct {
	chunk  rdbcodec.Chunk
	keys   int
	last   bool
	needed int // the version, in the last part
	err    error
}

// begin fixes the moment for jobs that have the same shape.
func (w *Walker) begin(jobs []*Job) *walk {
	cfg, shape := w.e.Config, jobs[0].shape()
	k := &walk{
		limit: chunkBytes, parts: make(chan part, chunksInFlight),
		spare: make(chan rdbcodec.Chunk, chunksInFlight), poked: make(chan struct{}, 1),
	}
	for range chunksInFlight {
		k.spare <- rdbcodec.Chunk{}
	}
	out := &output{
		walk: k, wake: w.e.Hub.Wake, format: shape.Format,
		compress: cfg.RDBCompression, checksum: cfg.RDBChecksum, keyDelay: KeyDelay(cfg.RDBKeySaveDelay),
	}
	if out.keyDelay >= visibleKeyDelay {
		k.limit = 1
	}
	for _, job := range jobs {
		job.walk = k
		if err := job.callBegin(); err != nil {
			job.settle(err)
		} else {
			out.copies = append(out.copies, &fileCopy{job: job})
		}
	}
	contents := rdb.Contents{Format: out.format, NoKeys: shape.NoKeys, IdleTimes: evictsByIdleTime(cfg)}
	if !shape.NoLibraries {
		contents.Libraries = w.e.Scripts.Sources()
	}
	k.encoder = rdb.NewEncoder(w.e.Store, contents)
	go out.run()
	return k
}

func (j *Job) callBegin() error {
	s := j.walker.e.Store
	j.fields = []rdb.Field{
		{Name: "redis-ver", Value: info.RedisVersion},
		{Name: "redis-bits", Value: strconv.Itoa(strconv.IntSize)},
		{Name: "ctime", Value: strconv.FormatInt(s.Now()/1000, 10)},
		{Name: "used-mem", Value: strconv.FormatInt(s.Arena.Used(), 10)},
		{Name: "kermes-ver", Value: info.Version},
	}
	if j.request.Begin == nil {
		return nil
	}
	fields, err := j.request.Begin()
	j.fields = append(j.fields, fields...)
	return err
}

// KeyDelay reads a setting in microseconds a key, where -n means one for every n keys.
func KeyDelay(setting int) time.Duration {
	if setting < 0 {
		return time.Microsecond / time.Duration(-setting)
	}
	return time.Duration(setting) * time.Microsecond
}

func evictsByIdleTime(cfg *config.Config) bool {
	return strings.HasSuffix(cfg.MaxMemoryPolicy, "-lru") || strings.HasSuffix(cfg.MaxMemoryPolicy, "-lrm")
}

func (k *walk) canStep() bool { return len(k.spare) > 0 || k.abandoned.Load() }

// step encodes some more, and reports whether that was all. Unless canStep, it may wait.
func (k *walk) step() (done bool) {
	out := &k.encoder.Out
	if k.abandoned.Load() {
		out.Reset()
		return k.encoder.Step(chunkBytes)
	}
	done = k.encoder.Step(k.limit)
	if done || out.Len() >= k.limit {
		// An abandoned walk closes spare, so this wait ends, and parts has room.
		if spare, ok := <-k.spare; ok {
			k.parts <- part{out.Swap(spare), k.encoder.Keys - k.keysSent, done, out.Needed(), out.Err()}
			k.keysSent = k.encoder.Keys
		}
	}
	return done
}

func (k *walk) finish() {
	for !k.step() {
		continue
	}
}

func (k *walk) hurry() {
	k.hurried.Store(true)
	k.poke()
}

func (k *walk) poke() {
	select {
	case k.poked <- struct{}{}:
	default:
	}
}

// output is the writing goroutine's side of a walk.
type output struct {
	walk               *walk
	wake               func()
	format             rdbcodec.Format
	compress, checksum bool
	keyDelay           time.Duration

	copies     []*fileCopy // those that have not ended
	compressor rdbcodec.Compressor
	packed     []byte
}

type fileCopy struct {
	job         *Job
	destination Destination
	writer      *rdb.Writer
}

func (o *output) run() {
	o.each(o.open)
	for len(o.copies) > 0 {
		select {
		case p := <-o.walk.parts:
			o.write(p)
		case <-o.walk.poked:
			o.dropCancelled()
		}
	}
	o.walk.abandoned.Store(true)
	close(o.walk.spare)
	o.wake()
}

// each takes a step for every copy, and ends those that fail it or were cancelled.
func (o *output) each(step func(*fileCopy) error) {
	o.copies = slices.DeleteFunc(o.copies, func(c *fileCopy) bool {
		err := ErrCancelled
		if !c.job.cancelled.Load() {
			err = step(c)
		}
		if err != nil {
			if c.destination != nil {
				c.destination.Abort()
			}
			c.job.settle(err)
		}
		return err != nil
	})
}

func (o *output) dropCancelled() { o.each(func(*fileCopy) error { return nil }) }

func (o *output) open(c *fileCopy) error {
	destination, err := c.job.request.Open()
	if err != nil {
		return err
	}
	c.destination = destination
	stated := rdbcodec.Format{Version: cmp.Or(c.job.request.StatedVersion, o.format.Version)}
	c.writer, err = rdb.NewWriter(destination, rdb.Header{Format: stated, Fields: c.job.fields}, o.checksum)
	return err
}

func (o *output) write(p part) {
	if p.err != nil {
		o.each(func(*fileCopy) error { return p.err })
		return
	}
	data := p.chunk.Bytes()
	if o.compress {
		o.packed = o.compressor.Append(o.packed[:0], p.chunk)
		data = o.packed
	}
	o.each(func(c *fileCopy) error { return c.writer.Body(data) })
	o.sleep(time.Duration(p.keys) * o.keyDelay)
	if p.last {
		o.each(func(c *fileCopy) error { return c.writer.End(p.needed) })
		for _, c := range o.copies {
			c.job.settle(c.destination.Commit())
		}
		o.copies = nil
		return
	}
	o.walk.spare <- p.chunk
	o.wake()
	runtime.Gosched()
}

func (o *output) sleep(delay time.Duration) {
	if delay == 0 {
		return
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for len(o.copies) > 0 && !o.walk.hurried.Load() {
		select {
		case <-timer.C:
			return
		case <-o.walk.poked:
			o.dropCancelled()
		}
	}
}
