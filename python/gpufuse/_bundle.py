"""An open bundle: its inputs and outputs at each set of shapes."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _loader as c
from ._errors import Error, Status

StrPath = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
Shape = tuple[int, ...]

_ONNX_FIRST_BYTE = b"\x08"  # the tag of ir_version
_COMPILE_FIRST = 'a session runs a bundle, not an ONNX model; make one with gpufuse.compile(model, "net.gfb")'


class Port(NamedTuple):
    """An input or an output."""

    name: str
    c_name: bytes
    dtype: np.dtype[Any]
    shape: Shape  # at its largest
    axis_names: tuple[str | None, ...]  # of those that are ranged


class Dimension(NamedTuple):
    c_name: bytes
    sizes: range
    follows_state: bool


class ShapeSet(NamedTuple):
    number: int
    label: str  # "batch=8,seq=64"
    inputs: list[Port]
    outputs: list[Port]
    dimensions: dict[str, Dimension]  # empty unless the bundle has ranges


def c_string(text: StrPath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{text!r} holds a null character")
    return encoded


def _open_file(path: StrPath) -> c.Handle:
    try:
        return c.Handle(c.gfb_bundle_open, c.gfb_bundle_close, c_string(path), None)
    except Error as error:
        if error.status == Status.DAMAGED and os.fspath(path).lower().endswith((".onnx", ".onnxtxt")):
            raise Error(f"'{os.fspath(path)}': {_COMPILE_FIRST}", error.status) from None
        raise


def _open_memory(data: bytes) -> c.Handle:
    if data.startswith(_ONNX_FIRST_BYTE):
        raise Error(_COMPILE_FIRST, Status.DAMAGED)
    options = c.gfb_bundle_options(size=ctypes.sizeof(c.gfb_bundle_options), flags=c.GFB_OPEN_COPY)
    return c.Handle(c.gfb_bundle_open_memory, c.gfb_bundle_close, data, len(data), options)


def _open(source: StrPath | Bytes) -> c.Handle:
    if isinstance(source, str | os.PathLike):
        return _open_file(source)
    if isinstance(source, Bytes):
        return _open_memory(bytes(source))
    if hasattr(source, "SerializeToString"):
        raise Error(_COMPILE_FIRST)
    raise Error(f"a bundle is given by its path or its bytes, not by a {type(source).__name__}")


def tensor_shape(tensor: c.gfb_tensor) -> Shape:
    return tuple(tensor.dims[: tensor.rank])


def _port(tensor: c.gfb_tensor) -> Port:
    dtype = np.dtype(c.decode(c.gfb_type_name(tensor.type)))
    names = tuple(name and c.decode(name) for name in tensor.axis_names[: tensor.rank])
    return Port(c.decode(tensor.name), tensor.name, dtype, tensor_shape(tensor), names)


class Graph:
    """Its names and types are the same in all its sets."""

    def __init__(self, c_name: bytes, sets: list[ShapeSet]) -> None:
        self.c_name, self.sets = c_name, sets
        self.inputs, self.outputs, self.dimensions = sets[0].inputs, sets[0].outputs, sets[0].dimensions
        self.input_types = {port.name: port.dtype for port in self.inputs}
        self.output_numbers = {port.name: number for number, port in enumerate(self.outputs)}
        self.output_places = list(range(len(self.outputs)))
        self.set_of_shapes = {tuple(port.shape for port in each.inputs): each for each in sets}
        # A formula spells a size that the data decides as count(NODE).
        self.has_counted_outputs = any(
            "count(" in name for each in sets for port in each.outputs for name in port.axis_names if name
        )


class Bundle:
    def __init__(self, source: StrPath | Bytes) -> None:
        self.handle = _open(source)
        model = c.gfb_bundle_model(self.handle.pointer).contents
        self.name = c.decode(model.name)
        self.producer = c.decode(model.producer)
        properties = (c.gfb_bundle_property(self.handle.pointer, i).contents for i in range(model.property_count))
        self.metadata = {c.decode(entry.key): c.decode(entry.value) for entry in properties}
        self._dimension_count = model.dimension_count
        graphs = (c.gfb_bundle_graph(self.handle.pointer, i).contents for i in range(model.graph_count))
        self.graphs = {c.decode(graph.name): Graph(graph.name, self._sets(graph)) for graph in graphs}
        self.states = [_port(c.gfb_bundle_state(self.handle.pointer, i).contents) for i in range(model.state_count)]

    def _sets(self, graph: c.gfb_graph) -> list[ShapeSet]:
        return [
            ShapeSet(
                number,
                c.decode(c.gfb_bundle_shape_label(self.handle.pointer, number)),
                self._ports(c.gfb_bundle_input, number, graph.input_count),
                self._ports(c.gfb_bundle_output, number, graph.output_count),
                self._dimensions(number, self._dimension_count),
            )
            for number in range(graph.first_shape, graph.first_shape + graph.shape_count)
        ]

    def _ports(self, query: Callable[..., Any], shape_set: int, count: int) -> list[Port]:
        return [_port(query(self.handle.pointer, shape_set, i).contents) for i in range(count)]

    def _dimensions(self, shape_set: int, count: int) -> dict[str, Dimension]:
        found = (c.gfb_bundle_dimension(self.handle.pointer, shape_set, i).contents for i in range(count))
        return {
            c.decode(d.name): Dimension(d.name, range(d.min, d.max + 1, d.step), bool(d.follows_state)) for d in found
        }

    def target_name(self, index: int) -> str:
        return c.decode(c.gfb_bundle_target(self.handle.pointer, index).contents.name)


def sizes_in(shape_set: ShapeSet, shapes: Sequence[Shape]) -> dict[str, int] | None:
    """The sizes at which the set has inputs of those shapes, or None. Axes that are formulas are not checked."""
    sizes = {name: d.sizes[0] for name, d in shape_set.dimensions.items() if len(d.sizes) == 1 and not d.follows_state}
    for port, shape in zip(shape_set.inputs, shapes, strict=True):
        if len(shape) != len(port.shape):
            return None
        for name, bound, size in zip(port.axis_names, port.shape, shape, strict=True):
            if name is None and size != bound:
                return None
            if name in shape_set.dimensions and (
                sizes.setdefault(name, size) != size or size not in shape_set.dimensions[name].sizes
            ):
                return None
    return sizes


def dimension_values(sets: Sequence[ShapeSet]) -> dict[str, list[int]]:
    """Each named dimension's value in each set."""
    values: dict[str, list[int]] = {}
    for shape_set in sets:
        for item in shape_set.label.split(","):
            name, _, value = item.rpartition("=")
            if value.isdecimal():
                values.setdefault(name, []).append(int(value))
    return values


def symbolic_shape(ports: Sequence[Port], dimensions: dict[str, list[int]]) -> list[int | str | None]:
    """One port's shapes as one: a size that varies becomes the name of the dimension that it follows, or None."""
    axes: list[int | str | None] = []
    for axis, sizes in enumerate(zip(*(port.shape for port in ports), strict=False)):
        if names := [port.axis_names[axis] for port in ports if port.axis_names[axis]]:
            axes.append(max(names, key=names.count))
        elif len(set(sizes)) == 1:
            axes.append(sizes[0])
        else:
            axes.append(next((name for name, values in dimensions.items() if values == list(sizes)), None))
    return axes
