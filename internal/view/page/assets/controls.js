// Pointer, keyboard and the details of a mark. Text from the trace enters the page only
// as text nodes.

function show(start, span) {
  const whole = extent.end - extent.start, fitted = Math.min(Math.max(span, 20), whole);
  view.start = Math.min(Math.max(start + (span - fitted) / 2, extent.start), extent.end - fitted);
  view.end = fitted === whole ? extent.end : view.start + fitted;
  redraw();
}

const shownSpan = () => view.end - view.start;
const pan = share => show(view.start + share * shownSpan(), shownSpan());
const showAll = () => show(extent.start, extent.end - extent.start);

// zoom keeps one time in its place: the given one, or else the selection's or the middle.
function zoom(factor, fixed) {
  const chosen = (marks.start[view.selected] + marks.end[view.selected]) / 2;
  fixed ??= chosen > view.start && chosen < view.end ? chosen : (view.start + view.end) / 2;
  factor = Math.max(factor, 20 / shownSpan());
  show(fixed - (fixed - view.start) * factor, shownSpan() * factor);
}

// reveal brings a mark to the middle, at a zoom where it takes the given share of the width.
function reveal(m, share) {
  const span = Math.max(marks.end[m] - marks.start[m], 50) / share;
  show((marks.start[m] + marks.end[m] - span) / 2, span);
  scrollToTrack(m);
}

function scrollToTrack(m) {
  const top = trackTop(rows[marks.row[m]], marks.track[m]);
  if (top < AXIS || top + TRACK > view.height) scroller.scrollTop += top - view.height / 2;
}

function goTo(m) {
  reveal(m, 0.12);
  select(m).then(showDetails);
}

function showDetails() {
  if (view.selected >= 0) byId("details").scrollIntoView({block: "nearest"});
}

function markAt(x, y) {
  const below = y + scroller.scrollTop, row = bands.find(band => below < band.top + band.height);
  if (x < view.gutter || y < AXIS || !row?.tracks) return -1;
  const track = row.tracks[Math.floor((y - trackTop(row, 0)) / trackHeight(row))];
  const time = toTime(x), slack = toTime(x + 4) - time;
  // What is drawn on top is picked first.
  return [track?.wrong, track?.found, track?.all].map(run => run?.nearest(time, slack)).find(m => m >= 0) ?? -1;
}

function facts(m) {
  const row = rows[marks.row[m]], flags = marks.flags[m], took = duration(marks.end[m] - marks.start[m]);
  const number = marks.number[m], unfinished = flags & UNFINISHED;
  return [
    number && `${row.kind === "queue" ? "enqueued by call" : "call"} ${number}`,
    data.processes.length > 1 && data.processes[row.process],
    rowName(row),
    `at ${instant(marks.start[m], 1)}`,
    !unfinished ? `took ${took}` : row.kind === "queue" ? "unfinished" : `unfinished after ${took}`,
    flags & DISCOVERY && "made by the loader",
    flags & UNSAMPLED && "its command was not among those timed",
  ].filter(Boolean).join(" · ");
}

const LAUNCH_SEPARATOR = "\x1f"; // as in marks.go

async function select(m) {
  const panel = byId("details");
  Object.assign(view, {selected: m, partner: m < 0 ? -1 : partnerOf(m)});
  redraw();
  if (m < 0) {
    panel.classList.remove("failed");
    panel.replaceChildren(element("p", "muted", markCount ? "Click a call or a command to see its arguments." : "No OpenCL calls were captured."));
    return;
  }
  const {partner} = view, isCommand = rows[marks.row[m]].kind === "queue";
  const [description, launch] = (await detailsOf(m)).split(LAUNCH_SEPARATOR), [line, explanation, ...log] = description.split("\n");
  const enqueue = isCommand && partner >= 0 && (await detailsOf(partner)).split(LAUNCH_SEPARATOR)[0];
  if (view.selected !== m) return;

  const head = element("div", "head", element("h3", "", markName(m)), element("span", "muted", facts(m)));
  if (partner >= 0) {
    head.append(Object.assign(element("button", "", isCommand ? "Go to its call" : "Go to its command"), {onclick: () => goTo(partner)}));
  }
  const merged = `${count(marks.count[m])} events are merged here. ` +
    (marks.failures[m] ? `${count(marks.failures[m])} failed, of which the first is:` : "The longest is:");
  panel.classList.toggle("failed", Boolean(isWrong(m)));
  panel.replaceChildren(...[
    head,
    marks.flags[m] & MERGED && element("p", "muted", merged),
    launch && element("pre", "launch", launch),
    element("pre", "", line || `Left out of this page. See: cltap show --calls ${marks.number[m]}`),
    enqueue && element("pre", "", enqueue),
    explanation && element("p", "explanation", explanation),
    log.length && element("pre", "", log.join("\n")),
    marks.stack[m] && createMarkStackView(m),
  ].filter(Boolean));
}

// step goes to the next or previous mark in time that passes a test, and wraps around at the end.
function step(direction, passes) {
  const from = view.selected, before = (a, b) => direction * earlier(a, b) < 0;
  let next = -1, first = -1;
  for (let m = 0; m < markCount; m++) {
    if (!passes(m)) continue;
    if (first < 0 || before(m, first)) first = m;
    if (from >= 0 && before(from, m) && (next < 0 || before(m, next))) next = m;
  }
  if (first >= 0) goTo(next >= 0 ? next : first);
}

// findClosest returns the mark of a track that is closest to a time.
const findClosest = (track, time) => track.all.nearest(time, Infinity);
const getTrack = m => rows[marks.row[m]].tracks[marks.track[m]];
const orderedTracks = bands.flatMap(band => band.tracks ?? []);

// selectAndShow keeps the zoom.
function selectAndShow(m) {
  if (marks.start[m] > view.end || marks.end[m] < view.start) show(marks.start[m] - shownSpan() / 2, shownSpan());
  scrollToTrack(m);
  select(m).then(showDetails);
}

function selectNearMiddle() {
  const middle = (view.start + view.end) / 2, getDistance = m => Math.max(marks.start[m] - middle, middle - marks.end[m], 0);
  const candidates = orderedTracks.map(track => findClosest(track, middle));
  if (candidates.length) selectAndShow(candidates.reduce((a, b) => getDistance(b) < getDistance(a) ? b : a));
}

function stepAlongRow(direction) {
  if (view.selected < 0) return selectNearMiddle();
  const {members} = getTrack(view.selected).all, m = members[members.indexOf(view.selected) + direction];
  if (m !== undefined) selectAndShow(m);
}

function stepAcrossRows(direction) {
  const from = view.selected;
  if (from < 0) return selectNearMiddle();
  const track = orderedTracks[orderedTracks.indexOf(getTrack(from)) + direction];
  if (track) selectAndShow(findClosest(track, (Math.max(marks.start[from], view.start) + Math.min(marks.end[from], view.end)) / 2));
}

// onDrag calls begin when a drag starts, and what that returns as the pointer moves. A press that
// does not move is a click.
function onDrag(canvas, begin, click) {
  canvas.onpointerdown = down => {
    if (down.button !== 0) return;
    let move;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = event => {
      if (Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3) move ??= begin(down);
      move?.(event);
    };
    canvas.onpointerup = canvas.onpointercancel = event => {
      canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
      if (!move && event.type === "pointerup") click(event);
    };
  };
}

// Scrolling at once would move the mark away from the second click of a double-click.
const DOUBLE_CLICK_MS = 400;
onDrag(plot, down => {
  const start = view.start, scrolled = scroller.scrollTop;
  return event => {
    show(start + toTime(down.clientX) - toTime(event.clientX), shownSpan());
    scroller.scrollTop = scrolled + down.clientY - event.clientY;
  };
}, event => {
  select(markAt(event.offsetX, event.offsetY));
  setTimeout(showDetails, DOUBLE_CLICK_MS);
});

const overviewTime = event => extent.start + event.offsetX / overview.clientWidth * (extent.end - extent.start);
onDrag(overview, down => {
  const from = overviewTime(down);
  return event => show(Math.min(from, overviewTime(event)), Math.abs(overviewTime(event) - from));
}, event => show(overviewTime(event) - shownSpan() / 2, shownSpan()));

const tooltip = byId("tooltip");
plot.addEventListener("mousemove", event => {
  const m = event.buttons ? -1 : markAt(event.offsetX, event.offsetY);
  plot.style.cursor = event.buttons ? "grabbing" : m < 0 ? "grab" : "pointer";
  tooltip.hidden = m < 0;
  if (m < 0) return;
  tooltip.textContent = `${markName(m)} · ${duration(marks.end[m] - marks.start[m])}${marks.flags[m] & FAILED ? " · failed" : ""}`;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
});
plot.onmouseleave = () => { tooltip.hidden = true; };
plot.ondblclick = () => view.selected >= 0 && reveal(view.selected, 0.8);

// A plain wheel scrolls the page until the timeline has been clicked.
plot.addEventListener("wheel", event => {
  const scale = event.deltaMode ? 30 : 1;
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX * scale / view.width);
  else if (event.offsetX < view.gutter || !(event.ctrlKey || event.metaKey || document.activeElement === plot)) return;
  else zoom(Math.exp(event.deltaY * scale / 300), toTime(event.offsetX));
  tooltip.hidden = true;
  event.preventDefault();
}, {passive: false});

const KEYS = {
  w: () => zoom(0.5), "+": () => zoom(0.5), s: () => zoom(2), "-": () => zoom(2), 0: showAll,
  a: () => pan(-0.2), d: () => pan(0.2), arrowleft: () => stepAlongRow(-1), arrowright: () => stepAlongRow(1),
  arrowup: () => stepAcrossRows(-1), arrowdown: () => stepAcrossRows(1),
  n: event => step(event.shiftKey ? -1 : 1, isWrong), escape: () => select(-1),
};
onkeydown = event => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.target.closest("#search, #flame") || event.ctrlKey || event.metaKey || event.altKey) return;
  // Elsewhere, the arrow keys scroll a table or the page.
  if (event.key.startsWith("Arrow") && !event.target.closest("#timeline")) return;
  action(event);
  event.preventDefault();
};

byId("zoom-in").onclick = KEYS.w;
byId("zoom-out").onclick = KEYS.s;
byId("zoom-all").onclick = showAll;
Object.assign(byId("next-failure"), {onclick: KEYS.n, hidden: !activity.wrong.includes(1)});
byId("notes").append(...(data.notes ?? []).map(note => element("p", "", note)));
byId("rows").style.height = `${contentHeight}px`;
scroller.onscroll = redraw;
new ResizeObserver(redraw).observe(scroller);
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  readTheme();
  redraw();
};
readTheme();
select(-1);
