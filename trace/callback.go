package trace

// Callback is a run of one of the program's callbacks, which has returned. It stays valid.
type Callback struct {
	// Registration is the call that registered the callback, and Function is that call's.
	Registration ID
	Function     *Function
	Lane         uint32
	Thread       int
	Start, End   int64
}

// CallbackEntry says that the driver has entered a callback. Its End equals its Start. It stays valid.
type CallbackEntry Callback

func (*Callback) event()      {}
func (*CallbackEntry) event() {}

// parseCallback leaves Function nil if the schema lacks it.
func (n *names) parseCallback(l *lane, data []byte) *Callback {
	registrationLane, data := uvarint(data)
	registrationIndex, data := uvarint(data)
	functionIndex, data := uvarint(data)
	duration, _ := uvarint(data)
	callback := &Callback{
		Registration: ID{uint32(registrationLane), registrationIndex}, Lane: l.id, Thread: l.thread,
		Start: l.time - int64(min(duration, uint64(l.time))), End: l.time,
	}
	if functionIndex < uint64(len(n.Functions)) {
		callback.Function = n.Functions[functionIndex]
	}
	return callback
}
