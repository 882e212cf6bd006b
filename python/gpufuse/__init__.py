"""Compiles ONNX models to bundles of OpenCL kernels, and runs them.

    gpufuse.compile("net.onnx", "net.gfb", dims={"batch": 1})
    outputs = gpufuse.InferenceSession("net.gfb").run(None, {"image": image})

`gpufuse.backend`, which needs the package `onnx`, is the same as an `onnx.backend`.
"""

from ._compile import compile
from ._devices import Device, get_devices
from ._errors import CompileWarning, Error, OverflowWarning, Status
from ._loader import version as _version
from ._programs import PREFIX
from ._session import InferenceSession, ModelMetadata, NodeArg

__version__: str = _version()

__all__ = [
    "PREFIX",
    "CompileWarning",
    "Device",
    "Error",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OverflowWarning",
    "Status",
    "compile",
    "get_devices",
]
