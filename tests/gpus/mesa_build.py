"""mesa_build.py OPTIONS FILE.cl...: builds each on the first OpenCL device, and leaves what Mesa prints in FILE.cl.log.

It is in Python so that it runs unchanged among another architecture's libraries.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

CL_DEVICE_TYPE_ALL = 0xFFFFFFFF
CL_PROGRAM_BUILD_LOG = 0x1183
LOG_BYTES, LINES_SHOWN = 1 << 20, 20

opencl = ctypes.CDLL("libOpenCL.so.1")
opencl.clCreateContext.restype = opencl.clCreateProgramWithSource.restype = c_void_p


@contextmanager
def errors_to(path: str) -> Iterator[None]:
    usual = os.dup(sys.stderr.fileno())
    with open(path, "wb") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    try:
        yield
    finally:
        os.dup2(usual, sys.stderr.fileno())
        os.close(usual)


def build(context: c_void_p, device: c_void_p, options: str, path: str) -> None:
    source = c_char_p(Path(path).read_bytes())
    program = c_void_p(opencl.clCreateProgramWithSource(context, 1, byref(source), None, None))
    with errors_to(f"{path}.part"):
        failed = opencl.clBuildProgram(program, 1, byref(device), options.encode(), None, None)
    if failed:
        log = ctypes.create_string_buffer(LOG_BYTES)
        opencl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, c_size_t(LOG_BYTES), log, None)
        sys.exit("\n".join(log.value.decode(errors="replace").splitlines()[:LINES_SHOWN]))
    opencl.clReleaseProgram(program)
    os.rename(f"{path}.part", f"{path}.log")


def main() -> None:
    platform, device = c_void_p(), c_void_p()
    with errors_to(os.devnull):  # Mesa compiles kernels of its own as it starts
        opencl.clGetPlatformIDs(1, byref(platform), None)
        if opencl.clGetDeviceIDs(platform, c_uint64(CL_DEVICE_TYPE_ALL), 1, byref(device), None):
            sys.exit("Mesa shows no device")
        context = c_void_p(opencl.clCreateContext(None, 1, byref(device), None, None, None))
    for path in sys.argv[2:]:
        build(context, device, sys.argv[1], path)


if __name__ == "__main__":
    main()
