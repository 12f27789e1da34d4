// Package symbolize turns the stacks of a trace into functions, files and lines, and finds each stack's call site.
//
// It reads the modules that a trace names from this machine's disk, and only those parts that an address needs. A
// module that is not the one that ran gives no symbols, and its frames say why. Results are cached for the process,
// and all functions are safe for concurrent use.
package symbolize

import (
	"runtime"
	"sync"
	"weak"

	"cltap/trace"
)

// Stack is a symbolized trace.Stack. It is shared between callers, so it must not be modified.
type Stack struct {
	// Frames are listed innermost first, from the caller of the ICD loader. Python frames replace the interpreter's native frames.
	Frames []Frame `json:"frames"`
	// CallSiteIndex is the index in Frames of what FindCallSite returns.
	CallSiteIndex int  `json:"call_site_index"`
	IsTruncated   bool `json:"truncated,omitzero"`
}

// FindCallSite returns the frame of the program's own code that led to a call, or the zero Frame for a nil or empty
// stack. The call sites of one source line are equal, so the result can be a map key. It is much cheaper than
// ResolveStack, since it reads no debug information of installed libraries where the program has a frame.
func FindCallSite(stack *trace.Stack) Frame {
	if stack == nil {
		return Frame{}
	}
	return getCachedStack(stack).findCallSite().frame
}

// FindCaller returns the frame of the program's own code that called the call site's function, or the zero Frame.
// It is as cheap as FindCallSite.
func FindCaller(stack *trace.Stack) Frame {
	if stack == nil {
		return Frame{}
	}
	return selectCaller(mergeFrames(stack), getCachedStack(stack).findCallSite())
}

// ResolveStack symbolizes every frame. It returns nil for a nil or empty stack.
func ResolveStack(stack *trace.Stack) *Stack {
	if stack == nil {
		return nil
	}
	return getCachedStack(stack).resolve()
}

type cachedStack struct {
	findCallSite func() callSite
	resolve      func() *Stack
}

// cachedStacks maps a weak.Pointer[trace.Stack] to a *cachedStack. An entry is deleted with its trace.Stack.
var cachedStacks sync.Map

func getCachedStack(stack *trace.Stack) *cachedStack {
	key := weak.Make(stack)
	cached, isCached := cachedStacks.Load(key)
	if !isCached {
		if cached, isCached = cachedStacks.LoadOrStore(key, newCachedStack(*stack)); !isCached {
			runtime.AddCleanup(stack, func(key weak.Pointer[trace.Stack]) { cachedStacks.Delete(key) }, key)
		}
	}
	return cached.(*cachedStack)
}

// newCachedStack takes a copy of the stack, since a reference from the cache would keep the original alive.
func newCachedStack(stack trace.Stack) *cachedStack {
	cached := new(cachedStack)
	cached.findCallSite = sync.OnceValue(func() callSite { return selectCallSite(mergeFrames(&stack)) })
	cached.resolve = sync.OnceValue(func() *Stack {
		return resolveFrames(mergeFrames(&stack), cached.findCallSite(), stack.IsTruncated)
	})
	return cached
}

func resolveFrames(rawFrames []rawFrame, site callSite, isTruncated bool) *Stack {
	if len(rawFrames) == 0 {
		return nil
	}
	preloadModules(rawFrames)
	resolved := &Stack{IsTruncated: isTruncated}
	for index, raw := range rawFrames {
		frames := raw.resolve()
		if index == site.rawIndex {
			resolved.CallSiteIndex = len(resolved.Frames) + min(site.inlineIndex, len(frames)-1)
		}
		resolved.Frames = append(resolved.Frames, frames...)
	}
	return resolved
}

// preloadModules decompresses the debug information of a stack's modules in parallel.
func preloadModules(rawFrames []rawFrame) {
	var group sync.WaitGroup
	var previous *trace.Module
	for _, raw := range rawFrames {
		if module := raw.native.Module; module != nil && module != previous {
			previous = module
			if reader := getModuleReader(module); !reader.isLoaded.Load() {
				group.Go(func() { raw.resolve() })
			}
		}
	}
	group.Wait()
}
