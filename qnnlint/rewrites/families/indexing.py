"""Ops that only move elements."""

import math
from typing import Any

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, around, dims, integers, operand, result, size, value
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.families.reductions import positions
from qnnlint.rewrites.rewrite import rewrite

_MOST_PICKS = 1 << 18  # elements that may be moved one by one


def spaced(s: Builder, x: Tensor, axis: int, sources: Any) -> Tensor:
    """Pick along an axis, with zeros wherever the index lies outside it."""
    shape = list(dims(x))
    outer, length, inner = view = around(dims(x), axis)
    picks = np.ravel(sources)
    outside = (picks < 0) | (picks >= length)
    x = s.reshape(x, view)
    if outside.any():
        x = s.concat([x, s.later(x.dtype, (outer, 1, inner), lambda: np.zeros(outer * inner))], 1)
    shape[axis] = len(picks)
    return s.reshape(s.take(x, 1, np.where(outside, length, picks)), shape)


def _from_start(s: Builder, indices: Tensor, lengths: object) -> Tensor:
    """Indices as int32, the negative ones counted from the start."""
    indices = s.cast(indices, "int32")
    return s.Add(indices, s.Mul(s.cast(s.Less(indices, 0), "int32"), lengths))


def _flat_rows(s: Builder, indices: Tensor, lengths: tuple[int, ...]) -> Tensor:
    """Tuples of indices, along the last axis, as a flat list of row numbers."""
    strides = np.array([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))])
    count = size(indices) // len(lengths)
    tuples = _from_start(s, s.reshape(indices, (count, len(lengths))), np.array(lengths))
    return s.reshape(s.reduce("ReduceSum", s.Mul(tuples, strides), [1]), (count,))


@rewrite("replace a Gather or GatherND of fixed indices by a Reshape or Slice", "Gather", "GatherND")
def gather_as_slice(s: Builder, node: Node) -> Tensor:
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
    return x if len(rows) == view[1] else s.take(s.reshape(x, view), 1, rows)


@rewrite("write GatherND as a Gather of rows", "GatherND")
def lower_gather_nd(s: Builder, node: Node) -> Tensor:
    x, indices = node.reads()
    skipped = node.attributes.get("batch_dims", 0)
    batches, lengths = math.prod(dims(x)[:skipped]), dims(x)[skipped : skipped + dims(indices)[-1]]
    rows, per_batch = _flat_rows(s, indices, lengths), math.prod(lengths)
    if batches > 1:
        require(size(rows) <= _MOST_PICKS)
        rows = s.Add(rows, np.repeat(np.arange(batches) * per_batch, size(rows) // batches))
    return s.Gather(s.reshape(x, (batches * per_batch, size(x) // batches // per_batch)), rows)


def _flat_elements(s: Builder, node: Node) -> Tensor:
    """The indices of a GatherElements or ScatterElements as positions in the flattened data."""
    shape, indices = dims(node.input(0)), operand(node, 1)
    axis = node.attributes.get("axis", 0) % len(shape)
    require(size(indices) <= _MOST_PICKS)

    def origins() -> object:
        grid = np.indices(dims(indices))
        grid[axis] = 0
        return np.ravel_multi_index(tuple(grid), shape)

    along = _from_start(s, s.reshape(indices, (size(indices),)), shape[axis])
    return s.Add(s.scale(along, around(shape, axis)[2]), s.later("int32", (size(indices),), origins))


@rewrite("write GatherElements as a Gather on the flattened data", "GatherElements")
def lower_gather_elements(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    return s.Gather(s.reshape(x, (size(x),)), _flat_elements(s, node))


@rewrite("write a scatter as a masked reduction", "ScatterElements", "Scatter", "ScatterND")
def lower_scatter(s: Builder, node: Node) -> Tensor:
    x, indices, updates = node.reads()
    if node.op_type == "ScatterND":
        lengths = dims(x)[: dims(indices)[-1]]
        targets, rows = _flat_rows(s, indices, lengths), math.prod(lengths)
    else:
        targets, rows = _flat_elements(s, node), size(x)
    count, width = size(targets), size(x) // rows
    require(count * size(x) <= 16 * _MOST_PICKS)
    x, updates = s.reshape(x, (rows, width)), s.reshape(updates, (count, width))
    hits = s.Equal(s.reshape(targets, (count, 1, 1)), positions(s, rows))
    reduction = node.attributes.get("reduction", "none")
    if reduction == "none":
        # Each row comes from the last update that names it, or else from the data.
        sources = s.Where(hits, np.arange(rows, rows + count).reshape(count, 1, 1), positions(s, rows))
        return s.Gather(s.concat([x, updates], 0), s.reshape(s.reduce("ReduceMax", sources, [0]), (rows,)))
    updates, x = s.reshape(updates, (count, 1, width)), s.reshape(x, (1, rows, width))
    if reduction in ("max", "min"):
        extreme = s.reduce(f"Reduce{reduction.title()}", s.Where(hits, updates, x), [0])
        return s.op(reduction.title(), x, extreme)
    if reduction == "add":
        return s.Add(x, s.reduce("ReduceSum", s.Where(hits, updates, 0), [0]))
    return s.Mul(x, s.reduce("ReduceProd", s.Where(hits, updates, 1), [0]))


@rewrite("write Trilu as Where with a mask", "Trilu")
def lower_trilu(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    rows, columns = dims(x)[-2:]
    offsets = s.later("int32", (rows, columns), lambda: np.arange(columns) - np.arange(rows)[:, None])
    diagonal = s.constant(0, "int32") if node.input(1) is None else s.cast(operand(node, 1), "int32")
    keep = s.op("GreaterOrEqual" if node.attributes.get("upper", 1) else "LessOrEqual", offsets, diagonal)
    return s.And(keep, x) if x.dtype == "bool" else s.Where(keep, x, 0)


@rewrite("write OneHot with Equal and Where", "OneHot")
def lower_one_hot(s: Builder, node: Node) -> Tensor:
    outer, depth, inner = around(dims(result(node)), node.attributes.get("axis", -1))
    indices = _from_start(s, s.reshape(operand(node), (outer, 1, inner)), depth)
    off, on = (s.slice(operand(node, 2), 0, position, position + 1) for position in (0, 1))
    return s.Where(s.Equal(indices, positions(s, depth)), on, off)


@rewrite("pad one axis at a time, with Concat or Gather", "Pad")
def lower_pad(s: Builder, node: Node) -> Tensor:
    x, mode = operand(node), node.attributes.get("mode", "constant")
    shape = list(dims(x))
    pads, axes = integers(node, "pads", 1) or [], integers(node, "axes", 3) or range(len(shape))
    fill = node.input(2) or s.constant(node.attributes.get("value", 0), x.dtype)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if not before and not after:
            continue
        outer, length, inner = view = around(tuple(shape), axis)
        x = s.slice(s.reshape(x, view), 1, max(0, -before), length - max(0, -after))
        before, after = max(0, before), max(0, after)
        if mode == "constant":
            sides = [[s.expand(s.reshape(fill, (1, 1, 1)), (outer, n, inner))] if n else [] for n in (before, after)]
            x = s.concat([*sides[0], x, *sides[1]], 1)
        else:
            x = s.take(x, 1, np.pad(np.arange(dims(x)[1]), (before, after), mode))
        shape[axis] = dims(x)[1]
    return x


@rewrite("slice one axis at a time, in a lower rank", "Slice")
def lower_slice(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    shape = list(dims(x))
    starts, ends = integers(node, "starts", 1) or [], integers(node, "ends", 2) or []
    axes, steps = integers(node, "axes", 3) or range(len(starts)), integers(node, "steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        picks = range(shape[axis])[max(start, -shape[axis]) : end : step]
        require(len(picks) <= _MOST_PICKS)
        x = s.take(s.reshape(x, around(tuple(shape), axis)), 1, picks)
        shape[axis] = len(picks)
    return x


@rewrite("write Split as Slices", "Split")
def lower_split(s: Builder, node: Node) -> list[Tensor]:
    axis = node.attributes.get("axis", 0)
    x = s.reshape(operand(node), around(dims(node.input(0)), axis))
    lengths = [dims(output)[axis] for output in node.outputs]
    return [
        s.slice(x, 1, int(stop) - length, int(stop)) if length else s.constant(np.zeros(dims(output)), x.dtype)
        for output, length, stop in zip(node.outputs, lengths, np.cumsum(lengths), strict=True)
    ]


@rewrite("repeat one axis at a time, in a lower rank", "Tile", "Expand")
def lower_tile(s: Builder, node: Node) -> Tensor:
    x, wanted = operand(node), dims(result(node))
    shape = [1] * (len(wanted) - len(dims(x))) + list(dims(x))
    for axis, length in enumerate(wanted):
        outer, have, inner = around(tuple(shape), axis)
        if have != length:
            x = s.expand(s.reshape(x, (outer, 1, have * inner)), (outer, length // have, have * inner))
        shape[axis] = length
    return x


@rewrite("write DepthToSpace or SpaceToDepth as a Transpose", "DepthToSpace", "SpaceToDepth")
def lower_depth_to_space(s: Builder, node: Node) -> Tensor:
    x, block = operand(node), node.attributes["blocksize"]
    batch, channels, height, width = dims(x)
    if node.op_type == "SpaceToDepth":
        require(node.attributes.get("mode", "DCR") == "DCR")
        view, order = (batch, channels, height // block, block, width // block, block), (0, 3, 5, 1, 2, 4)
    elif node.attributes.get("mode", "DCR") == "DCR":
        view, order = (batch, block, block, channels // block**2, height, width), (0, 3, 4, 1, 5, 2)
    else:
        view, order = (batch, channels // block**2, block, block, height, width), (0, 1, 4, 2, 5, 3)
    return s.transpose(s.reshape(x, view), order)


@rewrite("write ReverseSequence as a Gather", "ReverseSequence")
def lower_reverse_sequence(s: Builder, node: Node) -> Tensor:
    x, time_first = operand(node), node.attributes.get("time_axis", 0) == 0
    first, second = dims(x)[:2]
    require(first * second <= _MOST_PICKS)
    grid = np.indices((first, second))
    times = s.constant(grid[0 if time_first else 1], "int32")
    lengths = s.reshape(s.cast(operand(node, 1), "int32"), (1, second) if time_first else (first, 1))
    sources = s.Where(s.Less(times, lengths), s.Sub(s.Sub(lengths, 1), times), times)
    rows = s.Add(s.Mul(sources, second), grid[1]) if time_first else s.Add(sources, grid[0] * second)
    return s.Gather(s.reshape(x, (first * second, size(x) // first // second)), s.reshape(rows, (first * second,)))


@rewrite("write Compress with a fixed condition as a Gather", "Compress")
def lower_compress(s: Builder, node: Node) -> Tensor:
    x, picks = operand(node), np.flatnonzero(value(node.input(1)))
    if "axis" in node.attributes:
        return s.take(x, node.attributes["axis"] % len(dims(x)), picks)
    return s.take(s.reshape(x, (size(x),)), 0, picks)


@rewrite("write CenterCropPad as Slice and Concat", "CenterCropPad")
def lower_centre_crop_pad(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    for axis, wanted in zip(node.attributes.get("axes") or range(len(dims(x))), value(node.input(1)), strict=True):
        start = int((dims(x)[axis] - wanted) / 2)
        x = spaced(s, x, axis, np.arange(start, start + wanted))
    return x


@rewrite("replace a result that follows from shapes alone by a constant", "Shape", "Size", "EyeLike")
def fold_shape_op(s: Builder, node: Node) -> Tensor:
    shape, output = dims(node.input(0)), result(node)
    if node.op_type == "EyeLike":
        return s.later(output.dtype, shape, lambda: np.eye(shape[0], shape[1], k=node.attributes.get("k", 0)))
    start, end = node.attributes.get("start"), node.attributes.get("end")
    return s.constant(math.prod(shape) if node.op_type == "Size" else shape[start:end])
