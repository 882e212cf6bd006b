"""Runs gpufusec."""

import logging
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from . import _cpu_driver
from ._bundle import Bytes, StrPath
from ._errors import CompileWarning, Error, Status
from ._flags import Size, flags, with_python_advice
from ._programs import program

_EXIT_USAGE = 2
_MESSAGE_START = re.compile(r"^gpufusec: (error|warning|note): ", re.MULTILINE)
_log = logging.getLogger("gpufuse")


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


def compile(
    model: StrPath | Bytes | ModelProto | None,
    output: StrPath,
    *,
    graphs: Mapping[str, StrPath | Bytes | ModelProto] | None = None,
    states: Mapping[str, str] | None = None,
    dims: Mapping[str, Size | Iterable[Size]] | None = None,
    shapes: Mapping[str, Sequence[Size]] | None = None,
    bound: int | None = None,
    bounds: Mapping[str, int] | None = None,
    consts: Mapping[str, Any] | None = None,
    cut_from: str | Iterable[str] | None = None,
    cut_to: str | Iterable[str] | None = None,
    precision: Literal["fp32", "fp16"] | None = None,
    keep_fp32: str | Iterable[str] | None = None,
    target: str | Iterable[str] | None = None,
    device: int | str | None = None,
    remote: str | Iterable[str] | None = None,
    tune: Literal["none", "rapid", "normal", "exhaustive"] | None = None,
    tuning_file: StrPath | None = None,
    no_chains: bool = False,
    header: StrPath | None = None,
    depfile: StrPath | None = None,
    explain: bool = False,
    dot: StrPath | None = None,
    emit_cl: StrPath | None = None,
    dump_ir: bool = False,
    verify: bool = False,
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    self_test: bool = False,
) -> Path:
    """Compiles an ONNX model, given as a path, as bytes or as a ModelProto, to the bundle `output`. Returns that path.

    Each keyword is a flag of gpufusec; see `gpufusec --help`. A flag that may be repeated takes a list, or a dict:

        graphs={"encoder": "encoder.onnx"}    with these, `model` may be None
        states={"present.*": "past_key_values.*"}
        dims={"batch": [1, 8], "seq": 128}
        shapes={"image": (1, 3, 224, 224)}
        bound=4096, bounds={"frames": 2000}    for any node, and by its name
        consts={"rate": 16000}            a number, a list, an array or a file's path
        inputs=[{"x": a}, {"x": b}]       likewise; a dict for each sample
        remote="ssh board gpufuse serve"  a whole command; or a list, with one for each device

    Reports go to sys.stdout, warnings become CompileWarning, and notes go to the logger "gpufuse".
    """
    keywords = {name: value for name, value in locals().items() if name != "model"}
    with tempfile.TemporaryDirectory(prefix="gpufuse-") as folder:
        scratch = Path(folder)
        command = [program("gpufusec")]
        if isinstance(graphs, Mapping):
            keywords["graphs"] = {
                name: _model_file(graph, scratch, i) for i, (name, graph) in enumerate(graphs.items(), 1)
            }
        for keyword, value in keywords.items():
            command += flags(keyword, value, scratch)
        if model is not None or not graphs:
            command += ["--", _model_file(model, scratch)]
        try:
            done = subprocess.run(command, capture_output=True, env=_cpu_driver.child_environment(), check=False)
        except (OSError, ValueError) as error:
            raise Error(f"cannot start gpufusec: {error}", Status.COMPILE) from error
    sys.stdout.write(done.stdout.decode(errors="backslashreplace"))
    _pass_on(done.stderr.decode(errors="backslashreplace").replace(folder + os.sep, ""), done.returncode)
    return Path(output)


def _model_file(model: StrPath | Bytes | ModelProto | None, scratch: Path, number: int = 0) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if model is None or not (isinstance(model, Bytes) or hasattr(model, "SerializeToString")):
        raise Error(
            f"a model is a path, bytes or an onnx.ModelProto, not a {type(model).__name__}; "
            "export one of PyTorch's with torch.onnx.export"
        )
    path = scratch / (f"<graph {number}>" if number else "<model>")
    path.write_bytes(model if isinstance(model, Bytes) else model.SerializeToString())
    return str(path)


def _pass_on(printed: str, exit_status: int) -> None:
    """Turns what gpufusec printed into log records, warnings and an exception."""
    foreign, *parts = _MESSAGE_START.split(printed.removesuffix("Try 'gpufusec --help'.\n"))
    if foreign:
        _log.info("%s", foreign.rstrip())  # a driver's
    failure = f"gpufusec ended with status {exit_status}\n{foreign}".rstrip()
    for level, text in zip(parts[::2], map(str.rstrip, parts[1::2]), strict=True):
        if level == "error":
            failure = with_python_advice(text)
        elif level == "warning":
            warnings.warn(text, CompileWarning, stacklevel=3)
        else:
            _log.info("%s", text)
    if exit_status:
        raise Error(failure, Status.ARGUMENT if exit_status == _EXIT_USAGE else Status.COMPILE)
