"""The installed programs, and the commands that start them."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _cpu_driver

PREFIX = Path(__file__).resolve().parent
"""The folder that holds bin/, include/ and lib/."""


def program(name: str) -> str:
    return str(PREFIX / "bin" / name)


def _become(name: str) -> NoReturn:
    # Python ignores these signals, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program(name), [name, *sys.argv[1:]], _cpu_driver.child_environment())


def gpufusec() -> NoReturn:
    _become("gpufusec")


def gpufuse() -> NoReturn:
    _become("gpufuse")
