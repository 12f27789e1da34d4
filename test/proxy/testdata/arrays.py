"""Works with arrays as pyopencl's users do, and prints the results."""
import numpy
import pyopencl as cl
import pyopencl.array

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
numbers = cl.array.to_device(queue, numpy.arange(1000, dtype=numpy.int32))
program = cl.Program(context, "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }").build(cache_dir=False)
event = program.twice(queue, numbers.shape, None, numbers.data)
event.wait()
print((numbers + 1).get().sum())
print(event.command_queue == queue, queue.context == context, numbers.data.context.devices == context.devices)
