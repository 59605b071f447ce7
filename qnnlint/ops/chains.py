"""Views of what exporters write as several nodes. Each sees through the Q and DQ nodes between them."""

from __future__ import annotations

import math
from itertools import groupby, product
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import axis_of, dims_of, int_attribute, is_op, listed, scalar
from qnnlint.ops.quantisation import DQ, Q, is_dq, is_q

_AFFINE = ("Add", "Sub", "Mul", "Div")
_LONGEST_CHAIN = 8


def unconverted(graph: Graph, tensor: Tensor | None) -> Tensor | None:
    """The tensor that this one is a quantised or dequantised copy of, or else itself."""
    if is_dq(node := graph.producer(tensor)):
        tensor = node.input(0)
    return node.input(0) if is_q(node := graph.producer(tensor)) else tensor


def maker(graph: Graph, tensor: Tensor | None, *op_types: str) -> Node | None:
    """The op that computes a tensor, if it is of one of these types."""
    node = graph.producer(unconverted(graph, tensor))
    return node if is_op(node, *op_types) else None


def reader(graph: Graph, tensor: Tensor | None, *op_types: str) -> Node | None:
    """The one op that reads a tensor, if it is of one of these types."""
    for converter in (Q, DQ):
        if (node := graph.sole_reader(tensor, converter)) is not None:
            tensor = node.output()
    return graph.sole_reader(tensor, *op_types)


class ChannelShuffle(NamedTuple):
    """Reshape, Transpose and Reshape, which deal an image's channels out among groups, as in ShuffleNet."""

    nodes: tuple[Node, Node, Node]  # the last first
    groups: int

    @classmethod
    def ending_at(cls, graph: Graph, last: Node) -> ChannelShuffle | None:
        transpose = maker(graph, last.input(0), "Transpose")
        first = maker(graph, transpose.input(0), "Reshape") if transpose else None
        if transpose is None or first is None:
            return None
        image, split = dims_of(first.input(0)), dims_of(first.output())
        if len(image) != 4 or image != dims_of(last.output()) or len(split) not in (4, 5):
            return None
        swaps = transpose.attributes.get("perm") == (0, 2, 1, *range(3, len(split)))
        fits = (split[0], split[1] * split[2]) == image[:2] and min(split[1:3]) > 1
        return cls((last, transpose, first), split[1]) if swaps and fits else None


class SlicedBlocks(NamedTuple):
    """Strided Slices of one image, joined along the channels: a space-to-depth, as in YOLOv5's Focus layer."""

    image: Tensor
    block: int
    offsets: tuple[tuple[int, int], ...]  # the row and column within a block that each operand of the Concat takes
    slices: tuple[Node, ...]

    @classmethod
    def joined_by(cls, graph: Graph, concat: Node) -> SlicedBlocks | None:
        block = math.isqrt(len(concat.inputs))
        if block < 2 or block * block != len(concat.inputs) or int_attribute(concat, "axis", 0) not in (1, -3):
            return None
        chains = [_slices_before(graph, tensor) for tensor in concat.inputs]
        if not all(chains) or len({unconverted(graph, chain[0].input(0)) for chain in chains}) > 1:
            return None
        image = chains[0][0].reads()[0]
        shape = dims_of(image)
        if len(shape) != 4:
            return None
        wanted = {
            (range(shape[0]), range(shape[1]), range(row, shape[2], block), range(column, shape[3], block)): (
                row,
                column,
            )
            for row, column in product(range(block), repeat=2)
        }
        offsets = [wanted.get(kept_indices(chain, shape)) for chain in chains]  # type: ignore[arg-type]
        if shape[2] % block or shape[3] % block or set(offsets) != set(wanted.values()):
            return None
        slices = tuple(dict.fromkeys(node for chain in chains for node in chain))
        return cls(image, block, tuple(offset for offset in offsets if offset), slices)


def _slices_before(graph: Graph, tensor: Tensor | None) -> list[Node]:
    """The one or two Slices that cut a tensor out of another, in order."""
    second = maker(graph, tensor, "Slice")
    first = maker(graph, second.input(0), "Slice") if second else None
    return [node for node in (first, second) if node]


def kept_indices(slices: list[Node], shape: tuple[int, ...]) -> tuple[range, ...]:
    """The indices that are left on each axis. Empty if they are not known."""
    picks = [range(length) for length in shape]
    for node in slices:
        operands = enumerate(("starts", "ends", "axes", "steps"), start=1)
        starts, ends, axes, steps = (listed(node, name, position, computed=True) for position, name in operands)
        if not starts or not ends:
            return ()
        axes = list(range(len(starts))) if node.input(3) is None and not axes else axes
        steps = [1] * len(starts) if node.input(4) is None else steps
        if not axes or not steps or not len(starts) == len(ends) == len(axes) == len(steps):
            return ()
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
            if step < 1 or not -len(shape) <= axis < len(shape):
                return ()
            picks[axis] = picks[axis][start:end:step]
    return tuple(picks)


def channel_order(gather: Node) -> list[int] | None:
    """The indices of a Gather that takes each of an image's channels once."""
    shape, indices = dims_of(gather.input(0)), gather.input(1)
    if len(shape) != 4 or axis_of(gather, 0) != 1 or dims_of(indices) != shape[1:2] or not shape[1]:
        return None
    values = indices.value() if indices is not None and indices.dtype.startswith("int") else None
    order = [] if values is None else (values % shape[1]).tolist()
    return order if len(set(order)) == shape[1] else None


class DecomposedHardSwish(NamedTuple):
    """`x * Clip(x + 3, 0, 6) / 6`, as PaddlePaddle and TensorFlow export it."""

    x: Tensor
    nodes: tuple[Node, ...]  # the last first

    @classmethod
    def around(cls, graph: Graph, clip: Node) -> DecomposedHardSwish | None:
        add, second = maker(graph, clip.input(0), "Add"), reader(graph, clip.output(), "Mul", "Div")
        last = reader(graph, second.output(), "Mul", "Div") if add and second else None
        if add is None or second is None or last is None:
            return None
        bounds = [clip.attributes.get(name, scalar(clip.input(at))) for at, name in ((1, "min"), (2, "max"))]
        x, offset = _split(add)
        if x is None or bounds != [0, 6] or not _is_about(offset, 3):
            return None
        for product_node, scaling in ((second, last), (last, second)):
            factors = [unconverted(graph, tensor) for tensor in product_node.inputs]
            sixth = _is_about(_split(scaling)[1], 6 if scaling.op_type == "Div" else 1 / 6)
            if product_node.op_type == "Mul" and unconverted(graph, x) in factors and sixth:
                return cls(x, (last, second, clip, add)) if dims_of(x) == dims_of(last.output()) else None
        return None

    @classmethod
    def ending_at(cls, graph: Graph, last: Node) -> DecomposedHardSwish | None:
        seconds = filter(None, (maker(graph, tensor, "Mul", "Div") for tensor in last.inputs))
        clips = filter(None, (maker(graph, tensor, "Clip") for second in seconds for tensor in second.inputs))
        return next((found for clip in clips if (found := cls.around(graph, clip)) and found.nodes[0] is last), None)


def _is_about(number: float | None, wanted: float) -> bool:
    return number is not None and math.isclose(number, wanted, rel_tol=1e-3)  # it may have been rounded to fp16


def _split(node: Node) -> tuple[Tensor | None, float | None]:
    operands = constant_last(node)
    return (operands[0], scalar(operands[1])) if operands else (None, None)


def constant_last(node: Node) -> tuple[Tensor, Tensor] | None:
    """The operands of an arithmetic op that has one constant, if that may stand second."""
    operands = node.reads()
    if len(operands) != 2 or operands[0].constant == operands[1].constant:
        return None
    if operands[1].constant:
        return operands[0], operands[1]
    return (operands[1], operands[0]) if node.op_type in ("Add", "Mul") else None


def scales_channels(node: Node) -> bool:
    """Whether an op adds to an image, or multiplies it by, one constant or one for each channel."""
    operands = constant_last(node) if is_op(node, *_AFFINE) else None
    if operands is None:
        return False
    image, constant = map(dims_of, operands)
    aligned = (1,) * (len(image) - len(constant)) + constant
    return len(aligned) == len(image) > 2 and operands[1].size == aligned[1] and aligned[1] in (1, image[1])


def scaling_after(graph: Graph, conv: Node) -> list[Node]:
    """The ops in a row after a Conv that scale or shift its channels, and that its weights could absorb."""
    chain: list[Node] = []
    node = conv
    while len(chain) < _LONGEST_CHAIN and (later := reader(graph, node.output(), *_AFFINE)) and scales_channels(later):
        chain.append(node := later)
    return chain


def scaling_before(graph: Graph, tensor: Tensor | None) -> list[Node]:
    """The ops in a row that scale or shift an image's channels to give this tensor, in order."""
    chain: list[Node] = []
    while len(chain) < _LONGEST_CHAIN and (node := maker(graph, tensor, *_AFFINE)) and scales_channels(node):
        if chain and reader(graph, node.output(), *_AFFINE) is None:
            break
        chain.insert(0, node)
        tensor = next(operand for operand in node.reads() if not operand.constant)
    return chain


def transposed_blocks(transpose: Node) -> list[tuple[int, ...]]:
    """The axes longer than 1 in their new order, with those that stay neighbours as one block."""
    shape = dims_of(transpose.input(0))
    present = [axis for axis, length in enumerate(shape) if length != 1]
    order = [axis for axis in transpose.attributes.get("perm") or range(len(shape))[::-1] if axis in present]
    runs = groupby(enumerate(order), key=lambda pair: present.index(pair[1]) - pair[0])
    return [tuple(axis for _, axis in run) for _, run in runs]
