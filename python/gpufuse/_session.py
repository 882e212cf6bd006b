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
    Graph,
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
from ._feeds import input_arrays, other_shapes, output_places, quoted, wrong_shapes

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # the others are NumPy's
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


def _describe(graph: Graph, ports_by_set: Iterable[Sequence[Port]]) -> list[NodeArg]:
    dimensions = dimension_values(graph.sets)
    described = []
    for ports in zip(*ports_by_set, strict=True):
        name, dtype = ports[0].name, ports[0].dtype
        shape = symbolic_shape(ports, dimensions)
        described.append(NodeArg(name, shape, f"tensor({_ONNX_TYPE_NAMES.get(dtype.name, dtype.name)})", dtype))
    return described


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
    seed         of the random numbers that the model draws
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
        seed: int = 0,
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
        self._taken: tuple[Graph, tuple[Shape, ...]] | None = None  # what the runtime is set to, and stays at
        self._output_shapes: list[Shape] = []
        self._error = ctypes.pointer(c.gfb_error())
        self._first = next(iter(self._bundle.graphs.values()))
        self.set_seed(seed)

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
        *,
        graph: str | None = None,
    ) -> list[Array]:
        """Returns new arrays for the named outputs, or for all. `run_options` is only there for ONNX Runtime's None."""
        if run_options is not None:
            raise Error("a run has no options; they belong to InferenceSession()")
        chosen = self._graph(graph)
        # A run pushes the interpreter out of the caches, so each further built-in here costs microseconds.
        arrays, shapes = input_arrays(chosen, input_feed)
        wanted = chosen.output_places if output_names is None else output_places(chosen, output_names)

        error = self._error
        with self._lock:
            runtime = self._open_runtime()
            if (chosen, shapes) != self._taken:
                self._take_shapes(runtime, chosen, shapes)
            for c_name, array in arrays:
                if c.gfb_enqueue_input(runtime, c_name, address(array), array.nbytes, error):
                    raise c.exception(error.contents)
            if c.gfb_run(runtime, error):
                raise c.exception(error.contents)
            if chosen.has_counted_outputs:
                self._check(c.gfb_wait(runtime, error))
                self._read_output_shapes(runtime, chosen)
            results = []
            for i in wanted:
                port = chosen.outputs[i]
                array = np.empty(self._output_shapes[i], port.dtype)
                if c.gfb_get_output(runtime, port.c_name, address(array), array.nbytes, error):
                    raise c.exception(error.contents)
                results.append(array)
            checked = c.exception(error.contents) if c.gfb_check_overflow(runtime, None, error) else None
        if checked:
            if checked.status != Status.OVERFLOW:
                raise checked
            warnings.warn(checked.message, OverflowWarning, stacklevel=2)
        return results

    def get_inputs(self, graph: str | None = None) -> list[NodeArg]:
        chosen = self._graph(graph)
        return _describe(chosen, (each.inputs for each in chosen.sets))

    def get_outputs(self, graph: str | None = None) -> list[NodeArg]:
        chosen = self._graph(graph)
        return _describe(chosen, (each.outputs for each in chosen.sets))

    @property
    def graphs(self) -> list[str]:
        return list(self._bundle.graphs)

    def set_seed(self, seed: int) -> None:
        """Each run draws fresh random numbers; setting the same seed again repeats them."""
        if not 0 <= seed < 2**64:
            raise Error(f"the seed must be from 0 to 2**64 - 1, not {seed}")
        with self._lock:
            self._check(c.gfb_set_seed(self._open_runtime(), seed, self._error))

    def reset_state(self) -> None:
        """Makes every state zeros and every cache empty, as they were at first."""
        with self._lock:
            self._check(c.gfb_reset_state(self._open_runtime(), self._error))

    def cut_state(self, length: int) -> None:
        """Keeps the first `length` positions of every cache."""
        with self._lock:
            self._check(c.gfb_cut_state(self._open_runtime(), length, self._error))

    def get_state(self) -> dict[str, Array]:
        """A copy of each state, by the name of its input, as the model would take it."""
        copies = {}
        with self._lock:
            runtime = self._open_runtime()
            for index, port in enumerate(self._bundle.states):
                array = copies[port.name] = np.empty(
                    tensor_shape(c.gfb_runtime_state(runtime, index).contents), port.dtype
                )
                self._check(c.gfb_get_state(runtime, port.c_name, address(array), array.nbytes, self._error))
        return copies

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Replaces those states, and leaves the others."""
        ports = {port.name: port for port in self._bundle.states}
        if unknown := [name for name in values if name not in ports]:
            raise Error(f"there is no state {quoted(unknown)}; the bundle has {quoted(ports)}")
        arrays = {name: dense_array(name, value, ports[name].dtype) for name, value in values.items()}
        for name, array in arrays.items():
            if array.ndim != len(ports[name].shape):
                raise Error(f"the state {name!r} has {len(ports[name].shape)} axes, not {array.ndim}")
        with self._lock:
            runtime = self._open_runtime()
            for name, array in arrays.items():
                dims = (ctypes.c_int64 * array.ndim)(*array.shape)
                self._check(
                    c.gfb_set_state(runtime, ports[name].c_name, dims, address(array), array.nbytes, self._error)
                )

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

    def _check(self, status: int) -> None:
        if status:
            raise c.exception(self._error.contents)

    def _graph(self, name: str | None) -> Graph:
        graphs = self._bundle.graphs
        if name is None:
            return self._first
        if name not in graphs:
            raise Error(f"there is no graph {name!r}; the bundle has {quoted(graphs)}")
        return graphs[name]

    def _take_shapes(self, runtime: ctypes.c_void_p, graph: Graph, shapes: tuple[Shape, ...]) -> None:
        self._taken = None
        if graph.dimensions:
            self._set_sizes(runtime, graph, shapes)
        elif shapes in graph.set_of_shapes:
            self._check(c.gfb_select_shape(runtime, graph.set_of_shapes[shapes].number, self._error))
        else:
            raise wrong_shapes(graph, shapes)
        self._read_output_shapes(runtime, graph)
        if not (graph.dimensions and self._bundle.states):  # which would move the sizes
            self._taken = graph, shapes

    def _read_output_shapes(self, runtime: ctypes.c_void_p, graph: Graph) -> None:
        self._output_shapes = [
            tensor_shape(c.gfb_runtime_output(runtime, i).contents) for i in range(len(graph.outputs))
        ]

    def _set_sizes(self, runtime: ctypes.c_void_p, graph: Graph, shapes: tuple[Shape, ...]) -> None:
        sizes = next((found for each in graph.sets if (found := sizes_in(each, shapes)) is not None), None)
        if sizes is None:
            raise wrong_shapes(graph, shapes)
        named = [c.gfb_size(graph.dimensions[name].c_name, size) for name, size in sizes.items()]
        self._check(c.gfb_select_graph(runtime, graph.c_name, self._error))
        self._check(c.gfb_set_sizes(runtime, (c.gfb_size * len(named))(*named), len(named), self._error))
        due = tuple(tensor_shape(c.gfb_runtime_input(runtime, i).contents) for i in range(len(shapes)))
        if shapes != due:
            raise other_shapes(graph, shapes, due)
