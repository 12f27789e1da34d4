"""Runs OpenCL in the workers of Python's multiprocessing, started as argv[1] says."""
import multiprocessing
import sys

import pyopencl


def work(count):
    context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices())
    for _ in range(count):
        pyopencl.UserEvent(context).set_status(0)
    print("made", count, "events", flush=True)


if __name__ == "__main__":
    print(pyopencl.get_platforms()[0].name, flush=True)
    for count in (100, 5000):
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(count,))
        worker.start()
        worker.join()
        print("exit code", worker.exitcode, flush=True)
