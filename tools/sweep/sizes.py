"""Everyday layers at many sizes. HTP cuts tensors into tiles, and some kernels go wrong only at certain remainders."""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
import onnx

from tools.differential.builder import InvalidModelError
from tools.differential.graphs.quantiser import quantise
from tools.differential.runner import Sample

_SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 10, 12, 13, 14, 16, 17, 20, 24, 28, 31, 32, 33, 40, 49, 56, 64, 65, 77, 96, 128, 197)
_MOST_ELEMENTS = 30_000
_UNARY = "Sigmoid Tanh Softplus Elu LeakyRelu HardSigmoid HardSwish Gelu Selu Exp Sin Cos Softmax LogSoftmax Mish"
# Each turns `t` into `u`. The names of the other operands say what they hold; see `_constants`.
_ANY_RANK = [
    *(f"u = {op_type}(t)" for op_type in _UNARY.split()),
    *(f"u = {op_type}(t, {other})" for op_type in ("Add", "Mul", "Div", "Max", "PRelu") for other in ("row", "half")),
    *(f"u = Reduce{kind}(t, {axis})" for kind in ("Mean", "Sum", "Max", "L2") for axis in ("last", "inner", "both")),
    "u = Softmax<axis = -2>(t)",
    "u = LpNormalization(t)",
    "u = LayerNormalization(t, row, row)",
    "u = RMSNormalization(t, row)",
    "u = MatMul(t, matrix)",
    "m = MatMul(t, matrix) u = Add(m, row)",
    "s = Sigmoid(t) u = Mul(t, s)",
    "a = Abs(t) b = Add(a, half) u = Sqrt(b)",
    "a = Abs(t) b = Add(a, half) u = Log(b)",
    "a = Abs(t) b = Add(a, half) u = Reciprocal(b)",
    "u = Pow(t, two)",
    "u = Transpose(t)",
    "u = Concat<axis = -2>(t, x)",
    "u = CumSum(t, minus_one)",
    "c = Greater(t, half) u = Where(c, t, row)",
    "u, i = TopK(t, single)",
]
_IMAGES = [
    "k = Transpose<perm = [0, 1, 3, 2]>(t) u = MatMul(x, k)",
    "u = Attention(t, x, x)",
    "u = Conv<pads = [1, 1, 1, 1]>(t, kernel, channel)",
    "u = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(t, kernel, channel)",
    "u = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(t, kernel)",
    "u = Conv<pads = [1, 1, 1, 1], group = CHANNELS>(t, depthwise)",
    "u = Conv<pads = [1, 1, 1, 1], strides = [2, 2], group = CHANNELS>(t, depthwise)",
    "u = ConvTranspose<pads = [1, 1, 1, 1], strides = [2, 2], output_padding = [1, 1]>(t, kernel)",
    "u = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(t)",
    "u = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(t)",
    "u = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(t)",
    "u = GlobalAveragePool(t)",
    "u = GlobalMaxPool(t)",
    "u = InstanceNormalization(t, channel, channel)",
    "u = BatchNormalization(t, channel, channel, channel, channel)",
    'u = Resize<mode = "linear">(t, "", double)',
    'u = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(t, "", double)',
    'u = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(t, "", double)',
    'u = Pad<mode = "reflect">(t, border)',
    "u = Pad(t, border)",
]
_BEFORE = ("t = Identity(x)", "t = Mul(x, row)")
_AFTER = ("y = Identity(u)", "y = Sub(u, half)")


def _constants(shape: list[int], numbers: np.random.Generator) -> dict[str, object]:
    channels, depth = shape[1], shape[-1]
    return {
        "row": numbers.uniform(0.5, 1.5, depth),
        "channel": numbers.uniform(0.5, 1.5, channels),
        "matrix": numbers.normal(0, depth**-0.5, (depth, depth)),
        "kernel": numbers.normal(0, (9 * channels) ** -0.5, (channels, channels, 3, 3)),
        "depthwise": numbers.normal(0, 0.3, (channels, 1, 3, 3)),
        "half": 0.5,
        "two": 2.0,
        "double": [1.0, 1, 2, 2],
        "minus_one": -1,
        "single": [1],
        "last": [-1],
        "inner": [-2],
        "both": [-2, -1],
        "border": [0, 0, 1, 1] * 2,
    }


def _model(layer: str, rng: random.Random) -> onnx.ModelProto:
    lead = [rng.choice([1, 1, 1, 2])] * (layer in _IMAGES or rng.random() < 0.6)
    while math.prod(shape := lead + rng.choices(_SIZES[2 * (layer in _IMAGES) :], k=3)) > _MOST_ELEMENTS:
        pass
    body = f"{rng.choice(_BEFORE)} {layer.replace('CHANNELS', str(shape[1]))} {rng.choice(_AFTER)}"
    header = '<ir_version: 11, opset_import: ["": 23]>'
    model = onnx.parser.parse_model(f"{header} g (float{shape} x) => (float[] y) {{ {body} }}")
    read = {name for node in model.graph.node for name in node.input}
    for name, value in _constants(shape, np.random.default_rng(rng.getrandbits(32))).items():
        array = np.asarray(value)
        if name in read:
            stored = array.astype(np.float32) if array.dtype.kind == "f" else array
            model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
    return onnx.shape_inference.infer_shapes(model)


def samples(seed: int, number: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    layers = [layer for layer in _ANY_RANK + _IMAGES if not ops or any(f"= {op}" in layer for op in ops)]
    if not layers:
        raise SystemExit(f"no layer has any of {' '.join(ops)}")

    def drawn() -> Iterator[Sample]:
        for index in count():
            rng = random.Random(f"{seed} {index}")
            model = _model(layer := rng.choice(layers), rng)
            with contextlib.suppress(InvalidModelError):
                yield Sample(f"sizes-{seed}-{index}", layer, quantise(model, rng) if rng.random() < 0.4 else model)

    return islice(drawn(), number)
