"""A seeded sweep of single layers, in fp16 on an H100 or in fp32 on a CPU, each ranked by its time over its floor."""

import json
import math
import shutil
import statistics
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from layer_kinds import Layer, draw_layer
from layer_net import FILLER, FILLER_SHAPE, H100, TWO_CORES, add_flush, model_of, owners_of
from ours import Ours, Words
from rows import Record
from worker import Failure, Worker

LAYERS_A_BUNDLE = 12
ERROR_LIMITS = {np.float16: 1e-2, np.float32: 1e-4}
ROWS_SHOWN = 40


@dataclass
class Result:
    layer: Layer
    turns_us: list[float] = field(default_factory=list)
    peer_turns_us: list[float] = field(default_factory=list)
    launches: list[str] = field(default_factory=list)
    error: float | None = None
    failure: str = ""

    @property
    def us(self) -> float:
        return statistics.median(self.turns_us or [0])

    @property
    def peer_us(self) -> float | None:
        return statistics.median(self.peer_turns_us) if self.peer_turns_us else None

    @property
    def over_floor(self) -> float:
        return self.us / self.layer.floor_us

    @property
    def over_peer(self) -> float | None:
        return self.us / self.peer_us if self.us and self.peer_us else None


def filler_file(ours: Ours) -> Path:
    return ours.work / f"{FILLER}.npy"


class Bundle:
    """Some layers in one model. Each step has a launch of its own, so that the profile tells the layers apart.

    On a GPU that is unfair to a layer of several steps, which in a model may be one chain. Such a layer is timed
    `alone`, after a flush of the cache as its peer is.
    """

    def __init__(self, ours: Ours, results: list[Result], alone: bool = False) -> None:
        self.ours, self.results, self.alone = ours, results, alone
        self.folder = ours.work / ("lone_layers" if alone else "layers") / str(results[0].layer.number)
        self.path = self.folder / "layers.gfb"
        self.nets = [result.layer.net for result in results]
        self.outputs: list[str] = []
        self.units: list[Record] = []

    def tool(self, verb: str) -> Words:
        return [self.ours.options.bin / "gpufuse", verb, self.path, "--device", self.ours.options.device]

    def input_flags(self) -> list[str]:
        paths = list(self.folder.glob("*.npy"))
        if self.alone:
            paths.append(filler_file(self.ours))
        return [word for path in paths for word in ("--input", f"{path.stem}={path}")]

    def build(self) -> None:
        options, model, file = self.ours.options, model_of(self.nets), self.folder / "layers.onnx"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        if self.alone:
            add_flush(model)
        onnx.save(model, file)
        self.outputs = [output.name for output in model.graph.output]
        precision = "fp16" if self.nets[0].setting.element == np.float16 else "fp32"
        flags = ["--precision", precision, *self.ours.common_flags()]
        if not self.alone:
            flags.append("--no-chains")
        self.ours.start([options.bin / "gpufusec", file, "-o", self.path, *flags])
        info = json.loads(self.ours.start([options.bin / "gpufuse", "info", self.path, "--json", "--units"]))
        self.units = info["targets"][0]["units"]
        for net in self.nets:
            for port in net.inputs:
                np.save(self.folder / f"{port.name}.npy", net.draw_input(port))
        if options.check:
            self.ours.start([*self.tool("run"), *self.input_flags(), "--output-dir", self.folder / "outputs"])

    def hand_over_long_layers(self) -> list["Bundle"]:
        """Each layer of several steps leaves its results, for a bundle of its own."""
        steps = Counter(number for unit in self.units if unit["stage"] == "run" for number in owners_of(unit))
        parted = [result for result in self.results if steps[result.layer.number] > 1]
        self.results = [result for result in self.results if steps[result.layer.number] <= 1]
        return [Bundle(self.ours, [result], alone=True) for result in parted]

    def output(self, result: Result) -> Path:
        return self.folder / "outputs" / f"output_{self.outputs.index(result.layer.net.output)}.npy"

    def profile(self) -> None:
        bench = [*self.tool("bench"), *self.input_flags(), "--profile", "--runs", "2", "--json"]
        by_number = {result.layer.number: result for result in self.results}
        for result in self.results:
            result.turns_us.append(0)
            result.launches.clear()
        for launch in json.loads(self.ours.start(bench))["profile"]:
            owners = owners_of(self.units[launch["id"]])
            for number in owners & by_number.keys():
                by_number[number].turns_us[-1] += 1e3 * launch["ms"] / len(owners)
                by_number[number].launches.append(f"{1e3 * launch['ms']:.1f} us {launch['config_id']}")


def attempt(results: Iterable[Result], action: Callable[[], object]) -> None:
    """A failure costs only the layers that it concerns."""
    concerned = [result for result in results if not result.failure]
    try:
        if concerned:
            action()
    except Failure as failure:
        for result in concerned:
            result.failure = str(failure)


class Sweep:
    def __init__(self, options: Namespace) -> None:
        self.options, self.ours = options, Ours(options)
        self.on_cpu = options.machine == "cpu-layers"
        self.setting = replace(TWO_CORES if self.on_cpu else H100, channels_last=not options.channels_first)
        layers = (draw_layer(options.seed, number, self.setting) for number in range(options.count))
        self.results = [Result(layer) for layer in layers if not options.kinds or layer.kind in options.kinds]
        count = math.ceil(len(self.results) / LAYERS_A_BUNDLE)
        starts = [i * len(self.results) // count for i in range(count + 1)]
        self.bundles = [Bundle(self.ours, self.results[starts[i] : starts[i + 1]]) for i in range(count)]

    def ask(self, worker: Worker, name: str, *arguments: object) -> float:
        answer: float = worker.call(time.monotonic() + self.options.step_limit, name, *arguments)
        return answer

    def prepare_layer(self, worker: Worker, bundle: Bundle, result: Result) -> None:
        if self.options.check:
            result.error = self.ask(worker, "error", result.layer.number, bundle.output(result))
        if self.options.peers:
            self.ask(worker, "compile", result.layer.number)

    def prepare(self, worker: Worker, bundles: list[Bundle]) -> list[Bundle]:
        """Returns those, and the ones that were parted from them."""
        parted = []
        for bundle in bundles:
            attempt(bundle.results, bundle.build)
            if not (self.on_cpu or bundle.alone):
                parted += self.prepare(worker, bundle.hand_over_long_layers())
            for result in bundle.results:
                attempt([result], partial(self.prepare_layer, worker, bundle, result))
        return bundles + parted

    def time_peer(self, worker: Worker, result: Result) -> None:
        result.peer_turns_us.append(self.ask(worker, "time_us", result.layer.number))

    def take_turns(self, worker: Worker, bundle: Bundle) -> None:
        attempt(bundle.results, bundle.profile)
        for result in bundle.results if self.options.peers else []:
            attempt([result], partial(self.time_peer, worker, result))

    def run(self) -> None:
        options = self.options
        jobs = min(options.jobs, len(self.bundles))
        if not self.on_cpu:
            np.save(filler_file(self.ours), np.zeros(FILLER_SHAPE, np.float16))
        peer = "layer_onnxruntime" if self.on_cpu else "layer_torch"
        workers = [Worker(options.log, peer, options.work, options.seed, self.setting) for _ in range(jobs)]
        try:
            with ThreadPoolExecutor(jobs) as pool:
                shares = list(pool.map(self.prepare, workers, [self.bundles[i::jobs] for i in range(jobs)]))
            for worker, bundles in zip(workers, shares, strict=True):
                for bundle in bundles:
                    for _ in range(options.rounds):
                        self.take_turns(worker, bundle)
                    shutil.rmtree(bundle.folder, ignore_errors=True)
        finally:
            for worker in workers:
                worker.close()


# ---- The report ----


def figure(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def summary(name: str, results: list[Result]) -> str:
    floors = [result.over_floor for result in results]
    peers = [ratio for result in results if (ratio := result.over_peer)]
    beside_peer = f"{statistics.geometric_mean(peers):.2f} | {max(peers):.2f}" if peers else " | "
    return f"| {name} | {len(results)} | {statistics.median(floors):.1f} | {max(floors):.1f} | {beside_peer} |"


def markdown(results: list[Result]) -> str:
    timed = sorted((result for result in results if result.us), key=lambda result: -result.over_floor)
    by_kind = defaultdict(list)
    for result in timed:
        by_kind[result.layer.kind].append(result)
    lines = ["| Kind | Layers | Over floor, median | Worst | Over peer, mean | Worst |", "| --- |" + " ---: |" * 5]
    lines += [summary(name, group) for name, group in [*by_kind.items(), ("all", timed)] if group]
    lines += ["", "| Layer | us | Floor | Over floor | Over peer | Error |", "| --- |" + " ---: |" * 5]
    for result in timed[:ROWS_SHOWN]:
        layer = result.layer
        cells = [f"{layer.number} {layer.kind}: {layer.description}", f"{result.us:.1f}", f"{layer.floor_us:.1f}"]
        cells += [f"{result.over_floor:.1f}", figure(result.over_peer), figure(result.error, ".1e")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def record(result: Result) -> dict[str, object]:
    layer = {key: getattr(result.layer, key) for key in ("number", "kind", "description", "floor_us")}
    return layer | {key: getattr(result, key) for key in ("us", "peer_us", "error", "launches", "failure")}


def measure(options: Namespace) -> int:
    for folder in (options.work, options.out):
        folder.mkdir(parents=True, exist_ok=True)
    sweep = Sweep(options)
    print(sweep.ours.devices(), flush=True)
    sweep.run()
    for result in sweep.results:
        if result.error is not None and not result.error <= ERROR_LIMITS[sweep.setting.element]:
            result.failure = f"the relative error is {result.error:.1e}"
    (options.out / "layers.json").write_text(json.dumps([record(result) for result in sweep.results], indent=1))
    (options.out / "layers.md").write_text(markdown(sweep.results) + "\n")
    print(markdown(sweep.results))
    failed = [result for result in sweep.results if result.failure]
    for result in failed:
        print(f"{result.layer.number} {result.layer.kind}: {result.layer.description}: {result.failure[:300]}")
    return int(bool(failed))
