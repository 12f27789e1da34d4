package launch

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"cltap/trace"
)

// timeUnit is the unit of the system's CPU times.
const timeUnit = 100 * time.Nanosecond

// programCPUTime is the total of the programs that runProgram has waited for, without their descendants.
var programCPUTime time.Duration

// joinUsageJob puts cltap, and so its later descendants, in a job that only accounts for their CPU time. The job
// sets no limit, and ends no process when cltap exits.
var joinUsageJob = sync.OnceValues(func() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	// Without this flag, a program's CREATE_BREAKAWAY_FROM_JOB would fail.
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return 0, err
	}
	return job, windows.AssignProcessToJobObject(job, windows.CurrentProcess())
})

// getJobCPUTime returns 0 if the job is not available.
func getJobCPUTime() time.Duration {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		userTime, kernelTime int64
		_                    [32]byte
	}
	job, err := joinUsageJob()
	if err != nil || windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil) != nil {
		return 0
	}
	return time.Duration(accounting.userTime+accounting.kernelTime) * timeUnit
}

func getOwnCPUTime() (total time.Duration) {
	var creation, exit, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &creation, &exit, &kernel, &user) // The handle is always valid.
	for _, part := range []windows.Filetime{kernel, user} {
		total += time.Duration(int64(part.HighDateTime)<<32|int64(part.LowDateTime)) * timeUnit
	}
	return total
}

// UsageMonitor measures the CPU time of cltap's descendants. Windows does not report how long they waited for a CPU.
type UsageMonitor struct{ initialJobTime, initialOwnTime, initialProgramTime time.Duration }

// StartUsageMonitor is called before Execute.
func StartUsageMonitor() *UsageMonitor {
	return &UsageMonitor{getJobCPUTime(), getOwnCPUTime(), programCPUTime}
}

// Stop returns the usage since StartUsageMonitor, without Exit. Where jobs have no accounting, as under Wine, the CPU
// time is that of the program alone.
func (m *UsageMonitor) Stop() trace.RunResult {
	descendantTime := getJobCPUTime() - m.initialJobTime - (getOwnCPUTime() - m.initialOwnTime)
	return trace.RunResult{CPUTime: max(descendantTime, programCPUTime-m.initialProgramTime).Nanoseconds()}
}

// isOwnFile is true, since a trace inherits the permissions of the run's directory.
func isOwnFile(string) bool { return true }
