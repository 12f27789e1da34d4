"""Launches a kernel with a local size that does not divide the global size."""

import pyopencl


def launch_kernel(queue, kernel, buffer):
    kernel(queue, (64,), (48,), buffer)  # launch


context = pyopencl.create_some_context(interactive=False)
program = pyopencl.Program(context, "kernel void clear(global int *values) { values[get_global_id(0)] = 0; }").build()
values = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 256)
try:
    launch_kernel(pyopencl.CommandQueue(context), program.clear, values)  # main
except pyopencl.LogicError as error:
    print(error)
