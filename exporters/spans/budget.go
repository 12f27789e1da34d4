package spans

// A budget bounds the spans of a live export. The first InitialSpanCount are sent as they come. After that, trace
// time is divided into windows, and a bounded set of candidates is held until its window closes. The window's tokens
// then go to distinct errors, to the slowest calls and commands, and to whole requests, in that order.
//
// Invariants:
//   - A span takes its token when it is selected, together with the spans that it implies: its ancestors, a timed
//     call's command, and a command's call. Those are sent when they end, or at once if they have ended.
//   - After n windows, at most n times the allowance has been spent.
//   - Ids and parents are those of an export without a budget, so a later export can send the rest.

import (
	"cmp"
	"slices"
	"time"
)

const (
	// InitialSpanCount is how many spans of a process are sent before its rate is limited.
	InitialSpanCount = 25_000
	// maxAllowance bounds the candidates in memory. A higher rate shortens the window.
	maxAllowance = 10_000
	// maxHeldErrorCount is how many distinct errors may wait for tokens.
	maxHeldErrorCount = 1000
)

// candidate is a call with its command, or else a range, that has not been selected yet.
type candidate struct {
	span       *Span // of the call
	context    spanContext
	command    *pendingCommand // nil unless the call is timed
	rangeState *rangeState
	request    *request // nil unless it is being recorded
	isSampled  bool     // the sampler kept it
	isSent     bool
}

// ranking holds the slowest candidates of a window, the slowest first.
type ranking struct {
	capacity int
	entries  []rankingEntry
}

type rankingEntry struct {
	duration  int64
	candidate *candidate
}

func (r *ranking) accepts(duration int64) bool {
	return len(r.entries) < r.capacity || duration > r.entries[len(r.entries)-1].duration
}

func (r *ranking) insert(duration int64, c *candidate) {
	index, _ := slices.BinarySearchFunc(r.entries, duration, func(entry rankingEntry, duration int64) int {
		return cmp.Or(cmp.Compare(duration, entry.duration), -1)
	})
	r.entries = slices.Insert(r.entries, index, rankingEntry{duration, c})
	r.entries = r.entries[:min(len(r.entries), r.capacity)]
}

type budget struct {
	converter *Converter

	initialTokens int // what is left of InitialSpanCount
	allowance     int // tokens for each window
	windowLength  int64
	windowEnd     int64 // 0 while initial tokens are left
	tokens        int   // carried into the next window: negative after blocked calls, positive while it saves

	errors                  errorTable
	heldErrors              []*candidate
	slowCalls, slowCommands ranking
	requests                requestTable

	unsentCount        int // spans that have ended, were kept by the sampler, and have not been sent
	pendingCommandCost int // bounds how many of those the commands that are still pending can imply
	omittedCount       uint64
	countedAncestors   map[Mark]bool // for computeCost
}

func newBudget(converter *Converter, spanRate int) *budget {
	allowance := min(spanRate, maxAllowance)
	rankingCapacity := max(1, allowance/10)
	return &budget{
		converter:        converter,
		initialTokens:    InitialSpanCount,
		allowance:        allowance,
		windowLength:     int64(time.Second) * int64(allowance) / int64(spanRate),
		errors:           errorTable{size: maxDistinctErrorCount},
		slowCalls:        ranking{capacity: 2 * rankingCapacity},
		slowCommands:     ranking{capacity: rankingCapacity},
		requests:         newRequestTable(allowance),
		countedAncestors: map[Mark]bool{},
	}
}

func (b *budget) isLimiting() bool { return b.windowEnd != 0 }

// advance closes the windows that end at or before now.
func (b *budget) advance(now int64) {
	if !b.isLimiting() {
		if b.initialTokens <= 0 {
			b.windowEnd, b.tokens = now+b.windowLength, b.initialTokens
		}
		return
	}
	for now >= b.windowEnd {
		b.closeWindow(false)
		if len(b.heldErrors) == 0 && len(b.requests.held) == 0 && b.tokens == 0 {
			b.windowEnd = now - (now-b.windowEnd)%b.windowLength
		}
		b.windowEnd += b.windowLength
	}
}

// closeWindow spends the window's tokens. If isLast, nothing stays held.
func (b *budget) closeWindow(isLast bool) {
	b.tokens += b.allowance
	if b.windowEnd <= b.converter.delivered.GetLatestEnd() { // an earlier export has spent them
		b.tokens, b.heldErrors = 0, nil
		b.requests.dropAll()
	}
	for len(b.heldErrors) > 0 && b.trySend(b.tokens, b.heldErrors[0]) {
		b.heldErrors[0], b.heldErrors = nil, b.heldErrors[1:]
	}
	if len(b.heldErrors) == 0 {
		b.sendSlowest()
	}
	b.slowCalls.entries, b.slowCommands.entries = nil, nil
	b.sendRequests(isLast)
	if isLast {
		b.heldErrors = nil
		b.requests.dropAll()
	}
	if len(b.heldErrors) == 0 && b.requests.oversized == nil {
		b.tokens = min(b.tokens, 0)
	}
}

// sendSlowest spends up to half of the allowance, on calls and commands in turn.
func (b *budget) sendSlowest() {
	reservedTokens := b.tokens - (min(b.tokens, b.allowance)+1)/2
	for rank := range b.slowCalls.capacity {
		for _, entries := range [][]rankingEntry{b.slowCalls.entries, b.slowCommands.entries} {
			if rank < len(entries) {
				b.trySend(b.tokens-reservedTokens, entries[rank].candidate)
			}
		}
	}
}

// trySend sends all the candidates if they cost at most maxCost, and else none.
func (b *budget) trySend(maxCost int, candidates ...*candidate) bool {
	cost := b.computeCost(candidates...)
	if cost > maxCost {
		return false
	}
	b.tokens -= cost
	for _, c := range candidates {
		b.send(c)
	}
	return true
}

// computeCost returns how many spans would be selected with the candidates.
func (b *budget) computeCost(candidates ...*candidate) (cost int) {
	clear(b.countedAncestors)
	for _, c := range candidates {
		if c.isSent {
			continue
		}
		if c.span != nil {
			cost++
		}
		if c.command != nil {
			cost++
		}
		for r := cmp.Or(c.rangeState, c.context.outer); r != nil && !r.needed; r = r.outer {
			b.countedAncestors[r.mark] = true
		}
		if d := c.context.detail; d != nil && !d.needed {
			b.countedAncestors[d.mark] = true
		}
	}
	return cost + len(b.countedAncestors)
}

// sendUnlimited sends a candidate of the initial spans, or one that an earlier export has selected.
func (b *budget) sendUnlimited(c *candidate) {
	if !b.isLimiting() {
		b.initialTokens -= b.computeCost(c)
	}
	b.send(c)
}

func (b *budget) send(c *candidate) {
	if c.isSent {
		return
	}
	c.isSent, b.converter.summary.needed = true, true
	if c.span != nil {
		b.countSent(c.isSampled)
		b.converter.emitSpan(c.span)
	}
	if command := c.command; command != nil {
		command.isCallKept = true
		if command.heldSpan != nil {
			b.countSent(command.isSampled)
			b.converter.emitSpan(command.heldSpan)
		}
	}
	for r := cmp.Or(c.rangeState, c.context.outer); r != nil && !r.needed; r = r.outer {
		r.needed = true
		b.sendRangeIfSelected(r)
	}
	if d := c.context.detail; d != nil && !d.needed {
		d.needed = true
		b.sendRootIfSelected(d)
	}
}

func (b *budget) sendRangeIfSelected(r *rangeState) {
	if r.needed && r.ended != nil {
		b.countSent(r.sampled)
		b.converter.emitRange(r)
	}
}

func (b *budget) sendRootIfSelected(d *detail) {
	if !d.needed || !d.closed {
		return
	}
	if d.isCounted {
		b.unsentCount--
	}
	b.converter.summary.link(d)
	b.converter.emitRoot(d)
}

func (b *budget) countEnded(isSampled bool) {
	if isSampled {
		b.unsentCount++
	} else {
		b.converter.SampledOut++
	}
}

func (b *budget) countSent(isSampled bool) {
	if isSampled {
		b.unsentCount--
	} else {
		b.converter.SampledOut--
	}
}

// takeBlockedCallToken reports whether the span of a blocked call may be sent now.
func (b *budget) takeBlockedCallToken() bool {
	switch {
	case !b.isLimiting():
		b.initialTokens--
	case b.tokens+b.allowance > 0:
		b.tokens--
	default:
		return false
	}
	return true
}

// CloseWindow selects among the spans that the budget holds, as no more events will be added.
func (c *Converter) CloseWindow() error {
	if c.budget != nil && c.budget.isLimiting() {
		c.budget.closeWindow(true)
	}
	return c.err
}

// CountOmitted returns how many spans the budget has left out. The count never decreases: it excludes the spans that
// may yet be selected.
func (c *Converter) CountOmitted() uint64 {
	b := c.budget
	if b == nil {
		return 0
	}
	held := slices.Clone(b.heldErrors)
	for _, entry := range slices.Concat(b.slowCalls.entries, b.slowCommands.entries) {
		held = append(held, entry.candidate)
	}
	for _, r := range b.requests.held {
		held = append(held, r.members...)
	}
	omittedCount := b.unsentCount - b.computeCost(held...) - b.pendingCommandCost
	b.omittedCount = max(b.omittedCount, uint64(max(omittedCount, 0)))
	return b.omittedCount
}
