"""Python's values as gpufusec's flags, and the flags that gpufusec advises as Python's keywords."""

import operator
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import Error

Size = int | range

# A keyword is its flag's name, in the plural where it takes a dict.
_DICT_KEYWORDS = {
    "dims": "--dim",
    "shapes": "--shape",
    "bounds": "--bound",
    "consts": "--const",
    "inputs": "--input",
    "graphs": "--graph",
    "states": "--state",
}


def flag_of(keyword: str) -> str:
    return _DICT_KEYWORDS.get(keyword, "--" + keyword.replace("_", "-"))


def _size(keyword: str, size: Any) -> str:
    if not isinstance(size, range):
        try:
            return str(operator.index(size))
        except TypeError:
            raise Error(f"{keyword}= takes integers and ranges as sizes, not {size!r}") from None
    if not size:
        raise Error(f"{keyword}= has {size}, which is empty")
    low, high = sorted((size[0], size[-1]))
    if low == high:
        return str(low)
    return f"{low}..{high}" if abs(size.step) == 1 else f"{low}..{high}/{abs(size.step)}"


def _sizes(keyword: str, sizes: Any, separator: str) -> str:
    if isinstance(sizes, str):
        return sizes  # as on the command line
    several = np.iterable(sizes) and not isinstance(sizes, range)
    return separator.join(_size(keyword, size) for size in (sizes if several else [sizes]))


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple | range) or np.ndim(value):
        return f"[{','.join(map(_literal, value))}]"
    return str(value)


def _tensor(value: Any, scratch: Path) -> str:
    """An array goes through a file, and so keeps its type. Python's numbers take the input's."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if not hasattr(value, "__array__"):
        return _literal(value)
    with tempfile.NamedTemporaryFile(dir=scratch, suffix=".npy", delete=False) as file:
        np.save(file, np.asarray(value))
    return file.name


def _dict_values(keyword: str, given: Any, scratch: Path) -> Iterable[str]:
    if not isinstance(given, Mapping):
        raise Error(f"{keyword}= takes a dict with names as its keys, not {given!r:.60}")
    for name, value in given.items():
        if keyword in ("dims", "shapes"):
            yield f"{name}={_sizes(keyword, value, ',' if keyword == 'dims' else 'x')}"
        elif keyword in ("graphs", "states", "bounds"):
            yield f"{name}={value}"
        else:
            yield f"{name}={_tensor(value, scratch)}"


def flags(keyword: str, given: Any, scratch: Path) -> list[str]:
    """Each is one word, --flag=value, so that no value can be taken for a flag."""
    flag = flag_of(keyword)
    if given is None or given is False:
        return []
    if given is True:
        return [flag]
    if keyword == "inputs" and isinstance(given, list | tuple):
        values = [value for sample in given for value in _dict_values(keyword, sample, scratch)]
    elif keyword in _DICT_KEYWORDS:
        values = list(_dict_values(keyword, given, scratch))
    elif isinstance(given, str) or not np.iterable(given):
        values = [given]
    else:
        values = list(given)
    return [f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}" for value in values]


# A flag and one word of a shell's. Advice ends a line, which tells it from a flag that a sentence only mentions.
_FLAG = r"--(?:dim|shape|bound|const|cut-to|cut-from) (?:[^\s'\\]|'[^']*'|\\')+"
_ADVICE = re.compile(rf"{_FLAG}(?: {_FLAG})*$", re.MULTILINE)


def advised_keywords(message: str) -> dict[str, Any]:
    """The flags that a message of gpufusec's says to add. A value that the user must choose is `...`."""
    keywords: dict[str, Any] = {}
    words = shlex.split(" ".join(_ADVICE.findall(message)))
    for flag, word in zip(words[::2], words[1::2], strict=True):
        name, _, value = word.rpartition("=")
        sizes = tuple(int(size) if size.isdecimal() else ... for size in value.split("x") if size)
        if flag in ("--cut-to", "--cut-from"):
            keywords.setdefault(flag[2:].replace("-", "_"), []).append(word)
        elif flag == "--shape":
            keywords.setdefault("shapes", {})[name] = sizes
        elif flag == "--bound":
            keywords.setdefault("bounds", {})[name] = ...
        elif flag == "--dim":
            keywords.setdefault("dims", {})[name] = int(value) if value.isdecimal() else ...
        else:
            keywords.setdefault("consts", {})[name] = ...
    return keywords


def with_python_advice(message: str) -> str:
    keywords = ", ".join(f"{keyword}={value!r}" for keyword, value in advised_keywords(message).items())
    return f"{message}\nIn Python: {keywords.replace('Ellipsis', '...')}" if keywords else message
