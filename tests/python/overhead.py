"""What Python adds to a call: `python overhead.py BUNDLE` times session.run and the same calls from C, by turns."""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import time

import gpufuse
import numpy as np

SECONDS = 5
FROM_C = """
#include <gpufuse/gpufuse.h>
#include <time.h>
long timed_call(gfb_runtime *runtime, int inputs, int ports, const char **names, void **data, const size_t *sizes) {
  struct timespec start, end;
  int failed = 0;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < inputs; i++) failed |= gfb_enqueue_input(runtime, names[i], data[i], sizes[i], NULL);
  failed |= gfb_run(runtime, NULL);
  for (int i = inputs; i < ports; i++) failed |= gfb_get_output(runtime, names[i], data[i], sizes[i], NULL);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return failed ? -1 : (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec;
}
"""

with tempfile.TemporaryDirectory() as folder:
    flags = ["-O2", "-shared", "-fPIC", f"-I{gpufuse.PREFIX}/include", f"-L{gpufuse.PREFIX}/lib"]
    subprocess.run(["cc", *flags, "-o", f"{folder}/c.so", "-xc", "-", "-lgpufuse"], input=FROM_C, text=True, check=True)
    timed_call = ctypes.CDLL(f"{folder}/c.so").timed_call
timed_call.restype = ctypes.c_long

session = gpufuse.InferenceSession(sys.argv[1])
feed = {arg.name: np.zeros(arg.shape, arg.dtype) for arg in session.get_inputs()}
arrays = [*feed.values(), *session.run(None, feed)]
names = [arg.name.encode() for arg in session.get_inputs() + session.get_outputs()]
arguments = (
    session._open_runtime(),
    len(feed),
    len(arrays),
    (ctypes.c_char_p * len(arrays))(*names),
    (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays)),
    (ctypes.c_size_t * len(arrays))(*(array.nbytes for array in arrays)),
)

c_ns, python_ns = [], []
deadline = time.monotonic() + SECONDS
while time.monotonic() < deadline:
    c_ns.append(timed_call(*arguments))
    start = time.perf_counter_ns()
    session.run(None, feed)
    python_ns.append(time.perf_counter_ns() - start)
assert min(c_ns) > 0
c_us, python_us = statistics.median(c_ns) / 1000, statistics.median(python_ns) / 1000
print(f"median of {len(c_ns)} calls: C {c_us:.1f} µs, Python {python_us:.1f} µs, so {python_us - c_us:.1f} µs more")
