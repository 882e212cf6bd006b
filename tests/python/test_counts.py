"""Sizes that the data decides, on drawn data, beside ONNX Runtime."""

import gpufuse
import numpy as np
import onnxruntime
import pytest
from support import parse, refuses

DRAWS = 24
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def longs(low, high, *shape):
    return RANDOM.integers(low, high, shape, endpoint=True)


def one_of(*choices):
    return choices[RANDOM.integers(len(choices))]


def mask(share, *shape):
    return RANDOM.random(shape) < share


def detections(share):
    """Whole numbers, so that scores tie and overlaps meet the threshold exactly."""
    return {
        "boxes": longs(0, 8, 2, 50, 4).astype(np.float32),
        "scores": longs(1, 10, 2, 3, 50).astype(np.float32),
        "most": np.array([one_of(0, 3, 50, 2**63 - 1)]),
        "overlap": np.array([one_of(0, 0.25, 0.5, 1)], np.float32),
        "least": np.array([10 - 10 * share], np.float32),
    }


# A graph, and what draws its inputs. `share` falls from 1 to 0, so that what lies past a count is stale.
CASES = {
    "masks": (
        """(float[3, 4, 5] x, bool[3, 4, 5] m, bool[3] few, bool[60] flat)
          => (int64[3, ?] at, float[3, ?, 5] a, float[?] b) {
          at = NonZero(m)  a = Compress <axis = -2> (x, few)  b = Compress(x, flat) }""",
        lambda share: {"x": floats(3, 4, 5), "m": mask(share, 3, 4, 5), "few": mask(share, 3), "flat": mask(share, 60)},
    ),
    "unique": (
        """(int64[2, 9, 3] x) => (int64[?] a, int64[?] b, int64[?] c, int64[?] d,
                                  int64[2, ?, 3] e, int64[?] f, int64[?] g, int64[?] h) {
          a, b, c, d = Unique <sorted = 0> (x)  e, f, g, h = Unique <axis = 1> (x) }""",
        lambda share: {"x": longs(-3, 3, 2, 9, 3) * mask(share**2, 2, 9, 3)},
    ),
    "suppression": (
        """(float[2, 50, 4] boxes, float[2, 3, 50] scores, int64[1] most, float[1] overlap, float[1] least)
          => (int64[?, 3] a, int64[?, 3] b) {
          a = NonMaxSuppression(boxes, scores, most, overlap, least)
          b = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap) }""",
        detections,
    ),
    "slices": (
        """(float[7, 9] x, int64[2] starts, int64[2] ends, int64[1] k) => (float[?, ?] a, float[?, ?] b, float[7, ?] c)
          <int64[2] axes = {0, 1}, int64[2] steps = {-2, 3}> {
          a = Slice(x, starts, ends)  b = Slice(x, starts, ends, axes, steps)  c, at = TopK(x, k) }""",
        lambda share: {
            "x": floats(7, 9),
            "starts": longs(-11, 11, 2),
            "ends": one_of(longs(-11, 11, 2), np.array([-(2**63), 2**63 - 1])),
            "k": np.array([round(9 * share)]),
        },
    ),
    "ranges": (
        """(int64 a, int64 b, int64 c, float p, float q, float r) => (int64[?] whole, float[?] real) {
          whole = Range(a, b, c)  real = Range(p, q, r) }""",
        lambda _: {
            "a": longs(-9, 9),
            "b": longs(-9, 9),
            "c": np.array(one_of(-3, -1, 1, 2)),
            "p": np.array(one_of(0, 1.5), np.float32),
            "q": np.array(one_of(-2, 0.3, 0.9, 2), np.float32),
            "r": np.array(one_of(0.1, 0.3, -0.5), np.float32),
        },
    ),
    "shapes": (
        """(float[4, 1, 6] x, int64[3] to, int64[3] wide, int64[3] times, int64[6] pads)
          => (float[?, ?, ?] a, float[?, ?, ?] b, float[?, ?, ?] c, float[?, ?, ?] d) {
          a = Reshape(x, to)  b = Expand(x, wide)  c = Tile(x, times)  d = Pad(x, pads) }""",
        lambda _: {
            "x": floats(4, 1, 6),
            "to": np.array(one_of([0, -1, 2], [24, 1, 1], [2, 0, -1], [-1, 4, 0], [2, 3, 4])),
            "wide": np.array([one_of(1, 4), one_of(1, 5), one_of(1, 6)]),
            "times": longs(0, 2, 3),
            "pads": longs(np.array([-1, 0, -2, -1, 0, -2]), 2, 6),
        },
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_draw_gives_what_onnx_runtime_does(name):
    graph, draw = CASES[name]
    model = parse(f"{name} {graph}")
    ours = gpufuse.InferenceSession(gpufuse.compile(model, "net.gfb", bound=24, target="cpu"))
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for share in np.linspace(1, 0, DRAWS):
        feed = draw(share)
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5, strict=True, err_msg=str(feed))


def test_passing_a_bound_raises_and_the_session_goes_on():
    model = parse("g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }")
    with refuses("In Python: bounds={'y': ...}"):
        gpufuse.compile(model, "net.gfb", target="cpu")
    session = gpufuse.InferenceSession(gpufuse.compile(model, "net.gfb", bounds={"y": 5}, target="cpu"))
    assert session.get_outputs()[0].shape == ["count(y)"]
    for size in (6, -1, 2**40):
        with refuses("node 'y' (ConstantOfShape) needs its size to be from 0 to its bound of 5") as raised:
            session.run(None, {"n": [size]})
        assert raised.value.status == gpufuse.Status.DATA_SIZE
    assert session.run(None, {"n": [5]})[0].shape == (5,)
