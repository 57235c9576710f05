const assert = require("node:assert/strict");

const port = Number(process.env.KERMES_PORT);
assert.ok(port, "KERMES_PORT must name the port of the server under test");

// Only a failure waits out the timeout, in milliseconds.
module.exports = { address: { host: "127.0.0.1", port }, timeout: 120_000 };
