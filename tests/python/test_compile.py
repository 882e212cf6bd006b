import inspect
import re
import shlex
import subprocess
from pathlib import Path

import gpufuse
import numpy as np
import onnx
import pytest
from gpufuse._flags import flag_of, flags
from support import parse, refuses

PRODUCT = parse("g (int64[n, 2] x, int64[a, 2] c) => (int64[n, 2] y) { y = Mul(x, c) }")
NEGATE = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")


def portable(model, **options):
    return gpufuse.compile(model, "net.gfb", target="portable", **options)


def test_there_is_a_keyword_for_each_flag():
    text = subprocess.check_output([gpufuse.PREFIX / "bin/gpufusec", "--help"], text=True)
    without_model = {"--help", "--version", "--list-ops", "--report"}
    listed = set(re.findall(r"^  (--[a-z0-9-]+)", text, re.MULTILINE)) - without_model
    parameters = inspect.signature(gpufuse.compile).parameters.values()
    assert {flag_of(p.name) for p in parameters if p.kind == p.KEYWORD_ONLY} == listed


@pytest.mark.parametrize(
    ("keyword", "value", "words"),
    [
        ("dims", {"seq": range(1, 513), "n": np.int64(2)}, ["--dim=seq=1..512", "--dim=n=2"]),
        ("dims", {"seq": range(32, 1000, 32)}, ["--dim=seq=32..992/32"]),
        ("dims", {"seq": [1, range(2, 513)], "n": range(4, 5)}, ["--dim=seq=1,2..512", "--dim=n=4"]),
        ("shapes", {"x": (1, 3, range(32, 961))}, ["--shape=x=1x3x32..960"]),
        ("bound", 4096, ["--bound=4096"]),
        ("bounds", {"a=b": 7}, ["--bound=a=b=7"]),
        ("device", 0, ["--device=0"]),
        ("remote", ["ssh a gpufuse serve", "b"], ["--remote=ssh a gpufuse serve", "--remote=b"]),
        ("cut_to", "--a b", ["--cut-to=--a b"]),
        ("inputs", [{"x": 1}, {"x": [True]}], ["--input=x=1", "--input=x=[True]"]),
    ],
)
def test_values_become_flags(keyword, value, words, tmp_path):
    assert flags(keyword, value, tmp_path) == words


def test_a_model_may_be_a_path_a_folder_bytes_or_a_message():
    Path("-my model").mkdir()
    onnx.save(NEGATE, "-my model/net.onnx")
    forms = ["-my model/net.onnx", Path("-my model"), NEGATE.SerializeToString(), NEGATE]
    assert len({portable(form).read_bytes() for form in forms}) == 1


@pytest.mark.parametrize("value", [[3, -4], [[3, -4]], np.array([[3, 0, -4]])[:, ::2], "c.npy", Path("c.npy")])
def test_constants_in_each_form(value):
    np.save("c.npy", np.array([[3, -4]]))
    session = gpufuse.InferenceSession(portable(PRODUCT, dims={"n": 1}, consts={"c": value}))
    assert session.run(None, {"x": [[1, 2]]})[0].tolist() == [[3, -8]]


def test_a_remote_device_builds_the_binaries():
    server = shlex.join([str(gpufuse.PREFIX / "bin/gpufuse"), "serve"])
    bundle = gpufuse.compile(NEGATE, "net.gfb", remote=server, verify=True)
    assert gpufuse.InferenceSession(bundle, no_source=True).run(None, {"x": [1, -2]})[0].tolist() == [-1, 2]
    with refuses("--remote false ended before"):
        gpufuse.compile(NEGATE, "net.gfb", remote="false")


def test_reports_and_warnings_reach_python(capsys):
    with pytest.warns(gpufuse.CompileWarning, match="always empty") as caught:
        portable(parse("g (float[0] x) => (float[0] y) { y = Neg(x) }"))
    assert caught[0].filename == __file__
    portable(NEGATE, explain=True, header=Path("net.h"), verify=True, inputs={"x": [1, 2]})
    assert "Neg" in capsys.readouterr().out
    assert "NET_INPUT_X_SIZE 8" in Path("net.h").read_text()


@pytest.mark.parametrize(
    "graph",
    [
        'g (float[batch, "a b"] x, float[?, 3] "it\'s") => (y, z) { y = Neg(x) z = Neg("it\'s") }',
        'g (float[2] x) => (y) { "n=1" = Neg(x) y = ImageDecoder("n=1") }',
        "g (float[2] x) => (y) <float[2] noise> { noise = com.example.Noise(x) y = Add(x, noise) }",
    ],
)
def test_advice_can_be_pasted(graph):
    with pytest.raises(gpufuse.Error) as caught:
        portable(parse(graph))
    assert caught.value.status == gpufuse.Status.COMPILE
    assert portable(parse(graph), **eval(f"dict({caught.value.message.split('In Python: ')[1]})")).exists()


@pytest.mark.parametrize(
    ("model", "options", "text"),
    [
        ("gone.onnx", {}, "cannot open 'gone.onnx'"),
        (b"<html>", {}, "<model>: this is not an ONNX model but an HTML page"),
        (object(), {}, "torch.onnx.export"),
        (PRODUCT, {"dims": {"m": 1}}, "no symbolic dimension 'm'"),
        (PRODUCT, {"dims": {"n": 1.5}}, "not 1.5"),
        (PRODUCT, {"dims": {"n": range(0)}}, "empty"),
        (PRODUCT, {"dims": ["n", 1]}, "takes a dict"),
        (PRODUCT, {"dims": {"n": 1}, "consts": {"c": np.ones((1, 2), np.float32)}}, "the model declares int64"),
        (NEGATE, {"precision": "half"}, "'fp32', 'fp16'"),
        (NEGATE, {"cut_to": "a\0b"}, "null"),
    ],
)
def test_a_failure_keeps_the_previous_bundle(model, options, text):
    Path("net.gfb").write_text("previous")
    with refuses(text):
        portable(model, **options)
    assert Path("net.gfb").read_text() == "previous"
