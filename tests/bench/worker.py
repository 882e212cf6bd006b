"""A Python process that answers calls, so that a crash or a hang in a framework costs only its own rows."""

import importlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


class Failure(Exception):
    """One step failed; the message says how."""


def end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)


def serve(connection: Connection, log: Path, module: str, peer_arguments: tuple[object, ...]) -> None:
    os.setpgid(0, 0)  # so that closing the worker ends the compilers that it started too
    threading.Thread(target=end_with_parent, daemon=True).start()
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    host: Any = None
    while True:
        try:
            name, arguments = connection.recv()
        except EOFError:
            return
        try:
            if host is None:
                imported = importlib.import_module(module)
                host = imported.Peer(*peer_arguments) if peer_arguments else imported
            connection.send((True, getattr(host, name)(*arguments)))
        except Exception as error:
            traceback.print_exc()
            connection.send((False, f"{type(error).__name__}: {error}"))


class Worker:
    """Calls the functions of `module` or, given arguments for it, the methods of its Peer."""

    def __init__(self, log: Path, module: str, *peer_arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, log, module, peer_arguments))
        self.process.start()
        theirs.close()

    def call(self, deadline: float, name: str, *arguments: object) -> Any:
        if time.monotonic() >= deadline:
            raise Failure(f"no time was left for {name}")
        try:
            self.connection.send((name, arguments))
            if not self.connection.poll(max(0.0, deadline - time.monotonic())):
                self.close()
                raise Failure(f"{name} ran out of time")
            succeeded, result = self.connection.recv()
        except (EOFError, OSError) as error:
            raise Failure(f"the process for {name} has ended") from error
        if not succeeded:
            raise Failure(result)
        return result

    def close(self) -> None:
        if self.process.pid and self.process.is_alive():
            try:
                os.killpg(self.process.pid, signal.SIGKILL)
            except ProcessLookupError:  # it has no group of its own yet
                self.process.kill()
        self.process.join()


def call_once(log: Path, deadline: float, module: str, name: str, *arguments: object) -> Any:
    worker = Worker(log, module)
    try:
        return worker.call(deadline, name, *arguments)
    finally:
        worker.close()
