package metrics

import (
	"maps"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/trace"
)

// position says which events of a trace have been counted. It does not depend on the order across lanes, which differs
// when a trace is followed, nor on the records that the size limit has retired. Its JSON form is part of a checkpoint.
type position struct {
	LastCalls map[uint32]lastCall `json:"last_calls"` // by lane
	// AwaitedCommands holds the counted calls whose timed commands have no outcome yet.
	AwaitedCommands []trace.ID `json:"awaited_commands,omitempty"`
}

// lastCall is the latest counted call of a lane.
type lastCall struct {
	Index uint64 `json:"index"`
	End   int64  `json:"end"`
}

type lanePosition struct {
	lastCall
	isKnown     bool
	isReplaying bool // the reader has yet to pass lastCall
}

// positionTracker tells new events from those that an earlier export has counted.
type positionTracker struct {
	resumedCalls     map[uint32]lastCall
	lanes            []lanePosition
	awaitedCommands  map[trace.ID]bool
	isLatestEventNew bool
}

func (t *positionTracker) restore(from position) {
	t.resumedCalls = from.LastCalls
	for _, id := range from.AwaitedCommands {
		t.awaitedCommands[id] = true
	}
}

func (t *positionTracker) getPosition() position {
	lastCalls := map[uint32]lastCall{}
	maps.Copy(lastCalls, t.resumedCalls)
	for number, lane := range t.lanes {
		if lane.isKnown {
			lastCalls[uint32(number)] = lane.lastCall
		}
	}
	return position{LastCalls: lastCalls, AwaitedCommands: slices.Collect(maps.Keys(t.awaitedCommands))}
}

// addCall reports whether the call is new.
func (t *positionTracker) addCall(call *trace.Call) bool {
	lane := container.GrowTo(&t.lanes, int(call.Lane))
	if !lane.isKnown {
		lane.lastCall, lane.isReplaying = t.resumedCalls[call.Lane]
		lane.isKnown = true
	}
	// A lane's calls come in the order of their End. Index alone is not enough, since calls nest.
	if t.isLatestEventNew = !lane.isReplaying || call.End > lane.End; t.isLatestEventNew {
		lane.lastCall, lane.isReplaying = lastCall{call.Index, call.End}, false
	} else if call.Index == lane.Index {
		lane.isReplaying = false
	}
	return t.isLatestEventNew
}

// awaitCommand takes the latest call, whose command is timed.
func (t *positionTracker) awaitCommand(id trace.ID) {
	if t.isLatestEventNew {
		t.awaitedCommands[id] = true
	}
}

// addCommand reports whether the command's outcome is new. One that was not timed follows the event that cancelled it.
func (t *positionTracker) addCommand(command *model.Command) bool {
	if call := command.Call; call.Timing == trace.Timed {
		t.isLatestEventNew = t.awaitedCommands[call.ID]
		delete(t.awaitedCommands, call.ID)
	}
	return t.isLatestEventNew
}
