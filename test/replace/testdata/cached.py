"""Prints the value that a kernel computes, which is 101 without edits. pyopencl caches the kernel's binary."""
import numpy
import pyopencl

context = pyopencl.create_some_context(interactive=False)
queue = pyopencl.CommandQueue(context)
program = pyopencl.Program(context, "kernel void compute(global int *out) { *out = 100 + 1; }").build()
result = numpy.zeros(1, numpy.int32)
buffer = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, result.nbytes)
program.compute(queue, (1,), None, buffer)
pyopencl.enqueue_copy(queue, result, buffer)
print(result[0])
