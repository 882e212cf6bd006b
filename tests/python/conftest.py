"""These tests use the installed package; `./dev python` builds and installs it first."""

import gpufuse
import pytest
from support import parse


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run all of ONNX's cases, not a sample")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def affine(tmp_path_factory):
    """A bundle with four sets of shapes: y = 2x + k, and the sum of each row of x."""
    model = parse("""affine (float[batch, width] x, int32 k) => (float[batch, width] y, float[batch] sums, flat)
        <float two = {2}, int64[1] last = {1}, int64[1] all = {-1}> {
          doubled = Mul(x, two)
          offset = Cast <to = 1> (k)
          y = Add(doubled, offset)
          sums = ReduceSum <keepdims = 0> (x, last)
          flat = Reshape(x, all)
        }""")
    model.metadata_props.add(key="größe", value="klein")
    path = tmp_path_factory.mktemp("bundles") / "my näme.gfb"
    return gpufuse.compile(model, path, dims={"batch": [1, 2], "width": [3, 5]}, target="portable")
