"""Checks the arguments of a run against a graph, and says what is wrong with them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import Array, dense_array
from ._bundle import Graph, Port, Shape
from ._errors import Error

_MOST_SETS_LISTED = 8


def quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


def input_arrays(graph: Graph, feed: Mapping[str, Any]) -> tuple[list[tuple[bytes, Array]], tuple[Shape, ...]]:
    """Each with its name for the loader, and their shapes, in the model's order.

    Each input is needed in each run, although the loader would keep its last value.
    """
    if type(feed) is not dict or len(feed) != len(graph.inputs):
        _check_names(graph, feed)
    arrays, shapes = [], []
    for port in graph.inputs:
        if port.name not in feed:
            _check_names(graph, feed)
        value = feed[port.name]
        if not (type(value) is np.ndarray and value.dtype is port.dtype and value.flags.c_contiguous):
            value = dense_array(port.name, value, port.dtype)
        arrays.append((port.c_name, value))
        shapes.append(value.shape)
    return arrays, tuple(shapes)


def _check_names(graph: Graph, feed: object) -> None:
    known = quoted(graph.input_types)
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs must be a dict of arrays, not a {type(feed).__name__}; the model has {known}")
    if unknown := [name for name in feed if name not in graph.input_types]:
        raise Error(f"there is no input {quoted(unknown)}; the model has {known}")
    if missing := [name for name in graph.input_types if name not in feed]:
        raise Error(f"no value is given for the input {quoted(missing)}; the model has {known}")


def output_places(graph: Graph, names: Iterable[str]) -> Sequence[int]:
    if isinstance(names, str):
        raise Error(f"the outputs' names must be a list, as in [{names!r}], or None for all")
    places = []
    for name in names:
        if not isinstance(name, str) or name not in graph.output_numbers:
            raise Error(f"there is no output {name!r}; the model has {quoted(graph.output_numbers)}")
        places.append(graph.output_numbers[name])
    return places or graph.output_places


def _shapes_text(graph: Graph, shapes: Iterable[Sequence[object]]) -> str:
    named = zip(graph.input_types, shapes, strict=True)
    return ", ".join(f"{name} [{', '.join(map(str, shape))}]" for name, shape in named)


def _axes(port: Port) -> list[object]:
    return [name or size for name, size in zip(port.axis_names, port.shape, strict=True)]


def wrong_shapes(graph: Graph, shapes: Sequence[Shape]) -> Error:
    lines = [f"the inputs are {_shapes_text(graph, shapes)}, but the bundle takes"]
    for shape_set in graph.sets[:_MOST_SETS_LISTED]:
        label = f" ({shape_set.label})" if shape_set.label else ""
        lines.append(f"  {_shapes_text(graph, map(_axes, shape_set.inputs))}{label}")
    if len(graph.sets) > _MOST_SETS_LISTED:
        lines.append(f"  and {len(graph.sets) - _MOST_SETS_LISTED} more sets of shapes")
    lines.append("reshape or pad the inputs, or compile for their sizes with dims= or shapes=")
    return Error("\n".join(lines))


def other_shapes(graph: Graph, shapes: Sequence[Shape], due: Sequence[Shape]) -> Error:
    """For axes that follow from others, or from the length of a cache."""
    return Error(f"{wrong_shapes(graph, shapes).message}\nat the present sizes, that is {_shapes_text(graph, due)}")
