package symbolize

import (
	"path"
	"strings"
)

// callSite is a frame and its position in a stack.
type callSite struct {
	frame                 Frame
	rawIndex, inlineIndex int
}

// selectCallSite returns the innermost frame of the best origin that the stack has.
func selectCallSite(rawFrames []rawFrame) callSite {
	for maxOrigin := originProgram; maxOrigin <= originRuntime; maxOrigin++ {
		site, isFound := findInnermostFrame(rawFrames, 0, maxOrigin)
		if !isFound {
			continue
		}
		if maxOrigin == originInstalled {
			site = preferPlugin(rawFrames, site)
		}
		site.frame = normalizeFrame(site.frame)
		return site
	}
	return callSite{}
}

// normalizeFrame makes the frames of one source line equal.
func normalizeFrame(frame Frame) Frame {
	frame.IsInlined = false
	if frame.Line > 0 {
		frame.Address = 0
	}
	return frame
}

// selectCaller returns the program's next frame outside site, or the zero Frame.
func selectCaller(rawFrames []rawFrame, site callSite) Frame {
	if len(rawFrames) == 0 {
		return Frame{}
	}
	inlined := rawFrames[site.rawIndex].resolve()
	for _, frame := range inlined[min(site.inlineIndex+1, len(inlined)):] {
		if classifyFrame(frame) <= originProgramNoLines {
			return normalizeFrame(frame)
		}
	}
	caller, _ := findInnermostFrame(rawFrames, site.rawIndex+1, originProgramNoLines)
	return normalizeFrame(caller.frame)
}

// findInnermostFrame returns the first frame from startIndex on whose origin is maxOrigin or better.
func findInnermostFrame(rawFrames []rawFrame, startIndex int, maxOrigin origin) (callSite, bool) {
	for rawIndex := startIndex; rawIndex < len(rawFrames); rawIndex++ {
		if classifyRawFrame(rawFrames[rawIndex:]) > maxOrigin {
			continue // without reading its module
		}
		for inlineIndex, frame := range rawFrames[rawIndex].resolve() {
			if classifyFrame(frame) <= maxOrigin {
				return callSite{frame, rawIndex, inlineIndex}, true
			}
		}
	}
	return callSite{}, false
}

// preferPlugin handles an installed application whose core library makes every OpenCL call for its plugins. If the
// module that called site's module lies in a subdirectory of it, that module's frame says more.
func preferPlugin(rawFrames []rawFrame, site callSite) callSite {
	core := rawFrames[site.rawIndex].native.Module
	if core == nil {
		return site
	}
	index := site.rawIndex
	for index < len(rawFrames) && rawFrames[index].native.Module == core {
		index++
	}
	caller, isFound := findInnermostFrame(rawFrames, index, originInstalled)
	if isFound && caller.rawIndex == index && strings.HasPrefix(path.Dir(caller.frame.Module), path.Dir(core.Path)+"/") {
		return caller
	}
	return site
}
