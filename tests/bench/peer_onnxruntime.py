"""ONNX Runtime on the CPU, with all its optimisations and a thread for each core that we may use. Runs in a worker."""

import os
import time
from pathlib import Path

import numpy as np
import onnxruntime
from measure import median_ms, relative_error
from rows import Case, Record, Row


def open_session(model: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Session:
    def __init__(self, case: Case) -> None:
        self.feed = {name: np.load(path) for name, path in case.inputs.items()}
        self.session = open_session(str(case.model))

    def run(self) -> np.ndarray:
        return self.session.run(None, self.feed)[0]


class Peer:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.sessions: dict[Row, Session] = {}

    def prepare(self, _peer: str, row: Row) -> Record:
        self.sessions[row] = Session(row.case(self.work))
        return {"version": onnxruntime.__version__}

    def error(self, _peer: str, row: Row) -> float:
        return relative_error(self.sessions[row].run(), row.case(self.work))

    def time(self, _peer: str, row: Row, seconds: float) -> float:
        median = median_ms(self.sessions[row].run, seconds)
        time.sleep(0.3)  # its threads spin for a while after a run, and would slow the side that comes next
        return median


def first_result_ms(case: Case) -> float:
    """From opening the model to its first output, in a fresh process whose imports are done."""
    start = time.perf_counter()
    Session(case).run()
    return 1e3 * (time.perf_counter() - start)
