package trace

// Snapshot lists the objects that the program held at one time. Under a size limit, the recorder writes one for
// each quarter of the limit, so that objects outlive the calls that created them. It stays valid.
//
// An object whose creation or release was in progress on another thread may be listed or not.
type Snapshot struct {
	Time    int64
	Objects []LiveObject
	// These cover the objects that did not fit in the snapshot's share of the limit.
	OmittedCount, OmittedBytes uint64
}

func (*Snapshot) event() {}

// LiveObject is an object that the program created, or an SVM or USM allocation, whose Object is its address.
type LiveObject struct {
	Object
	Creator *Function
	Bytes   uint64 // as in the Call that created it
}

// parseSnapshot returns nil if payload names a function that the schema lacks.
func (n *names) parseSnapshot(payload []byte, time int64) *Snapshot {
	snapshot := &Snapshot{Time: time}
	for {
		code, second, rest := n.handle(payload)
		if code == 0 {
			snapshot.OmittedCount, rest = uvarint(rest)
			snapshot.OmittedBytes, _ = uvarint(rest)
			return snapshot
		}
		function, rest := uvarint(rest)
		if function >= uint64(len(n.Functions)) {
			return nil
		}
		live := LiveObject{Object: n.object(code, second), Creator: n.Functions[function]}
		live.Bytes, payload = uvarint(rest)
		snapshot.Objects = append(snapshot.Objects, live)
	}
}

// Summary is what the recorder knows of the whole process, also once the size limit has retired calls.
// It is zero for format 1.
type Summary struct {
	FirstCallTime int64
	PeakMemory    uint64 // the most bytes held at once in memory objects and SVM or USM allocations
}

// GetSummary is complete once Next has returned io.EOF.
func (r *Reader) GetSummary() Summary {
	return Summary{int64(r.file.header.FirstCallTime), r.file.header.PeakMemory}
}
