"""What ONNX's runner leaves out: more than one run of a prepared model, and the other entry points."""

import gpufuse.backend
import numpy as np
import onnx
from support import parse, refuses


def test_follows_new_shapes_and_new_values_that_decide_a_shape():
    prepared = gpufuse.backend.prepare(
        parse('g (float[n] x, int64[2] "the shape") => (y) { y = Reshape(x, "the shape") }')
    )
    for shape in [(2, 3), (3, 2), (2, 2), (2, 3)]:
        x = np.arange(np.prod(shape), dtype=np.float32)
        np.testing.assert_array_equal(prepared.run({"x": x, "the shape": shape})["y"], x.reshape(shape), strict=True)
    with refuses("1 inputs are given"):
        prepared.run(x)


def test_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert gpufuse.backend.run_node(node, [np.float32([1, 5]), np.float32(2)])[0].tolist() == [1, 2]


def test_refuses_a_device_that_is_not_there():
    assert not gpufuse.backend.supports_device("CUDA:99")
    with refuses("there is no device 'TPU'"):
        gpufuse.backend.prepare(parse("g (float x) => (y) { y = Neg(x) }"), "TPU")
