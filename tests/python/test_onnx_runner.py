"""ONNX's own test runner, on gpufuse.backend. A case passes, or onnx_cases.txt says why not."""

import fnmatch
import functools
import re
import warnings
import zlib
from pathlib import Path

import gpufuse
import gpufuse.backend
import onnx.backend.test
import pytest

SAMPLE_ONE_IN = 25  # the driver takes about a second to build each case
PASSES, DIFFERS = "passes", "differs"
LINES = Path(__file__).with_name("onnx_cases.txt").read_text().splitlines()
EXCEPTIONS = [line.split(maxsplit=1) for line in LINES if line and not line.startswith("#")]


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # making the cases overflows on purpose
        suites = onnx.backend.test.BackendTest(gpufuse.backend).test_cases
    return {
        method.removeprefix("test_").removesuffix("_cpu"): getattr(suite(method), method)
        for suite in (suites["OnnxBackendNodeModelTest"], suites["OnnxBackendSimpleModelTest"])
        for method in dir(suite)
        if method.startswith("test_") and method.endswith("_cpu")
    }


def reason(name):
    return next((text for pattern, text in EXCEPTIONS if fnmatch.fnmatchcase(name, pattern)), PASSES)


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        one_in = 1 if metafunc.config.getoption("every_case") else SAMPLE_ONE_IN
        metafunc.parametrize("name", [name for name in cases() if zlib.crc32(name.encode()) % one_in == 0])


@pytest.mark.filterwarnings("ignore:.*it is in training form")
def test_case(name):
    assert gpufuse.backend.supports_device("CPU")  # else the runner would skip it
    if reason(name) == PASSES:
        cases()[name]()
    elif reason(name) == DIFFERS:
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            cases()[name]()
    else:
        with pytest.raises(gpufuse.Error, match=re.escape(reason(name))):
            cases()[name]()


def test_each_pattern_matches_a_case():
    assert [pattern for pattern, _ in EXCEPTIONS if not fnmatch.filter(cases(), pattern)] == []
