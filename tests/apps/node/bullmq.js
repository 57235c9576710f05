const assert = require("node:assert/strict");
const { test } = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const { address, timeout } = require("./server");

const options = { connection: address };

// open starts a queue with its events and one worker, until the test ends.
async function open(t, name, work, workerOptions) {
  const queue = new Queue(name, options);
  const events = new QueueEvents(name, { ...options, lastEventId: "0" });
  const worker = new Worker(name, work, { ...options, lockDuration: timeout, ...workerOptions });
  t.after(() => Promise.all([worker.close(), events.close(), queue.close()]));
  await Promise.all([queue, events, worker].map((part) => part.waitUntilReady()));
  return { queue, events };
}

test("concurrent workers finish every job once", { timeout }, async (t) => {
  let runs = 0;
  const { queue, events } = await open(t, "squares", async (job) => (runs++, job.data.n ** 2), { concurrency: 8 });
  const numbers = [...Array(200).keys()];
  const jobs = await queue.addBulk(numbers.map((n) => ({ name: "square", data: { n } })));
  for (const n of numbers) assert.equal(await jobs[n].waitUntilFinished(events), n * n);
  assert.equal(runs, 200);
  assert.deepEqual(await queue.getJobCounts("completed", "waiting"), { completed: 200, waiting: 0 });
  assert.equal((await queue.getWorkers()).length, 1);
  assert.equal((await queue.clean(0, 1000, "completed")).length, 200);
});

test("a delayed job waits, and can be promoted", { timeout }, async (t) => {
  const { queue, events } = await open(t, "delays", async () => Date.now());
  const distant = await queue.add("distant", {}, { delay: 3_600_000 });
  const soon = await queue.add("soon", {}, { delay: 300 });
  assert.ok((await soon.waitUntilFinished(events)) >= soon.timestamp + 300);
  assert.equal(await distant.getState(), "delayed");
  await distant.promote();
  await distant.waitUntilFinished(events);
});

test("a failing job is retried with backoff until its attempts run out", { timeout }, async (t) => {
  const { queue, events } = await open(t, "retries", async (job) => {
    if (job.attemptsMade < job.data.failures) throw new Error("not yet");
    return job.attemptsMade;
  });
  const retry = { attempts: 3, backoff: { type: "exponential", delay: 20 } };
  const flaky = await queue.add("flaky", { failures: 2 }, retry);
  assert.equal(await flaky.waitUntilFinished(events), 2);
  const hopeless = await queue.add("hopeless", { failures: 9 }, retry);
  await assert.rejects(hopeless.waitUntilFinished(events), /not yet/);
  assert.deepEqual((await queue.getFailed()).map((job) => [job.name, job.attemptsMade]), [["hopeless", 3]]);
});

test("a paused queue resumes in order of priority, without duplicates", { timeout }, async (t) => {
  const order = [];
  const { queue, events } = await open(t, "priorities", async (job) => order.push(job.name));
  await queue.pause();
  const last = await queue.add("low", {}, { priority: 9 });
  await queue.add("high", {}, { priority: 1, deduplication: { id: "same" } });
  await queue.add("duplicate", {}, { priority: 1, deduplication: { id: "same" } });
  await queue.resume();
  await last.waitUntilFinished(events);
  assert.deepEqual(order, ["high", "low"]);
});

test("a flow's parent runs after its children, with their results", { timeout }, async (t) => {
  const { events } = await open(t, "sums", async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, job.data.n));
  const flows = new FlowProducer(options);
  t.after(() => flows.close());
  const node = (n, ...children) => ({ name: "sum", queueName: "sums", data: { n }, children });
  const { job } = await flows.add(node(1, node(20, node(300), node(4000)), node(50000)));
  assert.equal(await job.waitUntilFinished(events), 54321);
});
