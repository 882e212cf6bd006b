"""The kinds of layer in the sweep. Each draws its sizes, builds itself with its neighbours, and describes itself."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from layer_net import H100, Net, Setting, Shape, work_us

Kind = Callable[[Net, random.Random, int], str]  # given a batch size
KINDS: list[Kind] = []

CHANNELS = (16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512)
ODD_CHANNELS = (19, 35, 58, 100, 116, 250)
WIDTHS = (256, 384, 512, 768, 1024, 1280, 2048, 4096)
ODD_WIDTHS = (100, 312, 515, 1000, 1001)
TOKENS = (49, 77, 128, 197, 256, 384, 577, 1024, 1500)
SIDES = {1: (250, 1000, 3001, 8000), 2: (7, 13, 14, 20, 28, 33, 56, 64, 75, 112), 3: (8, 14, 16, 21)}
ODD_SHARE = 0.15  # of the sizes that nothing divides


def kind(function: Kind) -> Kind:
    KINDS.append(function)
    return function


def channels(r: random.Random) -> int:
    return r.choice(ODD_CHANNELS if r.random() < ODD_SHARE else CHANNELS)


def width(r: random.Random) -> int:
    return r.choice(ODD_WIDTHS if r.random() < ODD_SHARE else WIDTHS)


def size(r: random.Random, axes: int) -> Shape:
    return (r.choice(SIDES[axes]),) * axes


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def activated(net: Net, r: random.Random, x: str) -> str:
    name = r.choice(("Relu", "Relu", "Gelu", "SiLU", "Identity"))
    return net.op("Mul", x, net.op("Sigmoid", x)) if name == "SiLU" else net.op(name, x)


def convolved(net: Net, x: str, weight: Shape, stride: int = 1, dilation: int = 1, groups: int = 1) -> str:
    taps = weight[2:]
    window: dict[str, Any] = {"strides": [stride] * len(taps), "dilations": [dilation] * len(taps), "group": groups}
    pads = [dilation * (k - 1) // 2 for k in taps] * 2
    return net.op(
        "Conv", x, net.weight(*weight, fan_in=math.prod(weight[1:])), net.weight(weight[0]), pads=pads, **window
    )


def convolution(net: Net, r: random.Random, x: Shape, features: int, taps: int, **window: int) -> str:
    axes = len(x) - 2
    weight = (features, x[1] // window.get("groups", 1), *(taps,) * axes)
    net.give_image(activated(net, r, convolved(net, net.image(*x), weight, **window)), axes)
    return " ".join([f"{text(x)} to {features}, {taps} taps", *(f"{k} {v}" for k, v in window.items() if v > 1)])


# ---- Convolutions ----


@kind
def dense_conv(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, channels(r), *size(r, 2))
    return convolution(net, r, x, channels(r), r.choice((1, 3, 3, 3, 5)), stride=r.choice((1, 1, 2)))


@kind
def first_conv(net: Net, r: random.Random, batch: int) -> str:
    taps, stride = r.choice(((3, 1), (3, 2), (7, 2), (4, 4), (16, 16)))
    x, features = (batch, r.choice((1, 3, 3, 4)), *(r.choice((128, 224, 320)),) * 2), channels(r)
    weight = net.weight(features, x[1], taps, taps, fan_in=x[1] * taps * taps)
    pads = [taps // 2 if taps % 2 else 0] * 4
    net.give_image(activated(net, r, net.op("Conv", net.tensor(*x), weight, strides=[stride] * 2, pads=pads)), 2)
    return f"{text(x)} to {features}, {taps} taps stride {stride}"


@kind
def last_conv(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, r.choice((32, 64, 128)), *(r.choice((64, 128, 200)),) * 2)
    return convolution(net, r, x, r.choice((1, 2, 3)), r.choice((1, 3, 3, 7)))


@kind
def residual_conv(net: Net, r: random.Random, batch: int) -> str:
    x, features, taps = (batch, channels(r), *size(r, 2)), channels(r), r.choice((1, 3))
    y = convolved(net, net.image(*x), (features, x[1], taps, taps))
    net.give_image(net.op("Relu", net.op("Add", y, net.image(batch, features, *x[2:]))), 2)
    return f"{text(x)} to {features}, {taps} taps"


@kind
def grouped_conv(net: Net, r: random.Random, batch: int) -> str:
    groups, each = r.choice((2, 4, 8, 16, 32)), r.choice((4, 8, 16, 24, 32))
    x = (batch, groups * each, *size(r, 2))
    return convolution(net, r, x, groups * each, 3, stride=r.choice((1, 1, 2)), groups=groups)


@kind
def depthwise_conv(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, channels(r) * r.choice((1, 2)), *size(r, 2))
    stride, dilation = r.choice(((1, 1), (1, 1), (2, 1), (1, 2)))
    return convolution(net, r, x, x[1], r.choice((3, 3, 5, 7, 9)), stride=stride, dilation=dilation, groups=x[1])


@kind
def dilated_conv(net: Net, r: random.Random, batch: int) -> str:
    return convolution(net, r, (batch, channels(r), *size(r, 2)), channels(r), 3, dilation=r.choice((2, 4, 6)))


@kind
def transposed_conv(net: Net, r: random.Random, batch: int) -> str:
    axes = r.choice((1, 2, 2))
    taps, stride = r.choice(((16, 8), (4, 2), (7, 3)) if axes == 1 else ((2, 2), (4, 2), (3, 2)))
    x, features = (batch, channels(r), *size(r, axes)), channels(r)
    weight = net.weight(x[1], features, *(taps,) * axes, fan_in=x[1])
    window: dict[str, Any] = {"strides": [stride] * axes, "pads": [(taps - stride) // 2] * 2 * axes}
    net.give_image(
        activated(net, r, net.op("ConvTranspose", net.image(*x), weight, net.weight(features), **window)), axes
    )
    return f"{text(x)} to {features}, {taps} taps stride {stride}"


@kind
def conv_1d(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, channels(r), *size(r, 1))
    if r.random() < 0.3:
        return convolution(net, r, x, x[1], r.choice((9, 15, 31)), groups=x[1])
    return convolution(net, r, x, channels(r), r.choice((3, 7, 11)), dilation=r.choice((1, 1, 3)))


@kind
def conv_3d(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, r.choice(CHANNELS[:7]), *size(r, 3))
    depthwise = r.random() < 0.3
    return convolution(net, r, x, x[1], 3, stride=r.choice((1, 1, 2)), groups=x[1] if depthwise else 1)


@kind
def concat_conv(net: Net, r: random.Random, batch: int) -> str:
    side, parts = size(r, 2), [r.choice(CHANNELS[:9]), *[r.choice((16, 32, 64))] * r.randint(1, 5)]
    x = net.op("Concat", *(net.image(batch, part, *side) for part in parts), axis=1)
    taps, features = r.choice((1, 3)), r.choice((32, 64, 128))
    if taps == 1:  # as in a dense block
        x = net.op("Relu", net.op("Add", net.op("Mul", x, net.weight(sum(parts), 1, 1)), net.weight(sum(parts), 1, 1)))
    net.give_image(activated(net, r, convolved(net, x, (features, sum(parts), taps, taps))), 2)
    return f"{batch}x{'+'.join(map(str, parts))}x{text(side)} to {features}, {taps} taps"


# ---- Norms and reductions ----


@kind
def layer_norm(net: Net, r: random.Random, batch: int) -> str:
    x = (batch * r.choice(TOKENS), r.choice((96, width(r), width(r))))
    total, rms = net.op("Add", net.tensor(*x), net.tensor(*x)), r.random() < 0.4
    factors = [net.weight(x[1]) for _ in range(1 if rms else 2)]
    net.give(net.op("RMSNormalization" if rms else "LayerNormalization", total, *factors))
    return f"{text(x)}{' rms' if rms else ''}"


@kind
def group_norm(net: Net, r: random.Random, batch: int) -> str:
    groups = r.choice((1, 8, 32, 32))
    x = (batch, r.choice((64, 128, 256, 320, 512)), *size(r, 2))
    y = net.op("GroupNormalization", net.image(*x), net.weight(x[1]), net.weight(x[1]), num_groups=groups)
    net.give_image(activated(net, r, y), 2)
    return f"{text(x)} in {groups}"


@kind
def instance_norm(net: Net, r: random.Random, batch: int) -> str:
    axes = r.choice((1, 2, 2, 3))
    x = (batch, channels(r), *size(r, axes))
    y = net.op("InstanceNormalization", net.image(*x), net.weight(x[1]), net.weight(x[1]))
    net.give_image(activated(net, r, y), axes)
    return text(x)


def three_axes(r: random.Random, batch: int) -> Shape:
    return (batch, r.choice((5, 64, 197, 1000)), r.choice((21, 128, 768, 1001, 4096)))


@kind
def reduction(net: Net, r: random.Random, batch: int) -> str:
    x, name = three_axes(r, batch), r.choice(("ReduceMean", "ReduceMean", "ReduceMax"))
    axes = r.choice(([0], [1], [2], [1, 2], [0, 1], [0, 2], [0, 1, 2]))
    net.give(net.op(name, net.op("Abs", net.tensor(*x)), net.constant(axes)))
    return f"{name} of {text(x)} over {axes}"


@kind
def softmax(net: Net, r: random.Random, batch: int) -> str:
    x, axis = r.choice(((three_axes(r, batch), 1), (three_axes(r, batch), 2), ((batch, 1, 50257), 2)))
    net.give(net.op("LogSoftmax" if x[axis] > 1024 or r.random() < 0.3 else "Softmax", net.tensor(*x), axis=axis))
    return f"{text(x)} over {axis}"


@kind
def squeeze_excite(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, channels(r), *size(r, 2))
    image = net.image(*x)
    hidden = net.op("Relu", convolved(net, net.op("GlobalAveragePool", image), (x[1] // 4, x[1], 1, 1)))
    net.give_image(net.op("Mul", image, net.op("Sigmoid", convolved(net, hidden, (x[1], x[1] // 4, 1, 1)))), 2)
    return text(x)


# ---- Moving data ----


@kind
def pool(net: Net, r: random.Random, batch: int) -> str:
    x, name = (batch, channels(r), *size(r, 2)), r.choice(("MaxPool", "AveragePool"))
    taps, stride = r.choice(((2, 2), (3, 2), (3, 1), (5, 1)))
    window: dict[str, Any] = {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "pads": [(taps - 1) // 2] * 4}
    net.give_image(net.op(name, net.image(*x), **window), 2)
    return f"{name} of {text(x)}, {taps} taps stride {stride}"


@kind
def resize(net: Net, r: random.Random, batch: int) -> str:
    x, mode, scale = (batch, channels(r), *size(r, 2)), r.choice(("nearest", "linear", "cubic")), r.choice((2, 2, 4))
    net.give_image(net.op("Resize", net.image(*x), "", net.constant([1, 1, scale, scale], "float32"), mode=mode), 2)
    return f"{text(x)} {mode} by {scale}"


@kind
def pixel_shuffle(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, 4 * r.choice((3, 16, 32, 64)), *size(r, 2))
    net.give_image(activated(net, r, net.op("DepthToSpace", net.image(*x), blocksize=2, mode="CRD")), 2)
    return text(x)


@kind
def transpose(net: Net, r: random.Random, batch: int) -> str:
    x = (batch, r.choice((3, 12, 64, 197)), r.choice((12, 56, 197, 255)), r.choice((32, 56, 64, 85)))
    order = r.choice(([0, 2, 1, 3], [0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2]))
    net.give(net.op("Transpose", net.tensor(*x), perm=order))
    return f"{text(x)} to {order}"


@kind
def gather(net: Net, r: random.Random, batch: int) -> str:
    rows, columns, count = r.choice((1000, 8000)), r.choice((64, 300, 384, 768)), batch * r.choice(TOKENS)
    net.unread_elements = max(rows - count, 0) * columns
    looked_up = net.op("Gather", net.weight(rows, columns), net.indices((count,), rows))
    net.give(net.op("Add", looked_up, net.tensor(count, columns)))
    return f"{count} of {rows}x{columns}"


@kind
def scatter(net: Net, r: random.Random, batch: int) -> str:
    rows, columns = batch * r.choice(TOKENS), r.choice((64, 300, 768))
    count = max(rows // r.choice((2, 8, 64)), 1)
    places = net.indices((count, 1), rows, distinct=True)
    net.give(net.op("ScatterND", net.tensor(rows, columns), places, net.tensor(count, columns)))
    return f"{count} into {rows}x{columns}"


@kind
def top_k(net: Net, r: random.Random, batch: int) -> str:
    length, k = r.choice(((64, 4), (1000, 5), (8400, 100), (8400, 300), (50257, 50), (150000, 50)))
    x = (batch * (64 if length < 100 else 1), length)
    net.give(net.op("TopK", net.tensor(*x), net.constant([k]), outputs=2))
    return f"{k} of {text(x)}"


@kind
def cumulative_sum(net: Net, r: random.Random, batch: int) -> str:
    x, axis = three_axes(r, batch), r.choice((1, 2))
    net.give(net.op("CumSum", net.tensor(*x), net.constant(axis)))
    return f"{text(x)} over {axis}"


# ---- Products ----


def linear_layer(net: Net, r: random.Random, rows: int, depth: int, columns: int) -> str:
    y = net.op(
        "Add", net.op("MatMul", net.tensor(rows, depth), net.weight(depth, columns, fan_in=depth)), net.weight(columns)
    )
    net.give(net.op("Add", y, net.tensor(rows, columns)) if r.random() < 0.4 else activated(net, r, y))
    return f"{rows}x{depth} to {columns}"


@kind
def linear(net: Net, r: random.Random, batch: int) -> str:
    return linear_layer(net, r, batch * r.choice(TOKENS), width(r), width(r))


@kind
def few_rows(net: Net, r: random.Random, batch: int) -> str:
    """Its size lies in the weight."""
    rows, short, long = r.choice((1, 1, 2, 4, 8, 16, 32)), width(r), 256 * batch
    return linear_layer(net, r, rows, *((short, long) if r.random() < 0.6 or long > 32768 else (long, short)))


@kind
def batched_product(net: Net, r: random.Random, batch: int) -> str:
    m, k, n = r.choice(TOKENS), r.choice((32, 64, 100, 256)), r.choice((64, 197, 256, 1024))
    net.give(net.op("MatMul", net.tensor(batch, m, k), net.tensor(batch, k, n)))
    return f"{batch}x{m}x{k} by {k}x{n}"


@kind
def attention(net: Net, r: random.Random, batch: int) -> str:
    heads, depth, keys = r.choice((4, 8, 12)), r.choice((32, 40, 64, 64, 80, 128, 256)), r.choice(TOKENS)
    queries, mask = r.choice((keys, keys, keys, r.choice(TOKENS), 1)), r.choice(("none", "padding", "causal"))
    operands = [net.tensor(batch, heads, tokens, depth) for tokens in (queries, keys, keys)]
    if mask == "padding":
        operands.append(net.tensor(batch, 1, queries if net.setting.whole_masks else 1, keys))
    net.give(net.op("Attention", *operands, is_causal=int(mask == "causal" and queries == keys)))
    return f"{batch}x{heads} heads of {depth}, {queries} by {keys}, mask {mask}"


# ---- The sweep ----

MOST_BATCH = 4096


@dataclass(frozen=True)
class Layer:
    number: int
    kind: str
    description: str
    floor_us: float
    net: Net


def draw_layer(seed: int, number: int, setting: Setting = H100) -> Layer:
    """The kinds take turns, and in every other round a layer's batch makes its floor a long one."""
    function = KINDS[number % len(KINDS)]
    draw = f"{seed} {number}"

    def build(batch: int) -> tuple[Net, str]:
        net = Net(f"L{number}", setting)
        return net, function(net, random.Random(draw), batch)

    while work_us(build(1)[0]) > setting.most_us:
        draw += " again"
    low, high = setting.long_us if number // len(KINDS) % 2 else setting.short_us
    wanted_us = math.exp(random.Random(f"{seed} {number} time").uniform(math.log(low), math.log(high)))
    us_a_sample = work_us(build(MOST_BATCH)[0]) / MOST_BATCH
    net, description = build(min(math.ceil(wanted_us / us_a_sample), MOST_BATCH))
    return Layer(number, function.__name__, description, max(work_us(net), setting.launch_us), net)
