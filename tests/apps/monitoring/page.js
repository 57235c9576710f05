// Opens the monitoring page in headless Chromium, as an operator would.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");
const Redis = require("ioredis");

const { address, timeout } = require("../node/server.js");

const { KERMES_PAGE, REPLICA_PORT, REPLICA_PAGE, SCREENSHOTS, BROWSER, BROWSER_LIBRARIES, BROWSER_DATA } = process.env;
const markup = '<img src=x onerror="document.title=1">:<b>x';

async function open(browser, options, url = KERMES_PAGE) {
  const page = await (await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options })).newPage();
  page.setDefaultTimeout(timeout);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  page.on("console", (message) => /status of (401|503)/.test(message.text()) || page.faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || page.faults.push(request.url()));
  await page.goto(url);
  return page;
}

const shows = (page, id, text) => page.locator(`#${id}`, { hasText: text }).waitFor();

async function isSound(page, name) {
  assert.deepEqual(page.faults, []);
  assert.doesNotMatch(await page.content(), /NaN|undefined|Infinity|hidden-value/);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}.png`, fullPage: true });
}

async function fill(redis) {
  const batch = redis.pipeline(), deadline = Date.now() + 20 * 60_000;
  for (let i = 0; i < 2000; i++) batch.set(`price:${i}`, "hidden-value", "PXAT", deadline).get("flag:sale");
  for (let i = 0; i < 30; i++) batch.set(`user:${i}`, "hidden-value", "EX", 100 * (i + 1)).get(`user:${2 * i}`);
  batch.set(markup, "hidden-value".repeat(900)).set(Buffer.from("raw\x00\xff\n", "latin1"), "hidden-value".repeat(800));
  batch.set("long".repeat(100_000), "hidden-value").config("SET", "slowlog-log-slower-than", 0).append(markup, "hidden-value");
  await batch.config("SET", "slowlog-log-slower-than", 10_000_000).call("INSIGHT", "PREFIXES").exec();
}

async function checkReplication(browser, primaryPage) {
  const replica = new Redis({ ...address, port: Number(REPLICA_PORT) });
  try {
    const page = await open(browser, { colorScheme: "dark" }, REPLICA_PAGE);
    await replica.replicaof(address.host, address.port);
    await shows(page, "replication", `Replica of ${address.host}:${address.port}Linkup`);
    await shows(primaryPage, "replication", `${address.host}:${REPLICA_PORT}online`);
    await isSound(primaryPage, "primary");
    // The primary has no such user, and refuses the login.
    await replica.config("SET", "masteruser", "nobody", "masterauth", "wrong");
    await replica.client("KILL", "TYPE", "master");
    await shows(page, "alerts", "No link to the primary");
    await isSound(page, "replica");
  } finally {
    replica.disconnect();
  }
}

async function check(browser, redis) {
  const page = await open(browser);
  await shows(page, "state", "Live");
  await shows(page, "prefixes", "There are no keys");
  await shows(page, "forecast", "No key expires");
  await shows(page, "replication", "Primary");
  await isSound(page, "empty");

  await fill(redis);
  await shows(page, "alerts", /Stampede in \d+ min About 2k keys under price:\*/);
  await shows(page, "hot tbody tr:first-child", "flag:sale");
  await page.locator("#prefixes tr", { hasText: /user:\*.*\d%$/ }).waitFor();
  await shows(page, "big", markup);
  await shows(page, "big", String.raw`raw\x00\xff\x0a`);
  await shows(page, "big", "(400000 bytes");
  await shows(page, "slow", `APPEND ${markup}`);
  assert.equal(await page.locator("main img, main b").count(), 0);
  for (const id of ["throughput", "latency", "hits", "evictions", "memory"]) await page.locator(`#${id} .curve`).first().waitFor({ state: "attached" });
  assert.equal(await page.locator("#forecast .band").count(), 1);
  await isSound(page, "light");

  await page.click("#more-big");
  assert.equal(await page.locator("#big tbody tr").count(), 25);
  await page.click("#ahead >> text=10 min");
  await shows(page, "forecast", "in steps of 10 s");
  assert.equal(await page.locator("#forecast .band").count(), 0);
  await page.hover("#forecast svg");
  await shows(page, "forecast", "in the 10 s from");

  await checkReplication(browser, page);

  await redis.call("ACL", "SETUSER", "ann", "on", ">pw", "+info", "+insight|prefixes", "~user:*");
  const phone = await open(browser, { viewport: { width: 360, height: 740 }, colorScheme: "dark", isMobile: true, hasTouch: true });
  await shows(phone, "big", markup);
  assert.equal(await phone.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(17, 17, 22)");
  await isSound(phone, "phone");

  await redis.config("SET", "requirepass", "door");
  const ann = await open(browser, { httpCredentials: { username: "ann", password: "pw" } });
  await shows(ann, "prefixes", "user:*");
  await shows(ann, "hot", "may not run INSIGHT HOTKEYS");
  assert.doesNotMatch(await ann.content(), /price:|flag:/);
  await isSound(ann, "restricted");

  await redis.config("SET", "http-port", 0, "requirepass", "");
  await shows(ann, "state", "Unreachable");
}

(async () => {
  const redis = new Redis(address);
  const browser = await chromium.launch({
    executablePath: BROWSER, args: ["--disable-gpu", "--disable-quic"],
    env: { ...process.env, LD_LIBRARY_PATH: BROWSER_LIBRARIES, XDG_DATA_HOME: BROWSER_DATA },
  });
  try {
    await check(browser, redis);
  } finally {
    redis.disconnect();
    await browser.close();
  }
})();
