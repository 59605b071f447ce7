"""Every pair of everyday steps, behind a Conv or a linear layer.

HTP merges neighbours, and holds a tensor otherwise after a layer than at an input. Random blocks seldom put a given
pair there, so the pairs are listed: a seed takes each in turn, and draws its size, rank and precision.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import onnx

from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.network import dims
from tools.differential.graphs.quantiser import quantise_with
from tools.differential.runner import Sample
from tools.sweep.blocks import arithmetic, sequences, vision
from tools.sweep.blocks.export import Build, Export
from tools.sweep.comparison import input_sets

_MOST_ELEMENTS = 30_000
_TRIES = 5


def _spatial(x: Value, value: float) -> list[float]:
    return [value] * (len(dims(x)) - 2)


def _per_channel(x: Value) -> list[int]:
    return [dims(x)[1], *[1] * (len(dims(x)) - 2)]


def _last_two(x: Value) -> list[int]:
    return [len(dims(x)) - 2, len(dims(x)) - 1]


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
_ANYWHERE: dict[str, Build] = {
    **{name: _unary(name) for name in (*_ACTIVATIONS.split(), "Softmax")},
    "pad-causal": _pad(2, 0),
    "crop": lambda net, x: net.slice(x, -1, 1, -1),
    "flip": lambda net, x: net.slice(x, -1, -1, -(2**63) + 1, -1),
    "join-columns": lambda net, x: net.op("Concat", x, net.op("Tanh", x), axis=-1),
    "swap": lambda net, x: net.transpose(x, 0, *range(2, len(dims(x))), 1),
    "pick": lambda net, x: net.op("Gather", x, [2, 0, 1], axis=net.pick(1, 2)),
    "relu-6": _unary("Clip", 0.0, 6.0),
    "clamp": _unary("Clip", -1.0, 1.0),
    "silu": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "square": lambda net, x: net.op("Mul", x, x),
    "scale": lambda net, x: net.either("Mul", x, net.pick(0.2, 3.0, -1.0)),
    "divide": _unary("Div", 6.0),
    "shift": lambda net, x: net.either(net.pick("Add", "Sub"), x, net.pick(1.0, 3.0, -0.5)),
    "floor": lambda net, x: net.either(net.pick("Max", "Min"), x, 0.3),
    "residual": lambda net, x: net.either(net.pick("Add", "Sub"), x, net.activations[0]),
    "gate": lambda net, x: net.either("Mul", x, net.op("Sigmoid", net.reduce("Mean", x, [net.pick(1, -1)]))),
    "layer-norm": lambda net, x: net.op("LayerNormalization", x, net.weight(dims(x)[-1]), net.bias(dims(x)[-1])),
    "class-softmax": _unary("Softmax", axis=1),
    "mean": lambda net, x: net.reduce("Mean", x, [net.pick(1, 2, -1)]),
    "sum": lambda net, x: net.reduce("Sum", x, [net.pick(1, 2, -1)]),
    "largest": lambda net, x: net.reduce("Max", x, [net.pick(1, 2, -1)]),
    "dense": lambda net, x: net.linear(x, 16),
}
_ON_IMAGES: dict[str, Build] = {
    **{name: _unary(name) for name in ("GlobalAveragePool", "GlobalMaxPool")},
    "pad": _pad(1, 1),
    "pad-end": _pad(0, 1, 0.0),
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
    "subsample": lambda net, x: net.slice(x, 2, 0, step=2),
    "half": lambda net, x: net.slice(x, 1, dims(x)[1] // 2),
    "join-channels": lambda net, x: net.op("Concat", x, net.conv(x, 8), axis=1),
    "flatten": lambda net, x: net.reshape(x, *dims(x)[:2], -1),
    "prelu": lambda net, x: net.op("PRelu", x, net.bias(*_per_channel(x))),
    "gain": lambda net, x: net.either("Mul", x, net.weight(*_per_channel(x))),
    "bias": lambda net, x: net.either("Add", x, net.bias(*_per_channel(x))),
    "batch-norm": vision.batch_norm,
    "group-norm": vision.group_norm,
    "log-softmax": _unary("LogSoftmax", axis=1),
}
_ON_TOKENS: dict[str, Build] = {
    **{name: _unary(name) for name in ("Exp", "LogSoftmax", "LpNormalization")},
    "heads": lambda net, x: net.transpose(net.reshape(x, 1, dims(x)[-2], -1, 8), 0, 2, 1, 3),
    "merge-heads": lambda net, x: net.reshape(net.transpose(x, 0, 2, 1, 3), 1, dims(x)[2], -1),
    "rows": lambda net, x: net.reshape(x, -1, dims(x)[-1]),
    "unsqueeze": lambda net, x: net.unsqueeze(x, net.pick(1, 2)),
    "repeat": lambda net, x: net.op("Expand", x, [2, *dims(x)[1:]]),
    "first-token": lambda net, x: net.op("Gather", x, net.pick(0, -1), axis=-2),
    "later-tokens": lambda net, x: net.slice(x, -2, 1),
    "class-token": lambda net, x: net.op("Concat", net.bias(*dims(x)[:-2], 1, dims(x)[-1]), x, axis=-2),
    "cache": lambda net, x: net.op("Concat", net.new_input(dims(x)), x, axis=-2),
    "glu": lambda net, x: net.op("Mul", *net.split(x, -1, dims(x)[-1] // 2, dims(x)[-1] // 2)),
    "positions": lambda net, x: net.either("Add", x, net.bias(*dims(x)[-2:])),
    "layer-scale": lambda net, x: net.either("Mul", x, net.weight(dims(x)[-1])),
    "feature-bias": lambda net, x: net.either("Add", x, net.bias(dims(x)[-1])),
    "mask": lambda net, x: net.op("Where", net.named("mask", "bool", [dims(x)[-2], 1]), x, net.pick(0.0, -5.0)),
    "similarity": lambda net, x: net.op("MatMul", x, net.transpose(x, *range(len(dims(x)) - 2), *_last_two(x)[::-1])),
    "mix-tokens": lambda net, x: net.op("MatMul", net.weight(dims(x)[-2], dims(x)[-2], axis=0), x),
    "token-conv": lambda net, x: net.transpose(_conv(3, 1, 1, depthwise=True)(net, net.transpose(x, 0, 2, 1)), 0, 2, 1),
    "rms-norm": arithmetic.rms_norm,
    "rotary": sequences.rotary,
    "running-sum": arithmetic.running_sum,
}


def _image(net: Export) -> Value:
    side = net.pick(7, 8, 10, 12, 14, 16, 20)
    space = [side, side] if net.chance(0.7) else [net.pick(16, 25, 50, 64, 100)]
    return net.conv(net.new_input([1, 8, *space]), net.pick(8, 12, 16, 24, 32, 48))


def _tokens(net: Export) -> Value:
    heads = [net.pick(2, 4, 12)] if net.chance(0.25) else []
    return net.linear(net.new_input([1, *heads, net.pick(1, 10, 16, 24, 32, 50), 16]), net.pick(16, 32, 48, 64, 96))


class _Setting(NamedTuple):
    first: Callable[[Export], Value]
    steps: dict[str, Build]
    last: Build


_SETTINGS = (
    _Setting(_image, _ANYWHERE | _ON_IMAGES, lambda net, x: net.conv(x, 8)),
    _Setting(_tokens, _ANYWHERE | _ON_TOKENS, lambda net, x: net.linear(x, 16)),
)


def _model(rng: random.Random, setting: _Setting, pair: Sequence[str]) -> onnx.ModelProto:
    net = Export(rng, 20)
    x = setting.first(net)
    net.activations.append(x)
    for name in pair:
        x = setting.steps[name](net, x)
        if len(dims(x)) < 2 or not 0 < math.prod(dims(x)) <= _MOST_ELEMENTS:
            raise InvalidModelError("the result is flat, empty or too large")
    net.output(setting.last(net, x) if net.chance(0.4) else x)
    model, activations = net.model(), net.pick("", "QUInt8", "QUInt16")
    settings = {"activation_type": activations, "weight_type": "QInt8", "per_channel": net.chance(0.5)}
    return quantise_with(model, input_sets(model), **settings) if activations else model


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds names of steps, one of which is in each pair. A pair that fits no size is left out."""
    if unknown := set(ops).difference(*(setting.steps for setting in _SETTINGS)):
        raise SystemExit(f"no step called {', '.join(sorted(unknown))}")
    listed = ((setting, pair) for setting in _SETTINGS for pair in itertools.product(setting.steps, repeat=2))
    pairs = [(setting, pair) for setting, pair in listed if not ops or set(pair) & set(ops)]
    random.Random(seed).shuffle(pairs)

    def drawn() -> Iterator[Sample]:
        for number, (setting, pair) in enumerate(itertools.cycle(pairs)):
            name = f"pairs-{seed}-{number}"
            rng, model = random.Random(name), None
            for _ in range(_TRIES):
                with suppress(InvalidModelError, IndexError):  # a step may ask for an axis that is gone
                    model = model or _model(rng, setting, pair)
            if model is not None:
                yield Sample(name, "pairs", model)

    return itertools.islice(drawn(), count)
