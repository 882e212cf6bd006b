"""Builds one layer as ONNX nodes, as it would lie inside a model: with images' channels last."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 23
FILLER, FILLER_SHAPE = "filler", (1 << 14, 1 << 12)  # 128 MB of halves, which is more than a card's cache

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Setting:
    """A device's limits, which give a layer's floor, and how layers are drawn for it."""

    bytes_per_second: float
    flops_per_second: float
    launch_us: float
    element: type[np.floating]  # of a layer's ends and, on the device, of its weights
    short_us: tuple[float, float]  # the floors that a layer's batch aims at
    long_us: tuple[float, float]
    most_us: float = math.inf  # a layer that is longer at batch 1 is drawn again
    channels_last: bool = True
    whole_masks: bool = False  # with a row for each query, as ONNX Runtime demands

    @property
    def onnx_element(self) -> int:
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(self.element)))


H100 = Setting(3e12, 746e12, 5.1, np.float16, (0.5, 20), (24, 80))
TWO_CORES = Setting(40e9, 400e9, 10, np.float32, (20, 300), (400, 2000), most_us=10_000, whole_masks=True)


@dataclass
class Port:
    name: str
    shape: Shape
    limit: int = 0  # of an input of indices; 0 for one of numbers
    distinct: bool = False  # whether each index may come only once


@dataclass
class Net:
    """Every name starts with the prefix, so that layers can share a model and a launch can be told by its names."""

    prefix: str
    setting: Setting
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    weights: dict[str, tuple[Shape, float]] = field(default_factory=dict)  # with the spread of their values
    constants: list[TensorProto] = field(default_factory=list)
    output: str = ""
    unread_elements: int = 0  # of the inputs and weights, as of a table that is looked up

    def name(self, kind: str) -> str:
        return f"{self.prefix}_{kind}{len(self.nodes) + len(self.inputs) + len(self.weights) + len(self.constants)}"

    def op(self, op_type: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        name = self.name(op_type)
        names = [name, *(f"{name}_{i}" for i in range(1, outputs))]
        self.nodes.append(helper.make_node(op_type, list(inputs), names, name, **attributes))
        return name

    def tensor(self, *shape: int) -> str:
        self.inputs.append(Port(self.name("x"), shape))
        return self.op("Cast", self.inputs[-1].name, to=TensorProto.FLOAT)

    def image(self, batch: int, channels: int, *size: int) -> str:
        if not self.setting.channels_last:
            return self.tensor(batch, channels, *size)
        rank = len(size) + 2
        return self.op("Transpose", self.tensor(batch, *size, channels), perm=[0, rank - 1, *range(1, rank - 1)])

    def indices(self, shape: Shape, limit: int, distinct: bool = False) -> str:
        self.inputs.append(Port(self.name("i"), shape, limit, distinct))
        return self.inputs[-1].name

    def weight(self, *shape: int, fan_in: int = 1) -> str:
        name = self.name("w")
        self.weights[name] = (shape, fan_in**-0.5)
        return name

    def constant(self, values: Any, dtype: str = "int64") -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), self.name("c")))
        return str(self.constants[-1].name)

    def give(self, value: str) -> None:
        self.output = self.op("Cast", value, to=self.setting.onnx_element)

    def give_image(self, value: str, spatial_axes: int) -> None:
        order = [0, *range(2, spatial_axes + 2), 1]
        self.give(self.op("Transpose", value, perm=order) if self.setting.channels_last else value)

    # ---- Values, the same whenever they are drawn ----

    def generator(self, name: str) -> np.random.Generator:
        return np.random.default_rng(list(name.encode()))

    def draw_weight(self, name: str) -> np.ndarray:
        shape, spread = self.weights[name]
        return self.generator(name).standard_normal(shape, np.float32) * np.float32(spread)

    def draw_input(self, port: Port) -> np.ndarray:
        generator, count = self.generator(port.name), math.prod(port.shape)
        if port.limit:
            return generator.choice(port.limit, count, replace=not port.distinct).reshape(port.shape)
        period = 1_000_003  # a prime, so that no row repeats another; drawing all would take longer than the runs
        return np.resize(generator.standard_normal(min(count, period)).astype(self.setting.element), port.shape)


def owners_of(unit: dict[str, Any]) -> set[int]:
    """The numbers of the layers that a launch works for, given its record in `gpufuse info --units`."""
    names = " ".join(tensor["name"] for tensor in unit["arguments"] if tensor["written"])
    return {int(number) for number in re.findall(r"\bL(\d+)_", names)}


def model_of(nets: list[Net], with_weights: bool = True) -> onnx.ModelProto:
    """Without their values, the weights are inputs."""
    inputs, initializers = [], []
    for net in nets:
        for port in net.inputs:
            element = TensorProto.INT64 if port.limit else net.setting.onnx_element
            inputs.append(helper.make_tensor_value_info(port.name, element, port.shape))
        initializers += net.constants
        for name, (shape, _) in net.weights.items():
            if with_weights:
                initializers.append(numpy_helper.from_array(net.draw_weight(name), name))
            else:
                inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    outputs = [helper.make_tensor_value_info(net.output, net.setting.onnx_element, None) for net in nets]
    graph = helper.make_graph([node for net in nets for node in net.nodes], "layers", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def add_flush(model: onnx.ModelProto) -> None:
    """A first output that reads all of the filler, and so empties the cache."""
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info(FILLER, TensorProto.FLOAT16, FILLER_SHAPE))
    graph.initializer.append(numpy_helper.from_array(np.array([1]), "along_rows"))
    graph.node.insert(0, helper.make_node("ReduceMax", [FILLER, "along_rows"], ["flush"]))
    graph.output.insert(0, helper.make_tensor_value_info("flush", TensorProto.FLOAT16, None))


def shapes_in(net: Net) -> dict[str, Shape]:
    model = model_of([net], with_weights=False)
    for node in model.graph.node:
        if node.op_type == "GroupNormalization":  # which some releases of onnx cannot infer
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    return {value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in values}


def node_flops(node: onnx.NodeProto, shapes: dict[str, Shape]) -> int:
    """Only multiplications that tensor cores could do count."""
    if node.op_type not in ("Conv", "ConvTranspose", "MatMul", "Attention"):
        return 0
    first, second, result = shapes[node.input[0]], shapes[node.input[1]], shapes[node.output[0]]
    if node.op_type == "Conv":
        return 2 * math.prod(result) * math.prod(second[1:])
    if node.op_type == "ConvTranspose":
        return 2 * math.prod(first) * math.prod(second[1:])
    if node.op_type == "MatMul":
        return 2 * math.prod(result) * first[-1]
    return 2 * (math.prod(first) + math.prod(result)) * second[-2]


def work_us(net: Net) -> float:
    """The longer of moving its inputs, weights and output once, and of its FLOPs."""
    shapes = shapes_in(net)
    names = [*(port.name for port in net.inputs), *net.weights, net.output]
    elements = sum(math.prod(shapes[name]) for name in names) - net.unread_elements
    flops = sum(node_flops(node, shapes) for node in net.nodes)
    moved = elements * np.dtype(net.setting.element).itemsize
    return float(1e6 * max(moved / net.setting.bytes_per_second, flops / net.setting.flops_per_second))
