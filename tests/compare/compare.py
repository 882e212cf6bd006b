"""Shows whether two builds of gpufusec make the same plans and kernels, for the test graphs on every target.

Kernels count as the same when clang makes the same unoptimised code of them, so comments, layout, names and the way
that a constant is spelled may change.
"""

import argparse
import difflib
import random
import re
import shlex
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = [
    *("native", "portable", "cpu:avx2", "cpu:avx512", "cpu:avx512-vnni", "cpu:neon"),
    *("mali", "adreno", "intel", "amd"),
    *("nvidia", "nvidia:sm_75", "nvidia:sm_80", "nvidia:sm_86", "nvidia:sm_89", "nvidia:sm_90"),
]
PRECISIONS = ["fp32", "fp16"]
LINES_SHOWN = 12
BOUND = 200  # of the sizes that the data decides, as in check_kernels.c
CLANG = shlex.split("clang -x cl -cl-std=CL1.2 -target nvptx64-nvidia-nvcl -cl-no-stdinc -include opencl-c.h -w")
CLANG += shlex.split("-O0 -Xclang -disable-llvm-passes -fdiscard-value-names -S -emit-llvm -o -")
FUNCTION = re.compile(r"^define .*?^}", re.MULTILINE | re.DOTALL)
NUMBERED_NOTE = re.compile(r",? ![\w.]+ !\d+| #\d+|(?<=anon)\.\d+")  # what each program numbers anew

# An input of a test graph whose name starts with w is a weight.
WEIGHT = re.compile(r"\b(float|int8|uint8)\[([0-9, ]+)\] (w\w*)(?=\s*[,)])")
# A dimension's name ends with its range and perhaps a step, as in batch_1_8 or side_32_96_32.
RANGED = re.compile(r"\b([a-z]+_(\d+)_(\d+)(?:_(\d+))?)(?=\s*[,\]])")
NUMPY_CODES = {"float": "<f4", "int8": "|i1", "uint8": "|u1"}


@dataclass(frozen=True)
class Job:
    model: Path
    flags: tuple[str, ...]
    target: str
    precision: str

    @property
    def name(self) -> str:
        return f"{label(self.model)}-{self.target.replace(':', '_')}-{self.precision}"


def label(model: Path) -> str:
    """With two folders, since large/ and ranged/large/ have graphs of one name."""
    return "-".join(model.resolve().with_suffix("").parts[1:][-3:])


def write_random_weight(path: Path, onnx_type: str, shape: tuple[int, ...]) -> None:
    count = 1
    for extent in shape:
        count *= extent
    draw = random.Random(path.name)
    if onnx_type == "float":
        data = struct.pack(f"<{count}f", *(draw.uniform(-1, 1) for _ in range(count)))
    else:
        data = draw.randbytes(count)
    header = repr({"descr": NUMPY_CODES[onnx_type], "fortran_order": False, "shape": shape}).encode() + b"\n"
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data)


def input_flags(model: Path, folder: Path) -> tuple[str, ...]:
    if model.suffix != ".onnxtxt":
        return ()
    inputs = model.read_text().split("=>")[0]
    ranges = sorted(set(RANGED.findall(inputs)))
    flags = [f"--dim={name}={least}..{most}/{step or 1}" for name, least, most, step in ranges]
    if model.parent.name == "counted":
        flags.append(f"--bound={BOUND}")
    for onnx_type, extents, name in WEIGHT.findall(inputs):
        path = folder / f"{label(model)}-{name}.npy"
        write_random_weight(path, onnx_type, tuple(int(extent) for extent in extents.split(",")))
        flags += ["--const", f"{name}={path}"]
    return tuple(flags)


def record(compiler: Path, job: Job, folder: Path) -> None:
    """Leaves --explain and --emit-cl in the folder, unless they are there from this very compiler."""
    plan = folder / "plan.txt"
    if plan.exists() and plan.stat().st_mtime > max(compiler.stat().st_mtime, job.model.stat().st_mtime):
        return
    for stale in folder.glob("*"):
        stale.unlink()
    flags = ["--target", job.target, "--precision", job.precision, "--explain", "--emit-cl", str(folder)]
    done = subprocess.run([compiler, job.model, *job.flags, *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{compiler} failed on {job.name}: {done.stderr}")
    plan.write_text(done.stdout)


def kernels_in(folder: Path) -> list[str]:
    """The lines of every function, by name, whichever of the target's programs holds it."""
    functions: set[str] = set()
    for source in folder.glob("*.cl"):
        code = subprocess.check_output([*CLANG, source], text=True)
        functions.update(FUNCTION.findall(NUMBERED_NOTE.sub("", code)))
    return "\n".join(sorted(functions)).splitlines()


def sources_in(folder: Path) -> list[bytes]:
    return [source.read_bytes() for source in sorted(folder.glob("*.cl"))]


def differences(before: Path, after: Path) -> list[str]:
    old, new = ((folder / "plan.txt").read_text().splitlines() for folder in (before, after))
    if old == new and sources_in(before) != sources_in(after):
        old, new = kernels_in(before), kernels_in(after)
    return list(difflib.unified_diff(old, new, str(before), str(after), n=0, lineterm=""))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev compare COMMIT", description=__doc__)
    parser.add_argument("--before", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--after", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("models", nargs="*", type=Path, help="more models, with fixed shapes")
    parser.add_argument("--target", action="append", help="only this target; may be repeated")
    args = parser.parse_args()

    weights = ROOT / "build/compare/weights"
    weights.mkdir(parents=True, exist_ok=True)
    jobs: list[Job] = []
    for model in [*sorted(ROOT.glob("tests/kernels/**/*.onnxtxt")), *args.models]:
        flags = input_flags(model, weights)
        jobs += [Job(model, flags, target, precision) for target in args.target or TARGETS for precision in PRECISIONS]

    def compare(job: Job) -> list[str]:
        folders = [build / "records" / job.name for build in (args.before, args.after)]
        for build, folder in zip((args.before, args.after), folders, strict=True):
            record(build / "bin/gpufusec", job, folder)
        return differences(*folders)

    changed = 0
    with ThreadPoolExecutor(cpu_count()) as pool:
        for job, lines in zip(jobs, pool.map(compare, jobs), strict=True):
            if lines:
                changed += 1
                print(f"{job.name} differs:", *(line[:200] for line in lines[:LINES_SHOWN]), sep="\n  ", flush=True)
    print(f"{len(jobs) - changed} compilations are the same, {changed} differ")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
