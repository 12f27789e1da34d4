// The flame graph: the leaves that flame.go wrote, summed along their stacks. The root is at the top.

const FLAME_ROW_HEIGHT = 22;
const MIN_BOX_SHARE = 0.001; // Narrower boxes are drawn only if selected, which bounds the number of elements.
const flameGraph = byId("flame-graph"), flameLeaves = data.flame ?? [];
const flame = {root: null, zoomed: null, selected: null, metric: "host", pattern: null};

function createNode(parent, properties) {
  return {...properties, parent, depth: parent ? parent.depth + 1 : 0, childrenByKey: new Map(), leaves: [],
    calls: 0, failures: 0, host: 0, device: 0, isEstimated: false};
}

// listFrameSteps returns a leaf's frames, outermost first. Unless showsAll, they end at the call site, and omit the runtime.
function listFrameSteps(leaf, showsAll) {
  const stack = stacks[leaf.stack];
  if (!stack) return [{name: "(no stack)", kind: "wait"}];
  const steps = stack.frames.flatMap((frameIndex, index) => {
    const frame = frames[frameIndex], isLibrary = index < stack.callSiteIndex || index > stack.callSiteIndex && frame.isRuntime;
    if (isLibrary && !showsAll) return [];
    const name = frame.function ? `${frame.function} ${frame.location}` : frame.location;
    return {name, key: `${frame.function} ${frame.fullLocation}`, frame, kind: isLibrary ? "library" : "code"};
  });
  if (stack.isTruncated) steps.push({name: "(truncated)", kind: "wait"});
  return steps.reverse();
}

function buildFlameTree(showsAll) {
  const programs = new Set(flameLeaves.map(leaf => leaf.program)), programIDs = new Map();
  for (const {operation, programID} of flameLeaves) programIDs.set(operation, (programIDs.get(operation) ?? new Set()).add(programID));
  const root = createNode(null, {name: programs.size === 1 ? [...programs][0] : "All processes", kind: "wait"});
  for (const leaf of flameLeaves) {
    const kind = ROLES[leaf.role] ?? "other", steps = [...listFrameSteps(leaf, showsAll), {name: leaf.function, kind}];
    if (programs.size > 1) steps.unshift({name: leaf.program, kind: "wait"});
    if (leaf.operation) {
      steps.push({name: leaf.operation + (leaf.programID && programIDs.get(leaf.operation).size > 1 ? ` [${leaf.programID}]` : ""), kind});
    }
    let node = root;
    addLeafToNode(leaf, node);
    for (const step of steps) {
      const key = step.key ?? step.name;
      if (!node.childrenByKey.has(key)) node.childrenByKey.set(key, createNode(node, step));
      node = node.childrenByKey.get(key);
      addLeafToNode(leaf, node);
    }
    node.leaves.push(leaf);
  }
  return root;
}

function addLeafToNode(leaf, node) {
  for (const metric of ["calls", "failures", "host", "device"]) node[metric] += leaf[metric];
  node.isEstimated ||= leaf.isEstimated;
}

// listChildren returns those that have some of the metric, the largest first.
function listChildren(node) {
  return [...node.childrenByKey.values()].filter(child => child[flame.metric] > 0).sort((a, b) => b[flame.metric] - a[flame.metric]);
}

function* walkNodes(node) {
  for (const pending = [node]; pending.length;) {
    yield node = pending.pop();
    for (const child of listChildren(node).reverse()) pending.push(child);
  }
}

function isWithin(node, ancestor) {
  while (node && node !== ancestor) node = node.parent;
  return node === ancestor;
}

const isMatchingNode = node => flame.pattern?.test(node.name) || flame.pattern?.test(node.frame?.fullLocation ?? "");
const formatShare = share => share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share || 0).toFixed(1)}%`;

function formatTotals(node) {
  const describe = (metric, text) => metric === flame.metric ? `${text} (${formatShare(node[metric] / flame.root[metric])})` : text;
  return [
    describe("host", `${duration(node.host)} in calls`),
    node.device && describe("device", `${node.isEstimated ? "~" : ""}${duration(node.device)} on the device`),
    describe("calls", `${count(node.calls)} ${node.calls === 1 ? "call" : "calls"}`),
    node.failures && `${count(node.failures)} failed`,
  ].filter(Boolean).join(" · ");
}

function createBox(node, left, width) {
  const box = element("div", node.kind, node.name);
  box.classList.toggle("outside", node.depth < flame.zoomed.depth);
  box.classList.toggle("unmatched", Boolean(flame.pattern) && !isMatchingNode(node));
  Object.assign(box, {node, role: "treeitem", ariaLevel: node.depth + 1, ariaSelected: node === flame.selected, title: `${node.name}\n${formatTotals(node)}`});
  Object.assign(box.style, {left: `min(${100 * left}%, 100% - 3px)`, width: `${100 * width}%`, top: `${node.depth * FLAME_ROW_HEIGHT}px`});
  if (node === flame.selected) box.id = "flame-selection";
  return box;
}

function drawFlameGraph() {
  const boxes = document.createDocumentFragment(), total = flame.zoomed[flame.metric];
  for (let node = flame.zoomed.parent; node; node = node.parent) boxes.prepend(createBox(node, 0, 1));
  let maxDepth = 0;
  for (const pending = [[flame.zoomed, 0]]; pending.length;) {
    let [node, left] = pending.pop();
    boxes.append(createBox(node, left, node[flame.metric] / total || 1));
    maxDepth = Math.max(maxDepth, node.depth);
    const visible = [];
    for (const child of listChildren(node)) {
      const width = child[flame.metric] / total;
      if (width >= MIN_BOX_SHARE || isWithin(flame.selected, child)) visible.unshift([child, left]);
      left += width;
    }
    pending.push(...visible);
  }
  flameGraph.style.height = `${(maxDepth + 1) * FLAME_ROW_HEIGHT}px`;
  flameGraph.replaceChildren(boxes);
  showNodeDetails(flame.selected);
}

function showNodeDetails(node) {
  const head = element("div", "head", element("h3", "", node.frame?.function || node.name), element("span", "muted", formatTotals(node)));
  head.append(Object.assign(element("button", "", "Show on the timeline"), {onclick: () => showNodeOnTimeline(node)}));
  byId("flame-details").replaceChildren(...[
    head,
    node.frame && element("pre", "", node.frame.fullLocation + (node.frame.isInlined ? " [inlined]" : "")),
    node.frame?.note && element("p", "muted", node.frame.note),
  ].filter(Boolean));
}

// showNodeOnTimeline highlights the calls with the stacks and the functions of a node.
function showNodeOnTimeline(node) {
  const functionsByStack = new Map();
  for (const descendant of walkNodes(node)) {
    for (const leaf of descendant.leaves) functionsByStack.set(leaf.stack, (functionsByStack.get(leaf.stack) ?? new Set()).add(leaf.function));
  }
  showCallsOnTimeline(m => functionsByStack.get(marks.stack[m])?.has(labels[marks.label[m]].name));
}

function selectNode(node, zoomed = flame.zoomed) {
  if (!node) return;
  flame.selected = node;
  flame.zoomed = isWithin(node, zoomed) ? zoomed : isWithin(zoomed, node) ? node : flame.root;
  drawFlameGraph();
  byId("flame-selection").scrollIntoView({block: "nearest"});
}

// findNeighbour returns the next or previous box of the selection's row, or undefined.
function findNeighbour(direction) {
  const row = [...walkNodes(flame.zoomed)].filter(node => node.depth === flame.selected.depth);
  return row[row.indexOf(flame.selected) + direction];
}

// searchFlameGraph counts a match inside another once.
function searchFlameGraph() {
  const query = byId("flame-search").value.trim();
  flame.pattern = query ? createPattern(query) : null;
  const matches = new Set([...walkNodes(flame.root)].filter(isMatchingNode));
  let total = 0;
  for (const node of matches) {
    let outer = node.parent;
    while (outer && !matches.has(outer)) outer = outer.parent;
    if (!outer) total += node[flame.metric];
  }
  byId("flame-found").textContent = !query ? "" : !matches.size ? "None found" :
    `${count(matches.size)} found, ${formatShare(total / flame.root[flame.metric])} of the total. Enter for the next`;
  drawFlameGraph();
  return [...matches];
}

function resetFlameGraph() {
  flame.metric = byId("flame-metric").value;
  flame.root = flame.zoomed = flame.selected = buildFlameTree(byId("flame-all-frames").checked);
  searchFlameGraph();
}

const FLAME_KEYS = {
  ArrowUp: () => selectNode(flame.selected.parent), ArrowDown: () => selectNode(listChildren(flame.selected)[0]),
  ArrowLeft: () => selectNode(findNeighbour(-1)), ArrowRight: () => selectNode(findNeighbour(1)),
  Enter: () => selectNode(flame.selected, flame.selected), Escape: () => selectNode(flame.selected, flame.root),
};

if (stacks.length > 1) {
  byId("flame").hidden = byId("flame-link").hidden = false;
  byId("flame-metric").querySelector("[value=device]").disabled = !flameLeaves.some(leaf => leaf.device > 0);
  byId("flame-metric").onchange = byId("flame-all-frames").onchange = resetFlameGraph;
  byId("flame-reset").onclick = FLAME_KEYS.Escape;
  byId("flame-search").oninput = searchFlameGraph;
  byId("flame-search").onkeydown = event => {
    if (event.key !== "Enter") return;
    const matches = searchFlameGraph(), index = matches.indexOf(flame.selected);
    selectNode(event.shiftKey ? matches.at(Math.max(index, 0) - 1) : matches[(index + 1) % matches.length]);
  };
  flameGraph.onclick = event => selectNode(event.target.node, event.target.node);
  flameGraph.onkeydown = event => {
    if (!FLAME_KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    FLAME_KEYS[event.key]();
    event.preventDefault();
  };
  resetFlameGraph();
}
