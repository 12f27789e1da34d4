// Draws the timeline. The work of a frame depends on the pixels, and hardly on the number of marks.

const AXIS = 24, TRACK = 22, PADDING = 3, HEADING = 24;
const plot = byId("plot"), overview = byId("overview"), scroller = byId("scroller");

const view = {start: extent.start, end: extent.end, width: 0, gutter: 0, height: 0, selected: -1, partner: -1};
const toX = time => view.gutter + (time - view.start) / (view.end - view.start) * (view.width - view.gutter);
const toTime = x => view.start + (x - view.gutter) / (view.width - view.gutter) * (view.end - view.start);

const count = n => n.toLocaleString("en");
const UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const unitFor = ns => UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) ?? UNITS[3];

function duration(ns) {
  const [size, unit] = unitFor(ns), value = ns / size;
  return `${value >= 1000 ? count(Math.round(value)) : Number(value.toPrecision(3))} ${unit}`;
}

// instant prints a time with enough digits to tell it from one that is a step away.
function instant(ns, step, scale = ns) {
  const [size, unit] = unitFor(scale);
  return `${(ns / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`;
}

function rowName({kind, id}) {
  if (kind === "vendor") return "driver loading";
  if (kind === "range") return id ? `ranges of ${id}` : "other ranges";
  if (kind === "thread") return id ? `thread ${id}` : "other threads";
  return id ? `queue#${id}` : "other queues";
}

// Bands are the rows in the order shown, and the heading of each process.
const bands = [];
let contentHeight = AXIS;
{
  const rank = row => ({vendor: 0, range: 1, thread: 1, queue: 2})[row.kind];
  const ordered = rows.toSorted((a, b) => a.process - b.process || rank(a) - rank(b) ||
    (a.id || 2 ** 53) - (b.id || 2 ** 53) || a.kind.localeCompare(b.kind));
  const add = band => {
    bands.push(Object.assign(band, {top: contentHeight}));
    contentHeight += band.height;
  };
  for (const row of ordered) {
    if (bands.at(-1)?.process !== row.process) add({process: row.process, heading: data.processes[row.process], height: HEADING});
    add(Object.assign(row, {height: Math.max(row.tracks.length * TRACK + 2 * PADDING, row.device ? 38 : 0)}));
  }
}

const trackHeight = row => (row.height - 2 * PADDING) / row.tracks.length;
const trackTop = (row, track) => row.top + PADDING + track * trackHeight(row) - scroller.scrollTop;

const ROLES = {launch: "launch", enqueue: "other", transfer: "transfer", map: "transfer", wait: "wait", build: "build",
  create: "create", retain: "create", release: "create", alloc: "create", free: "create", range: "range", callback: "range"};
let theme, labelColours;

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const names = ["card", "inset", "line", "text", "muted", "accent", "ink", "failed", "sans", ...Object.values(ROLES)];
  theme = Object.fromEntries(names.map(name => [name, style.getPropertyValue(`--${name}`)]));
  // Kernels take turns at shades of blue, to tell neighbours apart.
  let kernels = 0;
  labelColours = labels.map(({role}) => role !== "kernel" ? theme[ROLES[role] ?? "other"] :
    ["#6f9df5", "#62c3ee", "#9aa0f7", "#a5c8fa", "#4fa9dd"][kernels++ % 5]);
}

function prepare(canvas, width, height) {
  const [wide, high] = [width, height].map(size => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) Object.assign(canvas, {width: wide, height: high});
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  pen.font = `12px ${theme.sans}`;
  return pen;
}

function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

function write(pen, colour, words, x, y, room) {
  const width = pen.measureText(words).width;
  if (width > room) {
    let keep = Math.floor(words.length * room / width);
    while (keep > 0 && pen.measureText(words.slice(0, keep) + "…").width > room) keep--;
    if (keep < 3) return;
    words = words.slice(0, keep) + "…";
  }
  pen.fillStyle = colour;
  pen.fillText(words, x, y);
}

function markName(m) {
  const name = labels[marks.label[m]].name;
  return marks.flags[m] & MERGED ? `${name} and ${count(marks.count[m] - 1)} more` : name;
}

function edges(m, least) {
  const left = Math.floor(Math.max(toX(marks.start[m]), view.gutter - 4));
  return [left, Math.max(Math.floor(Math.min(toX(marks.end[m]), view.width + 4)) - left, least)];
}

function drawRun(pen, run, top, height, wrong) {
  const {members} = run;
  for (let i = run.firstEndingFrom(view.start); i < members.length && marks.start[members[i]] <= view.end;) {
    const m = members[i], [left, width] = edges(m, wrong ? 3 : 1);
    if (marks.end[m] >= view.start) {
      box(pen, wrong ? theme.failed : labelColours[marks.label[m]], left, top + 1, width > 4 ? width - 1 : width, height - 2);
      const from = Math.max(left, view.gutter) + 5, room = Math.min(left + width, view.width) - from - 4;
      if (room > 24) write(pen, wrong ? "#fff" : pen.globalAlpha < 1 ? theme.text : theme.ink, markName(m), from, top + height / 2 + 0.5, room);
    }
    // Of the other marks that start in this pixel, only the last can reach beyond it.
    const next = run.firstStartingFrom(toTime(Math.max(left, view.gutter) + 1), i + 1), last = next - 1;
    i = last > i && toX(marks.end[members[last]]) > left + 2 ? last : next;
  }
}

function ticks() {
  const least = (view.end - view.start) * 120 / (view.width - view.gutter), power = 10 ** Math.floor(Math.log10(least));
  const step = Math.max(1, power * [1, 2, 5, 10].find(n => n * power >= least)), all = [];
  for (let n = Math.max(Math.ceil(view.start / step), 0); n * step < view.end && all.length < 100; n++) {
    all.push({x: Math.round(toX(n * step)), words: instant(n * step, step, view.end)});
  }
  return all;
}

function outline(m) {
  const row = rows[marks.row[m]], [left, width] = edges(m, 3);
  return {left, width, top: trackTop(row, marks.track[m]), height: trackHeight(row)};
}

function drawSelection(pen) {
  const pair = [view.selected, view.partner].filter(m => m >= 0);
  const [from, to] = pair.map(outline).sort((a, b) => a.top - b.top);
  pen.strokeStyle = pen.fillStyle = theme.text;
  for (const m of pair) {
    const {left, top, width, height} = outline(m);
    pen.lineWidth = m === view.selected ? 1.5 : 1;
    pen.strokeRect(left - 1.5, top - 0.5, width + (width > 4 ? 2 : 3), height + 1);
  }
  if (!to) return;
  const [x1, y1, x2, y2] = [from.left + Math.min(from.width / 2, 12), from.top + from.height, to.left + Math.min(to.width / 2, 6), to.top];
  pen.lineWidth = 1.25;
  pen.stroke(new Path2D(`M${x1} ${y1} C${x1} ${y1 + 10} ${x2} ${y2 - 16} ${x2} ${y2 - 4}`));
  pen.fill(new Path2D(`M${x2} ${y2} l-4 -6 h8 z`));
}

function drawPlot() {
  const {width, height, gutter} = view, pen = prepare(plot, width, height), scrolled = scroller.scrollTop;
  const shown = bands.filter(band => band.top + band.height > scrolled && band.top < scrolled + height), scale = ticks();
  for (const {x} of scale) box(pen, theme.line, x, 0, 1, height);
  for (const row of shown) {
    row.tracks?.forEach(({all, wrong, found}, track) => {
      const place = [trackTop(row, track), trackHeight(row)];
      pen.globalAlpha = found ? 0.3 : 1;
      drawRun(pen, all, ...place, false);
      pen.globalAlpha = 1;
      if (found) drawRun(pen, found, ...place, false);
      drawRun(pen, wrong, ...place, true);
    });
  }
  box(pen, theme.card, 0, 0, gutter, height);
  box(pen, theme.line, gutter - 1, 0, 1, height);
  for (const band of shown) {
    const top = band.top - scrolled;
    if (band.tracks) {
      write(pen, theme.text, rowName(band), 12, top + (band.device ? 12 : PADDING + TRACK / 2), gutter - 20);
      if (band.device) write(pen, theme.muted, band.device, 12, top + 27, gutter - 20);
    } else {
      box(pen, theme.inset, 0, top, width, band.height);
      pen.save();
      pen.font = `600 12px ${theme.sans}`;
      write(pen, theme.text, band.heading, 12, top + band.height / 2, width - 24);
      pen.restore();
    }
    box(pen, theme.line, 0, top + band.height - 1, width, 1);
  }
  pen.save();
  pen.clip(new Path2D(`M${gutter} 0 H${width} V${height} H${gutter} z`));
  drawSelection(pen);
  pen.restore();
  box(pen, theme.card, 0, 0, width, AXIS);
  box(pen, theme.line, 0, AXIS - 1, width, 1);
  write(pen, theme.muted, `${duration(view.end - view.start)} shown`, 12, AXIS / 2, gutter - 20);
  for (const {x, words} of scale) {
    box(pen, theme.line, x, 0, 1, AXIS);
    if (x + 5 + pen.measureText(words).width < width) write(pen, theme.muted, words, x + 5, AXIS / 2, Infinity);
  }
}

// Activity counts the events that start in each slice of the whole trace.
const activity = {events: new Float64Array(400), wrong: new Uint8Array(400)};
for (let m = 0; m < markCount; m++) {
  const slice = Math.floor((marks.start[m] - extent.start) / (extent.end - extent.start) * activity.events.length);
  activity.events[slice] += marks.count[m];
  if (isWrong(m)) activity.wrong[slice] = 1;
}

function drawOverview() {
  const width = overview.clientWidth, height = overview.clientHeight, pen = prepare(overview, width, height);
  const step = width / activity.events.length, most = Math.max(...activity.events);
  const [left, right] = [view.start, view.end].map(time => (time - extent.start) / (extent.end - extent.start) * width);
  box(pen, theme.inset, 0, 0, width, height);
  activity.events.forEach((events, slice) => {
    const tall = events && Math.max(2, (height - 4) * Math.sqrt(events / most)), x = Math.round(slice * step);
    box(pen, theme.other, x, height - tall, Math.round((slice + 1) * step) - x, tall);
  });
  activity.wrong.forEach((wrong, slice) => wrong && box(pen, theme.failed, Math.round(slice * step), height - 8, Math.max(Math.ceil(step), 3), 8));
  if (view.end - view.start < extent.end - extent.start) {
    pen.globalAlpha = 0.2;
    box(pen, theme.accent, left, 0, right - left, height);
    pen.globalAlpha = 1;
    for (const x of [left - 1, right]) box(pen, theme.accent, x, 0, 1.5, height);
  }
}

let frame = 0;

function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    view.width = scroller.clientWidth;
    view.height = scroller.clientHeight;
    view.gutter = Math.round(Math.min(170, view.width / 3));
    plot.style.height = `${view.height}px`;
    drawPlot();
    drawOverview();
    saveState();
    byId("timeline").dataset.shown = `${view.start} ${view.end}`;
  });
}
