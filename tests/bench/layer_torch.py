"""Runs the sweep's layers in PyTorch: in float32 for the right answer, and through torch.compile. Runs in a worker."""

import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from layer_kinds import draw_layer
from layer_net import Net, Setting
from torch import Tensor
from torch.nn import functional

Attributes = dict[str, Any]
REPLAYS = 15
CACHE_BYTES = 128 << 20  # more than the card's, which is flushed as a model's other layers would flush it


def convolve(a: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    axes = x.dim() - 2
    function = getattr(functional, f"conv{axes}d")
    return function(x, weight, bias, a["strides"], a["pads"][:axes], a.get("dilations", 1), a.get("group", 1))


def convolve_transposed(a: Attributes, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    axes = x.dim() - 2
    return getattr(functional, f"conv_transpose{axes}d")(x, weight, bias, a["strides"], a["pads"][:axes])


def resize(a: Attributes, x: Tensor, _: None, scales: list[float]) -> Tensor:
    mode = {b"nearest": "nearest", b"linear": "bilinear", b"cubic": "bicubic"}[a["mode"]]
    return functional.interpolate(x, scale_factor=scales[2:], mode=mode)


def window(a: Attributes) -> tuple[list[int], list[int], list[int]]:
    return a["kernel_shape"], a["strides"], a["pads"][:2]


# Only the forms that layer_kinds.py writes. The type is the peer's to choose, so Cast does nothing.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Abs": lambda a, x: x.abs(),
    "Add": lambda a, x, y: x + y,
    "Attention": lambda a, *x: functional.scaled_dot_product_attention(*x, is_causal=bool(a["is_causal"])),
    "AveragePool": lambda a, x: functional.avg_pool2d(x, *window(a), count_include_pad=False),
    "Cast": lambda a, x: x,
    "Concat": lambda a, *x: torch.cat(x, a["axis"]),
    "Conv": convolve,
    "ConvTranspose": convolve_transposed,
    "CumSum": lambda a, x, axis: x.cumsum(axis),
    "DepthToSpace": lambda a, x: functional.pixel_shuffle(x, a["blocksize"]),
    "Gather": lambda a, table, places: table[places],
    "Gelu": lambda a, x: functional.gelu(x),
    "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
    "GroupNormalization": lambda a, x, *factors: functional.group_norm(x, a["num_groups"], *factors),
    "Identity": lambda a, x: x,
    "InstanceNormalization": lambda a, x, scale, shift: functional.instance_norm(x, weight=scale, bias=shift),
    "LayerNormalization": lambda a, x, *factors: functional.layer_norm(x, x.shape[-1:], *factors),
    "LogSoftmax": lambda a, x: x.log_softmax(a["axis"]),
    "MatMul": lambda a, x, y: x @ y,
    "MaxPool": lambda a, x: functional.max_pool2d(x, *window(a)),
    "Mul": lambda a, x, y: x * y,
    "RMSNormalization": lambda a, x, scale: functional.rms_norm(x, x.shape[-1:], scale, 1e-5),
    "ReduceMax": lambda a, x, axes: x.amax(axes, keepdim=True),
    "ReduceMean": lambda a, x, axes: x.mean(axes, keepdim=True),
    "Relu": lambda a, x: x.relu(),
    "Resize": resize,
    "ScatterND": lambda a, x, places, updates: x.index_put((places[:, 0],), updates),
    "Sigmoid": lambda a, x: x.sigmoid(),
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "TopK": lambda a, x, k: x.topk(k[0]).values,
    "Transpose": lambda a, x: x.permute(a["perm"]),
}


def function_of(net: Net, dtype: torch.dtype) -> tuple[Callable[..., Tensor], list[Tensor]]:
    """The layer, and its inputs on the card."""

    def placed(array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array).cuda()
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    fixed: dict[str, Any] = {"": None} | {c.name: onnx.numpy_helper.to_array(c).tolist() for c in net.constants}
    for name in net.weights:
        weight = placed(net.draw_weight(name))
        formats = {4: torch.channels_last, 5: torch.channels_last_3d}
        fixed[name] = weight.contiguous(memory_format=formats.get(weight.dim(), torch.contiguous_format))
    steps = []
    for node in net.nodes:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        steps.append((OPERATORS[node.op_type], attributes, list(node.input), node.output[0]))
    names, output = [port.name for port in net.inputs], net.output

    def forward(*inputs: Tensor) -> Tensor:
        values = {**fixed, **dict(zip(names, inputs, strict=True))}
        for operator, attributes, operands, result in steps:
            values[result] = operator(attributes, *[values[name] for name in operands])
        return values[output].contiguous()

    return forward, [placed(net.draw_input(port)) for port in net.inputs]


class Peer:
    def __init__(self, work: Path, seed: int, setting: Setting) -> None:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(work / "inductor"))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        self.seed, self.setting = seed, setting
        self.compiled: dict[int, tuple[Callable[..., Tensor], list[Tensor]]] = {}

    def error(self, number: int, result: Path) -> float:
        forward, inputs = function_of(draw_layer(self.seed, number, self.setting).net, torch.float32)
        expected = forward(*inputs)
        error = float((torch.from_numpy(np.load(result)).cuda().float() - expected).norm() / expected.norm())
        del forward, inputs, expected
        torch.cuda.empty_cache()
        return error

    def compile(self, number: int) -> None:
        forward, inputs = function_of(draw_layer(self.seed, number, self.setting).net, torch.float16)
        forward.__code__ = forward.__code__.replace(co_name=f"layer{number}")  # or all would count as one recompiled
        compiled = torch.compile(forward, dynamic=False, fullgraph=True)
        compiled(*inputs)
        self.compiled[number] = (compiled, inputs)
        torch.cuda.empty_cache()

    def time_us(self, number: int) -> float:
        """By the card's clock, while nothing else runs."""
        compiled, inputs = self.compiled[number]
        flushed = torch.empty(CACHE_BYTES, dtype=torch.uint8, device="cuda")
        start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
        compiled(*inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            flushed.sum(dtype=torch.int32)
            start.record()
            compiled(*inputs)
            end.record()
        times = []
        for _ in range(REPLAYS):
            graph.replay()
            torch.cuda.synchronize()
            times.append(1e3 * start.elapsed_time(end))
        return float(statistics.median(times))
