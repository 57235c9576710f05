package main

import (
	"crypto/sha1"
	"fmt"
	"slices"
)

const (
	releaseLock = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`

	fixedWindow = `local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('EXPIRE', KEYS[1], ARGV[2]) end
if used > tonumber(ARGV[1]) then return 0 end
return 1`

	tokenBucket = `local capacity, rate, now = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = math.min(capacity, tonumber(state[1]) + math.max(0, now - tonumber(state[2])) * rate)
local allowed = 0
if tokens >= 1 then tokens, allowed = tokens - 1, 1 end
redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', now)
redis.call('EXPIRE', KEYS[1], 3600)
return allowed`

	startJob = `local job = cjson.decode(redis.call('HGET', KEYS[1], 'data'))
job.attempts, job.worker = job.attempts + 1, ARGV[1]
redis.call('HSET', KEYS[1], 'data', cjson.encode(job), 'options', cmsgpack.pack(job.options))
redis.call('ZADD', 'active', job.attempts, KEYS[1])
return job.attempts`

	sumLoop = `local sum = 0 for i = 1, 1000 do sum = sum + i % 7 end return sum`
)

// script is one piece of Lua with the arguments of a call.
type script struct {
	name, body, arguments string
	data                  fill
	requests              int
	load                  func(command template) load
	before                []fill
}

func (s script) rows() (rows []*row) {
	library := fmt.Sprintf("#!lua name=bench\nredis.register_function('run', function(KEYS, ARGV) %s end)", s.body)
	data := &dataset{s.data, once("SCRIPT", "LOAD", s.body), once("FUNCTION", "LOAD", library)}
	for _, call := range []template{{"EVAL", s.body}, {"EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(s.body)))}, {"FCALL", "run"}} {
		rows = append(rows, &row{
			name: call[0] + ", " + s.name, data: data, requests: s.requests, before: s.before,
			load: s.load(append(call, words(s.arguments)...)),
		})
	}
	return rows
}

func scriptTargets() []*target {
	const keys, pipeline = 100_000, 24
	atRandom := func(command template) load {
		return tool{command: command, keyspace: keys, pipeline: pipeline, clients: defaultClients}.run
	}
	lock := script{
		name: "lock release", body: releaseLock, arguments: "1 lock:" + number + " " + value32, requests: keys,
		// Each request releases a lock that is held, which random keys could not ensure.
		before: []fill{batched(keys, "MSET", "lock:"+number+" "+value32)},
		load:   func(command template) load { return drive(defaultClients, pipeline, sending(inOrder, "1", command)) },
	}
	window := script{
		name: "fixed window", body: fixedWindow, arguments: "1 window:" + number + " 100 3600", requests: 120_000, load: atRandom,
	}
	bucket := script{
		name: "token bucket", body: tokenBucket, arguments: "1 bucket:" + number + " 100 0.5 1700" + number, requests: 60_000, load: atRandom,
		data: each(keys, "HSET bucket:"+number+" tokens 100 at 0"),
	}
	job := script{
		name: "job with cjson and cmsgpack", body: startJob, arguments: "1 job:" + number + " worker-7", requests: 30_000, load: atRandom,
		data: each(keys, "HSET job:"+number+` data '{"id":"`+number+`","name":"send-mail","attempts":0,`+
			`"args":["someone@example.com",42,true],"options":{"delay":0,"priority":5,"backoff":"exponential"}}'`),
	}
	loop := script{name: "pure Lua loop of 1,000 steps", body: sumLoop, arguments: "0", requests: 12_000, load: atRandom}
	return []*target{
		{title: "Short scripts at -P 24, where the aim is 1.5x", rowMin: notSlower, rows: slices.Concat(lock.rows(), window.rows(), bucket.rows())},
		{title: "A job script at -P 24", rowMin: notSlower, rows: job.rows()},
		{title: "The Lua interpreter alone, without a target", rows: loop.rows()[1:2]},
	}
}
