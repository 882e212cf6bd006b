"""./dev bench decode: generation on the CPU, from token to token through Python, in turns with ONNX Runtime.

A folder is a decoder as ONNX Runtime's genai builder writes it, or a Whisper as optimum exports it.
"""

import importlib
import json
import shutil
import statistics
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from peer_onnxruntime import open_session

PROMPT_TOKENS, NEW_TOKENS, MOST_TOKENS = 128, 32, 2048
TRANSCRIPT_TOKENS = 80  # about what 30 s of speech have
WHISPER_START = [50258, 50259, 50359, 50363]  # a transcript, in English, without times
CACHES = {"present.*": "past_key_values.*"}

Times = dict[str, float]  # in seconds, by what was timed
Side = Callable[[], tuple[Times, list[int]]]  # one turn, which also gives its tokens
Step = Callable[[list[int], int], np.ndarray]  # logits, from new tokens and how many came before


def import_gpufuse(options: Namespace) -> Any:
    """The working tree's package on the built programs, laid out as in a wheel."""
    package = options.work / "package" / "gpufuse"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(Path(__file__).resolve().parents[2] / "python" / "gpufuse", package)
    (package / "bin").symlink_to(options.bin)
    (package / "lib").symlink_to(options.bin.parent / "loader")
    sys.path.insert(0, str(package.parent))
    return importlib.import_module("gpufuse")


def best_token(logits: np.ndarray) -> int:
    return int(np.argmax(logits[0, -1]))


# ---- Decoders ----


def generate(step: Step) -> tuple[Times, list[int]]:
    prompt = np.random.default_rng(0).integers(1000, 20000, PROMPT_TOKENS).tolist()
    started = time.perf_counter()
    tokens = [best_token(step(prompt, 0))]
    prompted = time.perf_counter()
    for i in range(NEW_TOKENS):
        tokens.append(best_token(step(tokens[-1:], PROMPT_TOKENS + i)))
    a_token = (time.perf_counter() - prompted) / NEW_TOKENS
    return {f"a prompt of {PROMPT_TOKENS}": prompted - started, "a token after it": a_token}, tokens


def decoder_feed(tokens: list[int], past: int) -> dict[str, np.ndarray]:
    return {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, past + len(tokens)), np.int64)}


def decoder_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    return config


def our_decoder(gpufuse: Any, folder: Path, bundle: Path) -> Side:
    dims = {"batch_size": 1, "sequence_length": [1, range(2, PROMPT_TOKENS + 1)]}
    dims |= {"past_sequence_length": range(MOST_TOKENS), "total_sequence_length": range(1, MOST_TOKENS + 1)}
    dims |= {"kv_cache_dim": decoder_config(folder)["head_size"]}
    gpufuse.compile(folder / "model.onnx", bundle, target="native", dims=dims, states=CACHES)
    session = gpufuse.InferenceSession(bundle)

    def turn() -> tuple[Times, list[int]]:
        session.cut_state(0)  # as the peer starts again, without clearing its caches
        return generate(lambda tokens, past: session.run(None, decoder_feed(tokens, past))[0])

    return turn


def their_decoder(folder: Path) -> Side:
    """Each cache is one buffer that is both past and present, as in ONNX Runtime's own loop."""
    config, session = decoder_config(folder), open_session(str(folder / "model.onnx"))
    shape = (1, config["num_key_value_heads"], MOST_TOKENS, config["head_size"])
    names = [port.name for port in session.get_inputs() if port.name.startswith("past_key_values")]
    caches = {name: onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)) for name in names}
    binding = session.io_binding()
    binding.bind_output("logits")
    for name, cache in caches.items():
        binding.bind_ortvalue_input(name, cache)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)

    def step(tokens: list[int], past: int) -> np.ndarray:
        feed = decoder_feed(tokens, past)
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    return lambda: generate(step)


# ---- Whisper ----


def transcribe(
    start: Callable[[np.ndarray], np.ndarray], go_on: Callable[[int], np.ndarray]
) -> tuple[Times, list[int]]:
    """Of noise, for a fixed number of tokens."""
    features = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32) / 4
    started = time.perf_counter()
    tokens = [best_token(start(features))]
    while len(tokens) < TRANSCRIPT_TOKENS:
        tokens.append(best_token(go_on(tokens[-1])))
    return {f"30 s to {TRANSCRIPT_TOKENS} tokens": time.perf_counter() - started}, tokens


def whisper_files(folder: Path) -> dict[str, Path]:
    names = {"encoder": "encoder_model", "prompt": "decoder_model", "token": "decoder_with_past_model"}
    return {graph: folder / f"{name}.onnx" for graph, name in names.items()}


def our_whisper(gpufuse: Any, folder: Path, bundle: Path) -> Side:
    dims = {"batch_size": 1, "encoder_sequence_length": 1500, "decoder_sequence_length": [1, len(WHISPER_START)]}
    dims |= {"past_decoder_sequence_length": range(1, 448)}
    states = CACHES | {"last_hidden_state": "encoder_hidden_states"}
    gpufuse.compile(None, bundle, graphs=whisper_files(folder), target="native", dims=dims, states=states)
    session = gpufuse.InferenceSession(bundle)

    def start(features: np.ndarray) -> np.ndarray:
        session.run(None, {"input_features": features}, graph="encoder")
        return session.run(None, {"input_ids": [WHISPER_START]}, graph="prompt")[0]

    return lambda: transcribe(start, lambda token: session.run(None, {"input_ids": [[token]]}, graph="token")[0])


def their_whisper(folder: Path) -> Side:
    sessions = {graph: open_session(str(file)) for graph, file in whisper_files(folder).items()}
    caches: dict[str, np.ndarray] = {}

    def decode(graph: str, feed: dict[str, np.ndarray]) -> np.ndarray:
        logits, *presents = sessions[graph].run(None, feed)
        for port, present in zip(sessions[graph].get_outputs()[1:], presents, strict=True):
            caches[port.name.replace("present", "past_key_values")] = present
        return logits

    def start(features: np.ndarray) -> np.ndarray:
        (hidden,) = sessions["encoder"].run(None, {"input_features": features})
        return decode("prompt", {"input_ids": np.array([WHISPER_START]), "encoder_hidden_states": hidden})

    return lambda: transcribe(start, lambda token: decode("token", {"input_ids": np.array([[token]]), **caches}))


# ---- The table ----


def take_turns(name: str, ours: Side, theirs: Side, rounds: int) -> None:
    our_tokens, their_tokens = ours()[1], theirs()[1]  # which also warms both
    same = next((i for i, (a, b) in enumerate(zip(our_tokens, their_tokens, strict=True)) if a != b), len(our_tokens))
    pairs = []
    for _ in range(rounds):
        time.sleep(0.3)  # ONNX Runtime's threads spin for a while after a run
        pairs.append((ours()[0], theirs()[0]))
    for what in pairs[0][0]:
        our_ms, their_ms = (1e3 * statistics.median(pair[side][what] for pair in pairs) for side in range(2))
        ratio = statistics.median(a[what] / b[what] for a, b in pairs)
        print(f"| {name}, {what} | {our_ms:.1f} | {their_ms:.1f} | {ratio:.2f} | {same} of {len(our_tokens)} |")


def measure(options: Namespace) -> int:
    options.work.mkdir(parents=True, exist_ok=True)
    gpufuse, bundle = import_gpufuse(options), options.work / "decode.gfb"
    warnings.simplefilter("ignore", gpufuse.CompileWarning)  # that `native` is a CPU
    print("| | Ours, ms | ONNX Runtime | Ratio | Tokens until they differ |\n| --- |" + " ---: |" * 4)
    for folder in options.folders:
        if (folder / "genai_config.json").exists():
            take_turns(folder.name, our_decoder(gpufuse, folder, bundle), their_decoder(folder), options.rounds)
        else:
            take_turns(folder.name, our_whisper(gpufuse, folder, bundle), their_whisper(folder), options.rounds)
    return 0
