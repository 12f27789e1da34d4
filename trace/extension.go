package trace

import "cltap/trace/format"

// readExtension handles an OpExtension record, and reports whether it is an event. It skips an unknown type.
func (r *Reader) readExtension(l *lane, payload []byte) (bool, error) {
	extensionType, data := uvarint(payload)
	switch extensionType {
	case format.ExtensionSnapshot:
		snapshot := r.names.parseSnapshot(data, l.time)
		if snapshot == nil {
			return false, r.damagedRecord(l, "a snapshot names a function that the schema lacks")
		}
		l.event = snapshot
		return true, nil
	case format.ExtensionObservation:
		l.event = parseObservation(data, l.time)
		return true, nil
	case format.ExtensionModule:
		r.names.addModule(data)
	case format.ExtensionStack:
		r.names.addStack(data)
	case format.ExtensionCallStack:
		if stackNumber, _ := uvarint(data); l.depth > 0 && l.excessDepth == 0 {
			l.stack[l.depth-1].StackNumber = uint32(stackNumber)
		}
	case format.ExtensionCallbackEntry, format.ExtensionCallbackExit:
		callback := r.names.parseCallback(l, data)
		if callback.Function == nil {
			return false, r.damagedRecord(l, "a callback names a function that the schema lacks")
		}
		if l.event = callback; extensionType == format.ExtensionCallbackEntry {
			l.event = (*CallbackEntry)(callback)
		}
		return true, nil
	default:
		if event := r.names.parseEvidence(l, extensionType, data); event != nil {
			l.event = event
			return true, nil
		}
	}
	return false, nil
}
