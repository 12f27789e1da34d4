package chrome

import (
	"fmt"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

const (
	// firstSyntheticID is above every pid and thread id that Linux gives out.
	firstSyntheticID = 1<<22 + 1
	// maxTrackCount bounds the rows of one queue.
	maxTrackCount = 256
)

// row is the text that begins each event on one row of the timeline.
type row string

// track is a row for the commands of a queue. Slices on one row must not overlap, so a queue that
// runs commands side by side has several.
type track struct {
	row
	busyUntil int64
}

// rows holds the rows of one process, each made at its first use.
type rows struct {
	pid                   int
	threads               map[int]row
	queues                map[trace.Key][]track
	failureRow, vendorRow row
}

func (p *process) writeHeader(traced *trace.Process) {
	// Ranks on different hosts, and the two sides of an exec, can have one pid.
	name := traced.GetTitle()
	if p.pid = traced.PID; p.pids[p.pid] {
		p.pid = p.takeSyntheticID()
	} else if traced.Rank == "" {
		name = traced.Name // viewers add the pid
	}
	p.pids[p.pid] = true
	p.threads, p.queues = map[int]row{}, map[trace.Key][]track{}
	p.writeMetadata(p.formatRow(p.pid), "process_name", name)
}

func (f *file) takeSyntheticID() int {
	f.nextSyntheticID++
	return f.nextSyntheticID - 1
}

func (p *process) formatRow(id int) row {
	return row(fmt.Sprintf("\n{\"pid\":%d,\"tid\":%d", p.pid, id))
}

func (p *process) writeMetadata(target row, metadataName, name string) {
	p.beginEvent(target, metadataName)
	p.writeString(`,"ph":"M","args":{"name":`, name)
	p.writeRaw("}}")
}

func (p *process) newRow(id int, name string) row {
	created := p.formatRow(id)
	p.writeMetadata(created, "thread_name", name)
	return created
}

func (p *process) findThreadRow(id int) row {
	found, ok := p.threads[id]
	if !ok {
		displayedID, name := id, "thread"
		if p.pid >= firstSyntheticID {
			displayedID, name = p.takeSyntheticID(), fmt.Sprint("thread ", id)
		}
		found = p.newRow(displayedID, name)
		p.threads[id] = found
	}
	return found
}

func (p *process) findFailureRow() row {
	if p.failureRow == "" {
		p.failureRow = p.newRow(p.takeSyntheticID(), "failures")
	}
	return p.failureRow
}

func (p *process) findVendorRow() row {
	if p.vendorRow == "" {
		p.vendorRow = p.newRow(p.takeSyntheticID(), "vendor loading")
	}
	return p.vendorRow
}

// findQueueRow finds a row of the command's queue that is free while the command runs.
func (p *process) findQueueRow(command *model.Command) row {
	key := command.Queue.Key()
	tracks := p.queues[key]
	earliestIndex := 0
	for i := range tracks {
		if tracks[i].busyUntil <= command.Start {
			tracks[i].busyUntil = command.End
			return tracks[i].row
		}
		if tracks[i].busyUntil < tracks[earliestIndex].busyUntil {
			earliestIndex = i
		}
	}
	if len(tracks) == maxTrackCount {
		tracks[earliestIndex].busyUntil = max(tracks[earliestIndex].busyUntil, command.End)
		return tracks[earliestIndex].row
	}
	name := command.Queue.String()
	if len(tracks) > 0 {
		name += fmt.Sprintf(" (%d)", len(tracks)+1)
	}
	if command.Queue.Device != 0 {
		name += fmt.Sprint(" on device#", command.Queue.Device)
	}
	created := p.newRow(p.takeSyntheticID(), name)
	p.queues[key] = append(tracks, track{created, command.End})
	return created
}
