"""Our side: gpufusec and gpufuse, driven from their command lines."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
from measure import relative_error
from rows import Case, Record, Row
from worker import Failure

Environment = dict[str, str]
Words = list[str | Path]

SIZES = ("dispatches", "flops", "bytes", "weight_bytes", "persistent_bytes", "scratch_bytes", "io_bytes")
SMALLEST_MODEL = '<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }\n'


def nvidia_environment(work: Path) -> Environment:
    """Containers often have NVIDIA's driver without its registration, and the CUDA toolkit's libOpenCL comes first."""
    environment = Environment()
    if "OCL_ICD_VENDORS" not in os.environ:
        (work / "vendors").mkdir(exist_ok=True)
        (work / "vendors" / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        environment["OCL_ICD_VENDORS"] = str(work / "vendors")
        folders = [f"/usr/lib/{os.uname().machine}-linux-gnu", os.environ.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return environment


def largest_live_set(units: list[Record]) -> int:
    """The most bytes of intermediates that are needed during any one launch: no memory plan can use less."""
    spans: dict[int, list[int]] = {}  # by tensor: its bytes, its first launch and its last
    launches = [unit for unit in units if unit["stage"] == "run"]
    for number, unit in enumerate(launches):
        for tensor in unit["arguments"]:
            if tensor["id"] in spans or (tensor["written"] and tensor["place"] == "arena"):
                spans.setdefault(tensor["id"], [tensor["bytes"], number, number])[2] = number
    live = (sum(size for size, first, last in spans.values() if first <= now <= last) for now in range(len(launches)))
    return max(live, default=0)


class Ours:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.work: Path = options.work
        self.environment = {**os.environ, "POCL_CACHE_DIR": str(self.work / "pocl-cache")}
        if not options.machine.startswith("cpu"):
            self.environment |= nvidia_environment(self.work)
        if options.machine.startswith("nvidia"):  # only those report how long a first load takes
            self.environment["CUDA_CACHE_DISABLE"] = "1"
        (self.work / "bundles").mkdir(exist_ok=True)

    def start(self, words: Words, deadline: float | None = None, environment: Environment | None = None) -> str:
        try:
            done = subprocess.run(
                words,
                env=self.environment | (environment or {}),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.options.step_limit if deadline is None else max(0.1, deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired as error:
            raise Failure(f"{Path(words[0]).name} ran out of time") from error
        with self.options.log.open("a") as log:
            log.write(f"$ {shlex.join(map(str, words))}\n{done.stderr}")
        if done.returncode:
            raise Failure(f"{Path(words[0]).name} ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def devices(self) -> str:
        return self.start([self.options.bin / "gpufuse", "devices"])

    def tool(self, verb: str, bundle: Path, case: Case | None) -> Words:
        inputs = [f"{name}={path}" for name, path in case.inputs.items()] if case else []
        flags = [word for binding in inputs for word in ("--input", binding)]
        return [self.options.bin / "gpufuse", verb, bundle, "--device", self.options.device, *flags]

    def common_flags(self) -> list[str]:
        options = self.options
        flags = ["--device", options.device, "--tune", options.tune, *shlex.split(options.flags)]
        flags += [word for target in options.targets for word in ("--target", target)]
        flags += ["--tuning-file", str(options.tuning_file)] if options.tuning_file else []
        return flags

    def compile_flags(self, row: Row) -> list[str]:
        return self.common_flags() + (["--precision", "fp16"] if row.precision == "fp16" else [])

    def stamp(self, row: Row) -> str:
        """Changes when anything that a bundle is made from does."""
        files = (self.options.bin / "gpufusec", self.options.tuning_file)
        digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file and file.exists()]
        return repr((digests, self.compile_flags(row), row.case(self.work).model.stat().st_mtime_ns))

    def bundle(self, row: Row) -> Path:
        return self.work / "bundles" / f"{row.stem}.gfb"

    def compile(self, row: Row, deadline: float) -> Record:
        bundle, record = self.bundle(row), Record()
        stamp = bundle.with_suffix(".stamp")
        if not (bundle.exists() and stamp.exists() and stamp.read_text() == self.stamp(row)):
            started = time.monotonic()
            compiler = self.options.bin / "gpufusec"
            self.start([compiler, row.case(self.work).model, "-o", bundle, *self.compile_flags(row)], deadline)
            record["compile_s"] = time.monotonic() - started
            stamp.write_text(self.stamp(row))
        info = json.loads(self.start([self.options.bin / "gpufuse", "info", bundle, "--json", "--units"]))
        return record | {key: info[key] for key in SIZES if key in info} | {"bundle_bytes": bundle.stat().st_size}

    def error(self, row: Row, deadline: float, *flags: str) -> float:
        case = row.case(self.work)
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            self.start([*self.tool("run", self.bundle(row), case), "--output-dir", folder, *flags], deadline)
            return relative_error(np.load(Path(folder) / "output_0.npy"), case)

    def bench(self, row: Row, *flags: str, environment: Environment | None = None) -> Record:
        words = [*self.tool("bench", self.bundle(row), row.case(self.work)), "--json", *flags]
        record: Record = json.loads(self.start(words, environment=environment))
        return record

    def time(self, row: Row) -> Record:
        return self.bench(row, "--seconds", str(self.options.seconds))

    def profile(self, row: Row) -> str:
        words = self.tool("bench", self.bundle(row), row.case(self.work))
        return self.start([*words, "--profile", "--seconds", str(self.options.seconds / 4)])

    def check_repeats(self, row: Row) -> int:
        """The tool fails unless every run gives the same bits."""
        return int(self.bench(row, "--runs", str(self.options.repeat))["identical_runs"])

    def first_result_ms(self, row: Row, *flags: str) -> float:
        with tempfile.TemporaryDirectory(dir=self.work) as empty:
            record = self.bench(row, "--runs", "1", *flags, environment={"POCL_CACHE_DIR": empty})
        return float(record["load_ms"] + record["first_run_ms"])

    def peak_bytes(self, words: Words) -> int:
        """Through GNU time, since a child of this process would start from this process's own peak."""
        if not (gnu_time := shutil.which("time")):
            raise Failure("measuring memory needs GNU time (on Debian: time)")
        with tempfile.NamedTemporaryFile("r", dir=self.work) as file:
            self.start([gnu_time, "--format=%M", f"--output={file.name}", *words])
            return 1024 * int(file.read())

    def memory(self, row: Row) -> Record:
        """The driver's own memory is that of a run of the smallest model."""
        case, compiler = row.case(self.work), self.options.bin / "gpufusec"
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            model, bundle = Path(folder) / "smallest.onnxtxt", Path(folder) / "scratch.gfb"
            model.write_text(SMALLEST_MODEL)
            self.start([compiler, model, "-o", bundle, "--device", self.options.device])
            peaks = {
                "driver_peak_bytes": self.peak_bytes([*self.tool("bench", bundle, None), "--runs", "1"]),
                "run_peak_bytes": self.peak_bytes([*self.tool("bench", self.bundle(row), case), "--runs", "1"]),
                "compile_peak_bytes": self.peak_bytes([compiler, case.model, "-o", bundle, "--target", "portable"]),
            }
            # In a chain every tensor would count as live, so the layers are taken from the portable bundle.
            info = json.loads(self.start([self.options.bin / "gpufuse", "info", bundle, "--json", "--units"]))
            return peaks | {"live_bytes": largest_live_set(info["targets"][0]["units"])}
