const assert = require("node:assert/strict");
const { test } = require("node:test");
const { createClient, WatchError } = require("redis");
const { address, timeout } = require("./server");

async function connect(t, options) {
  const client = await createClient({ socket: { ...address, connectTimeout: timeout }, ...options }).connect();
  t.after(() => client.destroy());
  return client;
}

for (const RESP of [2, 3]) {
  const options = { RESP, database: RESP };

  test(`RESP${RESP}: typed replies, iterators and transactions`, { timeout }, async (t) => {
    const [client, rival] = [await connect(t, options), await connect(t, options)];
    const members = Array.from({ length: 1000 }, (_, i) => ({ value: `m${i}`, score: i / 4 }));
    await client.zAdd("board", members);
    assert.deepEqual(await client.zRangeWithScores("board", 0, -1), members);
    const scanned = new Set();
    for await (const page of client.zScanIterator("board")) page.forEach(({ value }) => scanned.add(value));
    assert.equal(scanned.size, members.length);

    await client.watch("user");
    await rival.hSet("user", { name: "Zoë", visits: 1 });
    await assert.rejects(client.multi().hIncrBy("user", "visits", 1).exec(), WatchError);
    assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "Zoë", visits: "1" });
  });

  test(`RESP${RESP}: a consumer group and a subscription`, { timeout }, async (t) => {
    const [producer, consumer] = [await connect(t, options), await connect(t, options)];
    await producer.xGroupCreate("orders", "billing", "$", { MKSTREAM: true });
    const read = consumer.xReadGroup("billing", "one", { key: "orders", id: ">" }, { BLOCK: 0 });
    const id = await producer.xAdd("orders", "*", { item: "tea" });
    assert.equal((await read)[0].messages[0].message.item, "tea");
    assert.equal(await consumer.xAck("orders", "billing", id), 1);

    let deliver;
    const message = new Promise((resolve) => (deliver = resolve));
    await consumer.subscribe(`news${RESP}`, deliver);
    await producer.publish(`news${RESP}`, "hello");
    assert.equal(await message, "hello");
  });
}

test("the client-side cache is used, and invalidated", { timeout }, async (t) => {
  const [reader, writer] = [await connect(t, { RESP: 3, clientSideCache: { ttl: 0 } }), await connect(t)];
  await writer.set("price", "1");
  assert.deepEqual([await reader.get("price"), await reader.get("price")], ["1", "1"]);
  assert.equal(reader.clientSideCache.stats().hitCount, 1);
  await writer.set("price", "2");
  await reader.ping(); // The invalidation arrives before this reply.
  assert.equal(await reader.get("price"), "2");
});
