"""A decoder from ONNX Runtime's genai builder as plain PyTorch, node by node, with fixed caches that it updates in
place. Runs in a worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from measure import median_ms
from onnx import numpy_helper
from peer_torch import Run, captured
from torch import Tensor
from torch.nn import functional

Attributes = dict[str, Any]
Operator = Callable[..., Any]  # of a node's attributes and inputs


def rms_norm(a: Attributes, x: Tensor, scale: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + a["epsilon"])).to(x.dtype) * scale


def layer_norm(a: Attributes, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], scale, shift, a["epsilon"])


def after_skip(norm: Operator) -> Operator:
    return lambda a, x, skip, *weights: (norm(a, x + skip, *weights), None, None, x + skip)


OPERATORS: dict[str, Operator] = {
    "Add": lambda _, x, y: x + y,
    "Mul": lambda _, x, y: x * y,
    "Sigmoid": lambda _, x: torch.sigmoid(x),
    "FastGelu": lambda _, x: functional.gelu(x, approximate="tanh"),
    "Gelu": lambda a, x: functional.gelu(x, approximate="tanh" if a.get("approximate") == b"tanh" else "none"),
    "Gather": lambda _, table, ids: functional.embedding(ids, table),
    "MatMul": lambda _, x, weight: functional.linear(x, weight),
    "SimplifiedLayerNormalization": rms_norm,
    "LayerNormalization": layer_norm,
    "SkipSimplifiedLayerNormalization": after_skip(rms_norm),
    "SkipLayerNormalization": after_skip(layer_norm),
}


def rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    pairs = cosines.shape[-1]
    left, right, rest = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    return torch.cat([left * cosines - right * sines, right * cosines + left * sines, rest], -1)


def attend(
    a: Attributes, packed: Tensor, cache: tuple[Tensor, Tensor], cosines: Tensor, sines: Tensor, past: int
) -> Tensor:
    """Only a first prompt has several tokens."""
    tokens, counts = packed.shape[1], [a["num_heads"], a["kv_num_heads"], a["kv_num_heads"]]
    query, key, value = packed.view(1, tokens, sum(counts), -1).transpose(1, 2).split(counts, 1)
    places = torch.arange(past, past + tokens, device=packed.device)
    query, key = (rotated(x, cosines[places], sines[places]) for x in (query, key))
    keys, values = cache
    keys[:, :, places], values[:, :, places] = key, value
    keys, values = keys[:, :, : past + tokens], values[:, :, : past + tokens]
    seen = functional.scaled_dot_product_attention(query, keys, values, is_causal=tokens > 1, enable_gqa=True)
    return seen.transpose(1, 2).flatten(2)


def unpacked(fields: Tensor, scales: Tensor) -> Tensor:
    """Four bits each, with the usual zero point."""
    numbers = torch.stack([fields & 15, fields >> 4], -1).flatten(-2).float() - 8
    return (numbers * scales.view(*numbers.shape[:2], 1)).flatten(1)


class Decoder:
    def __init__(self, model: Path, positions: int, dtype: torch.dtype, device: str) -> None:
        graph = onnx.load(model, load_external_data=False).graph
        arrays = {tensor.name: numpy_helper.to_array(tensor, str(model.parent)) for tensor in graph.initializer}
        self.weights = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        self.nodes: list[tuple[str, Attributes, list[str], list[str]]] = []
        for node in graph.node:
            if "attn_mask" not in node.name and node.op_type not in ("Constant", "Reshape", "Transpose"):
                self.add_node(node)
        self.weights = {
            name: self.weights[name].to(dtype) for node in self.nodes for name in node[2] if name in self.weights
        }
        self.caches: dict[str, tuple[Tensor, Tensor]] = {}
        for kind, a, inputs, _ in self.nodes:
            if kind == "MatMul":
                width = self.weights[inputs[1]].shape[0]
            elif kind == "GroupQueryAttention":
                shape = (1, a["kv_num_heads"], positions, width // (a["num_heads"] + 2 * a["kv_num_heads"]))
                keys, values = (torch.randn(shape, dtype=dtype, device=device) for _ in range(2))
                self.caches[inputs[3]] = keys, values

    def add_node(self, node: onnx.NodeProto) -> None:
        """Each matrix becomes [outputs, inputs], as a Linear has it."""
        kind, inputs = node.op_type, list(node.input)
        if kind.startswith("Gather") and inputs[0] not in self.weights:  # the output projection's, through a view
            kind, inputs = "Gather", ["lm_head.MatMul.weight" + "_Q4" * (kind != "Gather"), inputs[1]]
        elif kind == "MatMul":
            self.weights[inputs[1]] = self.weights[inputs[1]].T.contiguous()
        elif kind == "MatMulNBits":
            self.weights[inputs[1]] = unpacked(self.weights[inputs[1]], self.weights[inputs[2]])
            kind, inputs = "MatMul", inputs[:2]
        if kind not in (*OPERATORS, "GroupQueryAttention"):
            raise ValueError(f"node '{node.name}' is a {kind}, which decoder_torch.py lacks")
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        self.nodes.append((kind, attributes, inputs, list(node.output)))

    def __call__(self, tokens: Tensor, past: int) -> Tensor:
        values = {"input_ids": tokens, **self.weights}
        for kind, a, inputs, outputs in self.nodes:
            if kind == "GroupQueryAttention":
                cosines, sines = values[inputs[7]], values[inputs[8]]
                results = attend(a, values[inputs[0]], self.caches[inputs[3]], cosines, sines, past)
            else:
                results = OPERATORS[kind](a, *[values[name] for name in inputs])
            for name, result in zip(outputs, results if isinstance(results, tuple) else (results,), strict=False):
                values[name] = result
        return values["logits"]


class Peer:
    def __init__(self, model: Path, device: str) -> None:
        torch.set_grad_enabled(False)
        self.model, self.device = model, device
        self.run: Run

    def logits(self, pieces: list[list[int]]) -> np.ndarray:
        """After each piece of a text, in float32."""
        decoder, rows, past = Decoder(self.model, sum(map(len, pieces)), torch.float32, self.device), [], 0
        for piece in pieces:
            rows.append(decoder(torch.tensor([piece], device=self.device), past)[0, -1].cpu().numpy())
            past += len(piece)
        return np.stack(rows)

    def prepare(self, tokens: int, positions: int) -> None:
        import torch._inductor.config as inductor

        inductor.coordinate_descent_tuning = True
        decoder = Decoder(self.model, positions, torch.float16, self.device)
        ids = torch.randint(0, 1000, (1, tokens), device=self.device)
        compiled = torch.compile(lambda: decoder(ids, positions - tokens), dynamic=False, fullgraph=True)
        compiled()
        self.compiled = compiled  # a graph holds only the addresses of its weights and inputs
        self.run = captured(compiled) if self.device == "cuda" else compiled

    def time(self, seconds: float) -> float:
        return median_ms(self.run, seconds)
