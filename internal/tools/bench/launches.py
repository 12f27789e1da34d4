"""launches.py MODE COUNT launches a tiny kernel through pyopencl, and prints the time of a launch in the median batch.

With MODE running, a batch includes waiting for its kernels. With blocked, the queue waits for a user event until the
batch has been timed, which leaves only the host's share of a launch.
"""
import statistics
import sys
import time

import numpy
import pyopencl

BATCH_SIZE = 256
SOURCE = "kernel void scale(global float *values, float gain) { values[get_global_id(0)] *= gain; }"


def time_batch(queue: pyopencl.CommandQueue, kernel: pyopencl.Kernel, buffer: pyopencl.Buffer, is_blocked: bool) -> int:
    gain = numpy.float32(1)
    if is_blocked:
        start_event = pyopencl.UserEvent(queue.context)
        pyopencl.enqueue_barrier(queue, wait_for=[start_event])
    start_time = time.perf_counter_ns()
    for _ in range(BATCH_SIZE):
        kernel(queue, (64,), None, buffer, gain)
    if not is_blocked:
        queue.finish()
    duration = time.perf_counter_ns() - start_time
    if is_blocked:
        start_event.set_status(pyopencl.command_execution_status.COMPLETE)
        queue.finish()
    return duration


def main(mode: str, launch_count: int) -> None:
    context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
    queue = pyopencl.CommandQueue(context)
    kernel = pyopencl.Program(context, SOURCE).build().scale
    buffer = pyopencl.Buffer(context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.ones(64, numpy.float32))
    batch_count = launch_count // BATCH_SIZE + 1
    durations = [time_batch(queue, kernel, buffer, mode == "blocked") for _ in range(batch_count)]
    print(f"loop_calls={batch_count * BATCH_SIZE} ns_per_iteration={statistics.median(durations) / BATCH_SIZE:.1f}")


main(sys.argv[1], int(sys.argv[2]))
