"""MobileNetV2 and MiniLM from one bundle each, made with `--target cpu --target portable`, against ONNX Runtime.

two_models.py compile FOLDER
two_models.py run FOLDER TARGET    the target that the loader should choose on this driver
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import bundles

TOLERANCE = 1e-4
TOKENS = 128

# MobileNetV2's stages: expansion, channels, blocks, and the first block's stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


class Network:
    """A graph under construction, with random weights that keep the size of each layer's values near 1."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def constant(self, value: np.ndarray | float) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def parameters(self, *shape: int) -> list[str]:
        """A layer's weight and bias."""
        weight = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        return [self.constant(weight), self.constant(self.random.normal(0, 0.1, shape[0]))]

    def add(self, op: str, *inputs: str, **attributes: object) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, inputs, [output], **attributes))
        return output

    def conv(self, x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, group: int = 1) -> str:
        parameters = self.parameters(outputs, inputs // group, size, size)
        return self.add("Conv", x, *parameters, strides=[stride] * 2, pads=[size // 2] * 4, group=group)

    def relu6(self, x: str) -> str:
        return self.add("Clip", x, self.constant(0), self.constant(6))


def write_mobilenet(path: Path, random: np.random.Generator) -> bundles.Inputs:
    net = Network(random)
    x, width = net.relu6(net.conv("image", 3, 32, size=3, stride=2)), 32
    for expansion, channels, blocks, first_stride in STAGES:
        for block in range(blocks):
            wide = width * expansion
            y = net.relu6(net.conv(x, width, wide)) if expansion > 1 else x
            y = net.relu6(net.conv(y, wide, wide, size=3, stride=1 if block else first_stride, group=wide))
            y = net.conv(y, wide, channels)
            x, width = net.add("Add", x, y) if block else y, channels
    features = net.add("Flatten", net.add("GlobalAveragePool", net.relu6(net.conv(x, width, 1280))))
    scores = net.add("Gemm", features, *net.parameters(1000, 1280), transB=1)

    image = random.standard_normal((1, 3, 224, 224), np.float32)
    ports = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("image", image.shape), (scores, (1, 1000)))
    ]
    graph = onnx.helper.make_graph(net.nodes, "mobilenet_v2", *ports, net.weights)
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return {"image": image}


def write_minilm(path: Path, random: np.random.Generator) -> bundles.Inputs:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    ids = random.integers(1000, 30000, (1, TOKENS))
    mask = (np.arange(TOKENS) < 100).astype(np.int64)[None]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


MODELS = {"mobilenet_v2": write_mobilenet, "minilm": write_minilm}


def compile_models(folder: Path) -> None:
    for name, write in MODELS.items():
        model = folder / name / "model.onnx"
        model.parent.mkdir(parents=True, exist_ok=True)
        inputs = write(model, np.random.default_rng(0))
        bundles.save_inputs(model.parent / "inputs", inputs)
        np.save(model.parent / "expected.npy", bundles.reference(model, inputs))
        shapes = [f"--shape={port}={'x'.join(map(str, value.shape))}" for port, value in inputs.items()]
        bundles.compile_model(model, "--target", "cpu", "--target", "portable", "--self-test", *shapes)


def run_model(case: Path, target: str, outputs: Path, *flags: str) -> None:
    run = bundles.run_bundle(case / "model.gfb", case / "inputs", outputs, *flags)
    if run.returncode or f"running the target {target} " not in run.stdout:
        sys.exit(f"{case.name} did not run on '{target}':\n{run.stdout}")
    if "passed its self-test" not in run.stdout:
        sys.exit(f"{case.name} had no self-test:\n{run.stdout}")
    error = bundles.error(outputs, np.load(case / "expected.npy"))
    print(f"{case.name} on '{target}': off by {error:.1e}")
    if not error < TOLERANCE:
        sys.exit(f"the tolerance is {TOLERANCE}")


def run_models(folder: Path, chosen: str) -> None:
    with tempfile.TemporaryDirectory() as outputs:
        for name in MODELS:
            run_model(folder / name, chosen, Path(outputs))
            if chosen != "portable":
                run_model(folder / name, "portable", Path(outputs), "--target", "portable")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compile", folder]:
            compile_models(Path(folder))
        case ["run", folder, target]:
            run_models(Path(folder), target)
        case _:
            sys.exit(__doc__)
