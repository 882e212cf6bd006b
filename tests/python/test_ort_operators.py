"""ONNX Runtime's own operators, a node at a time, beside ONNX Runtime."""

import gpufuse
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from support import refuses

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def longs(*values):
    return np.array(values, np.int64)


def node(op, *inputs, outputs=1, domain="com.microsoft", constant=(), **attributes):
    """`outputs` is a count, or the places of those that are wanted. The inputs at the places `constant` are stored."""
    places = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{i}" if i in places else "" for i in range(max(places) + 1)]
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    given = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    stored = {f"x{i}": given.pop(f"x{i}") for i in constant}
    types = {name: helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in (given | stored).items()}
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(name, types[name], value.shape) for name, value in given.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [helper.make_tensor(name, types[name], value.shape, value.flatten()) for name, value in stored.items()],
    )
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
    return pytest.param(helper.make_model(graph, opset_imports=opsets, ir_version=8), given, id=op)


def grouped(tokens, past, lengths, *more, total=None, packed=False, **attributes):
    """4 heads of 16, which share 2."""
    batch = len(lengths)
    operands = [floats(batch, tokens, 64), floats(batch, tokens, 32), floats(batch, tokens, 32)]
    if packed:
        operands = [np.concatenate(operands, 2), None, None]
    filled = np.arange(past)[:, None] < ints(*lengths)[:, None, None, None] - tokens
    caches = [floats(batch, 2, past, 16) * filled if past else None for _ in range(2)]
    sizes = ints(*lengths) - 1, np.int32(total or past + tokens)
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "constant": [6]} | attributes
    return node("GroupQueryAttention", *operands, *caches, *sizes, *more, **options)


X, TABLES = floats(2, 5, 32), [floats(20, 8), floats(20, 8)]
ROW, MASK = floats(32), ints([1, 1, 1, 0, 0], [1, 1, 1, 1, 1])
PROJECTION = floats(32, 96) / 6, floats(96)
EMBEDDINGS = floats(9, 32), floats(7, 32), floats(2, 32), ROW, floats(32)
IDS = ints([1, 8, 0, 3, 3], [2, 4, 5, 6, 7])
CONV = floats(1, 3, 6, 6), floats(4, 3, 3, 3), floats(4)
CASES = [
    node("LayerNormalization", X, ROW, floats(32), domain="", outputs=3),
    node("SimplifiedLayerNormalization", X, ROW, domain="", outputs=2, epsilon=0.1),
    node("SkipLayerNormalization", X, floats(5, 32), ROW, floats(32), floats(32), outputs=[0, 3]),
    node("SkipLayerNormalization", X, floats(2, 5, 32), ROW, epsilon=0.5),
    node("SkipSimplifiedLayerNormalization", X, floats(2, 5, 32), ROW, floats(32), outputs=[0, 3]),
    node("EmbedLayerNormalization", IDS, 1 - MASK, *EMBEDDINGS, MASK, outputs=3),
    node("EmbedLayerNormalization", IDS, None, *EMBEDDINGS[:2], None, ROW, ROW, None, ints([6, 5, 4, 0, 1]), outputs=2),
    node("Gelu", X),
    node("BiasGelu", X, ROW),
    node("FastGelu", X, ROW),
    node("QuickGelu", X),
    node("FusedConv", *CONV, activation="Clip", activation_params=[-0.5, 2.0], pads=[1, 1, 1, 1]),
    node("FusedConv", *CONV, floats(1, 4, 4, 4), activation="HardSigmoid", activation_params=[0.3, 0.4]),
    node("FusedGemm", X[0], floats(7, 32), floats(7), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    node("FusedMatMul", X, floats(2, 5, 3), transA=1, alpha=0.5),
    node("FusedMatMul", floats(5, 2, 3, 8), floats(4, 2, 3, 8), transBatchA=1, transBatchB=1, transB=1),
    node("RotaryEmbedding", X, longs(3), *TABLES),
    node("RotaryEmbedding", floats(2, 3, 5, 16), IDS.astype(np.int64), *TABLES, interleaved=1),
    node("RotaryEmbedding", X, IDS.astype(np.int64), *TABLES, num_heads=1, rotary_embedding_dim=16),
    node("Attention", X, *PROJECTION, MASK, num_heads=4),
    node("Attention", X, *PROJECTION, ints(3, 0), None, floats(1, 4, 5, 5), num_heads=4, scale=0.1),
    node("Attention", X, *PROJECTION, ints(5, 4, 2, 0), num_heads=2, qkv_hidden_sizes=[40, 40, 16]),
    node("Attention", X, *PROJECTION, None, floats(2, 2, 4, 3, 8), num_heads=4, unidirectional=1, outputs=2),
    node("MultiHeadAttention", X[:, :3], X * 2, floats(2, 5, 16), floats(80), MASK, num_heads=4),
    node("MultiHeadAttention", X, floats(2, 4, 6, 8), floats(2, 4, 6, 8), floats(96), ints(6, 2), num_heads=4),
    node(
        "MultiHeadAttention",
        *(X, -X, X * 2, None, None, floats(2, 1, 5, 8), floats(2, 4, 3, 8), floats(2, 4, 3, 8)),
        num_heads=4,
        unidirectional=1,
        outputs=3,
    ),
    grouped(5, 0, [5, 5], *TABLES, do_rotary=1),
    grouped(3, 4, [7], *TABLES, do_rotary=1, rotary_interleaved=1, packed=True),
    grouped(1, 6, [7, 3], *TABLES, do_rotary=1),  # a padded batch
    grouped(1, 9, [5], total=5),  # a cache with room to spare
    grouped(1, 6, [7], *TABLES, longs([11]), floats(1, 4, 1, 7), do_rotary=1, constant=()),
    grouped(4, 5, [9], local_window_size=3, softcap=1.5, scale=0.4),
    grouped(2, 3, [5], None, None, None, None, floats(4)),
    grouped(2, 3, [5], smooth_softmax=1),
]


@pytest.mark.parametrize(("model", "feed"), CASES)
def test_agrees(model, feed):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    got = gpufuse.InferenceSession(gpufuse.compile(model, "node.gfb", target="cpu")).run(None, feed)
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.shape == theirs.shape and ours.dtype == theirs.dtype
        assert np.abs(ours - theirs).max() <= 1e-5 * np.abs(theirs).max()


def test_packed_operands_equal_separate_ones():
    """ONNX Runtime takes these only on a GPU."""

    def run(*operands):
        model, feed = node("MultiHeadAttention", *operands, num_heads=4).values
        return gpufuse.InferenceSession(gpufuse.compile(model, "node.gfb", target="cpu")).run(None, feed)[0]

    parts = [floats(2, 5, 4, 8) for _ in range(3)]
    apart = [part.reshape(2, 5, 32) for part in parts]
    np.testing.assert_allclose(run(np.stack(parts, 3)), run(*apart), atol=1e-6)
    np.testing.assert_allclose(run(apart[0], np.stack(parts[1:], 3)), run(*apart), atol=1e-6)


def test_a_form_without_a_lowering_is_refused():
    with refuses("attribute 'sliding_window_cache' is not supported"):
        gpufuse.compile(grouped(1, 4, [5], sliding_window_cache=1).values[0], "node.gfb", target="cpu")
