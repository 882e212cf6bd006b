"""Compiling and running models through the two commands, and ONNX Runtime's answers for them."""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

Inputs = dict[str, np.ndarray]


def compile_model(model: Path, *flags: str) -> Path:
    bundle = model.with_suffix(".gfb")
    subprocess.run(["gpufusec", model, "-o", bundle, *flags], check=True)
    return bundle


def save_inputs(folder: Path, inputs: Inputs) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)


def run_bundle(bundle: Path, inputs: Path, outputs: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    """Takes each input from NAME.npy in its folder. The result's `stdout` has the errors too."""
    files = [f"--input={file.stem}={file}" for file in inputs.glob("*.npy")]
    command = ["gpufuse", "run", str(bundle), "--output-dir", str(outputs), "--verbose", *files, *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def reference(model: Path, inputs: Inputs) -> np.ndarray:
    return onnxruntime.InferenceSession(model).run(None, inputs)[0]


def error(outputs: Path, expected: np.ndarray) -> float:
    """The largest difference of the first output over the largest expected value; NaN if the output has one."""
    difference = np.load(outputs / "output_0.npy").astype(np.float64) - expected
    return float(np.abs(difference).max() / np.abs(expected).max())
