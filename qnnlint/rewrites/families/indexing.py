"""Ops that only move elements."""

import math
from typing import Any

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import axis_of
from qnnlint.rewrites.builder import Builder, around, dims, integers, operand, result, size, value
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.families.reductions import positions
from qnnlint.rewrites.rewrite import rewrite

_MOST_PICKS = 1 << 18  # elements that may be moved one by one


def spaced(b: Builder, x: Tensor, axis: int, sources: Any) -> Tensor:
    """Pick along an axis, with zeros wherever the index lies outside it."""
    shape = list(dims(x))
    outer, length, inner = view = around(dims(x), axis)
    picks = np.ravel(sources)
    outside = (picks < 0) | (picks >= length)
    x = b.reshape(x, view)
    if outside.any():
        x = b.concat([x, b.later(x.dtype, (outer, 1, inner), lambda: np.zeros(outer * inner))], 1)
    shape[axis] = len(picks)
    return b.reshape(b.take(x, 1, np.where(outside, length, picks)), shape)


def _from_start(b: Builder, indices: Tensor, lengths: object) -> Tensor:
    """Indices as int32, the negative ones counted from the start."""
    indices = b.cast(indices, "int32")
    return b.Add(indices, b.Mul(b.cast(b.Less(indices, 0), "int32"), lengths))


def _flat_rows(b: Builder, indices: Tensor, lengths: tuple[int, ...]) -> Tensor:
    """Tuples of indices, along the last axis, as a flat list of row numbers."""
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))])
    count = size(indices) // len(lengths)
    tuples = _from_start(b, b.reshape(indices, (count, len(lengths))), np.array(lengths))
    return b.reshape(b.reduce("ReduceSum", b.Mul(tuples, strides), [1]), (count,))


@rewrite("replace a Gather or GatherND of fixed indices by a Reshape or Slice", "Gather", "GatherND")
def gather_as_slice(b: Builder, node: Node) -> Tensor:
    x, indices = operand(node), value(node.input(1))
    if node.op_type == "Gather":
        view = around(dims(x), node.attributes.get("axis", 0))
        rows = np.ravel(indices) % view[1]
    else:
        require(not node.attributes.get("batch_dims"))
        lengths = dims(x)[: indices.shape[-1]]
        view = (1, math.prod(lengths), size(x) // math.prod(lengths))
        rows = np.ravel_multi_index(tuple(indices.reshape(-1, len(lengths)).T), lengths, mode="wrap")
    steps = np.diff(rows)
    require((steps == steps[:1]).all() and (steps > 0).all())
    return x if len(rows) == view[1] else b.take(b.reshape(x, view), 1, rows)


@rewrite(
    "count negative indices from the start of the axis", "Gather", "GatherElements", "ScatterElements", "ScatterND"
)
def count_from_start(b: Builder, node: Node) -> list[Tensor]:
    shape, indices = dims(node.input(0)), operand(node, 1)
    require(shape and (dims(indices) or node.op_type != "ScatterND"))
    lengths = shape[: dims(indices)[-1]] if node.op_type == "ScatterND" else shape[axis_of(node, 0)]
    # The Max changes no valid index. It shows a lint that none is negative.
    counted = b.Max(_from_start(b, indices, lengths), 0)
    return b.like(
        node, operand(node), b.cast(counted, "int64") if node.op_type == "ScatterND" else counted, *node.inputs[2:]
    )


@rewrite("write GatherND as a Gather of rows", "GatherND")
def lower_gather_nd(b: Builder, node: Node) -> Tensor:
    x, indices = node.reads()
    skipped = node.attributes.get("batch_dims", 0)
    batches, lengths = math.prod(dims(x)[:skipped]), dims(x)[skipped : skipped + dims(indices)[-1]]
    rows, per_batch = _flat_rows(b, indices, lengths), math.prod(lengths)
    if batches > 1:
        require(size(rows) <= _MOST_PICKS)
        rows = b.Add(rows, np.repeat(np.arange(batches) * per_batch, size(rows) // batches))
    return b.Gather(b.reshape(x, (batches * per_batch, size(x) // batches // per_batch)), rows)


def _flat_elements(b: Builder, node: Node) -> Tensor:
    """The indices of a GatherElements or ScatterElements as positions in the flattened data."""
    shape, indices = dims(node.input(0)), operand(node, 1)
    require(shape)
    axis = axis_of(node, 0)
    require(size(indices) <= _MOST_PICKS)
    require(all(n <= shape[other] for other, n in enumerate(dims(indices, len(shape))) if other != axis))

    def origins() -> object:
        coordinates = np.indices(dims(indices))
        coordinates[axis] = 0
        return np.ravel_multi_index(tuple(coordinates), shape)

    along = _from_start(b, b.reshape(indices, (size(indices),)), shape[axis])
    return b.Add(b.scale(along, around(shape, axis)[2]), b.later("int32", (size(indices),), origins))


@rewrite("write GatherElements as a Gather on the flattened data", "GatherElements")
def lower_gather_elements(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    return b.Gather(b.reshape(x, (size(x),)), _flat_elements(b, node))


@rewrite("write a scatter as a masked reduction", "ScatterElements", "Scatter", "ScatterND")
def lower_scatter(b: Builder, node: Node) -> Tensor:
    x, indices, updates = node.reads()
    if node.op_type == "ScatterND":
        lengths = dims(x)[: dims(indices)[-1]]
        targets, rows = _flat_rows(b, indices, lengths), math.prod(lengths)
    else:
        targets, rows = _flat_elements(b, node), size(x)
    count, width = size(targets), size(x) // rows
    require(count * size(x) <= 16 * _MOST_PICKS)
    x, updates = b.reshape(x, (rows, width)), b.reshape(updates, (count, width))
    hits = b.Equal(b.reshape(targets, (count, 1, 1)), positions(b, rows))
    reduction = node.attributes.get("reduction", "none")
    if reduction == "none":
        # Each row comes from the last update that names it, or else from the data.
        sources = b.Where(hits, np.arange(rows, rows + count).reshape(count, 1, 1), positions(b, rows))
        return b.Gather(b.concat([x, updates], 0), b.reshape(b.reduce("ReduceMax", sources, [0]), (rows,)))
    updates, x = b.reshape(updates, (count, 1, width)), b.reshape(x, (1, rows, width))
    if reduction in ("max", "min"):
        extreme = b.reduce(f"Reduce{reduction.title()}", b.Where(hits, updates, x), [0])
        return b.op(reduction.title(), x, extreme)
    if reduction == "add":
        return b.Add(x, b.reduce("ReduceSum", b.Where(hits, updates, 0), [0]))
    return b.Mul(x, b.reduce("ReduceProd", b.Where(hits, updates, 1), [0]))


@rewrite("write Trilu as Where with a mask", "Trilu")
def lower_trilu(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    require(len(dims(x)) > 1)
    rows, columns = dims(x)[-2:]
    offsets = b.later("int32", (rows, columns), lambda: np.arange(columns) - np.arange(rows)[:, None])
    diagonal = b.constant(0, "int32") if node.input(1) is None else b.cast(operand(node, 1), "int32")
    keep = b.op("GreaterOrEqual" if node.attributes.get("upper", 1) else "LessOrEqual", offsets, diagonal)
    return b.And(keep, x) if x.dtype == "bool" else b.Where(keep, x, 0)


@rewrite("write OneHot with Equal and Where", "OneHot")
def lower_one_hot(b: Builder, node: Node) -> Tensor:
    outer, depth, inner = around(dims(result(node)), node.attributes.get("axis", -1))
    indices = _from_start(b, b.reshape(operand(node), (outer, 1, inner)), depth)
    off, on = (b.slice(operand(node, 2), 0, position, position + 1) for position in (0, 1))
    return b.Where(b.Equal(indices, positions(b, depth)), on, off)


@rewrite("pad one axis at a time, with Concat or Gather", "Pad")
def lower_pad(b: Builder, node: Node) -> Tensor:
    x, mode = operand(node), node.attributes.get("mode", "constant")
    shape = list(dims(x))
    pads, axes = integers(node, "pads", 1) or [], integers(node, "axes", 3) or range(len(shape))
    require(mode in ("constant", "edge", "reflect", "wrap") and len(pads) == 2 * len(axes))
    fill = node.input(2) or b.constant(node.attributes.get("value", 0), x.dtype)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        require(-len(shape) <= axis < len(shape))
        if not before and not after:
            continue
        outer, length, inner = view = around(tuple(shape), axis)
        x = b.slice(b.reshape(x, view), 1, max(0, -before), length - max(0, -after))
        before, after = max(0, before), max(0, after)
        if mode == "constant":
            sides = [[b.expand(b.reshape(fill, (1, 1, 1)), (outer, n, inner))] if n else [] for n in (before, after)]
            x = b.concat([*sides[0], x, *sides[1]], 1)
        else:
            require(dims(x)[1])
            x = b.take(x, 1, np.pad(np.arange(dims(x)[1]), (before, after), mode))
        shape[axis] = dims(x)[1]
    return x


@rewrite("slice one axis at a time, in a lower rank", "Slice")
def lower_slice(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    shape = list(dims(x))
    starts, ends = integers(node, "starts", 1) or [], integers(node, "ends", 2) or []
    axes, steps = integers(node, "axes", 3) or range(len(starts)), integers(node, "steps", 4) or [1] * len(starts)
    require(len(axes) == len(starts) == len(ends) == len(steps) and all(steps))
    require(all(-len(shape) <= axis < len(shape) for axis in axes))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        picks = range(shape[axis])[max(start, -shape[axis]) : end : step]
        require(len(picks) <= _MOST_PICKS)
        x = b.take(b.reshape(x, around(tuple(shape), axis)), 1, picks)
        shape[axis] = len(picks)
    return x


@rewrite("write Split as Slices", "Split")
def lower_split(b: Builder, node: Node) -> list[Tensor]:
    axis = node.attributes.get("axis", 0)
    x = b.reshape(operand(node), around(dims(node.input(0)), axis))
    lengths = [dims(output)[axis] for output in node.outputs]
    return [
        b.slice(x, 1, int(stop) - length, int(stop)) if length else b.constant(np.zeros(dims(output)), x.dtype)
        for output, length, stop in zip(node.outputs, lengths, np.cumsum(lengths), strict=True)
    ]


@rewrite("repeat one axis at a time, in a lower rank", "Tile", "Expand")
def lower_tile(b: Builder, node: Node) -> Tensor:
    x, wanted = operand(node), dims(result(node))
    shape = [1] * (len(wanted) - len(dims(x))) + list(dims(x))
    for axis, length in enumerate(wanted):
        outer, have, inner = around(tuple(shape), axis)
        if have != length:
            x = b.expand(b.reshape(x, (outer, 1, have * inner)), (outer, length // have, have * inner))
        shape[axis] = length
    return x


@rewrite("write DepthToSpace or SpaceToDepth as a Transpose", "DepthToSpace", "SpaceToDepth")
def lower_depth_to_space(b: Builder, node: Node) -> Tensor:
    x, block = operand(node), node.attributes["blocksize"]
    batch, channels, height, width = dims(x, 4)
    if node.op_type == "SpaceToDepth":
        require(node.attributes.get("mode", "DCR") == "DCR")
        view, order = (batch, channels, height // block, block, width // block, block), (0, 3, 5, 1, 2, 4)
    elif node.attributes.get("mode", "DCR") == "DCR":
        view, order = (batch, block, block, channels // block**2, height, width), (0, 3, 4, 1, 5, 2)
    else:
        view, order = (batch, channels // block**2, block, block, height, width), (0, 1, 4, 2, 5, 3)
    return b.transpose(b.reshape(x, view), order)


@rewrite("write ReverseSequence as a Gather", "ReverseSequence")
def lower_reverse_sequence(b: Builder, node: Node) -> Tensor:
    x, time_first = operand(node), node.attributes.get("time_axis", 0) == 0
    require(len(dims(x)) > 1)
    first, second = dims(x)[:2]
    require(first * second <= _MOST_PICKS)
    coordinates = np.indices((first, second))
    times = b.constant(coordinates[0 if time_first else 1], "int32")
    lengths = b.reshape(b.cast(operand(node, 1), "int32"), (1, second) if time_first else (first, 1))
    sources = b.Where(b.Less(times, lengths), b.Sub(b.Sub(lengths, 1), times), times)
    rows = b.Add(b.Mul(sources, second), coordinates[1]) if time_first else b.Add(sources, coordinates[0] * second)
    return b.Gather(b.reshape(x, (first * second, size(x) // first // second)), b.reshape(rows, (first * second,)))


@rewrite("write Compress with a fixed condition as a Gather", "Compress")
def lower_compress(b: Builder, node: Node) -> Tensor:
    x, picks = operand(node), np.flatnonzero(value(node.input(1)))
    if "axis" in node.attributes:
        return b.take(x, axis_of(node, 0), picks)
    return b.take(b.reshape(x, (size(x),)), 0, picks)


@rewrite("write CenterCropPad as Slice and Concat", "CenterCropPad")
def lower_centre_crop_pad(b: Builder, node: Node) -> Tensor:
    x, sizes = operand(node), value(node.input(1))
    axes = node.attributes.get("axes") or range(len(dims(x)))
    require(sizes.shape == (len(axes),))
    for axis, wanted in zip(axes, sizes, strict=True):
        start = int((dims(x)[axis] - wanted) / 2)
        x = spaced(b, x, axis, np.arange(start, start + wanted))
    return x


@rewrite("replace a result that follows from shapes alone by a constant", "Shape", "Size", "EyeLike")
def fold_shape_op(b: Builder, node: Node) -> Tensor:
    shape, output = dims(node.input(0)), result(node)
    if node.op_type == "EyeLike":
        return b.later(output.dtype, shape, lambda: np.eye(shape[0], shape[1], k=node.attributes.get("k", 0)))
    start, end = node.attributes.get("start"), node.attributes.get("end")
    return b.constant(math.prod(shape) if node.op_type == "Size" else shape[start:end])
