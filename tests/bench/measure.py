"""How every side is timed and judged."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from rows import Case


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """The host's clock around single runs, each of which waits for its result, after a warm-up."""

    def sample(duration: float, at_least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + duration
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return times

    sample(seconds / 4, 2)
    return 1e3 * statistics.median(sample(seconds, 5))


def relative_error(output: np.ndarray, case: Case) -> float:
    """The L2 norm of the difference from PyTorch's float32 output, over that output's norm."""
    expected = np.load(case.expected).astype(np.float64)
    if output.shape != expected.shape:
        raise ValueError(f"the output's shape is {output.shape}, not {expected.shape}")
    if not np.isfinite(output).all():
        raise ValueError("the output holds NaN or infinity")
    return float(np.sqrt(np.square(output - expected).sum() / np.square(expected).sum()))
