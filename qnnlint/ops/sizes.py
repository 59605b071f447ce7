"""Sizes that an op cannot take. ONNX's inference lets many of them through, and names no axis for the rest."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import axis_of, dims_of, int_attribute, integers, listed
from qnnlint.ops.traits import COMPARISONS
from qnnlint.ops.window import Window
from qnnlint.wording import count

POOLS = ("AveragePool", "LpPool", "MaxPool")
_MOST_COMPLAINTS = 3
_MOST_INDICES = 1 << 16


class Misfit(NamedTuple):
    """An operand whose size its op cannot take."""

    tensor: Tensor
    complaints: tuple[str, ...]  # each gives one axis and the sizes at fault, and no others
    cpu_takes: bool = False  # the CPU's kernel makes do with a partial window, or gives an empty result

    @property
    def reason(self) -> str:
        return "; ".join(self.complaints)


def _axis(x: Tensor, axis: int, complaint: str, *, cpu_takes: bool = False, of: str = "its input") -> Misfit:
    shape = dims_of(x)
    return Misfit(x, (f"axis {axis % len(shape)} of {of} has size {shape[axis]}, {complaint}",), cpu_takes)


def _joined(misfits: Iterable[Misfit | None]) -> Misfit | None:
    """Those of the first operand that has any, as one."""
    found = list(filter(None, misfits))
    if not found:
        return None
    own = [each for each in found if each.tensor is found[0].tensor]
    complaints = dict.fromkeys(complaint for each in own for complaint in each.complaints)
    return Misfit(found[0].tensor, tuple(complaints)[:_MOST_COMPLAINTS], all(each.cpu_takes for each in found))


def _short_axes(node: Node, x: Tensor, window: Window) -> Iterator[Misfit]:
    is_pool = node.op_type in POOLS
    takes_partial = node.op_type == "MaxPool" or (node.op_type == "AveragePool" and len(window.axes) < 3)
    for number, axis in enumerate(() if window.same else window.axes, 2):
        least = axis.extent - axis.before - axis.after
        lack = least - axis.size
        # Integer division rounds towards zero, which leaves these pools one partial window.
        spared = takes_partial and not window.ceil_mode and lack < axis.stride
        if lack > 0 and not spared:
            complaint = f"and its window of {axis.extent} needs at least {least}"
            yield _axis(x, number, complaint, cpu_takes=is_pool and lack < 2 * axis.stride)


def _pool(node: Node, x: Tensor) -> Misfit | None:
    return _joined(_short_axes(node, x, Window.of(node)))


def _convolution(node: Node, x: Tensor) -> Misfit | None:
    is_linear = node.op_type == "QLinearConv"
    weight, bias = node.input(3 if is_linear else 1), node.input(8 if is_linear else 2)
    shape, filters, window = dims_of(x), dims_of(weight), Window.of(node)
    if weight is None or len(shape) != len(filters) or len(shape) < 3 or window.group < 1:
        return None
    transposed = node.op_type == "ConvTranspose"
    wanted, made = (filters[0], filters[1] * window.group) if transposed else (filters[1] * window.group, filters[0])
    if shape[1] != wanted:
        groups = f" in {window.group} groups" if window.group > 1 else ""
        return _axis(x, 1, f"and its weight takes {count(wanted, 'channel')}{groups}")
    if filters[0] % window.group:
        return _axis(weight, 0, f"which {window.group} groups cannot divide", of="its weight")
    if bias is not None and node.op_type != "ConvInteger" and bias.rank == 1 and bias.size not in (None, made):
        return _axis(bias, 0, f"and its weight makes {count(made, 'channel')}", of="its bias")
    return _cropped_away(node, x, window) if transposed else _joined(_short_axes(node, x, window))


def _cropped_away(node: Node, x: Tensor, window: Window) -> Misfit | None:
    for number, axis in enumerate(() if window.same or "output_shape" in node.attributes else window.axes, 2):
        if (axis.size - 1) * axis.stride + axis.extent + axis.output_padding <= axis.before + axis.after:
            return _axis(x, number, f"of which its pads of {axis.before} and {axis.after} leave no result")
    return None


def _indivisible(x: Tensor, axis: int, divisor: int, words: str) -> Misfit | None:
    fits = divisor < 1 or not any(size % divisor for size in dims_of(x)[axis:][:1])
    return None if fits else _axis(x, axis, f"and {words} a multiple of {divisor}")


def _blocks(node: Node, x: Tensor) -> Misfit | None:
    block = int_attribute(node, "blocksize", 1)
    if node.op_type == "DepthToSpace":
        return _indivisible(x, 1, block * block, f"blocksize={block} needs")
    return _joined(_indivisible(x, axis, block, f"blocksize={block} needs") for axis in (2, 3))


def _reshape(node: Node, x: Tensor) -> Misfit | None:
    shape, asked = dims_of(x), integers(node.input(1), computed=True)
    if not asked or 0 in shape or 0 in asked[len(shape) :] or min(asked) < -1 or asked.count(-1) > 1:
        return None
    copied = [] if int_attribute(node, "allowzero", 0) else [axis for axis, size in enumerate(asked) if size == 0]
    held = math.prod(size for axis, size in enumerate(shape) if axis not in copied)
    room = math.prod(size for axis, size in enumerate(asked) if axis not in copied and size != -1)
    if held == room or (-1 in asked and (room == 0 or held % room == 0)):
        return None
    needs = f"a multiple of {room:,}" if -1 in asked else f"{room:,}"
    beside = " beside the axes that it copies" if copied else ""
    return Misfit(x, (f"its input has {count(held, 'element')}{beside}, and the shape {asked} needs {needs}",))


def _unlike(x: Tensor, axis: int, other: Tensor | None, other_axis: int, name: str) -> Misfit | None:
    """Two axes that must have one size."""
    sizes = (*dims_of(x)[axis:][:1], *dims_of(other)[other_axis:][:1])
    return _axis(x, axis, f"and {name} has {sizes[1]}") if len(set(sizes)) == 2 else None


def _unstretchable(x: Tensor, shape: Sequence[int], name: str, *, either: bool = False) -> Misfit | None:
    """A shape that must broadcast to the input's or, with `either`, against it."""
    return _joined(
        _axis(x, -back, f"and {name} has {other}")
        for back, (size, other) in enumerate(zip(dims_of(x)[::-1], shape[::-1], strict=False), 1)
        if other not in (1, size) and not (either and size == 1)
    )


def _broadcast(node: Node, _: Tensor) -> Misfit | None:
    pairs = combinations({dims_of(x): x for x in node.reads()}.values(), 2)
    return _joined(_unstretchable(x, dims_of(other), "another operand", either=True) for x, other in pairs)


def _expand(node: Node, x: Tensor) -> Misfit | None:
    return _unstretchable(x, integers(node.input(1), computed=True) or (), "the shape asked for", either=True)


def _channel_norm(node: Node, x: Tensor) -> Misfit | None:
    if node.op_type == "GroupNormalization":
        groups = int_attribute(node, "num_groups", 1)
        if (misfit := _indivisible(x, 1, groups, f"{groups} groups need")) or node.opset < 21:
            return misfit
    return _joined(_unlike(x, 1, node.input(place), 0, name) for place, name in ((1, "its scale"), (2, "its bias")))


def _layer_norm(node: Node, x: Tensor) -> Misfit | None:
    # The CPU's kernel reads a scale of the right size whatever its shape.
    size = math.prod(dims_of(x)[axis_of(node, -1) :])
    operands = ((node.input(1), "its scale"), (node.input(2), "its bias"))
    return _joined(_unstretchable(x, dims_of(each), name) for each, name in operands if each and each.size != size)


def _slope(node: Node, x: Tensor) -> Misfit | None:
    return _unstretchable(x, dims_of(node.input(1)), "its slope", either=True) if node.opset >= 7 else None


def _mat_mul(node: Node, x: Tensor) -> Misfit | None:
    other = node.input(1)
    return _unlike(x, -1, other, -2 if len(dims_of(other)) > 1 else 0, "the other operand")


def _gemm(node: Node, x: Tensor) -> Misfit | None:
    weight, bias, result = node.input(1), node.input(2), dims_of(node.output())
    depth, other = (0 if int_attribute(node, "transA", 0) else 1), (1 if int_attribute(node, "transB", 0) else 0)
    for back, (size, wanted) in enumerate(zip(dims_of(bias)[::-1], result[::-1], strict=False), 1):
        if bias is not None and size not in (1, wanted):
            return _axis(bias, -back, f"and its result has {wanted}", of="its bias")
    return _unlike(x, depth, weight, other, "the other operand")


def _einsum(node: Node, _: Tensor) -> Misfit | None:
    terms = str(node.attributes.get("equation", "")).replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str, int] = {}
    for x, term in zip(node.reads(), terms, strict=False):
        head, _dots, tail = term.partition("...")
        axes = (*enumerate(head), *enumerate(tail, -len(tail))) if len(head + tail) <= len(dims_of(x)) else ()
        for axis, letter in axes:
            if (size := dims_of(x)[axis]) != 1 and sizes.setdefault(letter, size) != size:
                return _axis(x, axis, f"and the same index has {sizes[letter]} before it", of="an operand")
    return None


def _concat(node: Node, x: Tensor) -> Misfit | None:
    axes = [axis for axis in range(len(dims_of(x))) if axis != axis_of(node, 0)]
    return _joined(_unlike(x, axis, other, axis, "another operand") for other in node.reads()[1:] for axis in axes)


def _split(node: Node, x: Tensor) -> Misfit | None:
    axis, parts, lengths = axis_of(node, 0), len(node.outputs), listed(node, "split", 1, computed=True)
    size = dims_of(x)[axis]
    if lengths:
        return None if sum(lengths) == size else _axis(x, axis, f"and its parts add up to {sum(lengths)}")
    if node.input(1) is not None or parts < 2:
        return None
    if "num_outputs" not in node.attributes:
        return _indivisible(x, axis, parts, f"{parts} equal parts need")
    each = math.ceil(size / parts)
    return _axis(x, axis, f"which is too short for {parts} parts of {each}") if each * (parts - 1) > size else None


def _squeeze(node: Node, x: Tensor) -> Misfit | None:
    shape = dims_of(x)
    axes = (axis for axis in listed(node, "axes", 1, computed=True) or () if -len(shape) <= axis < len(shape))
    return _joined(_axis(x, axis, "and only a size of 1 can be squeezed") for axis in axes if shape[axis] != 1)


def _top_k(node: Node, x: Tensor) -> Misfit | None:
    axis, (k, *_) = axis_of(node, -1), integers(node.input(1), computed=True) or [int_attribute(node, "k", 0)]
    return _axis(x, axis, f"which is less than k={k}") if k > dims_of(x)[axis] else None


def _gather(node: Node, x: Tensor) -> Misfit | None:
    operand = node.input(1)
    indices = operand.value(_MOST_INDICES) if operand is not None and operand.dtype in ("int32", "int64") else None
    if indices is None or not indices.size:
        return None
    columns = {axis_of(node, 0): indices}
    if node.op_type == "GatherND":
        rows = indices.reshape(-1, *indices.shape[-1:])
        columns = dict(enumerate(rows.T, max(int_attribute(node, "batch_dims", 0), 0)))
    for axis, column in columns.items():
        for size in dims_of(x)[axis : axis + 1]:
            if beyond := [index for index in (int(column.max()), int(column.min())) if not -size <= index < size]:
                return _axis(x, axis, f"and it reads index {beyond[0]}")
    return None


def _pad(node: Node, x: Tensor) -> Misfit | None:
    shape, pads = dims_of(x), listed(node, "pads", 1, computed=True) or []
    axes = range(len(shape)) if node.input(3) is None else integers(node.input(3), computed=True) or ()
    if len(pads) != 2 * len(axes) or not all(-len(shape) <= axis < len(shape) for axis in axes):
        return None
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if shape[axis] + before + after < 0:
            return _axis(x, axis, f"and its pads take away {-before - after}")
        if node.attributes.get("mode") == "reflect" and (most := max(before, after)) >= shape[axis] > 0:
            return _axis(x, axis, f"and reflecting {count(most, 'element')} needs at least {most + 1}")
    return None


def _recurrent(node: Node, x: Tensor) -> Misfit | None:
    batch = 0 if int_attribute(node, "layout", 0) else 1
    states = (_unlike(x, batch, node.input(place), batch, "its initial state") for place in (5, 6))
    return _unlike(x, 2, node.input(1), 2, "its weight") or _joined(states)


def _stft(node: Node, x: Tensor) -> Misfit | None:
    (frame, *_) = integers(node.input(3), computed=True) or dims_of(node.input(2)) or (0,)
    return _joined(_axis(x, 1, f"and a frame needs {frame}") for size in dims_of(x)[1:2] if size < frame)


_Check = Callable[[Node, Tensor], Misfit | None]
_CHECKS: dict[str, _Check] = {
    **dict.fromkeys(POOLS, _pool),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose", "QLinearConv"), _convolution),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **dict.fromkeys(("BatchNormalization", "GroupNormalization", "InstanceNormalization"), _channel_norm),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_norm),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND"), _gather),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "Einsum": _einsum,
    "Gemm": _gemm,
    "Pad": _pad,
    "PRelu": _slope,
    "Reshape": _reshape,
    "Split": _split,
    "STFT": _stft,
}
# ONNX's inference finds every misfit of these, so they need a look only when it has complained.
_ONCE_REJECTED: dict[str, _Check] = {
    **_CHECKS,
    **dict.fromkeys(("Add", "And", "Div", "Max", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where"), _broadcast),
    **dict.fromkeys(("Mean", "Xor", *COMPARISONS), _broadcast),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _mat_mul),
    "Concat": _concat,
    "Expand": _expand,
    "Squeeze": _squeeze,
    "TopK": _top_k,
}


def misfit_of(node: Node, *, rejected: bool) -> Misfit | None:
    """The first size that a node cannot take. `rejected` says whether ONNX's inference has complained of the node."""
    check = (_ONCE_REJECTED if rejected else _CHECKS).get(node.op_type)
    if check is None or node.domain or (x := node.input(0)) is None or not x.static_shape:
        return None
    return check(node, x)
