"""The second phase, strictly one thing at a time: each row's sides take turns, then come its other measurements."""

import statistics
import time
from argparse import Namespace

from ours import Ours
from prepare import Preparation
from results import Results
from rows import Row
from worker import call_once

KEPT = ("device", "target", "code_kind", "context_ms", "load_ms", "first_run_ms", "min_ms", "p90_ms")


class Timing:
    def __init__(self, options: Namespace, ours: Ours, results: Results, preparation: Preparation) -> None:
        self.options, self.ours, self.results, self.preparation = options, ours, results, preparation

    def deadline(self) -> float:
        return time.monotonic() + float(self.options.step_limit)

    def compiled(self, row: Row) -> bool:
        return "bundle_bytes" in self.results.get(row, "ours")

    def run(self) -> None:
        for row in self.options.rows:
            if self.options.tune != "none" and self.results.get(row, "model"):
                self.preparation.compile_and_check(row, self.deadline())
            self.alternate(row)
            if self.options.profile and self.compiled(row):
                self.profile(row)
        self.preparation.close()
        for row in filter(self.compiled, self.options.rows):
            self.extras(row)

    def alternate(self, row: Row) -> None:
        """Turns spread a drift of the machine's speed over all sides. A side's time is the median of its turns."""
        sides = ["ours"] if self.compiled(row) else []
        sides += [peer for peer in self.options.peers if (peer, row) in self.preparation.peers]
        turns: dict[str, list[float]] = {side: [] for side in sides}
        for done in range(self.options.rounds):
            for side, times in turns.items():
                if len(times) == done:  # one failure ends a side's turns
                    with self.results.step(row, f"time {side}"):
                        times.append(self.turn(row, side))
                        self.results.add(row, side, {"median_ms": statistics.median(times), "turns_ms": list(times)})
        shown = [f"{side} {statistics.median(times):.3f} ms" for side, times in turns.items() if times]
        self.results.say(f"{row} {', '.join(shown) or 'has nothing to time'}")

    def turn(self, row: Row, side: str) -> float:
        if side != "ours":
            worker = self.preparation.peers[side, row]
            return float(worker.call(self.deadline(), "time", side, row, self.options.seconds))
        record = self.ours.time(row)
        self.results.add(row, side, {key: record[key] for key in KEPT})
        return float(record["median_ms"])

    def profile(self, row: Row) -> None:
        with self.results.step(row, "profile"), (self.options.out / "profiles.txt").open("a") as file:
            file.write(f"==== {row}\n{self.ours.profile(row)}\n")

    def extras(self, row: Row) -> None:
        if self.options.repeat:
            with self.results.step(row, "repeat its bits"):
                self.results.add(row, "ours", {"same_bits_runs": self.ours.check_repeats(row)})
        if self.options.start_up:
            with self.results.step(row, "time its start"):
                self.start_up(row)
        if self.options.memory:
            with self.results.step(row, "measure memory"):
                self.results.add(row, "ours", self.ours.memory(row))

    def start_up(self, row: Row) -> None:
        rounds = range(self.options.rounds)
        from_binaries = statistics.median(self.ours.first_result_ms(row) for _ in rounds)
        self.results.add(row, "ours", {"first_result_ms": from_binaries})
        self.results.add(row, "ours", {"source_first_result_ms": self.ours.first_result_ms(row, "--from-source")})
        if "onnxruntime" in self.options.peers:
            call = ("peer_onnxruntime", "first_result_ms", row.case(self.options.work))
            theirs = statistics.median(call_once(self.options.log, self.deadline(), *call) for _ in rounds)
            self.results.add(row, "onnxruntime", {"first_result_ms": theirs})
