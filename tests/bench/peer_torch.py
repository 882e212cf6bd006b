"""PyTorch in fp32 with TF32 off, in fp16 with channels last, and that through torch.compile. Runs in a worker.

On a GPU each is captured in a CUDA graph and replayed, so that Python costs it nothing.
"""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path

import models
import torch
from measure import median_ms, relative_error
from rows import Record, Row

Run = Callable[[], torch.Tensor]


def captured(forward: Run) -> Run:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward()

    def replay() -> torch.Tensor:
        graph.replay()
        torch.cuda.synchronize()
        return output

    return replay


class Peer:
    def __init__(self, work: Path, device: str, compile_threads: int) -> None:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(work / "inductor"))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(compile_threads))
        if device == "cuda":
            torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.work, self.device = work, device
        self.runs: dict[tuple[str, Row], Run] = {}
        self.alive: list[Run] = []  # a graph holds only the addresses of its weights and inputs

    def place(self, tensor: torch.Tensor, half: bool) -> torch.Tensor:
        tensor = tensor.to(self.device)
        if half and tensor.is_floating_point():
            tensor = tensor.half()
        return tensor.contiguous(memory_format=torch.channels_last) if half and tensor.dim() == 4 else tensor

    def prepare(self, peer: str, row: Row) -> Record:
        half = peer != "torch-fp32"
        model, named = models.build(row.model, row.batch, fused=True)
        model = model.to(self.device)
        if half:
            model = model.half().to(memory_format=torch.channels_last)
        inputs = [self.place(value, half) for value in named.values()]
        with (self.work / "device.lock").open("w") as lock:  # cuDNN times its algorithms now: one process at a time
            fcntl.flock(lock, fcntl.LOCK_EX)
            model(*inputs).cpu()
        if peer == "torch-compile":
            model = torch.compile(model, dynamic=False)

        def forward() -> torch.Tensor:
            return model(*inputs)

        forward()
        self.alive.append(forward)
        self.runs[peer, row] = captured(forward) if self.device == "cuda" else forward
        return {"version": str(torch.__version__)}

    def error(self, peer: str, row: Row) -> float:
        return relative_error(self.runs[peer, row]().float().cpu().numpy(), row.case(self.work))

    def time(self, peer: str, row: Row, seconds: float) -> float:
        return median_ms(self.runs[peer, row], seconds)
