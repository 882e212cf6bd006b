"""On a driver that cuts loops short: each template is right on the longest input that it accepts, and refuses more.

This is what keeps each step's `loop_turns` honest when its template changes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import bundles

# Each case has its inputs and output, with N for the length, and its nodes.
CASES = {
    "product": ("(float[32,N] x, float[N,32] w) => (float[32,32] y)", "y = MatMul(x, w)"),
    "bytes": ("(uint8[32,N] x, uint8[N,32] w) => (int32[32,32] y)", "y = MatMulInteger(x, w)"),
    "rows": (  # as a product with many rows, since the planner splits any other long reduction
        "(uint8[64,N] x, uint8[N,1] w) => (int32[64,1] y)",
        "y = MatMulInteger(x, w)",
    ),
    "scan": ("(float[N] x) => (float[N] y) <int64 axis = {0}>", "y = CumSum(x, axis)"),
    "sort": ("(float[N] x) => (float[N] y) <int64[1] k = {N}>", "y, places = TopK(x, k)"),
    "scatter": (
        "(float[4] x, int64[N] at, float[N] more) => (float[4] y)",
        'y = ScatterElements<reduction = "add">(x, at, more)',
    ),
    "attention": (
        "(float[1,64,32] q, float[1,32,N] k, float[1,N,32] v) => (float[1,64,32] y)",
        "scores = MatMul(q, k) weights = Softmax(scores) y = MatMul(weights, v)",
    ),
}
SHORTEST, LONGEST = 1 << 10, 1 << 25
PRECISION = 1.02  # of the search for the longest length
TOLERANCE = 2e-3  # long sums of floats round differently; a loop that ends early is off by far more
REFUSAL = "stops them after 65535"


def write_model(folder: Path, case: str, length: int) -> Path:
    signature, nodes = CASES[case]
    text = f'<ir_version: 8, opset_import: ["" : 17]> g {signature.replace("N", str(length))} {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def is_refused(model: Path) -> bool:
    bundle = bundles.compile_model(model, "--target", "portable")
    return REFUSAL in subprocess.run(["gpufuse", "info", bundle], capture_output=True, text=True, check=True).stdout


def draw_inputs(model: Path) -> bundles.Inputs:
    """Zeros and ones, whose sums are exact. The ones grow denser towards the end, so that losing it shows."""
    random, inputs = np.random.default_rng(0), {}
    for port in onnx.load(model).graph.input:
        tensor = port.type.tensor_type
        shape = [dim.dim_value for dim in tensor.shape.dim]
        ones = random.random(shape, np.float32) < np.linspace(0, 0.5, np.prod(shape), dtype=np.float32).reshape(shape)
        inputs[port.name] = ones.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs


def check(folder: Path, case: str) -> bool:
    accepted, refused = SHORTEST, LONGEST
    while refused > accepted * PRECISION:
        middle = int((accepted * refused) ** 0.5)
        if is_refused(write_model(folder, case, middle)):
            refused = middle
        else:
            accepted = middle

    model = write_model(folder, case, accepted)
    inputs = draw_inputs(model)
    bundles.save_inputs(folder / "inputs", inputs)
    run = bundles.run_bundle(bundles.compile_model(model, "--target", "portable"), folder / "inputs", folder)
    if run.returncode:
        sys.exit(run.stdout)
    error = bundles.error(folder, bundles.reference(model, inputs))

    print(f"{case}: {accepted} is off by {error:.1e}, and {refused} is refused", flush=True)
    return error < TOLERANCE and refused < LONGEST


def native_is_refused(folder: Path) -> bool:
    model = write_model(folder, "scatter", 1 << 17)
    command = ["gpufusec", str(model), "--target", "native", "-o", str(folder / "native.gfb")]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    print(run.stderr)
    return run.returncode == 1 and REFUSAL in run.stderr


def main() -> None:
    failed = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            if not check(Path(folder), case):
                failed.append(case)
    with tempfile.TemporaryDirectory() as folder:
        if not native_is_refused(Path(folder)):
            failed.append("native")
    if failed:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
