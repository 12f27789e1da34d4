package differential

import "cltap/internal/testenv"

// driverProfile says which programs a driver runs reproducibly when it is not traced.
type driverProfile struct {
	driver              testenv.Driver
	isThreadSafe        bool
	hasOutOfOrderQueues bool
	// hasOpenCL3Functions covers clCreateCommandQueueWithProperties and clSetContextDestructorCallback.
	hasOpenCL3Functions bool
	// flushBlocks is set if clFlush and clReleaseCommandQueue wait for the queue's commands.
	flushBlocks bool
	// unsafeOperations are the invalid operations that crash or hang the driver.
	unsafeOperations []string
}

var driverProfiles = []driverProfile{
	{driver: testenv.PoCL, isThreadSafe: true, hasOutOfOrderQueues: true, hasOpenCL3Functions: true},
	{driver: testenv.CondaPoCL, isThreadSafe: true, hasOutOfOrderQueues: true, hasOpenCL3Functions: true},
	{driver: testenv.Rusticl, isThreadSafe: true, hasOpenCL3Functions: true},
	{
		// Its two functions of OpenCL 2.0 and 3.0 never return when a loader calls them.
		driver:              testenv.Oclgrind,
		hasOutOfOrderQueues: true,
		flushBlocks:         true,
		unsafeOperations: []string{
			"invalid_wait_list", "invalid_queue_bit", "invalid_queue_key", "invalid_queue_repeated_key",
		},
	},
}
