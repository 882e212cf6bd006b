"""./dev bench nvidia-decode: a token, a prompt and the loop from C in fp16, beside torch.compile in a CUDA graph.

A folder is a decoder as ONNX Runtime's genai builder writes it for CUDA. Without its file of weights, it gets random
ones. 4-bit models have no peer.
"""

import json
import os
import re
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import random_weights
from decode import decoder_config, decoder_feed, import_gpufuse
from ours import Ours, Words
from worker import Failure, Worker

PROMPT_TOKENS = 512
LOOP_TOKENS = 128  # half of them before that many positions, and half after
CHECKED_PROMPT, CHECKED_STEPS = 9, 64
ERROR_LIMIT = 1e-2
PICKER = """<ir_version: 8, opset_import: ["" : 21]>
pick (float16[1, tokens, {words}] scores) => (int64[1] token) <int64 last = {{-1}}> {{
  newest = Gather <axis = 1> (scores, last)
  token = ArgMax <axis = 1, keepdims = 0> (newest)
}}"""


@dataclass
class Row:
    tokens: int
    positions: int  # with those
    peer: Worker | None = None


class Model:
    def __init__(self, ours: Ours, text: str) -> None:
        folder, _, positions = text.partition(":")
        self.ours, self.folder = ours, Path(folder).resolve()
        self.work = ours.work / "decoders" / self.folder.name
        self.bundle, self.picking_bundle = self.work / "decoder.gfb", self.work / "picking.gfb"
        self.rows = [Row(1, int(count)) for count in (positions or str(PROMPT_TOKENS)).split(",")]
        self.rows.append(Row(PROMPT_TOKENS, PROMPT_TOKENS))
        self.work.mkdir(parents=True, exist_ok=True)
        self.file = random_weights.complete(self.folder / "model.onnx", self.work)
        text_ids = np.random.default_rng(0).integers(0, 1000, CHECKED_PROMPT + CHECKED_STEPS).tolist()
        self.pieces = [text_ids[:CHECKED_PROMPT], *([token] for token in text_ids[CHECKED_PROMPT:])]
        self.expected = np.empty(0)

    def ask(self, worker: Worker, name: str, *arguments: object) -> Any:
        return worker.call(time.monotonic() + self.ours.options.step_limit, name, *arguments)

    def new_peer(self) -> Worker:
        return Worker(self.ours.options.log, "decoder_torch", self.file, "cuda")

    def compile(self, bundle: Path, *graphs: str | Path) -> None:
        most = max(row.positions for row in self.rows) + LOOP_TOKENS
        dims = {"batch_size": 1, "sequence_length": f"1,2..{PROMPT_TOKENS}", "past_sequence_length": f"0..{most - 1}"}
        dims |= {"total_sequence_length": f"1..{most}", "kv_cache_dim": decoder_config(self.folder)["head_size"]}
        flags = [f"--dim={name}={value}" for name, value in dims.items()]
        flags += ["--precision", "fp16", "--state", "present.*=past_key_values.*", *self.ours.common_flags()]
        self.ours.start([self.ours.options.bin / "gpufusec", *graphs, "-o", bundle, *flags])

    def compile_with_picker(self) -> None:
        """The likeliest word is found on the device."""
        words = json.loads((self.folder / "genai_config.json").read_text())["model"]["vocab_size"]
        (self.work / "pick.onnxtxt").write_text(PICKER.format(words=words))
        graphs = [f"--graph=decoder={self.file}", f"--graph=pick={self.work / 'pick.onnxtxt'}"]
        self.compile(self.picking_bundle, *graphs, "--state=logits=scores", f"--dim=tokens=1..{PROMPT_TOKENS}")

    def find_expected(self) -> None:
        worker = self.new_peer()
        try:
            self.expected = self.ask(worker, "logits", self.pieces)
        finally:
            worker.close()

    def prepare_peer(self, row: Row) -> None:
        worker = self.new_peer()
        try:
            self.ask(worker, "prepare", row.tokens, row.positions)
            row.peer = worker
        except Failure as failure:
            worker.close()
            print(f"{self.folder.name}: no peer: {failure}")

    def tasks(self) -> list[Callable[[], None]]:
        has_peer = self.ours.options.peers and b"MatMulNBits" not in self.file.read_bytes()
        peers = [partial(self.prepare_peer, row) for row in self.rows if has_peer]
        return [*peers, partial(self.compile, self.bundle, self.file), self.compile_with_picker, self.find_expected]

    def error(self, gpufuse: Any) -> float:
        """The worst over the steps."""
        session, errors, past = gpufuse.InferenceSession(self.bundle, device=self.ours.options.device), [], 0
        for piece, expected in zip(self.pieces, self.expected, strict=True):
            logits = session.run(None, decoder_feed(piece, past))[0][0, -1].astype(np.float32)
            errors.append(np.linalg.norm(logits - expected) / np.linalg.norm(expected))
            past += len(piece)
        return float(np.max(errors))

    def bench(self, row: Row) -> dict[str, Any]:
        options, words = self.ours.options, Words()
        for name, value in decoder_feed(list(range(row.tokens)), row.positions - row.tokens).items():
            np.save(self.work / f"{name}.npy", value)
            words += ["--input", f"{name}={self.work / name}.npy"]
        words += [f"--dim=past_sequence_length={row.positions - row.tokens}", "--seconds", str(options.seconds)]
        record: dict[str, Any] = json.loads(
            self.ours.start([*self.ours.tool("bench", self.bundle, None), *words, "--json"])
        )
        return record

    def loop_ms(self, bundle: Path) -> float:
        prompt = map(str, range(PROMPT_TOKENS - LOOP_TOKENS // 2))
        words: Words = [self.ours.options.bin / "generate", bundle, str(LOOP_TOKENS), *prompt]
        done = subprocess.run(words, env=self.ours.environment, capture_output=True, text=True, check=False)
        if not (found := re.search(r"([\d.]+) ms a token", done.stderr)):
            raise Failure(done.stderr)
        return float(found[1])

    def report(self) -> None:
        for row in self.rows:
            what = f"a token at {row.positions}" if row.tokens == 1 else f"a prompt of {row.tokens}"
            record = self.bench(row)
            ms = record["median_ms"]
            peer_ms = self.ask(row.peer, "time", self.ours.options.seconds) if row.peer else None
            beside = f"{peer_ms:.3f} | {ms / peer_ms:.2f}" if peer_ms else " | "
            print(f"| {self.folder.name}, {what} | {ms:.3f} | {beside} | {record['load_ms']:.0f} |", flush=True)
        for what, bundle in (("the host", self.bundle), ("the device", self.picking_bundle)):
            print(f"| {self.folder.name}, the loop from C, picking on {what} | {self.loop_ms(bundle):.3f} | | | |")


def measure(options: Namespace) -> int:
    for folder in (options.work, options.out):
        folder.mkdir(parents=True, exist_ok=True)
    ours = Ours(options)
    print(ours.devices(), flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        models = list(pool.map(lambda text: Model(ours, text), options.folders))
        try:
            list(pool.map(lambda task: task(), [task for model in models for task in model.tasks()]))
            print("| | Ours, ms | `torch.compile` | Ratio | Loading, ms |\n| --- |" + " ---: |" * 4)
            for model in models:
                model.report()
        finally:
            for peer in (row.peer for model in models for row in model.rows if row.peer):
                peer.close()
    os.environ.update(ours.environment)
    gpufuse = import_gpufuse(options)
    errors = {model.folder.name: model.error(gpufuse) for model in models}
    for name, error in errors.items():
        print(f"{name}: the worst error of {CHECKED_STEPS} steps against float32 is {error:.1e}")
    return int(not all(error <= ERROR_LIMIT for error in errors.values()))
