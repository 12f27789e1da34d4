// Finds marks by call number, by name, by row, by a frame of their stack, or by the text of their details.

const tracks = rows.flatMap(row => row.tracks);
let isFound = () => false;
let latestQuery = "", searchFinished = Promise.resolve();

// findCalls returns the calls with a number or, if none of them is drawn, the nearest that are. pid may be undefined.
function findCalls(number, pid) {
  const isCandidateRow = rows.map(row => row.kind === "thread" && (pid === undefined || data.pids[row.process] === pid));
  let minDistance = Infinity, nearest = [];
  for (let m = 0; m < markCount; m++) {
    if (!isCandidateRow[marks.row[m]] || !marks.number[m]) continue; // A callback has no number.
    const distance = Math.abs(marks.number[m] - number);
    if (distance < minDistance) [minDistance, nearest] = [distance, [m]];
    else if (distance === minDistance) nearest.push(m);
  }
  return nearest;
}

// parseCallQuery accepts "159", "#159", "call 159" and "call 159 of pid 4021".
function parseCallQuery(query) {
  const match = /^(?:call\s*)?#?(\d[\d,]*)(?:\s+of pid (\d+))?$/.exec(query);
  return match && {number: Number(match[1].replaceAll(",", "")), pid: match[2] && Number(match[2])};
}

function highlightCalls({number, pid}) {
  const calls = findCalls(number, pid);
  isFound = m => calls.includes(m);
  if (!calls.length) return "None found";
  const foundNumber = marks.number[calls[0]];
  return `Enter goes to call ${foundNumber}${foundNumber === number ? "" : ", the nearest that is drawn"}`;
}

function highlightMatches(isMatch) {
  isFound = isMatch;
  let matchCount = 0;
  for (const track of tracks) {
    track.found = track.all.filter(isMatch);
    matchCount += track.found.members.length;
  }
  return matchCount ? `${count(matchCount)} found, Enter for the next` : "None found";
}

// createPattern matches a query literally, except that "mem#1" does not match "mem#12", nor "app.c:1" "app.c:12".
function createPattern(query) {
  return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + (/[#:]\d+$/.test(query) ? "(?!\\d)" : ""), "i");
}

// matchDetails returns a flag for each mark, or null if another query has replaced this one meanwhile.
async function matchDetails(query) {
  const pattern = createPattern(query), matches = new Uint8Array(markCount);
  for (const chunk of chunks) {
    const text = await unpack(chunk.details).text();
    if (query !== latestQuery) return null;
    if (pattern.test(text)) text.split("\0", chunk.count).forEach((details, i) => { matches[chunk.first + i] = pattern.test(details); });
  }
  return matches;
}

// A bare number is a call's, unless it is a whole name. Details and stacks are searched only if no name matches.
async function highlightQuery(query) {
  const names = labels.map(label => label.name.toLowerCase()), callQuery = parseCallQuery(query);
  if (callQuery && !names.includes(query)) return highlightCalls(callQuery);
  const isMatchingLabel = names.map(name => callQuery ? name === query : name.includes(query));
  if (isMatchingLabel.includes(true)) return highlightMatches(m => isMatchingLabel[marks.label[m]]);

  byId("found").textContent = "Searching…";
  const isMatchingRow = rows.map(row => rowName(row) === query), matches = await matchDetails(query);
  const isMatchingStack = matchStacks(createPattern(query));
  return matches && highlightMatches(m => matches[m] || isMatchingRow[marks.row[m]] || isMatchingStack[marks.stack[m]]);
}

async function search(text) {
  const query = latestQuery = text.trim().toLowerCase();
  for (const track of tracks) track.found = null;
  isFound = () => false;
  const status = query && await highlightQuery(query);
  if (query !== latestQuery) return;
  byId("found").textContent = status;
  redraw();
}

byId("search").oninput = event => { searchFinished = search(event.target.value); };
byId("search").onkeydown = async event => {
  if (event.key !== "Enter") return;
  await searchFinished;
  step(event.shiftKey ? -1 : 1, isFound);
};
