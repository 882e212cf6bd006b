"""What the benchmark measures. A row is one model at one batch size in one precision."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]  # measurements, as they stand in results.json

MATMUL = "matmul_4096"
TEXT_MODELS = ("minilm", "distilgpt2")
GROUPS = {
    "headline": ("mobilenet_v2", "resnet50", "vit_b_16", "minilm"),
    "zoo": ("mobilenet_v2", "resnet50", "efficientnet_b0", "vit_b_16", "lraspp", "minilm"),
    "others": ("squeezenet1_1", "inception_v3", "maxvit_t"),
}
QUANTIZED = ("qdq", "qoperator", "dynamic", "int4")
PRECISIONS = ("fp32", "fp16", "int8", *QUANTIZED)

CPU_PEERS = ("onnxruntime", "openvino")  # which run the exported file

# The precisions of the rows that each peer stands beside.
PEERS = {
    "onnxruntime": ("fp32", "fp16", *QUANTIZED),
    "openvino": ("fp32", *QUANTIZED),
    "torch-fp32": ("fp32",),
    "torch-fp16": ("fp16",),
    "torch-compile": ("fp16",),
}


@dataclass(frozen=True)
class Case:
    """An exported model in its folder, with its inputs and PyTorch's float32 output."""

    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def expected(self) -> Path:
        return self.folder / "expected.npy"

    @property
    def inputs(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self.folder.glob("inputs/*.npy"))}

    @property
    def facts(self) -> Record:
        facts: Record = json.loads((self.folder / "facts.json").read_text())
        return facts


@dataclass(frozen=True)
class Row:
    model: str
    batch: int
    precision: str

    def __str__(self) -> str:
        return f"{self.model}:{self.batch}:{self.precision}"

    @property
    def stem(self) -> str:
        return f"{self.model}-{self.batch}-{self.precision}"

    @property
    def source(self) -> "Row":
        """The row whose ONNX file this one compiles: fp16 is a flag of the compiler, except for the bare product."""
        return self.in_float if self.precision == "fp16" and self.model != MATMUL else self

    @property
    def in_float(self) -> "Row":
        return Row(self.model, self.batch, "fp32")

    def case(self, work: Path) -> Case:
        return Case(work / "models" / self.source.stem)

    def peers(self, chosen: Iterable[str]) -> list[str]:
        """The bare product meets cuBLAS through plain PyTorch; torch.compile would only call the same."""
        return [p for p in chosen if self.precision in PEERS[p] and (self.model, p) != (MATMUL, "torch-compile")]


def expand(text: str, batches: list[int], precisions: list[str]) -> list[Row]:
    """The rows of MODELS[:BATCHES[:PRECISIONS]], each part a list with commas; an empty one takes the defaults."""
    parts = text.split(":")
    if len(parts) > 3:
        raise ValueError(f"{text!r} is not MODELS[:BATCHES[:PRECISIONS]]")
    names, sizes, forms = ([item for item in part.split(",") if item] for part in [*parts, "", ""][:3])
    if not names or not all(name.isidentifier() for name in names):
        raise ValueError(f"{text!r} must begin with the name of a model")
    if not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise ValueError(f"the batch sizes in {text!r} must be positive integers")
    if not set(forms) <= set(PRECISIONS):
        raise ValueError(f"the precisions in {text!r} must be among {', '.join(PRECISIONS)}")
    return [
        Row(model, batch, ("dynamic" if model in TEXT_MODELS else "qdq") if precision == "int8" else precision)
        for name in names
        for model in GROUPS.get(name, (name,))
        for batch in ([1] if model == MATMUL else [int(size) for size in sizes] or batches)
        for precision in forms or precisions
    ]
