"""Runs the sweep's layers in ONNX Runtime, for the right answer and for its time. Runs in a worker."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from layer_kinds import draw_layer
from layer_net import Net, Setting, model_of
from measure import median_ms
from peer_onnxruntime import open_session

SECONDS_A_TURN = 0.03


def feed_of(net: Net) -> dict[str, np.ndarray]:
    return {port.name: net.draw_input(port) for port in net.inputs}


class Peer:
    def __init__(self, _work: Path, seed: int, setting: Setting) -> None:
        self.seed, self.setting = seed, setting

    def error(self, number: int, result: Path) -> float:
        net = draw_layer(self.seed, number, self.setting).net
        expected = open_session(model_of([net]).SerializeToString()).run(None, feed_of(net))[0]
        return float(np.linalg.norm(np.load(result) - expected) / np.linalg.norm(expected))

    def compile(self, number: int) -> None:
        """A session is quick to make, and its threads must be gone before our turn."""

    def time_us(self, number: int) -> float:
        """On images with their channels first, which is how it wants them."""
        net = draw_layer(self.seed, number, replace(self.setting, channels_last=False)).net
        session = open_session(model_of([net]).SerializeToString())
        binding = session.io_binding()  # so that no result is copied
        feed = feed_of(net)
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output(net.output)
        return 1e3 * median_ms(lambda: session.run_with_iobinding(binding), SECONDS_A_TURN)
