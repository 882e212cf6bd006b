"""A decoder that has an If on whether to use its caches, with those as state."""

import gpufuse
import numpy as np
import onnxruntime
from support import parse, refuses

MODEL = """merged (float[new, 4] x, float[3, 4] source, float[past, 4] own, float[3, 4] cross, bool[1] cached)
    => (float[?, ?] y, float[?, ?] next_own, float[?, ?] next_cross) {
  y, next_own, next_cross = If(cached) <
    then_branch = later () => (a, grown, nothing) {
      key = Tanh(x)
      grown = Concat <axis = 0> (own, key)
      a = Gemm <transB = 1> (grown, cross)
      nothing = Constant <value = float[0, 4] {}> ()
    },
    else_branch = first () => (b, keys, made) {
      keys = Sin(x)
      made = Cos(source)
      b = Gemm <transB = 1> (keys, made)
    }>
}"""


def test_both_branches_keep_their_caches_on_the_device():
    model = parse(MODEL)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    dims = {"new": range(1, 4), "past": range(20)}
    session = gpufuse.InferenceSession(
        gpufuse.compile(model, "m.gfb", dims=dims, states={"next_own": "own", "next_cross": "cross"}, target="portable")
    )
    random = np.random.default_rng(0)
    for _ in range(2):
        session.reset_state()
        state = {"own": np.zeros((0, 4), np.float32), "cross": np.zeros((3, 4), np.float32)}
        for step, new in enumerate((3, 1, 2)):
            feed = {"x": random.random((new, 4), np.float32), "source": random.random((3, 4), np.float32)}
            feed["cached"] = np.array([step > 0])
            y, own, cross = reference.run(None, feed | state)
            state = {"own": own, "cross": cross if cross.size else state["cross"]}
            np.testing.assert_allclose(session.run(None, feed)[0], y, atol=1e-5, strict=True)

    with refuses("needs past to equal 0"):
        session.run(None, feed | {"cached": np.array([False])})
