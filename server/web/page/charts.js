// Elements, numbers and charts. All text enters the page as text nodes.

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function shape(parent, tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  parent?.append(node);
  return node;
}

function scaled(n, base, units) {
  let unit = 0;
  for (; n >= 999.5 && unit < units.length - 1; unit++) n /= base;
  return Number(n < 0.1 ? n.toFixed(2) : n.toPrecision(n < 1 ? 2 : 3)) + units[unit];
}

export const count = (n) => scaled(n, 1000, ["", "k", "M", "B", "T"]);
export const bytes = (n) => scaled(n, 1024, [" B", " KB", " MB", " GB", " TB"]);
export const duration = (seconds) => scaled(seconds * 1e9, 1000, [" ns", " µs", " ms", " s"]);
export const percent = (share) => Number((100 * share).toFixed(1)) + "%";
export const clock = (millis) => new Date(millis).toLocaleTimeString([], { hourCycle: "h23" });

export function span(seconds) {
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return seconds === 60 ? "1 min" : `${Math.round(seconds)} s`;
}

// roundUp gives the top of an axis whose half is a round number too.
function roundUp(n, format) {
  const unit = format === bytes ? 1024 ** Math.floor(Math.log2(n) / 10) : 1;
  const power = 10 ** Math.floor(Math.log10(n / unit));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power * unit).find((top) => top >= n * (1 - 1e-9));
}

// frame draws the axes, and returns where things go between them.
function frame({ width, height, label, highest, format, xLabels, top = 6 }) {
  const ceiling = roundUp(highest, format), levels = [0, ceiling / 2, ceiling];
  const left = 6 + 6.2 * Math.max(...levels.map((level) => format(level).length)), bottom = height - 16;
  const svg = shape(null, "svg", { width, height, role: "img", "aria-label": label });
  const x = (share) => left + share * (width - left), y = (value) => bottom - value / ceiling * (bottom - top);
  for (const level of levels) {
    shape(svg, "line", { class: "grid", x1: left, x2: width, y1: y(level), y2: y(level) });
    shape(svg, "text", { x: left - 6, y: y(level) + 3, "text-anchor": "end" }, level ? format(level) : "0");
  }
  xLabels.forEach((text, i) => {
    const share = i / (xLabels.length - 1);
    shape(svg, "text", { x: x(share), y: height - 2, "text-anchor": share === 0 ? "start" : share === 1 ? "end" : "middle" }, text);
  });
  return { svg, x, y, left, top, bottom };
}

// follow reports where the pointer is, from 0 to 1, and null when it leaves.
// The pointer's place outlives the chart, which is drawn anew with each update.
function follow({ svg, x, left, top, bottom }, width, pointer, report) {
  const cursor = shape(svg, "line", { class: "cursor", y1: top, y2: bottom });
  const move = (share) => {
    pointer.share = share;
    cursor.setAttribute("visibility", share === null ? "hidden" : "visible");
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(share));
    report(share);
  };
  svg.onpointermove = svg.onpointerdown = (event) =>
    move(Math.min(Math.max((event.clientX - svg.getBoundingClientRect().left - left) / (width - left), 0), 1));
  svg.onpointerleave = () => move(null);
  move(pointer.share ?? null);
}

// lineChart draws series of points over the last seconds. A value of null is a gap.
export function lineChart({ width, label, points, now, seconds, series, format, least, limit, pointer, onPoint }) {
  const highest = Math.max(least, limit ?? 0, ...series.flatMap(({ value }) => points.map(value)));
  const f = frame({ width, height: 96, label, highest, format, xLabels: [`−${span(seconds)}`, "now"] });
  const shareOf = (point) => Math.max(1 - (now - point.at) / 1000 / seconds, 0);
  for (const [i, { value, colour }] of [...series.entries()].reverse()) {
    const runs = [[]];
    for (const point of points) {
      if (value(point) === null) runs.push([]);
      else runs.at(-1).push([f.x(shareOf(point)).toFixed(1), f.y(value(point)).toFixed(1)]);
    }
    for (const run of runs.filter((run) => run.length)) {
      const path = `M${run[0]}L${run.join("L")}`;
      if (i === 0) shape(f.svg, "path", { class: `area ${colour}`, d: `${path}V${f.bottom}H${run[0][0]}Z` });
      shape(f.svg, "path", { class: `curve ${colour}`, d: path });
      if (run.length === 1) shape(f.svg, "circle", { class: `column ${colour}`, cx: run[0][0], cy: run[0][1], r: 2 });
    }
  }
  if (limit) shape(f.svg, "line", { class: "limit", x1: f.left, x2: width, y1: f.y(limit), y2: f.y(limit) });
  follow(f, width, pointer, (share) => onPoint(share === null ? null : points.find((point) => shareOf(point) >= share) ?? null));
  return f.svg;
}

// columnChart stacks series of equal steps, and marks some stretches, each from 0 to 1.
export function columnChart({ width, label, series, seconds, marks, pointer, onStep }) {
  const steps = series[0].steps.length, base = Array(steps).fill(0);
  const totals = base.map((_, step) => series.reduce((sum, one) => sum + one.steps[step], 0));
  const xLabels = [0, 1, 2].map((half) => half ? `+${span(seconds * half / 2)}` : "now");
  const f = frame({ width, height: width > 400 ? 264 : 190, label, highest: Math.max(2, ...totals), format: count, xLabels, top: 18 });
  const pitch = (width - f.left) / steps, stepAt = (share) => Math.min(Math.floor(share * steps), steps - 1);
  let flaggedAt = -Infinity;
  for (const { from, to } of marks) {
    const start = f.x(stepAt(from) / steps), end = f.x((stepAt(to) + 1) / steps);
    shape(f.svg, "rect", { class: "band", x: start - 3, width: end - start + 6, y: f.top - 3, height: f.bottom - f.top + 3, rx: 3 });
    const middle = Math.min(Math.max((start + end) / 2, f.left + 30), width - 30);
    if (middle - flaggedAt < 70) continue;
    shape(f.svg, "text", { class: "flag", x: flaggedAt = middle, y: f.top - 8, "text-anchor": "middle" }, "stampede");
  }
  for (const { steps: values, colour } of series) {
    values.forEach((value, step) => {
      if (!value) return;
      const height = Math.max(f.y(0) - f.y(value), 1);
      shape(f.svg, "rect", { class: `column ${colour}`, x: f.x(step / steps) + pitch * 0.1, width: pitch * 0.8, y: f.y(base[step]) - height, height });
      base[step] += value;
    });
  }
  follow(f, width, pointer, (share) => onStep(share === null ? null : stepAt(share)));
  return f.svg;
}
