"""Ways to make a state from its old value, many of which look like an append and must not be done in place."""

import gpufuse
import numpy as np
import onnx.parser
import onnxruntime
import pytest

GROWING = "float[batch, new, 4] x, float[batch, past, 4] s"
FIXED = "float[batch, 1, 4] x, float[batch, 3, 4] s"
CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] back1 = {-1}, int64[1] back3 = {-3},
    int64[1] end = {9999}, int64[1] start = {-9999}, int64 rows = {1}>"""
RANGES = {"batch": range(1, 4), "new": range(1, 5), "past": range(60)}

# Each makes the state `t` from `s`, and the output `y`.
FORMS = {
    "prepended": (GROWING, "t = Concat <axis = 1> (x, s) y = CumSum(t, rows)"),
    "window": (GROWING, "c = Concat <axis = 1> (s, x) t = Slice(c, back3, end, one) y = CumSum(c, rows)"),
    "two parts": (GROWING, "r = Relu(x) t = Concat <axis = 1> (s, x, r) y = Softmax <axis = 1> (t)"),
    "part from the past": (GROWING, "m = ReduceSum(s, one) k = Add(x, m) y = Tanh(k) t = Concat <axis = 1> (s, y)"),
    "changed after the append": (GROWING, "c = Concat <axis = 1> (s, x) t = Sin(c) y = CumSum(c, rows)"),
    "samples reordered": (GROWING, "r = Slice(s, back1, start, zero, back1) t = Concat <axis = 1> (r, x) y = Neg(t)"),
    "the last input": (GROWING, "m = ReduceSum(s, one) y = Sub(x, m) t = Identity(x)"),
    "appended twice": (GROWING, "k = Tanh(x) t = Concat <axis = 1> (s, k) z = Concat <axis = 1> (s, x) y = Sub(t, z)"),
    "last row dropped": (
        GROWING,
        "c = Slice(s, zero, back1, one) t = Concat <axis = 1> (c, x, x) y = Concat <axis = 1> (s, x)",
    ),
    "part shared": (
        GROWING,
        "k = Softmax(x) t = Concat <axis = 1> (s, k) z = Concat <axis = 2> (k, x) y = Softmax <axis = 1> (z)",
    ),
    "old row read after": (FIXED, "t = TensorScatter(s, x) u = Sub(t, s) y = CumSum(u, rows)"),
    "integers": (
        "float[batch, new, 4] x, int64[batch, past, 4] s",
        "i = Cast <to = 7> (x) t = Concat <axis = 1> (s, i) y = CumSum(t, rows)",
    ),
    "counter": ("float[batch, new, 4] x, int64 s", "t = Add(s, rows) f = Cast <to = 1> (s) y = Mul(x, f)"),
}


@pytest.mark.parametrize("form", FORMS)
def test_runs_agree_with_passing_the_state_by_hand(form):
    inputs, body = FORMS[form]
    header = '<ir_version: 10, opset_import: ["" : 24]>'
    model = onnx.parser.parse_model(f"{header} form ({inputs}) => (y, t) {CONSTANTS} {{ {body} }}")
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    dims = {name: sizes for name, sizes in RANGES.items() if name in inputs}
    session = gpufuse.InferenceSession(gpufuse.compile(model, "m.gfb", dims=dims, states={"t": "s"}, target="portable"))
    random = np.random.default_rng(0)
    x_port, s_port = reference.get_inputs()

    for batch in (3, 2):  # the larger first, so that stale rows would show
        session.reset_state()
        shape = [{"batch": batch, "past": 0}.get(size, size) for size in s_port.shape]
        state = np.zeros(shape, np.int64 if "int64" in s_port.type else np.float32)
        for new in (4, 1, 3, 1):
            shape = [{"batch": batch, "new": new}.get(size, size) for size in x_port.shape]
            x = random.normal(scale=2, size=shape).astype(np.float32)
            y, state = reference.run(None, {"x": x, "s": state})
            np.testing.assert_allclose(session.run(None, {"x": x})[0], y, atol=1e-5, rtol=1e-5, strict=True)
            np.testing.assert_allclose(session.get_state()["s"], state, atol=1e-5, strict=True)
