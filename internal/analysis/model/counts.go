package model

// CountLiveObjects returns the number of live objects of each kind that has been seen. The kind "" counts the objects
// that a snapshot omitted. The result is nil while the live objects are not known.
func (m *Model) CountLiveObjects() map[string]uint64 {
	if m.objects.isStale || !m.objects.isEnabled {
		return nil
	}
	counts := map[string]uint64{}
	for _, table := range m.objects.tables {
		counts[table.kind] = 0
	}
	for _, group := range m.objects.groups {
		counts[group.Kind] += group.Count
	}
	return counts
}

// CountPendingCommands returns, for each device, the number of commands that are not known to have ended. Unlike
// ListPending it includes markers and barriers, except those in a queue's backlog.
func (m *Model) CountPendingCommands() map[*Device]uint64 {
	counts := map[*Device]uint64{}
	for _, device := range m.devices {
		counts[device] = 0
	}
	for _, q := range m.graph.queues {
		if q.backlog != nil {
			for _, group := range q.backlog.groups {
				counts[q.Device] += group.All.Count
			}
		}
		for serial := q.head; serial < q.tail; serial++ {
			if q.getEntry(serial).isPending {
				counts[q.Device]++
			}
		}
	}
	return counts
}

// HasQueuedCancellations reports whether the latest event cancelled commands that Events has yet to yield.
func (m *Model) HasQueuedCancellations() bool { return len(m.cancellations) > 0 }
