#!/usr/bin/env python3
"""Measure how gpufusec's time and memory grow with a model's node count.

Writes a chain, a ladder of diamonds and stacked transformer layers at each size, in ONNX's text syntax, and compiles
them for the portable target. Every node depends on the input, so none folds away.
"""

import argparse
import os
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

WIDTH, TOKENS, HEADS = 16, 8, 2


class Model:
    def __init__(self) -> None:
        self.nodes: list[str] = []
        self.weights: list[str] = []
        self.random = random.Random(0)

    def node(self, op: str, *inputs: str) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(f"{name} = {op}({', '.join(inputs)})")
        return name

    def constant(self, declaration: str, values: list[float] | list[int]) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(f"{declaration} {name} = {{{','.join(map(str, values))}}}")
        return name

    def weight(self, rows: int, columns: int) -> str:
        values = [round(self.random.uniform(-0.5, 0.5), 2) for _ in range(rows * columns)]
        return self.constant(f"float[{rows},{columns}]", values)

    def text(self, output: str) -> str:
        head = f'<opset_import: ["" : 21]>\ng (float[{TOKENS},{WIDTH}] x) => (float[{TOKENS},{WIDTH}] {output})\n'
        return head + "<" + ",\n".join(self.weights) + "> {\n" + "\n".join(self.nodes) + "\n}\n"


def chain(m: Model, x: str) -> str:
    return m.node("Tanh", m.node("Add", m.node("Mul", x, m.weight(1, 1)), m.weight(1, 1)))


def ladder(m: Model, x: str) -> str:
    return m.node("Add", m.node("Tanh", x), m.node("Mul", x, m.weight(1, 1)))


def transformer(m: Model, x: str) -> str:
    def linear(value: str) -> str:
        return m.node("Add", m.node("MatMul", value, m.weight(WIDTH, WIDTH)), m.weight(1, WIDTH))

    def heads(perm: str) -> str:
        split = m.node("Reshape", linear(x), m.constant("int64[3]", [TOKENS, HEADS, -1]))
        return m.node(f"Transpose <perm = [{perm}]>", split)

    def add_and_norm(a: str, b: str) -> str:
        return m.node("LayerNormalization", m.node("Add", a, b), m.weight(1, WIDTH))

    scores = m.node("Mul", m.node("MatMul", heads("1, 0, 2"), heads("1, 2, 0")), m.weight(1, 1))
    mixed = m.node("Transpose <perm = [1, 0, 2]>", m.node("MatMul", m.node("Softmax", scores), heads("1, 0, 2")))
    attended = add_and_norm(x, linear(m.node("Reshape", mixed, m.constant("int64[2]", [TOKENS, WIDTH]))))
    return add_and_norm(attended, linear(m.node("Gelu", linear(attended))))


def write_model(layer: Callable[[Model, str], str], nodes: int, folder: Path) -> Path:
    model, value = Model(), "x"
    while len(model.nodes) < nodes:
        value = layer(model, value)
    path = folder / f"{layer.__name__}_{nodes}.onnxtxt"
    path.write_text(model.text(value))
    return path


def measure(compiler: Path, model: Path) -> tuple[float, float]:
    """Processor seconds and peak megabytes, the programs that the compiler starts included."""
    child = subprocess.Popen([compiler, model, "-o", model.with_suffix(".gfb"), "--target", "portable"])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{model} did not compile")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models and bundles go")
    parser.add_argument("--bin", type=Path, help="the folder that holds gpufusec; without it, only write the models")
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for layer in (chain, ladder, transformer):
        models = [write_model(layer, nodes, args.folder) for nodes in args.nodes]
        if args.bin:
            (t0, m0), (t1, m1) = (measure(args.bin / "gpufusec", model) for model in models)
            growth = f"{t0:.2f} s to {t1:.2f} s ({t1 / t0:.1f}x), {m0:.0f} MB to {m1:.0f} MB ({m1 / m0:.1f}x)"
            print(f"{layer.__name__}: {growth}", flush=True)


if __name__ == "__main__":
    main()
