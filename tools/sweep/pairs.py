"""Every pair of everyday steps, behind a Conv.

HTP merges neighbours, and holds a tensor otherwise after a Conv than at an input. Random blocks seldom put a given
pair there, so the pairs are listed: a seed takes each in turn, and draws its size, rank and precision.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress

import onnx

from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.network import dims
from tools.differential.graphs.quantiser import quantise_with
from tools.differential.runner import Sample
from tools.sweep.blocks import vision
from tools.sweep.blocks.export import Build, Export
from tools.sweep.comparison import input_sets

_MOST_ELEMENTS = 30_000
_TRIES = 5


def _spatial(x: Value, value: float) -> list[float]:
    return [value] * (len(dims(x)) - 2)


def _per_channel(x: Value) -> list[int]:
    return [dims(x)[1], *[1] * (len(dims(x)) - 2)]


def _pad(before: int, after: int, value: float | None = None, mode: str = "constant") -> Build:
    return lambda net, x: net.op("Pad", x, [0, 0, *_spatial(x, before), 0, 0, *_spatial(x, after)], value, mode=mode)


def _window(x: Value, stride: int, pad: int) -> dict[str, list[float]]:
    return {"strides": _spatial(x, stride), "pads": 2 * _spatial(x, pad)}


def _pool(op_type: str, side: int, stride: int, pad: int = 0, **attributes: int) -> Build:
    def build(net: Export, x: Value) -> Value:
        if min(dims(x)[2:]) + 2 * pad < side:  # shape inference lets it pass, and the CPU reads beyond the input
            raise InvalidModelError("the window is larger than the input")
        return net.op(op_type, x, kernel_shape=_spatial(x, side), **_window(x, stride, pad), **attributes)

    return build


def _conv(side: int, stride: int = 1, pad: int = 0, *, depthwise: bool = False, dilation: int = 1) -> Build:
    def build(net: Export, x: Value) -> Value:
        group, dilations = dims(x)[1] if depthwise else 1, _spatial(x, dilation)
        return net.conv(x, dims(x)[1], side, group, dilations=dilations, **_window(x, stride, pad))

    return build


def _resize(mode: str, factor: float, transform: str) -> Build:
    rounding = "floor" if mode == "nearest" else None
    attributes = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": rounding}
    return lambda net, x: net.op("Resize", x, None, [1.0, 1.0, *_spatial(x, factor)], **attributes)


def _unary(op_type: str, *operands: float, **attributes: float) -> Build:
    return lambda net, x: net.op(op_type, x, *operands, **attributes)


_ACTIVATIONS = "Abs Elu Gelu HardSigmoid HardSwish LeakyRelu Neg Relu Sigmoid Sin Softplus Tanh"
STEPS: dict[str, Build] = {
    **{name: _unary(name) for name in (*_ACTIVATIONS.split(), "GlobalAveragePool", "GlobalMaxPool", "Softmax")},
    "pad": _pad(1, 1),
    "pad-end": _pad(0, 1, 0.0),
    "pad-causal": _pad(2, 0),
    "pad-value": _pad(1, 1, -1.0),
    "pad-edge": _pad(1, 1, mode="edge"),
    "pad-reflect": _pad(1, 1, mode="reflect"),
    "pad-channels": lambda net, x: net.op("Pad", x, [0, 4, *_spatial(x, 0)] * 2),
    "average-2": _pool("AveragePool", 2, 2),
    "average-3": _pool("AveragePool", 3, 2, 1, count_include_pad=1),
    "average-sliding": _pool("AveragePool", 3, 1),
    "max-2": _pool("MaxPool", 2, 2),
    "max-3": _pool("MaxPool", 3, 2),
    "max-sliding": _pool("MaxPool", 5, 1, 2),
    "conv-1": _conv(1),
    "conv-3": _conv(3, 1, 1),
    "conv-strided": _conv(3, 2),
    "conv-depthwise": _conv(3, depthwise=True),
    "conv-dilated": _conv(3, 1, 2, dilation=2),
    "conv-transpose": lambda net, x: net.op(
        "ConvTranspose", x, net.weight(dims(x)[1], 8, *_spatial(x, 2), axis=1), strides=_spatial(x, 2)
    ),
    "nearest": _resize("nearest", 2.0, "asymmetric"),
    "linear": _resize("linear", 2.0, "half_pixel"),
    "shrink": _resize("linear", 0.5, "align_corners"),
    "depth-to-space": lambda net, x: net.op("DepthToSpace", x, blocksize=2, mode="CRD"),
    "space-to-depth": lambda net, x: net.op("SpaceToDepth", x, blocksize=2),
    "crop": lambda net, x: net.slice(x, -1, 1, -1),
    "subsample": lambda net, x: net.slice(x, 2, 0, step=2),
    "half": lambda net, x: net.slice(x, 1, dims(x)[1] // 2),
    "flip": lambda net, x: net.slice(x, -1, -1, -(2**63) + 1, -1),
    "join-channels": lambda net, x: net.op("Concat", x, net.conv(x, 8), axis=1),
    "join-columns": lambda net, x: net.op("Concat", x, net.op("Tanh", x), axis=-1),
    "swap": lambda net, x: net.transpose(x, 0, *range(2, len(dims(x))), 1),
    "flatten": lambda net, x: net.reshape(x, *dims(x)[:2], -1),
    "pick": lambda net, x: net.op("Gather", x, [2, 0, 1], axis=net.pick(1, 2)),
    "relu-6": _unary("Clip", 0.0, 6.0),
    "clamp": _unary("Clip", -1.0, 1.0),
    "prelu": lambda net, x: net.op("PRelu", x, net.bias(*_per_channel(x))),
    "silu": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "square": lambda net, x: net.op("Mul", x, x),
    "scale": lambda net, x: net.either("Mul", x, net.pick(0.2, 3.0, -1.0)),
    "divide": _unary("Div", 6.0),
    "shift": lambda net, x: net.either(net.pick("Add", "Sub"), x, net.pick(1.0, 3.0, -0.5)),
    "floor": lambda net, x: net.either(net.pick("Max", "Min"), x, 0.3),
    "gain": lambda net, x: net.either("Mul", x, net.weight(*_per_channel(x))),
    "bias": lambda net, x: net.either("Add", x, net.bias(*_per_channel(x))),
    "residual": lambda net, x: net.either(net.pick("Add", "Sub"), x, net.activations[0]),
    "gate": lambda net, x: net.either("Mul", x, net.op("Sigmoid", net.reduce("Mean", x, [net.pick(1, -1)]))),
    "batch-norm": vision.batch_norm,
    "group-norm": vision.group_norm,
    "layer-norm": lambda net, x: net.op("LayerNormalization", x, net.weight(dims(x)[-1]), net.bias(dims(x)[-1])),
    "class-softmax": _unary("Softmax", axis=1),
    "log-softmax": _unary("LogSoftmax", axis=1),
    "mean": lambda net, x: net.reduce("Mean", x, [net.pick(1, 2, -1)]),
    "sum": lambda net, x: net.reduce("Sum", x, [net.pick(1, 2, -1)]),
    "largest": lambda net, x: net.reduce("Max", x, [net.pick(1, 2, -1)]),
    "dense": lambda net, x: net.linear(x, 16),
}


def _model(rng: random.Random, pair: Sequence[str]) -> onnx.ModelProto:
    net, side = Export(rng, 20), rng.choice([7, 8, 10, 12, 14, 16, 20])
    space = [side, side] if net.chance(0.7) else [net.pick(16, 25, 50, 64, 100)]
    x = net.conv(net.new_input([1, 8, *space]), net.pick(8, 12, 16, 24, 32, 48))
    net.activations.append(x)
    for name in pair:
        x = STEPS[name](net, x)
        if not 0 < math.prod(dims(x)) <= _MOST_ELEMENTS:
            raise InvalidModelError("the result is empty or too large")
    net.output(net.conv(x, 8) if net.chance(0.4) else x)
    model, activations = net.model(), net.pick("", "QUInt8", "QUInt16")
    settings = {"activation_type": activations, "weight_type": "QInt8", "per_channel": net.chance(0.5)}
    return quantise_with(model, input_sets(model), **settings) if activations else model


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds names of steps, one of which is in each pair. A pair that fits no size is left out."""
    if unknown := set(ops).difference(STEPS):
        raise SystemExit(f"no step called {', '.join(sorted(unknown))}")
    pairs = [pair for pair in itertools.product(STEPS, repeat=2) if not ops or set(pair) & set(ops)]
    random.Random(seed).shuffle(pairs)

    def drawn() -> Iterator[Sample]:
        for number, pair in enumerate(itertools.cycle(pairs)):
            name = f"pairs-{seed}-{number}"
            rng, model = random.Random(name), None
            for _ in range(_TRIES):
                with suppress(InvalidModelError):
                    model = model or _model(rng, pair)
            if model is not None:
                yield Sample(name, "pairs", model)

    return itertools.islice(drawn(), count)
