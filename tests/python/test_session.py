import copy
import ctypes
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import gpufuse
import numpy as np
import onnx
import pytest
from support import SOURCE, parse, refuses

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def session(affine):
    return gpufuse.InferenceSession(affine)


def y_of(session, x, k=1):
    return session.run(["y"], {"x": x, "k": k})[0]


def test_describes_itself_as_onnx_runtime_does(session):
    assert [(a.name, a.shape, a.type) for a in session.get_inputs()] == [
        ("x", ["batch", "width"], "tensor(float)"),
        ("k", [], "tensor(int32)"),
    ]
    assert [a.shape for a in session.get_outputs()] == [["batch", "width"], ["batch"], [None]]
    assert session.get_modelmeta().custom_metadata_map == {"größe": "klein"}
    assert session.target == "portable"
    assert session.device in gpufuse.get_devices()


def test_gives_new_arrays_in_the_order_asked_for(session):
    sums, y = session.run(("sums", "y"), MappingProxyType({"k": 1, "x": X}))
    assert len(session.run([], {"x": -X, "k": 0}, None)) == 3
    assert sums.tolist() == [3, 12]
    assert y.tolist() == [[1, 3, 5], [7, 9, 11]]


def test_the_inputs_pick_the_set_of_shapes(session):
    for shape in [(1, 5), (2, 3), (1, 3), (2, 5), (1, 5)]:
        x = np.random.default_rng(0).integers(9, size=shape).astype(np.float32)
        np.testing.assert_array_equal(y_of(session, x), 2 * x + 1, strict=True)


class Tensor:
    def __array__(self, dtype=None, copy=None):
        return X


FORMS = {
    "column-major": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1].copy()[::-1],
    "big-endian": X.astype(">f4"),
    "read-only and unaligned": np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
    "lists": [[0, 1, 2], [3.0, 4.0, 5.0]],
    "a list of rows": list(X),
    "another library's": Tensor(),
}


@pytest.mark.parametrize("form", FORMS)
def test_takes_any_form_of_the_same_values(session, form):
    np.testing.assert_array_equal(y_of(session, FORMS[form], np.int32(1)), 2 * X + 1)


@pytest.mark.parametrize(
    ("feed", "text"),
    [
        ({"x": X.astype(np.float64), "k": 1}, "'x' must be float32, not float64"),
        ({"x": X.view(np.int32), "k": 1}, "'x' must be float32, not int32"),
        ({"x": X.T, "k": 1}, "the inputs are x [3, 2], k [], but the bundle takes\n  x [1, 3], k [] (batch=1,width=3)"),
        ({"x": X, "k": [1]}, "k [1]"),
        ({"x": X, "k": 1.5}, "'k' is int32, which cannot hold 1.5"),
        ({"x": X, "k": 2**31}, "cannot hold 2147483648"),
        ({"x": [[1e39] * 3], "k": 1}, "cannot hold 1e+39"),
        ({"x": [[1, 2, 3], [4]], "k": 1}, "not rectangular"),
        ({"x": X, "k": "1"}, "not '1'"),
        ({"x": None, "k": 1}, "not None"),
        ({"x": X}, "no value is given for the input 'k'"),
        ({"X": X, "k": 1}, "there is no input 'X'; the model has 'x', 'k'"),
        ([X, 1], "must be a dict"),
    ],
)
def test_refuses_bad_inputs_and_goes_on(session, feed, text):
    y_of(session, X)  # what the device still holds must not stand in
    with refuses(text) as caught:
        session.run(None, feed)
    assert caught.value.status == gpufuse.Status.ARGUMENT
    np.testing.assert_array_equal(y_of(session, X, 2), 2 * X + 2)


def test_refuses_bad_names_of_outputs(session):
    with refuses("there is no output 'z'; the model has 'y', 'sums', 'flat'"):
        session.run(["z"], {"x": X, "k": 1})
    with refuses("as in ['y']"):
        session.run("y", {"x": X, "k": 1})


def test_every_type_and_an_empty_tensor_pass_through():
    types = ["bool", "float16", "float32", "float64"] + [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]
    feed = {name: np.array([1, 0, 100]).astype(name) for name in types} | {"empty": np.zeros((0, 2), np.float32)}
    ports = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "same", ports, ports))
    bundle = gpufuse.compile(model, "same.gfb", shapes={"empty": (0, 2)}, target="portable")
    for got, given in zip(gpufuse.InferenceSession(bundle).run(None, feed), feed.values(), strict=True):
        np.testing.assert_array_equal(got, given, strict=True)


def test_threads_share_a_session(session):
    def check(k):
        x = np.full((1 + k % 2, 3), k, np.float32)
        return (y_of(session, x, k) == 3 * k).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(400)))


def test_calls_into_the_loader_release_the_gil():
    assert not gpufuse._loader.gfb_get_output._flags_ & ctypes._FUNCFLAG_PYTHONAPI


def test_opens_bytes_and_does_not_keep_them(affine):
    data = bytearray(affine.read_bytes())
    session = gpufuse.InferenceSession(data, device=0, cache_dir="cache")
    data[:] = bytes(len(data))
    np.testing.assert_array_equal(y_of(session, X), 2 * X + 1)
    assert os.listdir("cache")


def test_opens_a_bundle_of_the_first_release():
    golden = SOURCE / "tests/golden/v1"
    session = gpufuse.InferenceSession(golden / "classifier.gfb")
    outputs = session.run(None, {"image": np.load(golden / "batch5/image.npy")})
    np.testing.assert_allclose(outputs[0], np.load(golden / "batch5/output_0.npy"), atol=1e-4)


def test_failures_carry_the_loaders_status(affine):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    onnx.save(model, "net.onnx")
    for source, options, status, text in [
        ("gone.gfb", {}, "FILE", "gone.gfb"),
        (affine.read_bytes()[:-9], {}, "DAMAGED", "truncated"),
        ("net.onnx", {}, "DAMAGED", "gpufuse.compile("),
        (model.SerializeToString(), {}, "DAMAGED", "gpufuse.compile("),
        (model, {}, "ARGUMENT", "gpufuse.compile("),
        (f"{affine}\0", {}, "ARGUMENT", "null character"),
        (affine, {"device": "no such card"}, "NO_DEVICE", "no such card"),
        (affine, {"no_source": True}, "NO_TARGET", "portable"),
    ]:
        with refuses(text) as caught:
            gpufuse.InferenceSession(source, **options)
        assert pickle.loads(pickle.dumps(caught.value)).status.name == status


def test_a_closed_or_copied_session_is_refused(affine):
    with gpufuse.InferenceSession(affine) as session, refuses("cannot be pickled or copied"):
        copy.copy(session)
    with refuses("closed"):
        y_of(session, X)


def test_a_forked_child_gets_an_error_and_does_not_hang(affine):
    script = """if True:
        import os, sys, gpufuse
        session = gpufuse.InferenceSession(sys.argv[1])
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        try:
            session.run(None, {"x": [[1, 2, 3]], "k": 1})
        except gpufuse.Error as error:
            print(error)
        session.close()
    """
    assert "fork" in subprocess.check_output([sys.executable, "-c", script, affine], text=True, timeout=120)


def test_an_overflow_in_fp16_warns_and_a_sample_cures_it():
    model, ones = SOURCE / "tests/driver/models/overflow.onnxtxt", np.ones((32, 32), np.float32)
    session = gpufuse.InferenceSession(gpufuse.compile(model, "net.gfb", precision="fp16", target="portable"))
    with pytest.warns(gpufuse.OverflowWarning, match="'amplify'") as caught:
        session.run(None, {"x": ones})
    assert caught[0].filename == __file__
    session.run(None, {"x": 0 * ones})  # any warning would be an error here
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpufuse.CompileWarning)
        gpufuse.compile(model, "net.gfb", precision="fp16", target="portable", inputs={"x": ones})
    np.testing.assert_allclose(gpufuse.InferenceSession("net.gfb").run(None, {"x": ones})[0], 61440, rtol=1e-2)


def test_the_self_test_runs_when_due_or_asked_for():
    model = parse("g (float[2] x) => (float[2] y) { y = Tanh(x) }")
    bundle = gpufuse.compile(model, "net.gfb", self_test=True, target="portable")
    results = [
        gpufuse.InferenceSession(bundle, cache_dir="c", self_test=ask).self_test for ask in (None, None, True, False)
    ]
    assert results == ["passed", "remembered", "passed", "skipped"]


def test_the_inputs_set_the_sizes():
    model = parse("""g (float[batch, n] x, float["2 * n"] wide) => (joined, sums) <int64[1] last = {1}> {
          twice = Concat <axis = 1> (x, x)
          joined = Add(twice, wide)
          sums = ReduceSum <keepdims = 0> (x, last)
        }""")
    path = gpufuse.compile(model, "net.gfb", dims={"batch": [1, range(2, 5)], "n": range(9)}, target="portable")
    ranged = gpufuse.InferenceSession(path)
    assert [a.shape for a in ranged.get_inputs()] == [["batch", "n"], ["n * 2"]]
    for batch, n in [(4, 8), (1, 3), (2, 0), (3, 5), (3, 5), (1, 8)]:
        x, wide = np.arange(batch * n, dtype=np.float32).reshape(batch, n), np.arange(2 * n, dtype=np.float32)
        sums, joined = ranged.run(["sums", "joined"], {"x": x, "wide": wide})
        np.testing.assert_array_equal(joined, np.tile(x, 2) + wide, strict=True)
        np.testing.assert_array_equal(sums, x.sum(axis=1), strict=True)
        for wrong in [{"x": X, "wide": X[0]}, {"x": np.zeros((5, n), np.float32), "wide": wide}]:
            with pytest.raises(gpufuse.Error, match=r"x \[batch, n\], wide \[n \* 2\] \(batch=2..4,n=0..8\)"):
                ranged.run(None, wrong)


def test_a_short_running_total_stays_level_over_padding():
    model = parse("g (float[1000, 12] x) => (y) <int64 last = {1}> { y = CumSum(x, last) }")
    x = np.random.default_rng(0).random((1000, 12), np.float32)
    x[:, 8:] = 0
    session = gpufuse.InferenceSession(gpufuse.compile(model, "net.gfb", target="portable"))
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.cumsum(axis=1), strict=True)
