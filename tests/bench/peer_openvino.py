"""OpenVINO on the CPU, in float32 where it would choose bfloat16, and set for latency. Runs in a worker."""

import os
from pathlib import Path

import numpy as np
import openvino
from measure import median_ms, relative_error
from rows import Record, Row


class Peer:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.requests: dict[Row, openvino.InferRequest] = {}

    def prepare(self, _peer: str, row: Row) -> Record:
        case = row.case(self.work)
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
        }
        request = openvino.Core().compile_model(str(case.model), "CPU", settings).create_infer_request()
        request.infer({name: np.load(path) for name, path in case.inputs.items()})  # which stay in the request
        self.requests[row] = request
        return {"version": openvino.__version__.split("-")[0]}

    def error(self, _peer: str, row: Row) -> float:
        return relative_error(self.requests[row].infer()[0], row.case(self.work))

    def time(self, _peer: str, row: Row, seconds: float) -> float:
        return median_ms(lambda: self.requests[row].infer(share_outputs=True), seconds)
