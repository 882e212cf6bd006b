"""The pages whose examples need Python, from top to bottom."""

import re
import subprocess
import sys

import numpy as np
from support import blocks


def test_python_page():
    script = "".join(text for language, text in blocks("docs/python.md") if language == "python")
    subprocess.run([sys.executable, "-c", script], check=True)


def numbers(text):
    return [float(word) for word in re.findall(r"-?\d+\.\d*", text)]


def test_minilm_page():
    printed, compared = "", 0
    for language, text in blocks("docs/minilm.md"):
        if language == "python":
            printed = subprocess.check_output([sys.executable, "-c", text], text=True)
        elif language == "sh":
            subprocess.run(["bash", "-e", "-c", text], check=True)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                done = subprocess.run(command, shell=True, capture_output=True, text=True)
                assert done.stderr == shown if shown else done.returncode == 0, done.stderr
        else:
            np.testing.assert_allclose(numbers(printed), numbers(text), atol=0.011)
            compared += 1
    assert compared
