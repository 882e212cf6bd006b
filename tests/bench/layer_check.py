"""What the sweep shows without a card: kernels that spill or have a stack, and launches that leave most cores idle.

It compiles the layers for an H100, with the gpufusec and gpufuse on PATH, and exits 1 if it finds any.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from layer_kinds import KINDS, Layer, draw_layer
from layer_net import H100, model_of, owners_of
from rows import Record

CORES = 132
LAYERS_A_BUNDLE = 12
LONG_LAUNCH_US = 3 * H100.launch_us  # a shorter one has little to gain from more cores
PROPERTIES = re.compile(r"Function properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores")


def verbose_ptxas(folder: Path, log: Path) -> Path:
    ptxas = os.environ.get("GPUFUSE_PTXAS") or shutil.which("ptxas")
    if not ptxas:
        sys.exit("ptxas was not found; put it on PATH, or set GPUFUSE_PTXAS")
    script = folder / "ptxas"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(ptxas)} -v "$@" 2>"$(mktemp -p {shlex.quote(str(log))})"\n')
    script.chmod(0o755)
    return script


def compile_layers(layers: list[Layer]) -> tuple[list[Record], str]:
    """Returns the launches, and what ptxas said of their kernels."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, bundle, logs = folder / "layers.onnx", folder / "layers.gfb", folder / "logs"
        logs.mkdir()
        onnx.save(model_of([layer.net for layer in layers]), model)
        flags = ["--target", "nvidia:sm_90", "--precision", "fp16", "--no-chains"]
        environment = os.environ | {"GPUFUSE_PTXAS": str(verbose_ptxas(folder, logs))}
        subprocess.run(["gpufusec", model, "-o", bundle, *flags], env=environment, check=True)
        info = json.loads(subprocess.check_output(["gpufuse", "info", bundle, "--json", "--units"]))
        units = [unit for unit in info["targets"][0]["units"] if unit["stage"] == "run"]
        return units, "".join(log.read_text() for log in logs.iterdir())


def idleness(unit: Record) -> str | None:
    groups = unit["global_size"][0] // unit["local_size"][0]
    on_all_cores_us = 1e6 * max(unit["bytes"] / H100.bytes_per_second, unit["flops"] / H100.flops_per_second)
    us = on_all_cores_us * CORES / groups
    if 2 * groups >= CORES or us <= LONG_LAUNCH_US:
        return None
    return f"has {groups} work-groups for {CORES} cores, which take {us:.0f} us at their share of the card's rates"


def faults_in(layers: list[Layer]) -> list[str]:
    units, said = compile_layers(layers)
    frames = {kernel: (int(stack), int(spilled)) for kernel, stack, spilled in PROPERTIES.findall(said)}
    by_number = {layer.number: layer for layer in layers}
    faults = []
    for unit in units:
        stack, spilled = frames[unit["kernel"]]
        memory = f"has a stack frame of {stack} bytes, and spills {spilled}" if stack or spilled else None
        owners = [by_number[number] for number in owners_of(unit)]
        place = "; ".join(f"{layer.number} {layer.kind}: {layer.description}" for layer in owners)
        faults += [f"{place}: {unit['config_id']} {fault}" for fault in (memory, idleness(unit)) if fault]
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="draws the layers")
    parser.add_argument("--count", type=int, default=4 * len(KINDS), help="of the layers")
    options = parser.parse_args()
    layers = [draw_layer(options.seed, number) for number in range(options.count)]
    count = 0
    for first in range(0, len(layers), LAYERS_A_BUNDLE):
        for fault in faults_in(layers[first : first + LAYERS_A_BUNDLE]):
            print(fault, flush=True)
            count += 1
    print(f"{count} faults in {len(layers)} layers")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
