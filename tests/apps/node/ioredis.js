const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const Redis = require("ioredis");
const { address, timeout } = require("./server");

function connect(t, options) {
  const client = new Redis({ ...address, ...options });
  t.after(() => client.disconnect());
  return client;
}

test("automatic pipelines, binary values and scan streams", { timeout }, async (t) => {
  const client = connect(t, { db: 1, enableAutoPipelining: true });
  const bytes = Buffer.from([...Array(256).keys()]);
  const keys = Array.from({ length: 2000 }, (_, i) => `key:${i}`);
  await Promise.all(keys.map((key) => client.set(key, bytes)));
  assert.deepEqual(await client.getBuffer("key:7"), bytes);
  assert.deepEqual(new Set((await client.scanStream({ count: 50 }).toArray()).flat()), new Set(keys));
});

test("a transaction yields to a write of its watched key", { timeout }, async (t) => {
  const [client, rival] = [connect(t), connect(t)];
  await client.watch("stock");
  await rival.set("stock", 5);
  assert.equal(await client.multi().decr("stock").exec(), null);
  assert.deepEqual(await client.multi().decr("stock").get("stock").exec(), [[null, 4], [null, "4"]]);
});

test("a defined command survives a flush of the scripts", { timeout }, async (t) => {
  const client = connect(t);
  client.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
  assert.equal(await client.add("total", 2), 2);
  await client.script("FLUSH");
  assert.equal(await client.add("total", 3), 5);
});

test("a killed subscriber subscribes again", { timeout }, async (t) => {
  const [publisher, subscriber] = [connect(t), connect(t)];
  await subscriber.psubscribe("news.*");
  const ready = once(subscriber, "ready");
  assert.equal(await publisher.client("KILL", "TYPE", "pubsub"), 1);
  await ready;
  const message = once(subscriber, "pmessage");
  while ((await publisher.publish("news.today", "hello")) === 0);
  assert.deepEqual(await message, ["news.*", "news.today", "hello"]);
});
