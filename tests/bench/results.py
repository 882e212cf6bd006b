"""The measurements so far. Each change is written out at once, so a run that is cut short keeps what it had."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import report
from rows import Record, Row
from worker import Failure


class Results:
    def __init__(self, folder: Path, about: Record, rows: list[Row]) -> None:
        self.folder, self.about = folder, about
        self.rows: dict[Row, Record] = {row: vars(row) | {"sides": {"ours": {}}, "failures": {}} for row in rows}
        self.lock = threading.Lock()
        self.started = time.monotonic()

    def say(self, message: str) -> None:
        print(f"[{time.monotonic() - self.started:4.0f} s] {message}\n", end="", flush=True)  # one write, among threads

    def add(self, row: Row, side: str, values: Record) -> None:
        with self.lock:
            self.rows[row]["sides"].setdefault(side, {}).update(values)
            self.write()

    def get(self, row: Row, side: str) -> Record:
        with self.lock:
            return dict(self.rows[row]["sides"].get(side, {}))

    @contextmanager
    def step(self, row: Row, name: str) -> Iterator[None]:
        """A failure inside is noted against the row, and goes no further."""
        try:
            yield
        except (Failure, OSError, ValueError, KeyError) as error:
            message = " ".join(str(error).split())[:500]
            self.say(f"{row} FAILED to {name}: {message}")
            with self.lock:
                self.rows[row]["failures"][name] = message
                self.write()

    @property
    def failed(self) -> bool:
        return any(record["failures"] for record in self.rows.values())

    def whole(self) -> Record:
        return self.about | {"rows": list(self.rows.values())}

    def write(self) -> None:
        whole = self.whole()
        for name, text in (("results.json", json.dumps(whole, indent=1)), ("results.md", report.markdown(whole))):
            partial = self.folder / f"{name}.partial"
            partial.write_text(text + "\n")
            partial.replace(self.folder / name)
