"""The self-test catches a real fault: PoCL 7.1 gets a Softmax wrong if a work-item's number passes through a remainder.

The kernels avoid that form, so a copy of the compiler has it put back.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import bundles

MODEL = '<ir_version: 8, opset_import: ["" : 17]> shares (float[4,100] x) => (float[4,100] y) { y = Softmax(x) }'
FOR_NVIDIA = b"#if CAPABILITY\n#define THREAD "
FOR_ALL = b"#if 1         \n#define THREAD "


def write_faulty_compiler(path: Path) -> None:
    program = Path(shutil.which("gpufusec") or sys.exit("gpufusec is not on PATH")).read_bytes()
    if FOR_NVIDIA not in program:
        sys.exit("the prelude no longer has the remainder")
    path.write_bytes(program.replace(FOR_NVIDIA, FOR_ALL))
    path.chmod(0o755)


def main(folder: Path) -> None:
    compiler, model, bundle, inputs = (folder / name for name in ("gpufusec", "shares.onnxtxt", "shares.gfb", "inputs"))
    write_faulty_compiler(compiler)
    model.write_text(MODEL)
    subprocess.run([compiler, model, "-o", bundle, "--target", "portable", "--self-test"], check=True)
    x = np.random.default_rng(0).standard_normal((4, 100), np.float32)
    bundles.save_inputs(inputs, {"x": x})

    bundles.run_bundle(bundle, inputs, folder, "--no-self-test").check_returncode()
    error = bundles.error(folder, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True))
    print(f"without the self-test: off by {error:.1e}")
    if error < 1e-4:
        sys.exit("this driver does not have the fault")

    run = bundles.run_bundle(bundle, inputs, folder)
    print(run.stdout)
    if run.returncode != 1 or "fails the self-test" not in run.stdout:
        sys.exit("the loader did not refuse it")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
