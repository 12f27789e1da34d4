package live

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"cltap/trace"
)

const (
	// The first poll reads about initialReadSize bytes, divided among the processes, so that it is quick. A trace that
	// is larger than its part is read from its tail.
	initialReadSize            = 48 << 20
	minTailSize, maxTailSize   = 1 << 20, 8 << 20
	maxEventsPerPoll           = 8 << 20 // more than initialReadSize can hold
	eventsPerCancellationCheck = 1 << 18
	// Looking for new processes takes about one part in discoveryCostFactor of the time.
	discoveryCostFactor  = 200
	maxDiscoveryInterval = 10 * time.Second
)

// Monitor follows the running processes. It is not safe for concurrent use.
type Monitor struct {
	// ReadsWholeTraces makes Poll read every trace from its start, however long that takes.
	ReadsWholeTraces bool

	listTraces    func() []string
	nextDiscovery time.Time
	processes     map[string]*monitoredProcess // by the path of the trace
	isEnded       map[string]bool
	notices       []string
}

type monitoredProcess struct {
	*follower
	history *historyReader // or nil
}

// historyReader reads a trace from its start in a goroutine, while another follower has its tail.
type historyReader struct {
	permille    atomic.Int64
	isCancelled atomic.Bool
	result      chan *follower // gets nil if the trace has ended or cannot be read
}

// NewMonitor returns a monitor of those processes that are still recording one of the traces that listTraces returns.
func NewMonitor(listTraces func() []string) *Monitor {
	return &Monitor{listTraces: listTraces, processes: map[string]*monitoredProcess{}}
}

// Close releases the files.
func (m *Monitor) Close() {
	for path := range m.processes {
		m.removeProcess(path, nil)
	}
}

func (m *Monitor) removeProcess(path string, cause error) {
	if p := m.processes[path]; p != nil {
		p.close()
		if p.history != nil {
			p.history.isCancelled.Store(true)
			if f := <-p.history.result; f != nil {
				f.close()
			}
		}
	}
	delete(m.processes, path)
	if m.isEnded[path] = true; cause != nil {
		m.notices = truncateRows(append(m.notices, cause.Error()))
	}
}

func (m *Monitor) discoverProcesses() {
	start := time.Now()
	if start.Before(m.nextDiscovery) {
		return
	}
	wasEnded := m.isEnded
	m.isEnded = map[string]bool{}
	var started []trace.Info
	for _, path := range m.listTraces() {
		if m.isEnded[path] = wasEnded[path]; wasEnded[path] || m.processes[path] != nil {
			continue
		}
		// A file that cannot be read may be one whose header is still being written, so it is tried again.
		if info, err := trace.ReadInfo(path); err == nil && info.IsRunning {
			started = append(started, info)
		} else if err == nil {
			m.isEnded[path] = true
		}
	}
	m.nextDiscovery = start.Add(min(discoveryCostFactor*time.Since(start), maxDiscoveryInterval))

	slices.SortFunc(started, func(a, b trace.Info) int { return cmp.Compare(a.Size, b.Size) })
	remainingSize := int64(initialReadSize)
	for index, info := range started {
		var tailSize int64
		if allowance := max(remainingSize/int64(len(started)-index), minTailSize); info.Size > allowance && !m.ReadsWholeTraces {
			tailSize = min(allowance, maxTailSize)
		}
		remainingSize -= cmp.Or(tailSize, info.Size)
		if f, err := openFollower(info.Path, tailSize); err != nil {
			m.removeProcess(info.Path, err)
		} else {
			m.processes[info.Path] = &monitoredProcess{follower: f}
		}
	}
}

// Poll reads what is new in each trace, and returns the state at that time.
func (m *Monitor) Poll() *Snapshot {
	m.discoverProcesses()
	snapshot := &Snapshot{Format: 1, Time: time.Now().UnixNano(), Processes: []Process{}}
	for path, p := range m.processes {
		p.adoptHistory()
		now, state, err := m.catchUp(path, p)
		if state == ended {
			m.removeProcess(path, err)
			continue
		}
		process := p.describeProcess(now)
		if p.history != nil {
			process.HistoryProgress = new(float64(p.history.permille.Load()) / 1000)
		}
		snapshot.Processes = append(snapshot.Processes, process)
	}
	slices.SortFunc(snapshot.Processes, func(a, b Process) int { return cmp.Or(a.PID-b.PID, cmp.Compare(a.Trace, b.Trace)) })
	snapshot.Notices = append([]string{}, m.notices...)
	return snapshot
}

// catchUp reads a trace up to the time that it returns. If the process is too far ahead, it skips to the tail.
func (m *Monitor) catchUp(path string, p *monitoredProcess) (now int64, state readState, err error) {
	for now = time.Now().UnixNano(); ; {
		if state, err = p.readUntil(now, maxEventsPerPoll); state != behind {
			return now, state, err
		}
		if !m.ReadsWholeTraces {
			tail, err := openFollower(path, maxTailSize)
			if err != nil {
				return now, ended, err
			}
			p.close()
			p.follower, now = tail, time.Now().UnixNano()
		}
	}
}

// ReadHistory starts to read the calls of a trace that were skipped. A later Poll has the result.
func (m *Monitor) ReadHistory(path string) {
	if p := m.processes[path]; p != nil && p.hasSkippedCalls && p.history == nil {
		history := &historyReader{result: make(chan *follower, 1)}
		p.history = history
		go func() { history.result <- history.readTrace(path) }()
	}
}

func (h *historyReader) readTrace(path string) *follower {
	f, err := openFollower(path, 0)
	if err != nil {
		return nil
	}
	f.model.Reader.OnProgress = func(done, total int64) { h.permille.Store(1000 * done / max(total, 1)) }
	for !h.isCancelled.Load() {
		state, _ := f.readUntil(time.Now().UnixNano(), eventsPerCancellationCheck)
		if state == caughtUp {
			return f
		} else if state == ended {
			break
		}
	}
	f.close()
	return nil
}

// adoptHistory replaces the follower of the tail once the whole trace has been read.
func (p *monitoredProcess) adoptHistory() {
	if p.history == nil {
		return
	}
	select {
	case f := <-p.history.result:
		p.history, p.hasSkippedCalls = nil, false // After a failure there is no more to be read either.
		if f != nil {
			p.close()
			p.follower = f
		}
	default:
	}
}
