"""The self-test catches a real fault: PoCL 7.1 gets a Softmax wrong by loading a row's maximum again after a barrier.

The kernels guard against that, so a copy of the compiler has the guard taken out. A remainder in the work-item's
number, as on NVIDIA, makes the fault show in this model.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import bundles

MODEL = '<ir_version: 8, opset_import: ["" : 17]> shares (float[4,100] x) => (float[4,100] y) { y = Softmax(x) }'
EDITS = {  # of equal lengths
    b"(THREADS > 1 ? (int)get_local_id(0) : 0)": b"((int)((uint)get_local_id(0) % THREADS))",
    b"#define LOADED_ONCE volatile": b"#define LOADED_ONCE         ",
}


def write_faulty_compiler(path: Path) -> None:
    program = Path(shutil.which("gpufusec") or sys.exit("gpufusec is not on PATH")).read_bytes()
    for sound, faulty in EDITS.items():
        if sound not in program:
            sys.exit(f"the prelude no longer has {sound!r}")
        program = program.replace(sound, faulty)
    path.write_bytes(program)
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
