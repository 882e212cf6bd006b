"""./dev bench ranges: one bundle with ranges, in turns with bundles that were compiled for just one size."""

import json
import os
import re
import resource
import statistics
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from decode import import_gpufuse
from ours import Ours, Words
from peer_onnxruntime import open_session
from rows import Record

RANGE = re.compile(r"\d+\.\.\d+(/\d+)?")
FEWEST_WORDS = 10000  # of a vocabulary
ERROR_LIMIT, HALF_ERROR_LIMIT = 1e-3, 1e-2


@dataclass
class Bundle:
    path: Path
    info: Record
    compile_seconds: float  # of processor time

    @property
    def code_bytes(self) -> int:
        return sum(target["code_bytes"] for target in self.info["targets"])


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_bundle(ours: Ours, flags: list[str], name: str) -> Bundle:
    options, path = ours.options, ours.work / "bundles" / f"{name}.gfb"
    started = children_seconds()
    with tempfile.TemporaryDirectory(dir=ours.work) as empty:
        no_caches = {"POCL_CACHE_DIR": empty, "CUDA_CACHE_DISABLE": "1"}
        ours.start([options.bin / "gpufusec", options.model, "-o", path, *flags], environment=no_caches)
    seconds = children_seconds() - started
    return Bundle(path, json.loads(ours.start([options.bin / "gpufuse", "info", path, "--json"])), seconds)


def with_sizes(flags: list[str], sizes: str) -> list[str]:
    values, ranges = sizes.split("x"), sum(len(RANGE.findall(flag)) for flag in flags)
    if len(values) != ranges:
        raise ValueError(f"{sizes} has {len(values)} sizes, but --flags has {ranges} ranges")
    return [RANGE.sub(lambda _: values.pop(0), flag) for flag in flags]


def write_inputs(ours: Ours, fixed: Bundle) -> Words:
    """Returns their flags, which give the ranged bundle its sizes. Whole numbers are 1, to suit ids and masks."""
    flags: Words = []
    for number, port in enumerate(fixed.info["inputs"]):
        is_float = port["type"].startswith("float")
        values = np.random.default_rng(number).standard_normal(port["shape"]) if is_float else np.ones(port["shape"])
        path = ours.work / f"input_{number}.npy"
        np.save(path, values.astype(port["type"]))
        flags += ["--input", f"{port['name']}={path}"]
    return flags


def take_turn(ours: Ours, bundle: Bundle, inputs: Words) -> float:
    words = [*ours.tool("bench", bundle.path, None), *inputs, "--json", "--seconds", str(ours.options.seconds)]
    return float(json.loads(ours.start(words))["median_ms"])


def draw_size(dimension: Record, rng: np.random.Generator) -> int:
    """Evenly on a scale of logarithms, so that small sizes are not rare."""
    choices = (dimension["max"] - dimension["min"]) // dimension["step"] + 1
    return int(dimension["min"] + dimension["step"] * (int((choices + 1) ** rng.random()) - 1))


def draw_inputs(bundle: Bundle, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Masks are ones, token ids are words, and other whole numbers are 0."""
    sizes = {dimension["name"]: draw_size(dimension, rng) for dimension in bundle.info["dimensions"]}
    inputs = {}
    for port in bundle.info["inputs"]:
        name, shape = port["name"], [sizes.get(*axis) for axis in zip(port["axes"], port["shape"], strict=True)]
        whole = rng.integers(FEWEST_WORDS, size=shape) if name == "input_ids" else np.full(shape, "mask" in name)
        inputs[name] = (rng.standard_normal(shape) if port["type"].startswith("float") else whole).astype(port["type"])
    return inputs


def worst_error(ours: Ours, bundle: Bundle) -> float:
    """The largest difference from ONNX Runtime on a CPU, over its largest value."""
    options, rng, errors = ours.options, np.random.default_rng(0), []
    os.environ.update(ours.environment)
    session = import_gpufuse(options).InferenceSession(bundle.path, device=options.device)
    peer = open_session(str(options.model))
    for _ in range(options.draws):
        inputs = draw_inputs(bundle, rng)
        for found, expected in zip(session.run(None, inputs), peer.run(None, inputs), strict=True):
            if found.shape != expected.shape:
                raise ValueError(f"an output has the shape {found.shape}, where ONNX Runtime's has {expected.shape}")
            errors.append(np.abs(found.astype(float) - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def measure(options: Namespace) -> int:
    for folder in (options.work, options.out):
        folder.mkdir(parents=True, exist_ok=True)
    ours = Ours(options)
    flags = ours.common_flags()
    fixed_flags = {sizes: with_sizes(flags, sizes) for sizes in options.sizes}
    ranged = compile_bundle(ours, flags, "ranged")
    print("| Sizes | Ranged, ms | Fixed, ms | Ratio | Code | Compile time |\n| --- |" + " ---: |" * 5)
    for sizes, own_flags in fixed_flags.items():
        fixed = compile_bundle(ours, own_flags, "fixed")
        inputs = write_inputs(ours, fixed)
        pairs = [(take_turn(ours, ranged, inputs), take_turn(ours, fixed, inputs)) for _ in range(options.rounds)]
        ranged_ms, fixed_ms = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratio = statistics.median(a / b for a, b in pairs)
        code, compiling = ranged.code_bytes / fixed.code_bytes, ranged.compile_seconds / fixed.compile_seconds
        print(f"| {sizes} | {ranged_ms:.3f} | {fixed_ms:.3f} | {ratio:.2f} | {code:.1f} | {compiling:.1f} |")
    if not options.draws:
        return 0
    error = worst_error(ours, ranged)
    print(f"The worst error at {options.draws} drawn sizes is {error:.1e}")
    return int(not error <= (HALF_ERROR_LIMIT if "fp16" in options.flags else ERROR_LIMIT))
