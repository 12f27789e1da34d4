"""Shows each of a pyopencl program's kernels under the request that caused it.

Each argument is the W3C traceparent of one request. With the opentelemetry package, get one from
the current span: carrier = {}; propagate.inject(carrier); carrier["traceparent"].

    cltap run -- python3 examples/ranges.py 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01
"""

import contextlib
import ctypes
import os
import sys

import numpy
import pyopencl

platforms = pyopencl.get_platforms()  # the first OpenCL call loads cltap, if it is there
try:
    cltap = ctypes.CDLL("libcltap.so", mode=os.RTLD_NOLOAD)
except OSError:
    cltap = None


@contextlib.contextmanager
def parent(traceparent):
    """Makes a span of the application's the parent of this thread's OpenCL calls."""
    if cltap:
        cltap.cltap_api_set_parent(traceparent.encode() if traceparent else None)
    try:
        yield
    finally:
        if cltap:
            cltap.cltap_api_set_parent(None)


@contextlib.contextmanager
def named_range(name):
    """Gathers this thread's OpenCL calls under one span."""
    if cltap:
        cltap.cltap_api_range_begin(name.encode())
    try:
        yield
    finally:
        if cltap:
            cltap.cltap_api_range_end()


with named_range("set up"):
    context = pyopencl.Context(platforms[0].get_devices()[:1])
    queue = pyopencl.CommandQueue(context)
    buffer = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 4096)
    source = "kernel void square(global int *v) { v[get_global_id(0)] *= v[get_global_id(0)]; }"
    square = pyopencl.Program(context, source).build().square

for number, traceparent in enumerate(sys.argv[1:] or [None], 1):
    with parent(traceparent), named_range("request"):
        values = numpy.full(1024, number + 1, numpy.int32)
        with named_range("compute"):
            written = pyopencl.enqueue_copy(queue, buffer, values, is_blocking=False)
            square(queue, values.shape, None, buffer, wait_for=[written])
        pyopencl.enqueue_copy(queue, values, buffer)
        print(f"request {number}: {values[0]}")
