package page

import (
	"cmp"
	"math/bits"

	"cltap/trace"
)

// A trace with more events than a page can hold is drawn at a coarser grain. At level k, time is
// cut into cells of 2^k ns, and neighbours on a row become one mark when they start in one cell
// and each is shorter than a cell. A first scan counts the marks that every level would give, so
// that the second can write the finest level that fits, and hold only one open mark for each row.

const levels = 64

// getMergeLevel is the lowest level at which b joins a, its neighbour on a row.
func getMergeLevel(a, b *mark) int {
	if a.isPinned || b.isPinned {
		return levels
	}
	return bits.Len64(uint64(a.end-a.start) | uint64(b.end-b.start) | uint64(a.start^b.start) | 1)
}

// markCounter is the result of the first scan.
type markCounter struct {
	last        []mark // of each row
	mergeCounts [levels + 1]int
	events      int
}

func (c *markCounter) visit(m *mark, _ trace.Event) error {
	c.events++
	if m.row == len(c.last) {
		c.last = append(c.last, *m)
		return nil
	}
	c.mergeCounts[getMergeLevel(&c.last[m.row], m)]++
	c.last[m.row] = *m
	return nil
}

// chooseLevel is the lowest that leaves at most the given number of marks. Level 0 merges nothing.
func (c *markCounter) chooseLevel(maxMarkCount int) int {
	level, marks := 0, c.events
	for marks > maxMarkCount && level < levels-2 {
		level++
		marks -= c.mergeCounts[level]
	}
	return level
}

// block is one mark of the page, which stands for one event or for several. Its label, number, stack and
// details are those of its first failure or, if it has none, of its longest event.
type block struct {
	mark
	label           label
	details         []byte
	stackID         int
	count, failures uint64
	longest         int64
	last            mark
}

// merger is the second scan.
type merger struct {
	scanner *scanner
	level   int
	out     *encoder
	stacks  *stackTable
	open    []block // of each row
}

func (g *merger) visit(m *mark, event trace.Event) error {
	if m.row == len(g.open) {
		g.open = append(g.open, block{})
	}
	b := &g.open[m.row]
	duration, isFailure := m.end-m.start, m.flags&failed != 0
	isRepresentative := true
	if b.count > 0 && getMergeLevel(&b.last, m) <= g.level {
		isRepresentative = b.failures == 0 && (isFailure || duration > b.longest)
		b.start, b.end, b.flags = min(b.start, m.start), max(b.end, m.end), b.flags&(failed|unfinished)|m.flags&(failed|unfinished)|merged
	} else {
		if err := g.close(b); err != nil {
			return err
		}
		b.mark = *m
	}
	if isRepresentative {
		b.label, b.details = g.scanner.describeEvent(b.details[:0], event)
		b.number, b.longest, b.stackID = m.number, duration, g.stacks.findID(getStack(event))
	}
	b.last = *m
	b.count++
	b.failures += getFlag(isFailure, 1)
	return nil
}

func (g *merger) close(b *block) error {
	if b.count == 0 {
		return nil
	}
	err := g.out.add(b)
	b.count, b.failures = 0, 0
	return err
}

func (g *merger) finish() error {
	for i := range g.open {
		if err := g.close(&g.open[i]); err != nil {
			return err
		}
	}
	return cmp.Or(g.out.flush(), g.out.compression.Wait())
}
