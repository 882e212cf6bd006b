"""The first phase, on all cores at once and untimed: export, quantize, compile, check errors, warm the peers."""

import math
import os
import shutil
import threading
import time
from argparse import Namespace
from concurrent.futures import Future, ThreadPoolExecutor

from ours import Ours
from results import Results
from rows import CPU_PEERS, MATMUL, QUANTIZED, Case, Row
from worker import Failure, Worker, call_once

Peers = dict[tuple[str, Row], Worker]


def error_limit(row: Row, case: Case) -> float:
    if row.precision in QUANTIZED:
        return 1.25 * float(case.facts["onnxruntime_error"])
    return 1e-2 if row.precision == "fp16" else 1e-4


class Preparation:
    """A thread for each task waits for what the task needs, and then for a free core."""

    def __init__(self, options: Namespace, ours: Ours, results: Results) -> None:
        self.options, self.ours, self.results = options, ours, results
        self.rows: list[Row] = options.rows
        self.deadline = time.monotonic() + options.prepare_limit
        self.cores = threading.Semaphore(options.jobs)
        self.cases: dict[Row, Future[None]] = {}
        self.workers: list[Worker] = []
        self.peers: Peers = {}

    def run(self) -> None:
        sources = dict.fromkeys(s for row in self.rows for s in self.sources_of(row))
        groups = self.peer_groups()
        with ThreadPoolExecutor(len(sources) + len(groups) + len(self.rows)) as pool:
            for source in sources:
                self.cases[source] = pool.submit(self.make_case, source)
            tasks = [pool.submit(self.warm_peers, group, len(groups)) for group in groups]
            tasks += [pool.submit(self.make_bundle, row) for row in self.rows]
            for task in tasks:
                task.result()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    @staticmethod
    def sources_of(row: Row) -> list[Row]:
        return [row.in_float, row] if row.precision in QUANTIZED else [row.source]

    def make_case(self, source: Row) -> None:
        work, log = self.options.work, self.options.log
        final = source.case(work).folder
        if final.exists():
            return
        partial = Case(final.with_suffix(".partial"))
        shutil.rmtree(partial.folder, ignore_errors=True)
        partial.folder.mkdir(parents=True)
        if source.precision in QUANTIZED:
            self.cases[source.in_float].result()
            with self.cores:
                call_once(log, self.deadline, "quantize", "quantize", source, partial, source.in_float.case(work))
        else:
            threads = min(4, self.options.jobs) if source.batch > 1 or source.model == MATMUL else 1
            with self.cores:
                call_once(log, self.deadline, "export", "export", source, partial, threads)
        partial.folder.rename(final)
        self.results.say(f"{source} exported")

    def make_bundle(self, row: Row) -> None:
        with self.results.step(row, "export"):
            self.cases[row.source].result()
            case = row.case(self.options.work)
            self.results.add(row, "model", case.facts)
            if self.options.tune == "none":  # a search times kernels, so it waits for the second phase
                with self.cores:
                    self.compile_and_check(row, self.deadline)

    def compile_and_check(self, row: Row, deadline: float) -> None:
        with self.results.step(row, "compile"):
            self.results.add(row, "ours", self.ours.compile(row, deadline))
            self.check(row, deadline, "error")
            if self.options.from_source:
                self.check(row, deadline, "source_error", "--from-source")
            self.results.say(f"{row} compiled")

    def check(self, row: Row, deadline: float, key: str, *flags: str) -> None:
        with self.results.step(row, " ".join(("run correctly", *flags))):
            error, limit = self.ours.error(row, deadline, *flags), error_limit(row, row.case(self.options.work))
            self.results.add(row, "ours", {key: error})
            if error > limit:
                raise Failure(f"the relative error is {error:.1e}, over {limit:.1e}")

    def peer_groups(self) -> list[list[tuple[str, Row]]]:
        """What each peer process holds. torch.compile is slow, so it has one for each row, and goes first."""
        groups: dict[tuple[bool, str, str], list[tuple[str, Row]]] = {}
        for row in self.rows:
            for peer in row.peers(self.options.peers):
                slow = peer == "torch-compile"
                key = (not slow, peer.split("-")[0], str(row) if slow else row.model)
                groups.setdefault(key, []).append((peer, row))
        return [groups[key] for key in sorted(groups)]

    def start_peer(self, peer: str, group_count: int) -> Worker:
        options = self.options
        if peer in CPU_PEERS:
            worker = Worker(options.log, f"peer_{peer}", options.work)
        else:
            device = "cuda" if options.machine == "nvidia" else "cpu"
            threads = math.ceil(len(os.sched_getaffinity(0)) / group_count)
            worker = Worker(options.log, "peer_torch", options.work, device, threads)
        self.workers.append(worker)
        return worker

    def warm_peers(self, group: list[tuple[str, Row]], group_count: int) -> None:
        """PyTorch builds its own copy of a model, and needs the export only to judge its output."""
        worker = self.start_peer(group[0][0], group_count)
        for peer, row in group:
            with self.results.step(row, f"prepare {peer}"):
                if peer in CPU_PEERS:
                    self.cases[row.source].result()
                with self.cores:
                    facts = worker.call(self.deadline, "prepare", peer, row)
                self.cases[row.source].result()
                self.results.add(row, peer, facts | {"error": worker.call(self.deadline + 30, "error", peer, row)})
                self.peers[peer, row] = worker
                self.results.say(f"{row} {peer} ready")
