// Fetches insight.json and draws it.

import { bytes, clock, columnChart, count, duration, element, lineChart, percent, span } from "./charts.js";

const refreshMillis = 2000, patienceMillis = 10000;
const firstRows = 8, chartWidthMin = 100;
const spans = [30, 60, 120, 300, 600, 1200, 1800];
// A chart's headline covers this much of its end, so that it does not flicker.
const headlineSeconds = 5;

const chosen = { past: 600, ahead: 3600 };
const expanded = new Set(), pointers = {};
let data, timer, latestRequest = 0;

const byID = (id) => document.getElementById(id);
const soft = (...text) => element("span", "soft", ...text);
const empty = (text) => element("p", "empty", text);
const note = (text) => element("p", "note", text);
const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const parts = (text) => Object.fromEntries(text.split(",").map((part) => part.split("=")));
const numbered = (word) => Object.keys(data.info).filter((field) => new RegExp(`^${word}\\d+$`).test(field)).map((field) => parts(data.info[field]));
const pointerOf = (id) => pointers[id] ??= {};

function name(text, whenEmpty) {
  if (text === "") return soft(whenEmpty);
  return Object.assign(element("span", "name", text), { title: text });
}
const prefixName = (prefix) => name(prefix && prefix + "*", "other keys");
const keyName = (key) => [name(key.name, "the empty name"), key.db ? soft(` db${key.db}`) : ""];

function bar(share, colour) {
  const node = element("span", `bar ${colour}`);
  node.style.setProperty("--share", percent(share || 0));
  return node;
}

// table takes columns of [title, cell, class].
function table(id, rows, columns) {
  const shown = expanded.has(id) ? rows : rows.slice(0, firstRows);
  const nodes = [element("table", "",
    element("thead", "", element("tr", "", ...columns.map(([title, , kind]) => element("th", kind, title)))),
    element("tbody", "", ...shown.map((row) => element("tr", "", ...columns.map(([, cell, kind]) => element("td", kind, ...[cell(row)].flat()))))))];
  if (rows.length > firstRows) {
    const button = element("button", "more", expanded.has(id) ? "Show fewer" : `Show all ${rows.length}`);
    button.id = `more-${id}`;
    button.onclick = () => {
      if (!expanded.delete(id)) expanded.add(id);
      draw();
    };
    nodes.push(button);
  }
  return nodes;
}

// fill draws a panel, or says why it cannot. It leaves one alone whose text is being selected.
function fill(id, command, content) {
  const body = byID(id).querySelector(".body"), selection = getSelection();
  if (!selection.isCollapsed && body.contains(selection.anchorNode)) return;
  const denied = data.denied?.includes(command);
  body.replaceChildren(...[denied ? empty(`This user may not run ${command.toUpperCase()}.`) : content(Math.max(body.clientWidth, chartWidthMin))].flat());
}

function fillEstimate(id, command, content) {
  fill(id, command, (width) => {
    if (!data.sampling) return empty("Keys are not sampled, since insight-sampling is no.");
    return data.survey ? content(data.survey, width) : empty("Waiting for the first survey of the keys.");
  });
}

function recent(points) {
  const latest = points.filter((point) => point.at > points.at(-1).at - headlineSeconds * 1000), merged = { ...points.at(-1) };
  for (const field of ["seconds", "commands", "hits", "misses", "evicted", "expired"]) merged[field] = sum(latest, (point) => point[field]);
  for (const field of ["p50", "p99"]) merged[field] = Math.max(0, ...latest.map((point) => point[field]));
  return merged;
}

function chart(id, { unit, detail, ...options }) {
  fill(id, "insight history", (width) => {
    const points = data.history ?? [], figure = element("p", "figure"), line = element("p", "detail");
    const onPoint = (pointed) => {
      const point = pointed ?? (points.length ? recent(points) : null), value = point && options.series[0].value(point);
      figure.replaceChildren(value === null ? "–" : options.format(value), element("small", "", pointed ? `at ${clock(pointed.at)}` : unit));
      line.replaceChildren(...(point ? [detail(point)].flat() : ["no data yet"]));
    };
    // A short history gets the whole width.
    const age = points.length ? (data.now - points[0].at) / 1000 : 0, seconds = Math.min(spans.find((one) => one >= age) ?? Infinity, chosen.past);
    const label = `${byID(id).querySelector("h2").textContent} over the last ${span(seconds)}`;
    return [figure, line, lineChart({ ...options, width, label, points, now: data.now, seconds, pointer: pointerOf(id), onPoint })];
  });
}

function drawCharts() {
  const { info } = data, limit = Number(info.maxmemory);
  const rate = (field) => (point) => point[field] / point.seconds;
  const second = (text) => element("span", "dot rest", text);
  chart("throughput", {
    unit: "commands/s", format: count, least: 10, series: [{ value: rate("commands"), colour: "c0" }],
    detail: () => `${plural(Number(info.connected_clients), "client")}, ${info.blocked_clients} blocked`,
  });
  chart("latency", {
    unit: "p99", format: duration, least: 1e-6,
    series: [{ value: (point) => point.p99 || null, colour: "c3" }, { value: (point) => point.p50 || null, colour: "rest" }],
    detail: (point) => point.p50 ? second(`${duration(point.p50)} median`) : "no command was timed",
  });
  chart("hits", {
    unit: "of reads", format: percent, least: 1,
    series: [{ value: ({ hits, misses }) => hits + misses ? hits / (hits + misses) : null, colour: "c2" }],
    detail: (point) => point.hits + point.misses ? `${count(rate("misses")(point))} misses/s` : "no reads",
  });
  chart("evictions", {
    unit: "keys/s", format: count, least: 10, series: [{ value: rate("evicted"), colour: "c1" }, { value: rate("expired"), colour: "rest" }],
    detail: (point) => second(`${count(rate("expired")(point))} expired/s`),
  });
  chart("memory", {
    unit: "used", format: bytes, least: 2 << 20, limit, series: [{ value: (point) => point.memory, colour: "c4" }],
    detail: (point) => limit ? `${percent(point.memory / limit)} of ${bytes(limit)}` : "no limit is set",
  });
}

const basis = ({ sampled }) => sampled === 1 ? "From a walk over all keys." : `From a sample of ${sampled < 0.001 ? "under 0.1%" : percent(sampled)} of the keys.`;
const perSecond = (survey, n) => count(n / Math.max(survey.windowSeconds, 1));

function forecast(survey, width) {
  const step = survey.stepSeconds, seconds = chosen.ahead;
  if (!survey.forecasts) return empty(`No key expires in the next ${span(seconds)}.`);
  // Colours go by name, so that they stay when the ranks change.
  const names = survey.forecasts.map(({ prefix }) => prefix).filter(Boolean).sort();
  const series = survey.forecasts.map((one) => ({ ...one, colour: one.prefix ? `c${names.indexOf(one.prefix)}` : "rest" }));
  const shareOf = (time) => Math.max(time - survey.at, 0) / 1000 / seconds;
  const marks = (survey.stampedes ?? []).map(({ from, to }) => ({ from: shareOf(from), to: shareOf(to) })).filter(({ from }) => from < 1);
  const legend = element("p", "legend"), caption = note("");
  const onStep = (at) => {
    legend.replaceChildren(...series.map(({ prefix, steps, colour }) =>
      element("span", `dot ${colour}`, prefixName(prefix), " ", soft(count(at === null ? sum(steps, Number) : steps[at])))));
    caption.textContent = at === null ? `Keys that expire, in steps of ${span(step)}. ${basis(survey)}`
      : `Keys that expire in the ${span(step)} from ${clock(survey.at + at * step * 1000)}.`;
  };
  return [columnChart({ width, label: `Expiries in the next ${span(seconds)}`, series, seconds, marks, pointer: pointerOf("forecast"), onStep }), legend, caption];
}

function prefixes(survey) {
  if (!survey.prefixes) return empty("There are no keys to show.");
  const total = sum(survey.prefixes, (row) => row.bytes);
  const hitRatio = ({ hits, misses }) => {
    if (!(hits + misses)) return soft("–");
    return element("span", hits < misses ? "tinted warn" : "", percent(hits / (hits + misses)));
  };
  return [...table("prefixes", survey.prefixes, [
    ["Prefix", (row) => prefixName(row.name)],
    ["Memory", (row) => [bytes(row.bytes), bar(row.bytes / total, "c4")]],
    ["Keys", (row) => count(Math.round(row.keys))],
    ["With TTL", (row) => row.keys ? Math.round(100 * row.expiring / row.keys) + "%" : soft("–"), "wide"],
    ["Lookups/s", (row) => perSecond(survey, row.lookups), "wide"],
    ["Hit ratio", hitRatio],
  ]), note(`${basis(survey)} A key counts under its longest prefix here.`)];
}

function hotKeys(survey) {
  const total = sum(survey.prefixes ?? [], (row) => row.lookups);
  if (!survey.hot) return empty(total ? "No key stands out from the traffic." : "No key was looked up in the last minute.");
  const columns = [["Key", keyName], ["Lookups/s", (key) => [perSecond(survey, key.lookups), bar(key.lookups / survey.hot[0].lookups, "c0")]]];
  if (total >= sum(survey.hot, (key) => key.lookups)) columns.push(["Share", (key) => percent(key.lookups / total)]);
  return [...table("hot", survey.hot, columns), note(`From a sample of the reads and writes of the last ${span(Math.max(survey.windowSeconds, 1))}.`)];
}

function bigKeys(survey) {
  if (!survey.big) return empty("There are no keys to show.");
  return [...table("big", survey.big, [
    ["Key", keyName],
    ["Type", (key) => soft(key.type)],
    ["Members", (key) => key.type === "string" ? soft("–") : count(key.length), "wide"],
    ["Memory", (key) => [bytes(key.bytes), bar(key.bytes / survey.big[0].bytes, "c4")]],
  ]), note(survey.swept === 1 ? "From a walk over all keys." : `The first walk has passed ${percent(survey.swept)} of the keys.`)];
}

function slowLog() {
  if (!data.slow) return empty("The slow log is empty.");
  return table("slow", data.slow, [
    ["Command", (call) => [element("code", "", call.command.toUpperCase().replace("|", " ")), " ", call.key === null ? "" : soft(name(call.key, "the empty name"))]],
    ["Client", (call) => Object.assign(soft(call.client.replace(/^(.{16}).+( \S+)$/, "$1…$2")), { title: call.client }), "wide"],
    ["When", (call) => soft(`${span(Math.max(data.now - call.at, 0) / 1000)} ago`)],
    ["Took", (call) => duration(call.seconds)],
  ]);
}

const verdict = (good, text) => element("span", `tinted ${good ? "good" : "bad"}`, text);
const address = (host, port) => name(host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

function replication() {
  const { info } = data, replicas = numbered("slave"), isReplica = info.role === "slave";
  const facts = [["Role", isReplica ? ["Replica of ", address(info.master_host, info.master_port)] : "Primary"]];
  if (isReplica) {
    const up = info.master_link_status === "up", downFor = Number(info.master_link_down_since_seconds);
    const detail = up ? `last heard ${span(Number(info.master_last_io_seconds_ago))} ago`
      : info.master_sync_in_progress === "1" ? "a full sync is running" : downFor >= 0 ? `for ${span(downFor)}` : "it has never been up";
    facts.push(["Link", [verdict(up, up ? "up" : "down"), soft(`, ${detail}`)]]);
  }
  if (info.master_failover_state && info.master_failover_state !== "no-failover") facts.push(["Failover", info.master_failover_state]);
  if (info.cluster_state) {
    facts.push(["Cluster", [verdict(info.cluster_state === "ok", info.cluster_state),
      soft(`, ${plural(Number(info.cluster_known_nodes), "node")}, ${info.cluster_slots_ok} of 16384 slots served`)]]);
  }
  if (info.repl_backlog_active === "1") {
    facts.push(["Offset", Number(info.master_repl_offset).toLocaleString()], ["Backlog", `${bytes(Number(info.repl_backlog_histlen))} of ${bytes(Number(info.repl_backlog_size))}`]);
  }
  if (!replicas.length) facts.push(["Replicas", "none"]);
  const list = element("dl", "", ...facts.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", ...[value].flat())]));
  return !replicas.length ? list : [list, ...table("replication", replicas, [
    ["Replica", (replica) => address(replica.ip, replica.port)],
    ["State", (replica) => element("span", `tinted ${replica.state === "online" ? "good" : "warn"}`, replica.state.replaceAll("_", " "))],
    ["Behind", (replica) => replica.state === "online" ? bytes(Math.max(info.master_repl_offset - replica.offset, 0)) : soft("–")],
    ["Last heard", (replica) => `${span(Number(replica.lag))} ago`],
  ])];
}

function watched() {
  const primaries = numbered("master");
  return !primaries.length ? empty("This Sentinel watches no primary.") : table("replication", primaries, [
    ["Watched primary", (primary) => [name(primary.name), " ", soft(name(primary.address))]],
    ["State", (primary) => verdict(primary.status === "ok", primary.status)],
    ["Replicas", (primary) => primary.slaves],
    ["Sentinels", (primary) => primary.sentinels],
  ]);
}

const alert = (kind, title, ...text) => element("p", `alert ${kind}`, element("strong", "", title), " ", ...text);

function alerts() {
  const { info } = data, found = [], stampedes = (data.survey?.stampedes ?? []).filter(({ to }) => to >= data.now);
  const stampedesMax = 3;
  if (info.loading === "1") found.push(alert("warn", "Loading", "The server is reading its data, and refuses most commands until it is done."));
  if (info.master_link_status === "down") found.push(alert("bad", "No link to the primary", "This replica's data may be out of date."));
  if (info.cluster_state === "fail") found.push(alert("bad", "The cluster is down", "Some slots are not served, or this node cannot reach a majority."));
  if (info.rdb_last_bgsave_status === "err" || info.aof_last_write_status === "err") found.push(alert("bad", "Data is not being saved", "The server's log says why."));
  if (info.maxmemory > 0 && info.maxmemory_policy === "noeviction" && info.used_memory >= 0.9 * info.maxmemory) {
    found.push(alert("bad", "Memory is nearly full", "With the policy noeviction, writes are refused at the limit."));
  }
  for (const { prefix, from, to, keys } of stampedes.slice(0, stampedesMax)) {
    found.push(alert("bad", from > data.now ? `Stampede in ${span((from - data.now) / 1000)}` : "Stampede now",
      `About ${plural(Math.round(keys), "key")} `, ...(prefix ? ["under ", prefixName(prefix), " "] : []),
      `expire within ${span(Math.max((to - from) / 1000, 1))}, from ${clock(from)}. `, soft("Spread their TTLs, or refresh them before then.")));
  }
  if (stampedes.length > stampedesMax) found.push(alert("warn", `${stampedes.length - stampedesMax} more`, "INSIGHT EXPIRIES lists all coming stampedes."));
  return found;
}

function showState(kind, text) {
  byID("state").className = `state ${kind}`;
  if (byID("state").textContent !== text) byID("state").textContent = text;
}

function draw() {
  const { info } = data, focused = document.activeElement.id, isSentinel = info.redis_mode === "sentinel";
  document.body.classList.toggle("sentinel", isSentinel);
  document.title = `${location.host} · Kermes`;
  byID("facts").textContent = [
    location.host,
    ...isSentinel ? ["Sentinel"] : [info.role === "slave" ? "replica" : "primary", plural(sum(numbered("db"), (db) => Number(db.keys)), "key")],
    `up ${span(Number(info.uptime_in_seconds))}`, `version ${info.kermes_version}`,
  ].join(" · ");
  drawCharts();
  fillEstimate("forecast", "insight expiries", forecast);
  fillEstimate("prefixes", "insight prefixes", prefixes);
  fillEstimate("hot", "insight hotkeys", hotKeys);
  fillEstimate("big", "insight bigkeys", bigKeys);
  fill("slow", "slowlog get", slowLog);
  fill("replication", "info", isSentinel ? watched : replication);
  if (focused) byID(focused)?.focus({ preventScroll: true });
}

async function fetchData() {
  // An address with a password in it is no base for fetch.
  const url = new URL(`insight.json?past=${chosen.past}&ahead=${chosen.ahead}`, location.origin + location.pathname);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(patienceMillis) });
    if (response.ok) return { fresh: await response.json() };
    return { problem: response.status === 503 ? "Busy" : "Refused", reason: await response.text() };
  } catch {
    return { problem: "Unreachable", reason: "The server does not answer." };
  }
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest, { fresh, problem, reason } = await fetchData();
  if (request !== latestRequest) return;
  if (!document.hidden) timer = setTimeout(refresh, refreshMillis);
  document.body.classList.toggle("stale", !fresh);
  if (fresh) {
    data = fresh;
    showState(...(data.info.loading === "1" ? ["warn", "Loading"] : ["good", "Live"]));
    byID("alerts").replaceChildren(...alerts());
    draw();
  } else {
    showState("bad", problem);
    byID("alerts").replaceChildren(alert("bad", problem, reason, data ? soft(` The figures are from ${clock(data.now)}.`) : ""));
  }
}

for (const id of Object.keys(chosen)) {
  for (const button of byID(id).children) {
    button.onclick = () => {
      chosen[id] = Number(button.value);
      for (const other of byID(id).children) other.setAttribute("aria-pressed", other === button);
      refresh();
    };
  }
}
addEventListener("resize", () => data && draw());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
