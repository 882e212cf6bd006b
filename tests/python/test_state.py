"""State on the device, and several graphs in one bundle, beside ONNX Runtime with the state passed by hand."""

import logging

import gpufuse
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper
from support import refuses

RANDOM = np.random.default_rng(0)
CACHES = {"present.*": "past.*"}


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def parse(graph, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


PORTS = """(float[batch, tokens, 32] x, float[batch, 2, past, 16] "past.key", float[batch, 2, past, 16] "past.value" %s)
    => (y, "present.key", "present.value")"""
WEIGHTS = {name: floats(32, 32) / 6 for name in ("wq", "wk", "wv")}
PROJECTIONS = "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"
CONCATENATING = parse(
    f"""g {PORTS % ""} {{ {PROJECTIONS}
    y, "present.key", "present.value" = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1>
        (q, k, v, , "past.key", "past.value") }}""",
    **WEIGHTS,
)
GROUPED = parse(
    f"""g {PORTS % ', int32[batch, "past + tokens"] mask'} <int64[1] second = {{1}}, int32 one = {{1}}> {{ {PROJECTIONS}
    filled = ReduceSum(mask, second) last = Sub(filled, one)
    columns = Shape <start = 1> (mask) total = Cast <to = 6> (columns)
    y, "present.key", "present.value" = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
        (q, k, v, "past.key", "past.value", last, total) }}""",
    **WEIGHTS,
)
DIMS = {"batch": range(1, 4), "tokens": [1, range(2, 9)], "past": range(20)}


class Peer:
    def __init__(self, model, **state):
        self.session, self.state = onnxruntime.InferenceSession(model.SerializeToString()), state

    def run(self, feed):
        result, *state = self.session.run(None, feed | self.state)
        self.state = dict(zip(self.state, state, strict=True))
        return result


def empty_caches(batch):
    return {name: np.zeros((batch, 2, 0, 16), np.float32) for name in ("past.key", "past.value")}


def step(session, peer, batch, tokens, tolerance=1e-5):
    feed = {"x": floats(batch, tokens, 32)}
    if len(session.get_inputs()) > 1:
        feed["mask"] = np.ones((batch, peer.state["past.key"].shape[2] + tokens), np.int32)
    np.testing.assert_allclose(session.run(None, feed)[0], peer.run(feed), atol=tolerance)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundles") / "decoder.gfb"
    return gpufuse.compile(CONCATENATING, path, dims=DIMS, states=CACHES, target="cpu", verify=True, self_test=True)


@pytest.mark.parametrize(
    ("model", "target", "precision"),
    [(CONCATENATING, "native", "fp16"), (GROUPED, "portable", "fp32"), (GROUPED, "native", "fp32")],
    ids=["concat", "grouped", "grouped-chained"],
)
def test_a_cache_grows_and_is_cut_and_reset(model, target, precision):
    bundle = gpufuse.compile(model, "g.gfb", dims=DIMS, states=CACHES, target=target, device=0, precision=precision)
    session, peer = gpufuse.InferenceSession(bundle), Peer(model, **empty_caches(1))
    tolerance = 1e-2 if precision == "fp16" else 1e-5
    assert [output.name for output in session.get_outputs()] == ["y"]
    for tokens in (5, 1, 1, 8, 1):
        step(session, peer, 1, tokens, tolerance)
    for name, cache in session.get_state().items():
        np.testing.assert_allclose(cache, peer.state[name], atol=tolerance)

    session.cut_state(3)
    peer.state = {name: cache[:, :, :3] for name, cache in peer.state.items()}
    step(session, peer, 1, 2, tolerance)

    peer.state = {name: floats(2, 2, 7, 16) for name in peer.state}
    session.set_state(peer.state)
    step(session, peer, 2, 1, tolerance)

    session.reset_state()
    peer.state = empty_caches(3)
    for tokens in (4, 1):
        step(session, peer, 3, tokens, tolerance)


def test_a_cache_is_not_copied(capsys):
    """The step that writes the new rows is the projection itself."""
    gpufuse.compile(CONCATENATING, "g.gfb", dims=DIMS | {"tokens": 1}, states=CACHES, target="portable", explain=True)
    assert "template  map" not in capsys.readouterr().out


def test_errors_leave_the_state_whole(decoder):
    session, peer = gpufuse.InferenceSession(decoder), Peer(CONCATENATING, **empty_caches(1))
    assert session.self_test == "passed"
    for tokens in (8, 8, 4):
        step(session, peer, 1, tokens)
    with refuses("the state 'past.key' is full: 'past' is 20, and was compiled up to 19") as raised:
        session.run(None, {"x": floats(1, 1, 32)})
    assert raised.value.status == gpufuse.Status.STATE_FULL
    with refuses("has length 20, and cannot be cut to 21"):
        session.cut_state(21)
    with refuses("has room for 27, and cannot have size 28"):
        session.set_state({"past.key": floats(1, 2, 28, 16)})

    session.cut_state(19)
    peer.state = {name: cache[:, :, :19] for name, cache in peer.state.items()}
    with refuses("axis 0 of the state 'past.key' has size 1, but this run takes 2"):
        session.run(None, {"x": floats(2, 1, 32)})
    step(session, peer, 1, 1)


def test_sessions_have_their_own_state(decoder):
    pairs = [(gpufuse.InferenceSession(decoder), Peer(CONCATENATING, **empty_caches(1))) for _ in range(2)]
    for tokens in (3, 1, 2):
        for session, peer in pairs:
            step(session, peer, 1, tokens)


def test_halves_of_a_cache_round_as_numpy_does():
    bundle = gpufuse.compile(CONCATENATING, "g.gfb", dims=DIMS, states=CACHES, target="cpu", precision="fp16")
    session = gpufuse.InferenceSession(bundle)
    values = floats(3, 2, 19, 16) * np.exp2(RANDOM.integers(-28, 13, (3, 2, 19, 16))).astype(np.float32)
    values.flat[:6] = np.inf, np.nan, 65519, 2**-25, 1 + 2**-11, 1 + 3 * 2**-11
    session.set_state({"past.key": values})
    np.testing.assert_array_equal(session.get_state()["past.key"], values.astype(np.float16))
    with refuses("too large for the state 'past.key', which is kept in float16"):
        session.set_state({"past.key": np.full((1, 2, 1, 16), 65520, np.float32)})


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_fixed_cache_is_written_where_the_data_say(mode):
    model = parse(f"""g (float[2, 3, 4] x, int64[2] at, float[2, 7, 4] cache) => (y, next) <int64[1] rows = {{1}}> {{
        next = TensorScatter <axis = 1, mode = "{mode}"> (cache, x, at)
        y = ReduceSum(next, rows) }}""")
    session = gpufuse.InferenceSession(gpufuse.compile(model, "g.gfb", states={"next": "cache"}, target="cpu"))
    cache = np.zeros((2, 7, 4), np.float32)
    for starts in ([0, 2], [4, 1], [2, 4], *[[6, 5]] * (mode == "circular")):
        x = floats(2, 3, 4)
        for sample, start in enumerate(starts):
            cache[sample, np.arange(start, start + 3) % 7] = x[sample]
        np.testing.assert_allclose(session.run(None, {"x": x, "at": starts})[0][:, 0], cache.sum(1), atol=1e-5)
    np.testing.assert_array_equal(session.get_state()["cache"], cache)
    with refuses("no state that grows"):
        session.cut_state(0)


def test_states_that_are_made_from_one_another_are_replaced_together():
    model = parse(
        """g (float[40, 40] x, float[40, 40] a, float[40, 40] b, float[40, 40] c) => (y, next_a, next_b, next_c) {
        turned = Transpose(b)
        next_a = Add(turned, x)
        next_b = Transpose(a)
        mixed = MatMul(next_a, w)
        next_c = Tanh(mixed)
        later = MatMul(next_c, w)
        y = Add(later, c) }""",
        w=floats(40, 40) / 8,
    )
    bundle = gpufuse.compile(model, "g.gfb", states={"next_*": "*"}, target="native", device=0)
    session = gpufuse.InferenceSession(bundle)
    peer = Peer(model, **{name: np.zeros((40, 40), np.float32) for name in "abc"})
    for _ in range(4):
        feed = {"x": floats(40, 40)}
        np.testing.assert_allclose(session.run(None, feed)[0], peer.run(feed), atol=1e-5)


def test_graphs_share_state_and_weights():
    weight = floats(256, 256)
    encoder = parse("e (float[length, 256] sound) => (memory) { memory = MatMul(sound, w) }", w=weight)
    decoder = parse(
        """d (float[1, 256] token, float[length, 256] heard) => (scores) {
        query = MatMul(token, same) scores = Gemm <transB = 1> (query, heard) }""",
        same=weight,
    )
    options = {"dims": {"length": range(1, 10)}, "states": {"memory": "heard"}, "target": "cpu", "verify": True}
    bundle = gpufuse.compile(None, "g.gfb", graphs={"encoder": encoder, "decoder": decoder}, **options)
    assert bundle.stat().st_size < 1.5 * weight.nbytes
    session = gpufuse.InferenceSession(bundle)
    assert session.graphs == ["encoder", "decoder"] and session.get_outputs("encoder") == []
    for length in (7, 3):
        sound, token = floats(length, 256), floats(1, 256)
        assert session.run(None, {"sound": sound}, graph="encoder") == []
        (scores,) = session.run(None, {"token": token}, graph="decoder")
        np.testing.assert_allclose(scores, token @ weight @ (sound @ weight).T, rtol=1e-4, atol=1e-2)
    with refuses("there is no graph 'other'; the bundle has 'encoder', 'decoder'"):
        session.run(None, {}, graph="other")


def test_the_flag_is_suggested(caplog):
    with caplog.at_level(logging.INFO, "gpufuse"):
        gpufuse.compile(CONCATENATING, "g.gfb", dims={"batch": 1, "tokens": 1, "past": 4}, target="portable")
    assert "add --state 'present.*=past.*'" in caplog.text


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"presents.*": "past.*"}, "no graph has an output 'presents.*'"),
        ({"present.key": "past.keys"}, "no graph has an input 'past.keys'; did you mean 'past.key'?"),
        ({"present.*": "past.key"}, "each side must have one *, or neither any"),
        ({"y": "past.key"}, "output 'y' and input 'past.key' differ"),
        ({"present.key": "past.key", "present.value": "past.key"}, "feeds both 'present.key' and 'present.value'"),
    ],
)
def test_wrong_pairs_are_refused(states, message):
    with refuses(message):
        gpufuse.compile(CONCATENATING, "g.gfb", dims=DIMS, states=states, target="portable")
