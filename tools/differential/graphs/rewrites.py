"""Patterns that the runtime folds, removes or fuses, and near misses of them."""

import math

import onnx

from qnnlint.model.dtypes import DTYPE_CODES
from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.layers import IMAGES, activation, binary, convolve, normalise_batch, select, unary
from tools.differential.graphs.network import Network, block, dims

_END = 2**63 - 1


@block(3)
def nothing(net: Network, x: Value) -> Value:
    shape = dims(x)
    kind = net.pick("Identity", "Dropout", "Cast", "Slice", "Expand", "Add", "Sub", "Mul", "Div", "Reshape", "CastLike")
    if kind in ("Identity", "Dropout"):
        return net.op(kind, x)
    if kind == "Cast":
        return net.cast(net.cast(x, net.pick(net.float, net.float, "float16", "float32")), net.float)
    if kind == "CastLike":
        return net.op("Mul", x, net.op("CastLike", net.constant(3, net.pick("float32", "int64")), x))
    if kind == "Slice":
        return net.op("Slice", x, *(net.constant([number]) for number in (0, net.pick(_END, _END, shape[0]), 0)))
    if kind in ("Expand", "Reshape"):
        return net.op(kind, x, net.constant(shape if kind == "Reshape" else net.pick(shape, [1])))
    neutral = int(kind in ("Mul", "Div"))
    return net.op(kind, x, net.constant(net.pick(neutral, [neutral]), net.float))


@block(1.5)
def constants(net: Network, x: Value) -> Value:
    """Arithmetic on constants, with ops that would fall back if they were not folded."""
    width = dims(x)[-1]
    kind = net.pick("unary", "unary", "range", "fill", "matrix")
    if kind == "range":
        value = net.cast(net.op("Range", *map(net.constant, (0, width, 1))), net.float)
    elif kind == "fill":
        shape = net.op("Shape", x) if net.chance(0.5) else net.constant(dims(x))
        fill = onnx.helper.make_tensor("value", DTYPE_CODES[net.float], [1], [0.5])
        value = net.op("ConstantOfShape", shape, value=fill)._replace(shape=x.shape)
    elif kind == "matrix":
        return net.op("MatMul", x, net.op("Transpose", net.weight(8, width, axis=0), perm=[1, 0]))
    else:
        value = net.op(net.pick("Cosh", "Erf", "Sqrt", "Neg", "Softsign"), net.weight(width))
    return net.op(net.pick("Add", "Mul"), x, value)


@block(2.5, ranks=(2, 3, 4))
def shape_arithmetic(net: Network, x: Value) -> Value:
    """x.view(x.size(0), ...) as the TorchScript exporter writes it."""
    shape = dims(x)
    measured = net.like(x) if net.chance(0.2) else x

    def size(axis: int) -> Value:
        if net.chance(0.2):
            return net.op("Slice", net.op("Shape", measured), net.constant([axis]), net.constant([axis + 1]))
        picked = net.op("Gather", net.op("Shape", measured), net.constant(axis))
        return net.with_list("Unsqueeze", picked, "axes", [0], 13)

    kept = net.rng.randint(1, len(shape) - 1)
    rest = math.prod(shape[kept:])
    if net.chance(0.3):
        last = net.op("Mul", size(len(shape) - 1), net.constant([rest // shape[-1]]))
    else:
        last = net.constant([net.pick(-1, rest)])
    target = net.op("Concat", *map(size, range(kept)), last, axis=0)
    return net.op("Reshape", x, target)._replace(shape=(*shape[:kept], rest))


@block()
def twins(net: Network, x: Value) -> Value:
    kind = net.pick("Tanh", "Sinh", "Softsign", "Mul")
    first, second = (net.op(kind, x, *([net.number(3)] if kind == "Mul" else [])) for _ in range(2))
    return net.op("Add", activation(net, first), second)


@block(2, ranks=(3, 4))
def sandwich(net: Network, x: Value) -> Value:
    """Ops between a Transpose and its inverse."""
    rank = len(dims(x))
    perm = net.pick([0, *range(2, rank), 1], net.rng.sample(range(rank), rank))
    y = net.op("Transpose", x, perm=perm)
    for _ in range(net.pick(0, 1, 1, 2)):
        y = net.pick(activation, unary, binary, select, lambda net, y: net.op("Softsign", y))(net, y)
    if len(dims(y)) != rank:
        raise InvalidModelError("the rank has changed")
    return net.op("Transpose", y, perm=[perm.index(axis) for axis in range(rank)])


@block(1.5, ranks=IMAGES)
def around_conv(net: Network, x: Value) -> Value:
    space = len(dims(x)) - 2
    if net.chance(0.5):
        x = net.op("Pad", x, net.constant([0, 0, *[1] * space] * 2))
        if net.chance(0.4):
            return net.op(net.pick("MaxPool", "AveragePool"), x, kernel_shape=[3] * space)
    y = convolve(net, x, padded=False)
    for kind in net.rng.sample(["Add", "Mul", "BatchNormalization"], net.pick(1, 2)):
        per_channel = [*net.pick([], [1]), dims(y)[1], *[1] * space]
        y = normalise_batch(net, y) if kind == "BatchNormalization" else net.op(kind, y, net.weight(*per_channel))
    return y


@block(ranks=(2,))
def around_gemm(net: Network, x: Value) -> Value:
    rows, depth = dims(x)
    kind = net.pick("before", "after", "sum", "norm")
    if kind == "before":
        return net.op("Gemm", net.op("Transpose", x, perm=[1, 0]), net.weight(rows, 8, axis=1))
    y = net.op("MatMul" if kind == "norm" else "Gemm", x, net.weight(depth, 8, axis=1))
    if kind == "norm":
        return normalise_batch(net, y)
    return net.op("Sum", y, net.weight(8)) if kind == "sum" else net.op("Transpose", y, perm=[1, 0])


@block()
def pairs(net: Network, x: Value) -> Value:
    if net.chance(0.5):
        return net.op("Clip", net.op("Relu", x), net.constant(net.pick(-1, 0.5), net.float), net.constant(6, net.float))
    return net.op("Mul", net.op("Div", net.constant(1, net.float), net.op("Sigmoid", x)), x)


@block(0.4, ranks=(4,))
def focus(net: Network, x: Value) -> Value:
    if dims(x)[2] % 2 or dims(x)[3] % 2:
        raise InvalidModelError("the sizes are odd")
    starts = net.pick([(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 0), (1, 0), (0, 1), (1, 1)])
    parts = [net.op("Slice", x, *map(net.constant, (start, [_END, _END], [2, 3], [2, 2]))) for start in starts]
    return net.op("Concat", *parts, axis=1)
