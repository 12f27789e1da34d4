"""Calls OpenCL from Python frames of many kinds, and prints the frames that Python reports, as JSON.

The size argument of each call is the number of its line of output.
"""
import asyncio
import ctypes
import json
import sys
import threading

opencl = ctypes.CDLL("libOpenCL.so.1")
call_count = 0


def list_frames():
    frames = []
    frame = sys._getframe(1)
    while frame:
        frames.append({"File": frame.f_code.co_filename, "Function": frame.f_code.co_qualname, "Line": frame.f_lineno})
        frame = frame.f_back
    return frames


def call_opencl():
    global call_count
    call_count += 1
    size = ctypes.c_size_t(call_count)
    print(json.dumps([list_frames(), opencl.clGetPlatformInfo(platform, 0, size, None, None)][0]))


class Solver:
    def __init__(self):
        call_opencl()

    @property
    def résumé_计算(self):
        call_opencl()


def generate():
    while True:
        call_opencl()
        yield


async def wait_and_call():
    await asyncio.sleep(0)
    call_opencl()


def recurse(depth):
    return recurse(depth - 1) if depth else call_opencl()


def call_twice():
    call_opencl()
    call_opencl()


platform = ctypes.c_void_p()
assert opencl.clGetPlatformIDs(1, ctypes.byref(platform), None) == 0
generator = generate()
# The interpreter specializes code that has run a few times, and then has other frames of its own.
for index in range(40):
    Solver().résumé_计算
    next(generator)
    recurse(index % 5)
    sorted([1], key=lambda _: call_twice())
    # Each of these code objects is usually at the address of the one before.
    exec(compile("\n" * index + "call_opencl()", "<cell>", "exec"))
    exec(compile("call_opencl()", f"<cell {index} \u00e9\U0001f600>", "exec"))
asyncio.run(wait_and_call())
thread = threading.Thread(target=call_twice)
thread.start()
thread.join()
