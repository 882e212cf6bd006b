"""Runs a bundle, with the interface of ONNX Runtime's InferenceSession."""

import ctypes
import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _cpu_driver, _devices
from . import _loader as c
from ._arrays import Array, address, dense_array
from ._bundle import (
    Bundle,
    Bytes,
    Port,
    Shape,
    StrPath,
    c_string,
    dimension_values,
    sizes_in,
    symbolic_shape,
    tensor_shape,
)
from ._errors import Error, OverflowWarning, Status

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # the others are NumPy's
_MOST_SETS_LISTED = 8
_SELF_TEST_FLAGS = {None: 0, True: c.GFB_ALWAYS_SELF_TEST, False: c.GFB_NO_SELF_TEST}
_SELF_TEST_RESULTS = {c.GFB_SELF_TEST_PASSED: "passed", c.GFB_SELF_TEST_REMEMBERED: "remembered"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size that varies is a dimension's name, a formula of such, or None."""

    name: str
    shape: list[int | str | None]
    type: str  # "tensor(float)"
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class ModelMetadata:
    graph_name: str
    producer_name: str
    custom_metadata_map: dict[str, str]


def _quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _shapes_text(names: Iterable[str], shapes: Iterable[Sequence[object]]) -> str:
    return ", ".join(f"{name} [{', '.join(map(str, shape))}]" for name, shape in zip(names, shapes, strict=True))


def _axes(port: Port) -> list[object]:
    return [name or size for name, size in zip(port.axis_names, port.shape, strict=True)]


class InferenceSession:
    """A bundle on a device. Threads may share a session, and then take turns; for runs that overlap, give each its own.

    bundle       the path of a .gfb file, or its bytes
    device       an index, or part of a name; by default the first GPU, else the first device
    target       consider only the bundle's targets of this name
    cache_dir    keeps programs that were built from source
    shape        the number of the set of shapes to build first; each run picks its set from its inputs
    flush_every  flush the queue after this many launches
    no_source    never compile OpenCL C
    from_source  ignore the bundle's binaries
    self_test    True always runs the bundle's self-test, and False never; by default it runs when it is due
    """

    def __init__(
        self,
        bundle: StrPath | Bytes,
        *,
        device: int | str | None = None,
        target: str | None = None,
        cache_dir: StrPath | None = None,
        shape: int = 0,
        flush_every: int = 0,
        no_source: bool = False,
        from_source: bool = False,
        self_test: bool | None = None,
    ) -> None:
        self._bundle = Bundle(bundle)
        options = c.gfb_runtime_options(
            size=ctypes.sizeof(c.gfb_runtime_options),
            flags=c.GFB_NO_SOURCE * no_source | c.GFB_FROM_SOURCE * from_source | _SELF_TEST_FLAGS[self_test],
            device=None if device is None else c_string(str(device)),
            target=None if target is None else c_string(target),
            cache_dir=None if cache_dir is None else c_string(os.path.abspath(cache_dir)),
            shape=shape,
            flush_every=flush_every,
        )
        _cpu_driver.load()
        runtime = c.Handle(c.gfb_runtime_create, c.gfb_runtime_release, self._bundle.handle.pointer, options)
        self._runtime: c.Handle | None = runtime
        self._lock = threading.Lock()  # over the runtime, the shapes and _error
        self._input_shapes: tuple[Shape, ...] | None = None  # those that the runtime is set to
        self._output_shapes: list[Shape] = []
        self._error = ctypes.pointer(c.gfb_error())

        # Names and types are the same in every set.
        first = self._first = self._bundle.sets[0]
        self._input_types = {port.name: port.dtype for port in first.inputs}
        self._output_numbers = {port.name: number for number, port in enumerate(first.outputs)}
        self._sets = {tuple(port.shape for port in each.inputs): each for each in self._bundle.sets}

    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: None = None
    ) -> list[Array]:
        """Returns new arrays for the named outputs, or for all. `run_options` is only there for ONNX Runtime's None."""
        if run_options is not None:
            raise Error("a run has no options; they belong to InferenceSession()")
        arrays = self._input_arrays(input_feed)
        shapes = tuple([array.shape for array in arrays])
        outputs = self._first.outputs
        wanted = range(len(outputs)) if output_names is None else self._output_places(output_names)

        error = self._error
        with self._lock:
            runtime = self._open_runtime()
            if shapes != self._input_shapes:
                self._take_shapes(runtime, shapes)
            results = [np.empty(self._output_shapes[i], outputs[i].dtype) for i in wanted]
            for port, array in zip(self._first.inputs, arrays, strict=True):
                if c.gfb_set_input(runtime, port.c_name, address(array), array.nbytes, error):
                    raise c.exception(error.contents)
            if c.gfb_run(runtime, error):
                raise c.exception(error.contents)
            for i, array in zip(wanted, results, strict=True):
                if c.gfb_get_output(runtime, outputs[i].c_name, address(array), array.nbytes, error):
                    raise c.exception(error.contents)
            checked = c.exception(error.contents) if c.gfb_check_overflow(runtime, None, error) else None
        if checked:
            if checked.status != Status.OVERFLOW:
                raise checked
            warnings.warn(checked.message, OverflowWarning, stacklevel=2)
        return results

    def get_inputs(self) -> list[NodeArg]:
        return self._describe([each.inputs for each in self._bundle.sets])

    def get_outputs(self) -> list[NodeArg]:
        return self._describe([each.outputs for each in self._bundle.sets])

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._bundle.name, self._bundle.producer, dict(self._bundle.metadata))

    @property
    def device(self) -> _devices.Device:
        with self._lock:
            return _devices.describe(c.gfb_runtime_describe(self._open_runtime()).contents.device.contents)

    @property
    def target(self) -> str:
        """The bundle's target that was chosen for the latest set of shapes."""
        with self._lock:
            return self._bundle.target_name(c.gfb_runtime_describe(self._open_runtime()).contents.target)

    @property
    def self_test(self) -> str:
        """For the latest set of shapes: "passed", "remembered" from the cache, or "skipped"."""
        with self._lock:
            return _SELF_TEST_RESULTS.get(c.gfb_runtime_describe(self._open_runtime()).contents.self_test, "skipped")

    def close(self) -> None:
        """Gives back the device's memory now, and not when the session is collected."""
        with self._lock:
            self._runtime = None

    def __enter__(self) -> "InferenceSession":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise Error("a session cannot be pickled or copied; pass the bundle's path, and open it where it is needed")

    def _open_runtime(self) -> ctypes.c_void_p:
        if self._runtime is None:
            raise Error("the session is closed")
        return self._runtime.pointer

    def _describe(self, ports_by_set: Sequence[Sequence[Port]]) -> list[NodeArg]:
        dimensions = dimension_values(self._bundle.sets)
        described = []
        for ports in zip(*ports_by_set, strict=True):
            name, dtype = ports[0].name, ports[0].dtype
            shape = symbolic_shape(ports, dimensions)
            described.append(NodeArg(name, shape, f"tensor({_ONNX_TYPE_NAMES.get(dtype.name, dtype.name)})", dtype))
        return described

    def _input_arrays(self, feed: Mapping[str, Any]) -> list[Array]:
        """In the model's order. Each input is needed in each run, although the loader would keep its last value."""
        if type(feed) is not dict or feed.keys() != self._input_types.keys():
            self._check_names(feed)
        arrays = []
        for name, dtype in self._input_types.items():
            value = feed[name]
            ready = type(value) is np.ndarray and value.dtype is dtype and value.flags.c_contiguous
            arrays.append(value if ready else dense_array(name, value, dtype))
        return arrays

    def _check_names(self, feed: object) -> None:
        known = _quoted(self._input_types)
        if not isinstance(feed, Mapping):
            raise Error(f"the inputs must be a dict of arrays, not a {type(feed).__name__}; the model has {known}")
        if unknown := [name for name in feed if name not in self._input_types]:
            raise Error(f"there is no input {_quoted(unknown)}; the model has {known}")
        if missing := [name for name in self._input_types if name not in feed]:
            raise Error(f"no value is given for the input {_quoted(missing)}; the model has {known}")

    def _output_places(self, names: Iterable[str]) -> Sequence[int]:
        if isinstance(names, str):
            raise Error(f"the outputs' names must be a list, as in [{names!r}], or None for all")
        places = []
        for name in names:
            if not isinstance(name, str) or name not in self._output_numbers:
                raise Error(f"there is no output {name!r}; the model has {_quoted(self._output_numbers)}")
            places.append(self._output_numbers[name])
        return places or range(len(self._first.outputs))

    def _take_shapes(self, runtime: ctypes.c_void_p, shapes: tuple[Shape, ...]) -> None:
        self._input_shapes = None
        if self._first.dimensions:
            self._set_sizes(runtime, shapes)
        elif shapes not in self._sets:
            raise self._wrong_shapes(shapes)
        elif c.gfb_select_shape(runtime, self._sets[shapes].number, self._error):
            raise c.exception(self._error.contents)
        count = len(self._first.outputs)
        self._output_shapes = [tensor_shape(c.gfb_runtime_output(runtime, i).contents) for i in range(count)]
        self._input_shapes = shapes

    def _set_sizes(self, runtime: ctypes.c_void_p, shapes: tuple[Shape, ...]) -> None:
        sizes = next((found for each in self._bundle.sets if (found := sizes_in(each, shapes)) is not None), None)
        if sizes is None:
            raise self._wrong_shapes(shapes)
        named = [c.gfb_size(self._first.dimensions[name].c_name, size) for name, size in sizes.items()]
        if c.gfb_set_sizes(runtime, (c.gfb_size * len(named))(*named), len(named), self._error):
            raise c.exception(self._error.contents)
        if shapes != tuple(tensor_shape(c.gfb_runtime_input(runtime, i).contents) for i in range(len(shapes))):
            raise self._wrong_shapes(shapes)

    def _wrong_shapes(self, shapes: Sequence[Shape]) -> Error:
        sets = self._bundle.sets
        lines = [f"the inputs are {_shapes_text(self._input_types, shapes)}, but the bundle takes"]
        for shape_set in sets[:_MOST_SETS_LISTED]:
            label = f" ({shape_set.label})" if shape_set.label else ""
            lines.append(f"  {_shapes_text(self._input_types, map(_axes, shape_set.inputs))}{label}")
        if len(sets) > _MOST_SETS_LISTED:
            lines.append(f"  and {len(sets) - _MOST_SETS_LISTED} more sets of shapes")
        lines.append("reshape or pad the inputs, or compile for their sizes with dims= or shapes=")
        return Error("\n".join(lines))
