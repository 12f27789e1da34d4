package model

import "cltap/trace"

// maxCachedCalls bounds the different calls that are cached for each function.
const maxCachedCalls = 1 << 14

// targetCache holds a target for each set of inputs of one function. Programs repeat the same calls, and a lookup by
// their recorded inputs is faster than decoding them. Its zero value is ready for use.
type targetCache struct {
	entries map[string]*cachedTarget
	latest  *cachedTarget
}

type cachedTarget struct {
	target
	key  string
	next *cachedTarget // what followed it last time, and in a loop will again
}

// getCacheKey returns a call's inputs up to its wait list, whose events differ each time. The length of the list
// comes before it, and so is in the key.
func getCacheKey(h *handler, call *trace.Call) (key []byte, hasWaitList bool) {
	if call.KeyAt(h.waitList) == (trace.Key{}) {
		return call.Inputs(), false
	}
	return call.InputsBefore(h.waitList), true
}

func (c *cachedTarget) matches(inputs []byte) bool {
	if c.hasWaitList && len(inputs) > len(c.key) {
		inputs = inputs[:len(c.key)]
	}
	return c.key == string(inputs)
}

// findTarget returns a target that is valid until the next call.
func (m *Model) findTarget(h *handler, call *trace.Call) *target {
	cache := &h.targets
	previous := cache.latest
	if previous != nil && previous.next != nil && previous.next.matches(call.Inputs()) {
		cache.latest = previous.next
		return &cache.latest.target
	}
	key, hasWaitList := getCacheKey(h, call)
	if cache.latest = cache.entries[string(key)]; cache.latest == nil {
		m.uncachedTarget = m.decodeTarget(h, call, hasWaitList)
		if len(cache.entries) >= maxCachedCalls {
			return &m.uncachedTarget
		}
		if cache.entries == nil {
			cache.entries = map[string]*cachedTarget{}
		}
		cache.latest = &cachedTarget{target: m.uncachedTarget, key: string(key)}
		cache.entries[cache.latest.key] = cache.latest
	}
	if previous != nil {
		previous.next = cache.latest
	}
	return &cache.latest.target
}
