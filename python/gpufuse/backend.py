"""gpufuse as an `onnx.backend`. Needs the package `onnx`.

That interface prepares a model before it has seen an input, so the model is compiled at the first run, and again
when the inputs' shapes change, or the value of an input that decides a shape.
"""

import tempfile
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._arrays import Array, dense_array
from ._compile import compile
from ._devices import get_devices
from ._errors import Error, Status
from ._flags import advised_keywords
from ._session import InferenceSession

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_KINDS = {"CPU": "cpu", "CUDA": "gpu"}  # ONNX has no other word for a GPU
_MOST_SESSIONS = 8  # each holds a copy of the weights


def _device_index(device: str) -> int:
    """ONNX's "CPU" or "CUDA:1" as an index among all OpenCL devices."""
    kind, _, number = device.partition(":")
    devices = get_devices()
    of_kind = [index for index, each in enumerate(devices) if each.kind == _KINDS.get(kind)]
    number = number or "0"
    if not number.isdecimal() or int(number) >= len(of_kind):
        found = ", ".join(f"{each.name} ({each.kind})" for each in devices)
        raise Error(f"there is no device {device!r}; 'CUDA' means any GPU, and OpenCL has {found}", Status.NO_DEVICE)
    return of_kind[int(number)]


class BackendRep(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, device: str, options: Mapping[str, Any]) -> None:
        self._model = model.SerializeToString()
        self._device = _device_index(device)
        # Source for a CPU, since its driver takes twice as long to hand out a binary.
        self._options = {"target": "cpu" if device.startswith("CPU") else "native", "device": self._device, **options}
        weights = {tensor.name for tensor in model.graph.initializer}
        self._inputs = {value.name: value.type for value in model.graph.input if value.name not in weights}
        self._fixed: set[str] = set()  # the inputs whose values the compiler has asked for
        self._sessions: OrderedDict[Hashable, InferenceSession] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict, or one array. The result can also be indexed by name."""
        feed = self._feed(inputs)
        with self._lock:
            session = self._session(feed)
        outputs = session.run(None, {arg.name: feed[arg.name] for arg in session.get_inputs()})
        return tuple.__new__(base.namedtupledict("Outputs", [arg.name for arg in session.get_outputs()]), outputs)

    def _feed(self, inputs: Any) -> dict[str, Array]:
        for name, declared in self._inputs.items():
            if not declared.HasField("tensor_type"):
                raise Error(f"input '{name}' is not a tensor, and only tensors are supported", Status.COMPILE)
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise Error(f"{len(values)} inputs are given, but the model has {list(self._inputs)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        if inputs.keys() != self._inputs.keys():
            raise Error(f"the inputs {list(inputs)} are given, but the model has {list(self._inputs)}")
        return {
            name: dense_array(name, inputs[name], onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))
            for name, declared in self._inputs.items()
        }

    def _key(self, feed: Mapping[str, Array]) -> Hashable:
        return tuple((array.shape, array.tobytes() if name in self._fixed else None) for name, array in feed.items())

    def _session(self, feed: Mapping[str, Array]) -> InferenceSession:
        session = self._sessions.pop(self._key(feed), None) or self._compile(feed)
        self._sessions[self._key(feed)] = session
        if len(self._sessions) > _MOST_SESSIONS:
            self._sessions.popitem(last=False)
        return session

    def _compile(self, feed: Mapping[str, Array]) -> InferenceSession:
        with tempfile.TemporaryDirectory(prefix="gpufuse-") as folder:
            while True:
                shapes = {name: array.shape for name, array in feed.items() if name not in self._fixed}
                consts = {name: feed[name] for name in self._fixed}
                try:
                    bundle = compile(
                        self._model, Path(folder, "net.gfb"), shapes=shapes, consts=consts, **self._options
                    )
                except Error as error:
                    asked_for = advised_keywords(error.message).get("consts", {}).keys() & shapes.keys()
                    if not asked_for:
                        raise
                    self._fixed |= asked_for
                else:
                    return InferenceSession(bundle, device=self._device)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _device_index(device)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The keywords are those of gpufuse.compile(), such as `precision`."""
        if not isinstance(model, onnx.ModelProto):
            raise Error(f"a backend takes an onnx.ModelProto, as from onnx.load(), not a {type(model).__name__}")
        # ONNX's test runner passes its own tolerances along.
        return BackendRep(model, device, {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each input that the node names. `outputs_info` is not needed."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise Error(f"{len(inputs)} inputs are given, but the node has {names}")
        feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        latest = onnx.defs.onnx_opset_version() if node.domain in ("", "ai.onnx") else 1
        opset = onnx.helper.make_opsetid(node.domain, kwargs.pop("opset_version", latest))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
