"""Puts a model's kernels through the compiler for a family of GPUs, and fails if any spills or uses scratch memory.

Other flags, such as --precision, go to gpufusec. docs/gpus.md explains the figures.
"""

import argparse
import hashlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from listings import READERS, Figures

TOOLS = Path(__file__).resolve().with_name("tools.sh")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufuse" / "gpus" / "listings"
COMPILERS = {"mali": "panfrost", "adreno": "freedreno", "intel": "ocloc", "amd": "amdgpu"}
OPTIONS = "-cl-std=CL3.0 -DINTEGER_DOT -DSUBGROUPS"  # as the loader builds for a device with every extension

# codegen prints the preludes, and then for each kernel the step that it calls, unless an earlier one did too.
STEP_START = re.compile(r"^(?=\n#define \w+ step\d+_)", re.MULTILINE)
KERNEL = re.compile(r"^__attribute__[^\n]* kernel void (\w+)\(.*?^}\n", re.MULTILINE | re.DOTALL)
STEP_NAME = re.compile(r"\bstep\d+_")
COMMENT = re.compile(r"/\*.*?\*/\n?", re.DOTALL)


@dataclass(frozen=True)
class Kernel:
    name: str
    settings: str
    source: str  # a program of its own, which is the same in any model that has this kernel


def split_program(program: str) -> list[Kernel]:
    prelude, *parts = STEP_START.split(KERNEL.sub("", program))
    steps = {STEP_NAME.findall(part)[0]: part.strip() for part in parts}
    kernels = []
    for entry in KERNEL.finditer(program):
        step = steps[STEP_NAME.findall(entry[0])[0]]
        source = f"{prelude.strip()}\n{step}\n{entry[0].replace(entry[1], 'k')}"
        source = COMMENT.sub(lambda comment: "\n" * comment[0].endswith("\n"), STEP_NAME.sub("step_", source))
        kernels.append(Kernel(entry[1], COMMENT.findall(step)[0].strip("/* \n"), re.sub(r"\n+", "\n", source)))
    return kernels


def kernels_of(target: str, arguments: list[str]) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["gpufusec", *arguments, "--target", target, "--emit-cl", folder], check=True)
        return [kernel for path in sorted(Path(folder).glob("*.cl")) for kernel in split_program(path.read_text())]


def listings_of(compiler: str, version: str, kernels: list[Kernel], jobs: int) -> list[Path]:
    """Compiles those that the cache lacks, and keeps what was done even if it is interrupted."""
    names = [hashlib.sha256(f"{version}{OPTIONS}{kernel.source}".encode()).hexdigest()[:24] for kernel in kernels]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        for name, kernel in zip(names, kernels, strict=True):
            if not (CACHE / f"{name}.cl.log").exists():
                Path(folder, f"{name}.cl").write_text(kernel.source)
        files = sorted(Path(folder).iterdir())
        command: list[str | Path] = [TOOLS, "compile", compiler, OPTIONS]
        children = [subprocess.Popen([*command, *files[i::jobs]], cwd=folder) for i in range(min(jobs, len(files)))]
        try:
            statuses = [child.wait() for child in children]
        finally:
            for log in Path(folder).glob("*.log"):
                log.rename(CACHE / log.name)
    if any(statuses):
        sys.exit(f"gpus: {compiler} failed")
    return [CACHE / f"{name}.cl.log" for name in names]


def print_kernels(kernels: list[Kernel], figures: list[Figures], notes: list[str]) -> None:
    width = max(len(kernel.name) for kernel in kernels)
    print(f"{'kernel':{width}}  registers  spills  scratch  products/load  settings")
    for kernel, each, note in zip(kernels, figures, notes, strict=True):
        ratio = f"{each.products_a_load:.1f}" if each.products_a_load else "-"
        columns = f"{each.registers:9}  {each.spills:6}  {each.scratch_bytes:7}  {ratio:>13}"
        print(f"{kernel.name:{width}}  {columns}  {kernel.settings}{note}")


def print_summary(kernels: list[Kernel], figures: list[Figures], faulty: int) -> None:
    most = max(each.registers for each in figures)
    print(f"{faulty} of {len(kernels)} kernels spill or use scratch memory; at most {most} registers")
    gemms = [each for kernel, each in zip(kernels, figures, strict=True) if kernel.settings.startswith("gemm")]
    ratios = [each.products_a_load for each in gemms if each.products_a_load]
    if ratios:
        registers = statistics.median_high(each.registers for each in gemms)
        print(f"the median GEMM has {registers} registers, and {statistics.median_high(ratios):.1f} products a load")


def check(target: str, compiler: str, flags: argparse.Namespace, arguments: list[str]) -> bool:
    kernels = [kernel for kernel in kernels_of(target, arguments) if re.search(flags.only, kernel.settings)]
    if not kernels:
        sys.exit(f"gpus: the settings of no kernel for {target} match '{flags.only}'")
    version = subprocess.run([TOOLS, "install", compiler], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    print(f"\n{target} through {compiler} ({version})", flush=True)
    listings = listings_of(compiler, version, kernels, flags.jobs)
    figures = [READERS[compiler](listing.read_text()) for listing in listings]
    faulty = sum(bool(each.spills or each.scratch_bytes) for each in figures)
    print_kernels(kernels, figures, [f"  {listing}" if flags.listings else "" for listing in listings])
    print_summary(kernels, figures, faulty)
    return not faulty


def main() -> int:
    parser = argparse.ArgumentParser("./dev gpus", "%(prog)s [OPTION...] MODEL [FLAG...]", __doc__, allow_abbrev=False)
    parser.add_argument("--target", action="append", choices=[*COMPILERS, "portable"], help="by default the first four")
    parser.add_argument("--compiler", action="append", choices=list(READERS), help="by default the target's, or all")
    parser.add_argument("--only", default="", metavar="REGEX", help="the kernels whose settings match, such as ^rows")
    parser.add_argument("--listings", action="store_true", help="name the file with each kernel's machine code")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers that run at once")
    flags, arguments = parser.parse_known_args()
    if not arguments or flags.jobs < 1:
        parser.error("name a model, and at least one job")
    verdicts = [
        check(target, compiler, flags, arguments)
        for target in flags.target or COMPILERS
        for compiler in flags.compiler or ([COMPILERS[target]] if target in COMPILERS else READERS)
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:  # which has said why
        sys.exit(failure.returncode)
