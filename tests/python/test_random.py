import gpufuse
import numpy as np
from support import parse, refuses


def test_each_run_draws_afresh_and_a_seed_repeats_them():
    model = parse("g (float[n] x) => (y) { y = RandomNormalLike(x) }")
    bundle = gpufuse.compile(model, "g.gfb", dims={"n": range(1, 40001)}, target="portable")
    session = gpufuse.InferenceSession(bundle, seed=5)
    feed = {"x": np.zeros(40000, np.float32)}
    first, second = (session.run(None, feed)[0] for _ in range(2))
    np.testing.assert_allclose(np.cov(first, second), np.eye(2), atol=0.04)
    session.set_seed(5)
    np.testing.assert_array_equal(session.run(None, feed)[0], first)
    with refuses("the seed must be from 0"):
        session.set_seed(-1)
