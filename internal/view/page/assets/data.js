// Unpacks the marks that encode.go wrote, and sorts them into rows and tracks.

const FAILED = 1, UNFINISHED = 2, MERGED = 4, DISCOVERY = 8, UNSAMPLED = 16, AWAITS_COMMAND = 32;
const MOST_TRACKS = 12;

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows ?? [], labels = data.labels ?? [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), {className});
  made.append(...children);
  return made;
}

const detailElements = document.querySelectorAll("script.details");
const chunks = [];
let markCount = 0;
for (const element of document.querySelectorAll("script.marks")) {
  const count = Number(element.dataset.count);
  chunks.push({element, details: detailElements[chunks.length], first: markCount, count});
  markCount += count;
}

// A mark is an index into these columns. Times are nanoseconds since the program began.
const marks = {
  row: new Uint32Array(markCount),
  label: new Uint32Array(markCount),
  flags: new Uint8Array(markCount),
  start: new Float64Array(markCount),
  end: new Float64Array(markCount),
  number: new Float64Array(markCount),
  stack: new Uint16Array(markCount),
  count: new Float64Array(markCount),
  failures: new Uint32Array(markCount),
  track: new Uint8Array(markCount),
};

function unpack(element) {
  const binary = atob(element.textContent), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

function readChunk(bytes, first, end) {
  let at = 0;
  const unsigned = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  const signed = () => {
    const value = unsigned();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  };
  for (let m = first; m < end; m++) rows[marks.row[m] = unsigned()].size++;
  for (let m = first; m < end; m++) marks.label[m] = unsigned();
  for (let m = first; m < end; m++) marks.flags[m] = unsigned();
  for (let m = first; m < end; m++) marks.start[m] = rows[marks.row[m]].lastStart += signed();
  for (let m = first; m < end; m++) marks.end[m] = marks.start[m] + unsigned();
  for (let m = first; m < end; m++) marks.number[m] = rows[marks.row[m]].lastNumber += signed();
  for (let m = first; m < end; m++) marks.stack[m] = unsigned();
  for (let m = first; m < end; m++) {
    const merged = marks.flags[m] & MERGED;
    marks.count[m] = merged ? unsigned() : 1;
    marks.failures[m] = merged ? unsigned() : marks.flags[m] & FAILED;
  }
}

let unpackedDetails = {};

async function detailsOf(m) {
  const chunk = chunks.findLast(chunk => chunk.first <= m);
  if (unpackedDetails.chunk !== chunk) {
    unpackedDetails = {chunk, texts: unpack(chunk.details).text().then(text => text.split("\0"))};
  }
  return (await unpackedDetails.texts)[m - chunk.first];
}

// A Run is marks in the order of their starts, ready for binary search.
class Run {
  constructor(members) {
    this.members = members;
    this.reach = new Float64Array(members.length); // the latest end so far
    let reach = -Infinity;
    for (let i = 0; i < members.length; i++) this.reach[i] = reach = Math.max(reach, marks.end[members[i]]);
  }

  search(low, reached) {
    let high = this.members.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (reached(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  firstEndingFrom(time) { return this.search(0, i => this.reach[i] >= time); }
  firstStartingFrom(time, low = 0) { return this.search(low, i => marks.start[this.members[i]] >= time); }
  filter(keep) { return new Run(this.members.filter(keep)); }

  // nearest returns the mark at a time, or the closest within slack of it, or -1.
  nearest(time, slack) {
    let best = -1, least = slack;
    const after = this.firstStartingFrom(time);
    for (const i of [this.firstEndingFrom(time), after - 1, after]) {
      const m = this.members[i];
      const distance = Math.max(marks.start[m] - time, time - marks.end[m], 0);
      if (distance < least) [best, least] = [m, distance];
    }
    return best;
  }
}

const isWrong = m => marks.flags[m] & FAILED || marks.flags[m] & UNFINISHED && rows[marks.row[m]].kind === "thread";
const earlier = (a, b) => marks.start[a] - marks.start[b] || marks.end[b] - marks.end[a] || b - a;

// stack puts marks that overlap, as nested ranges and out-of-order commands do, on separate tracks.
function stack(members) {
  if (members.some((m, i) => i > 0 && earlier(members[i - 1], m) > 0)) members.sort(earlier);
  const ends = [];
  for (const m of members) {
    let track = 0;
    while (track < MOST_TRACKS - 1 && ends[track] > marks.start[m]) track++;
    ends[track] = marks.end[m];
    marks.track[m] = track;
  }
  return ends.map((_, track) => {
    const all = new Run(ends.length === 1 ? members : members.filter(m => marks.track[m] === track));
    return {all, wrong: all.filter(isWrong), found: null};
  });
}

async function load() {
  for (const row of rows) Object.assign(row, {size: 0, lastStart: 0, lastNumber: 0});
  const unpacked = await Promise.all(chunks.map(chunk => unpack(chunk.element).arrayBuffer()));
  chunks.forEach((chunk, i) => readChunk(new Uint8Array(unpacked[i]), chunk.first, chunk.first + chunk.count));

  const members = rows.map(row => new Uint32Array(row.size)), filled = new Uint32Array(rows.length);
  let start = Infinity, end = -Infinity;
  for (let m = 0; m < markCount; m++) {
    members[marks.row[m]][filled[marks.row[m]]++] = m;
    start = Math.min(start, marks.start[m]);
    end = Math.max(end, marks.end[m]);
  }
  rows.forEach((row, i) => { row.tracks = stack(members[i]); });
  const margin = Math.max((end - start) / 100, 50);
  return markCount ? {start: start - margin, end: end + margin} : {start: 0, end: 1000};
}

// partnerOf returns the command that a call enqueued, or the call that enqueued a command, or -1.
function partnerOf(m) {
  const row = rows[marks.row[m]];
  if (marks.flags[m] & MERGED || row.kind !== "queue" && !(marks.flags[m] & AWAITS_COMMAND)) return -1;
  for (let other = -1; (other = marks.number.indexOf(marks.number[m], other + 1)) >= 0;) {
    if (other !== m && rows[marks.row[other]].process === row.process) return other;
  }
  return -1;
}

const extent = await load();
