import re
from pathlib import Path

import gpufuse
import onnx.parser
import pytest

SOURCE = Path(__file__).resolve().parents[2]


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)


def refuses(text):
    return pytest.raises(gpufuse.Error, match=re.escape(text))


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (SOURCE / page).read_text(), re.MULTILINE | re.DOTALL)
