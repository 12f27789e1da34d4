// The URL's fragment. It keeps the zoom and the selection, and is how the tables link to the timeline:
//
//   #view=START,END&mark=INDEX
//   #call=NUMBER&pid=PID
//   #row=KIND&key=KEY&duration=NS   the first mark of a function, kernel, transfer or range, or the one of that duration

const SAVE_DELAY_MS = 200; // Browsers limit the rate of replaceState.
let savedState = formatState(), saveTimer = 0;

function formatState() {
  return `#view=${Math.floor(view.start)},${Math.ceil(view.end)}${view.selected >= 0 ? `&mark=${view.selected}` : ""}`;
}

function saveState() {
  if (formatState() === savedState) return;
  savedState = formatState();
  clearTimeout(saveTimer);
  saveTimer = setTimeout(() => history.replaceState(null, "", savedState), SAVE_DELAY_MS);
}

function restoreView(parameters) {
  const [start, end] = parameters.get("view").split(",").map(Number), m = Number(parameters.get("mark") ?? -1);
  if (Number.isFinite(end - start)) show(start, end - start);
  const isMark = Number.isInteger(m) && m >= 0 && m < markCount;
  if (isMark) scrollToTrack(m);
  select(isMark ? m : -1);
}

function goToCall(parameters) {
  const number = Number(parameters.get("call")), pid = parameters.has("pid") ? Number(parameters.get("pid")) : undefined;
  const [m] = findCalls(number, pid);
  if (m === undefined) return "No call of that process is drawn";
  goTo(m);
  return marks.number[m] === number ? "" : `Call ${number} is not drawn. This is the nearest that is`;
}

function goToOperation(parameters) {
  const hasKey = labels.map(label => (label.key ?? label.name) === parameters.get("key"));
  const isOperation = m => hasKey[marks.label[m]] && rows[marks.row[m]].kind === parameters.get("row");
  const status = highlightMatches(isOperation);
  view.selected = -1;
  if (!parameters.has("duration")) {
    step(1, isOperation);
    return status;
  }
  const expected = Number(parameters.get("duration"));
  step(1, m => isOperation(m) && !(marks.flags[m] & MERGED) && marks.end[m] - marks.start[m] === expected);
  return view.selected >= 0 ? "" : "The longest is merged with its neighbours, and is not drawn apart";
}

// focusTimeline also clears the search and the selection.
function focusTimeline() {
  byId("search").value = latestQuery = "";
  for (const track of tracks) track.found = null;
  select(-1);
  byId("timeline").scrollIntoView();
  plot.focus({preventScroll: true});
}

// showCallsOnTimeline highlights the calls that pass a test, and selects the first.
function showCallsOnTimeline(isMatch) {
  const isMatchingCall = m => rows[marks.row[m]].kind === "thread" && isMatch(m);
  focusTimeline();
  byId("found").textContent = highlightMatches(isMatchingCall);
  step(1, isMatchingCall);
}

function applyFragment() {
  clearTimeout(saveTimer);
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (parameters.has("view")) return restoreView(parameters);
  if (!parameters.has("call") && !parameters.has("key")) return;
  focusTimeline();
  byId("found").textContent = parameters.has("call") ? goToCall(parameters) : goToOperation(parameters);
}

function createCallLink(text, number, pid) {
  return Object.assign(element("a", "", text), {href: `#call=${number}${pid ? `&pid=${pid}` : ""}`});
}

// linkCallNumbers turns each "call 159" in an element that holds only text into a link.
function linkCallNumbers(parent, defaultPID) {
  const parts = parent.textContent.split(/(\bcall \d+(?: of pid \d+)?)/);
  parent.replaceChildren(...parts.map((part, i) => {
    if (i % 2 === 0) return part;
    const {number, pid} = parseCallQuery(part);
    return createCallLink(part, number, pid ?? defaultPID);
  }));
}

for (const article of document.querySelectorAll("#errors article, #ending article")) {
  // An error's heading names its call, and that of an ending names its process.
  const pid = [...article.querySelector("h3").textContent.matchAll(/\bpid (\d+)/g)].at(-1)?.[1];
  // The log of an error is a compiler's.
  for (const child of article.querySelectorAll(":scope > h3, :scope > p, #ending pre")) linkCallNumbers(child, pid);
}

// A link whose fragment is already in the URL causes no hashchange.
document.addEventListener("click", event => { if (event.target.hash && event.target.hash === location.hash) applyFragment(); });
onhashchange = applyFragment;
applyFragment();
