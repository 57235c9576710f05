// Writes through ioredis's cluster client while the test reshards, and then while it kills a primary.
const assert = require("node:assert/strict");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Cluster } = require("ioredis");
const { address, timeout } = require("./server");

const client = new Cluster([address], { slotsRefreshTimeout: 10_000 });
const steps = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const counts = Array(5000).fill(0);
let written = 0;

// Each write raises a counter and makes a new key, so that both old and new keys meet moving slots.
async function write() {
  const n = written++;
  counts[n % counts.length]++;
  await Promise.all([client.incr(`counter:${n % counts.length}`), client.set(`key:${n}`, n)]);
}

async function verify() {
  assert.deepEqual(await Promise.all(counts.map(async (_, i) => Number(await client.get(`counter:${i}`)))), counts);
}

async function main() {
  await Promise.all(counts.map(write));
  let resharding = true;
  const writers = Array.from({ length: 4 }, async () => {
    while (resharding) await write();
  });
  console.log("writing");
  await steps.next();
  resharding = false;
  await Promise.all(writers);
  await verify();
  const sizes = await Promise.all(client.nodes("master").map((node) => node.dbsize()));
  assert.equal(sizes.reduce((a, b) => a + b), counts.length + written);

  console.log("nothing is lost or doubled");
  await steps.next();
  const deadline = Date.now() + timeout;
  for (let i = 0; i < counts.length; ) {
    try {
      await client.incr(`counter:${i}`);
      counts[i++]++;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
  await verify();
  process.exit(0);
}

main();
