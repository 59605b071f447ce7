"""Normalisations that the provider or the compiler fuses, folds or takes apart."""

import numpy as np

from tools.provider_changes.builder import Builder, Ints, Value
from tools.provider_changes.family import BOTH, EVERY_FORM, vary
from tools.provider_changes.neighbours import binary, number, source

_CUBE = (2, 8, 8)  # two axes of one size, so that a gain fits either


def _gain(b: Builder, kind: str) -> Value:
    data = 1 + b.normal(
        *{"last": (8,), "rows": (8, 1), "both": (8, 8), "scalar": (), "padded": (1, 1, 8)}.get(kind, (8,))
    )
    if kind == "input":
        return b.q(b.feed(np.asarray(data, b.float)))
    return b.weight(data, "uint8" if kind == "dequantised" else b.form)


_GAINS = ("last", "padded", "rows", "both", "scalar", "input", "dequantised")


@vary(
    form=("float32", "float16", "uint16"),
    odd=("", "power", "negated", "first axis", "second axis", "two axes", "epsilon", "inverted", "sum", "other"),
    gain=(*_GAINS, None),
    shift=("last", "rows", None),
    square=("Pow", "Mul"),
    swapped=BOTH,
)
def decomposed_layer_norm(
    b: Builder, odd: str, gain: str | None, shift: str | None, square: str, swapped: bool
) -> Value:
    def axes(place: str) -> list[int]:
        return [1, 2] if odd == "two axes" else [1] if odd == place else [-1]

    x = b.input(*_CUBE)
    mean = b.layer("ReduceMean", b.input(*_CUBE) if odd == "other" else x, axes("first axis"))
    centred = binary(b, "Sub", x, mean, swapped=odd == "negated")
    squared = b.layer(square, centred, centred if square == "Mul" else 4.0 if odd == "power" else 2.0)
    variance = b.layer("ReduceSum" if odd == "sum" else "ReduceMean", squared, axes("second axis"))
    deviation = b.layer("Sqrt", binary(b, "Add", variance, 1.0 if odd == "epsilon" else 1e-5, swapped=swapped))
    y = b.layer("Mul" if odd == "inverted" else "Div", centred, deviation)
    y = binary(b, "Mul", y, _gain(b, gain), swapped=swapped) if gain else y
    return binary(b, "Add", y, _gain(b, shift), swapped=swapped) if shift else y


@vary(
    form=("float32", "float16", "uint16"),
    odd=("", "power", "axis", "two axes", "epsilon", "epsilons", "sum", "other", "numerator"),
    gain=(*_GAINS, None),
    square=("Pow", "Mul"),
    divide=("Div", "Reciprocal", "one over"),
)
def decomposed_rms_norm(b: Builder, odd: str, gain: str | None, square: str, divide: str) -> Value:
    x = b.input(*_CUBE)
    squared = b.layer(square, x, x if square == "Mul" else 4.0 if odd == "power" else 2.0)
    mean = b.layer(
        "ReduceSum" if odd == "sum" else "ReduceMean", squared, {"axis": [1], "two axes": [1, 2]}.get(odd, [-1])
    )
    epsilon = {"epsilon": 1.0, "epsilons": np.linspace(0.1, 3, 8).reshape(8, 1)}.get(odd, 1e-5)
    root, x = b.layer("Sqrt", b.layer("Add", mean, epsilon)), b.input(*_CUBE) if odd == "other" else x
    if divide == "Div":
        y = b.layer("Div", x, root)
    elif divide == "Reciprocal":
        y = b.layer("Mul", x, b.layer("Reciprocal", root))
    else:
        y = b.layer("Mul", x, b.layer("Div", 3.0 if odd == "numerator" else 1.0, root))
    return b.layer("Mul", y, _gain(b, gain)) if gain else y


@vary(
    form=("float32", "float16", "uint16"),
    axes=((-1,), (1,), (0,), (1, 2), (0, 2), None),
    keepdims=(1, 0),
    guard=("Add", "Max", "Clip"),
    epsilon=(1e-6, 2.0),
    given=("scalar", "vector", "input"),
)
def l2_norm(b: Builder, axes: Ints | None, keepdims: int, guard: str, epsilon: float, given: str) -> Value:
    x = b.input(8, 8, 8)
    length = b.layer("ReduceL2", x, axes and list(axes), keepdims=keepdims)
    floor = b.constant(epsilon) if guard == "Clip" else number(b, epsilon, given)
    return b.layer("Div", x, b.layer(guard, length, floor))


@vary(
    form=EVERY_FORM,
    opset=(23,),
    op=("LayerNormalization", "RMSNormalization"),
    axis=(-1, 1),
    gain=_GAINS,
    shift=("last", "rows", "scalar", "input", None),
    epsilon=(1e-5, 1.0),
    size=(1.0, 0.01),
)
def norm_operands(b: Builder, op: str, axis: int, gain: str, shift: str | None, epsilon: float, size: float) -> Value:
    """The provider moves a gain or a bias that is not along the normalised axes into a Mul or an Add."""
    x, gamma, beta = b.input(*_CUBE), _gain(b, gain), None
    if size != 1:
        gamma = b.weight(size * gamma.data, "uint8" if b.quantised else "")
    if shift and op == "LayerNormalization":
        beta = _gain(b, shift) if shift == "input" else b.bias(size * _gain(b, shift).data, x, gamma)
    return b.q(b.op(op, x, gamma, *filter(None, [beta]), axis=axis, epsilon=epsilon))


@vary(
    form=(*EVERY_FORM, "int8"),
    before=("", "Conv"),
    gain=("int8", "uint8", "per channel", "float"),
    statistics=("float", "quantised"),
    spread=(1.0, 300.0),
    epsilon=(1e-5, 0.5),
    after=("", "Relu"),
)
def batch_norm(b: Builder, before: str, gain: str, statistics: str, spread: float, epsilon: float, after: str) -> Value:
    x, sizes = source(b, before), np.geomspace(1, spread, 8)
    dtype = {"per channel": "int8", "float": "float32"}.get(gain, gain)
    gamma = b.weight(b.normal(8), dtype, 0 if gain == "per channel" else None)
    mean, variance = (
        b.weight(each, b.form if statistics == "quantised" else "float32") for each in (b.normal(8), sizes)
    )
    y = b.op("BatchNormalization", x, gamma, b.bias(b.normal(8), x, gamma), mean, variance, epsilon=epsilon)
    return b.q(b.op(after, y) if after else y)


@vary(
    form=EVERY_FORM,
    before=("", "Conv"),
    batch=(1, 2),
    groups=(2, 8),
    plain=BOTH,
    tail=("", "Mul", "Mul Add", "Add"),
    along=((8, 1, 1), (4,), ()),
)
def decomposed_group_norm(
    b: Builder, before: str, batch: int, groups: int, plain: bool, tail: str, along: Ints
) -> Value:
    x = source(b, before, (batch, 8, 6, 4))
    grouped = b.layer("Reshape", x, [batch, groups, -1])
    gamma = b.weight(np.ones(groups) if plain else 2 + b.normal(groups), "uint8" if b.quantised else "")
    beta = b.bias(np.zeros(groups) if plain else b.normal(groups), grouped, gamma)
    y = b.layer("Reshape", b.layer("InstanceNormalization", grouped, gamma, beta), list(x.data.shape))
    for op in tail.split():
        y = b.layer(op, y, 1 + b.normal(*along))
    return y
