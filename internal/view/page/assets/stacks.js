// Shows the stacks that stacks.go wrote. A stack's id is its index plus 1, and 0 is no stack.

const frames = data.stacks.frames ?? [], stacks = [undefined, ...data.stacks.stacks ?? []];

const getCallSite = stackID => frames[stacks[stackID].frames[stacks[stackID].callSiteIndex]];
const formatFrame = (frame, location = frame.location) => frame.function ? `${location} (${frame.function})` : location;

function createFrameList(stackID) {
  const stack = stacks[stackID];
  const items = stack.frames.map((frameIndex, index) => {
    const frame = frames[frameIndex];
    return element("li", index === stack.callSiteIndex ? "call-site" : "",
      frame.function ? `${frame.function} ` : "", element("span", "muted", frame.fullLocation + (frame.isInlined ? " [inlined]" : "")));
  });
  if (stack.isTruncated) items.push(element("li", "muted", "The outer frames were not recorded."));
  return element("ol", "frames", ...items);
}

// createStackView returns a folded stack. Its frames are made when it is first opened.
function createStackView(stackID, isOpen, ...summary) {
  const folded = element("details", "stack", element("summary", "", ...summary));
  const addFrames = () => {
    if (folded.querySelector(".frames")) return;
    const notes = new Set(stacks[stackID].frames.map(frameIndex => frames[frameIndex].note).filter(Boolean));
    folded.firstChild.after(createFrameList(stackID), ...[...notes].map(note => element("p", "muted", note)));
  };
  folded.firstChild.addEventListener("click", addFrames); // which the keyboard causes too
  folded.open = isOpen;
  if (isOpen) addFrames();
  return folded;
}

// The stack in the timeline's details stays open from one mark to the next.
let isMarkStackOpen = false;

function createMarkStackView(m) {
  const stackID = marks.stack[m];
  const folded = createStackView(stackID, isMarkStackOpen, "Called from ", element("b", "", formatFrame(getCallSite(stackID))));
  folded.firstChild.addEventListener("click", () => { isMarkStackOpen = !folded.open; });
  return folded;
}

// matchStacks returns for each stack id whether one of its frames matches a pattern.
function matchStacks(pattern) {
  const isMatchingFrame = frames.map(frame => pattern.test(formatFrame(frame, frame.fullLocation)));
  return stacks.map(stack => stack?.frames.some(frameIndex => isMatchingFrame[frameIndex]));
}

// showCallSiteOnTimeline highlights the calls whose call site is that of a stack.
function showCallSiteOnTimeline(stackID) {
  const formatSite = id => formatFrame(getCallSite(id), getCallSite(id).fullLocation), expected = formatSite(stackID);
  const hasCallSite = stacks.map((stack, id) => stack && formatSite(id) === expected);
  showCallsOnTimeline(m => hasCallSite[marks.stack[m]]);
}

// A finding or a row of a table stands for many calls, and has the stack of one.
for (const placeholder of document.querySelectorAll("[data-stack]")) {
  const stackID = Number(placeholder.dataset.stack);
  const folded = createStackView(stackID, false, placeholder.textContent || `Stack of ${formatFrame(getCallSite(stackID))}`);
  const button = Object.assign(element("button", "", "Show on the timeline"), {onclick: () => showCallSiteOnTimeline(stackID)});
  folded.append(element("p", "muted", "One stack of this call site ", button));
  placeholder.replaceWith(folded);
}
