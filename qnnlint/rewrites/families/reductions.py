"""Reductions, and ops that search along an axis."""

import math

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import axis_of
from qnnlint.rewrites.builder import Builder, around, dims, integers, number, operand, result, size
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.rewrite import rewrite

PLAIN_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
_MOST_PICKS = 16
_LONGEST_SQUARE = 1024  # an axis whose every pair of positions may be held in a constant


def reduced_axes(node: Node) -> list[int]:
    rank = len(dims(node.input(0)))
    axes = integers(node, "axes", 1)
    if not axes:
        return [] if node.attributes.get("noop_with_empty_axes") else list(range(rank))
    return sorted({axis % rank for axis in axes})


def softmax_view(node: Node) -> tuple[int, ...]:
    """The input of a Softmax or its kin as three axes. Before opset 13 they act on all the trailing axes."""
    if node.opset >= 13:
        return around(dims(node.input(0)), node.attributes.get("axis", -1))
    outer, length, inner = around(dims(node.input(0)), node.attributes.get("axis", 1))
    return (outer, length * inner, 1)


def positions(b: Builder, length: int, dtype: str = "int32") -> Tensor:
    """0, 1, 2... along the middle of three axes."""
    return b.later(dtype, (1, length, 1), lambda: np.arange(length))


@rewrite(
    "write the reduction with ReduceSum",
    *("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean"),
)
def lower_reduction(b: Builder, node: Node) -> Tensor:
    x, axes = operand(node), reduced_axes(node)
    if node.op_type == "ReduceMean":
        require(x.dtype not in FLOATS)  # a float sum may overflow where the mean does not
        return b.Div(b.reduce("ReduceSum", x, axes), math.prod(dims(x)[axis] for axis in axes))
    if node.op_type == "ReduceL1":
        return b.reduce("ReduceSum", b.Abs(x), axes)
    if node.op_type == "ReduceSumSquare":
        return b.reduce("ReduceSum", b.Mul(x, x), axes)
    x = x if x.dtype in FLOATS else b.cast(x, "float32")
    if node.op_type == "ReduceL2":
        return b.Sqrt(b.reduce("ReduceSum", b.Mul(x, x), axes))
    if node.op_type == "ReduceLogSum":
        return b.Log(b.reduce("ReduceSum", x, axes))
    peak = b.reduce("ReduceMax", x, axes)
    return b.Add(b.Log(b.reduce("ReduceSum", b.Exp(b.Sub(x, peak)), axes)), peak)


@rewrite("write ReduceProd as a tree of multiplications", "ReduceProd")
def lower_reduce_prod(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    shape = list(dims(x))
    for axis in reduced_axes(node):
        x = b.reshape(x, around(tuple(shape), axis))
        length, leftovers = shape[axis], []
        while length > 1:
            if length % 2:
                leftovers.append(b.slice(x, 1, length - 1, length))
            length //= 2
            x = b.Mul(b.slice(x, 1, 0, length), b.slice(x, 1, length, 2 * length))
        for leftover in leftovers:
            x = b.Mul(x, leftover)
        shape[axis] = 1
    return x


@rewrite("reduce one axis at a time, in a lower rank", *PLAIN_REDUCTIONS)
def fold_reduction(b: Builder, node: Node) -> Tensor:
    x, axes = operand(node), reduced_axes(node)
    require(node.op_type != "ReduceMean" or x.dtype in FLOATS)
    shape = list(dims(x))
    for axis in axes:
        if axis + 1 in axes:
            shape[axis + 1] *= shape[axis]
        else:
            x = b.reduce(node.op_type, b.reshape(x, around(tuple(shape), axis)), [1])
        shape[axis] = 1
    return x


@rewrite(
    "reduce the coordinates under a mask, such as to a bounding box, without NonZero", *PLAIN_REDUCTIONS, safe=False
)
def reduce_under_mask(b: Builder, node: Node) -> Tensor:
    """Unsafe because an empty mask gives other extremes than the type's own, which HTP could not hold."""
    source, turned = present(b.site.producer(node.input(0))), False
    while source.op_type in ("Cast", "Identity", "Transpose") or source.is_qdq:
        require(source.is_qdq or result(source).dtype in ("int32", "int64", *FLOATS))
        turned ^= source.op_type == "Transpose" and source.attributes.get("perm") != (0, 1)
        source = present(b.site.producer(source.input(0)))
    require(source.op_type == "NonZero")
    x, axes = operand(source), {(axis + turned) % 2 for axis in integers(node, "axes", 1) or (0, 1)}
    require(1 in axes and not node.attributes.get("noop_with_empty_axes"))
    coordinates = b.later("int32", (len(dims(x)), size(x)), lambda: np.indices(dims(x)))
    mask = b.reshape(b.cast(x, "bool"), (1, size(x)))
    if node.op_type in ("ReduceMax", "ReduceMin"):
        return b.reduce(
            node.op_type, b.Where(mask, coordinates, 0 if node.op_type == "ReduceMax" else size(x)), sorted(axes)
        )
    total = b.reduce("ReduceSum", b.Where(mask, coordinates, 0), sorted(axes))
    if node.op_type == "ReduceSum":
        return total
    count = b.scale(b.reduce("ReduceSum", b.cast(mask, "int32"), [1]), len(dims(x)) if 0 in axes else 1)
    return b.Div(b.cast(total, result(node).dtype), b.cast(count, result(node).dtype))


@rewrite("write ArgMax or ArgMin without keepdims and select_last_index", "ArgMax", "ArgMin")
def plain_arg_max(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    axis = axis_of(node, 0)
    if not 1 < len(dims(x)) <= (4 if axis else 3):  # the GPU fails along the first of 4 axes
        x, axis = b.reshape(x, around(dims(x), axis)), 1
    if not node.attributes.get("select_last_index"):
        return b.op(node.op_type, x, axis=axis, keepdims=0)
    last = dims(x)[axis] - 1
    backwards = b.op(node.op_type, b.take(x, axis, np.arange(last, -1, -1)), axis=axis, keepdims=0)
    return b.Sub(last, b.cast(backwards, "int32"))


@rewrite("write Hardmax with ArgMax and Equal", "Hardmax")
def lower_hardmax(b: Builder, node: Node) -> Tensor:
    outer, length, inner = view = softmax_view(node)
    best = b.cast(b.ArgMax(b.reshape(operand(node), view), axis=1, keepdims=0), "int32")
    return b.Equal(b.reshape(best, (outer, 1, inner)), positions(b, length))


@rewrite("write LogSoftmax with Exp, ReduceSum and Log", "LogSoftmax")
def lower_log_softmax(b: Builder, node: Node) -> Tensor:
    x = b.reshape(operand(node), softmax_view(node))
    shifted = b.Sub(x, b.reduce("ReduceMax", x, [1]))
    return shifted if dims(x)[1] == 1 else b.Sub(shifted, b.Log(b.reduce("ReduceSum", b.Exp(shifted), [1])))


@rewrite("write CumSum as a masked sum", "CumSum")
def lower_cum_sum(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    outer, length, inner = around(dims(x), int(number(node.input(1))))
    require(length <= _LONGEST_SQUARE)
    earlier = np.tri(length, k=-node.attributes.get("exclusive", 0))
    mask = b.constant(earlier.T if node.attributes.get("reverse") else earlier, x.dtype)
    if x.dtype in FLOATS:
        return b.MatMul(mask, b.reshape(x, (outer, length, inner)))
    terms = b.Mul(b.reshape(x, (outer, 1, length, inner)), b.reshape(mask, (1, length, length, 1)))
    return b.reduce("ReduceSum", terms, [2])


@rewrite("take the largest, sorted, along the last axis", "TopK")
def plain_top_k(b: Builder, node: Node) -> list[Tensor]:
    x = operand(node)
    outer, length, inner = around(dims(x), node.attributes.get("axis", -1))
    smallest = not node.attributes.get("largest", 1)
    require(not smallest or not x.dtype.startswith("u"))
    rows = b.reshape(b.transpose(b.reshape(x, (outer, length, inner)), (0, 2, 1)), (outer * inner, length))
    rows = b.Sub(0, rows) if smallest else rows
    values, indices = b.like(node, rows, *node.inputs[1:], axis=None, largest=None, sorted=None)
    found = [b.Sub(0, values) if smallest else values, b.cast(indices, "int32") if inner > 1 else indices]
    return [b.transpose(b.reshape(part, (outer, inner, dims(part)[1])), (0, 2, 1)) for part in found]


@rewrite("take a few of the largest one by one, with ReduceMax and ArgMax", "TopK")
def lower_top_k(b: Builder, node: Node) -> list[Tensor]:
    x, axis = operand(node), axis_of(node, -1)
    require(dims(x))
    rounds, largest = dims(result(node), len(dims(x)))[axis], node.attributes.get("largest", 1)
    require(x.dtype in FLOATS and 0 < rounds <= _MOST_PICKS)
    outer, length, inner = view = around(dims(x), axis)
    rest, values, indices = b.reshape(x, view), [], []
    kind, opposite = ("Max", "Min") if largest else ("Min", "Max")
    # What is taken is replaced by a value beyond all others.
    last = b.reduce(f"Reduce{opposite}", rest, [1])
    beyond = b.op("Sub" if largest else "Add", last, b.Add(b.Mul(b.Abs(last), 1 / 64), 1))
    for _ in range(rounds):
        values.append(b.reduce(f"Reduce{kind}", rest, [1]))
        indices.append(b.reshape(b.cast(b.op(f"Arg{kind}", rest, axis=1, keepdims=0), "int32"), (outer, 1, inner)))
        rest = b.Where(b.Equal(indices[-1], positions(b, length)), beyond, rest)
    return [b.concat(values, 1), b.concat(indices, 1)]
