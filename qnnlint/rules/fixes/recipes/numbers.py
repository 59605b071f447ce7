"""Cures for graphs that HTP accepts and then computes wrongly, or cannot finalise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.rules.fixes.edit import InapplicableError, present, require
from qnnlint.rules.fixes.recipe import recipe
from qnnlint.rules.fixes.recipes.norms import fused_rms_norm, shrink_and_measure
from qnnlint.rules.fixes.recipes.reductions import reduced_axes
from qnnlint.rules.fixes.site import Site
from qnnlint.rules.fixes.sketch import Sketch, dims, operand, result, size, value

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

MASK_FLOOR = -100.0  # exp(-100) is nothing beside 1, and the range still quantises finely
_HUGE = 1e4
LOWEST_FLOOR = 1e-6  # fp16 holds this to 1.3%


class Norm(NamedTuple):
    """x / sqrt(mean(x * x) + epsilon), spelt out."""

    x: Tensor
    axes: list[int]
    summed: bool  # a sum in place of the mean
    epsilon: Tensor | None
    last: Node


def _reader(site: Site, node: Node, *op_types: str) -> Node | None:
    return next((other for other in site.consumers(node.output()) if other.op_type in op_types), None)


def _equals(tensor: Tensor | None, number: float) -> bool:
    found = tensor.value(1) if tensor is not None else None
    return found is not None and bool(found == number)


def norm_from_square(square: Node, site: Site) -> Norm | None:
    x = square.input(0)
    squares = _equals(square.input(1), 2) if square.op_type == "Pow" else square.inputs == (x, x)
    mean = _reader(site, square, "ReduceMean", "ReduceSum")
    if x is None or not squares or square.op_type not in ("Pow", "Mul") or mean is None:
        return None
    shifted = _reader(site, mean, "Add")
    epsilon = shifted and next((other for other in shifted.reads() if other.constant and other.size == 1), None)
    root = _reader(site, shifted or mean, "Sqrt", "Pow")
    if root is None or (shifted and not epsilon) or not mean.attributes.get("keepdims", 1):
        return None
    inverse = root if root.op_type == "Pow" and _equals(root.input(1), -0.5) else None
    if inverse is None and (root.op_type == "Sqrt" or _equals(root.input(1), 0.5)):
        last = _reader(site, root, "Reciprocal", "Div")
        inverse = last if last and (last.op_type == "Reciprocal" or _equals(last.input(0), 1)) else None
    elif inverse is None:
        return None
    last = _reader(site, inverse, "Mul") if inverse else last
    if last is None or not any(_same_values(other, x, site) for other in last.reads()[: 2 if inverse else 1]):
        return None
    try:
        return Norm(x, reduced_axes(mean), mean.op_type == "ReduceSum", epsilon, last)
    except InapplicableError:
        return None


def _same_values(one: Tensor, other: Tensor, site: Site) -> bool:
    """Exporters often compute a LayerNorm's deviation twice."""
    first, second = site.producer(one), site.producer(other)
    twins = first and second and first.op_type == second.op_type == "Sub" and first.inputs == second.inputs
    return one is other or bool(twins)


def _norm_ending_at(last: Node, site: Site) -> Norm:
    upstream = [last]
    for _ in range(6):
        upstream = [source for node in upstream for x in node.reads() if (source := site.producer(x)) is not None]
        for node in upstream:
            if (norm := norm_from_square(node, site)) is not None and norm.last is last:
                return norm
        upstream = [node for node in upstream if len(dims(node.output())) and size(result(node)) < size(result(last))]
    raise InapplicableError


@recipe("write the norm in the form that HTP fuses, which cannot overflow", "Div", "Mul")
def fuse_norm(s: Sketch, node: Node) -> Tensor:
    norm = _norm_ending_at(node, s.site)
    shape = dims(norm.x)
    require(norm.axes == [len(shape) - 1] and 1 < len(shape) <= 4)
    count = shape[-1] if norm.summed else 1
    epsilon = float(value(norm.epsilon).item()) / count if norm.epsilon else 0.0
    return fused_rms_norm(s, norm.x, epsilon, 1 / math.sqrt(count))


@recipe("scale the norm's input down by its peak, so that no square overflows", "Div", "Mul")
def prescale_norm(s: Sketch, node: Node) -> Tensor:
    norm = _norm_ending_at(node, s.site)
    count = math.prod(dims(norm.x)[axis] for axis in norm.axes) if norm.summed else 1
    epsilon = float(value(norm.epsilon).item()) / count if norm.epsilon else 0.0
    return s.scale(s.Div(*shrink_and_measure(s, norm.x, norm.axes, epsilon)), 1 / math.sqrt(count))


@recipe("multiply by the norm's gain last, as Mul(x, gain)", "Mul")
def gain_last(s: Sketch, node: Node) -> Tensor:
    gain, x = node.reads()
    require(size(gain) < size(x) or (gain.constant and not x.constant))
    return s.Mul(x, gain)


@recipe("give the norm's gain one element for each channel", "Mul")
def spread_gain(s: Sketch, node: Node) -> Tensor:
    x, gain = sorted(node.reads(), key=lambda tensor: tensor.constant)
    require(gain.constant and dims(gain) != dims(x)[-1:] and size(gain) in (1, *dims(gain)[-1:]))
    return s.Mul(x, s.constant(np.broadcast_to(value(gain).ravel(), dims(x)[-1:]), x.dtype))


def _with_constants(s: Sketch, node: Node, mend: Callable[[Array], Array]) -> list[Tensor]:
    """The node with its float constants mended. Other readers of those constants keep the old values."""
    operands = list(node.inputs)
    for position, x in enumerate(node.inputs):
        old = x.value() if x is not None and x.dtype in FLOATS else None
        if x is not None and old is not None and not np.array_equal(new := mend(old), old, equal_nan=True):
            operands[position] = s.constant(new, x.dtype)
    require(operands != list(node.inputs))
    return s.same(node, operands)


@recipe(f"clamp the attention mask to {MASK_FLOOR:g}, ahead of quantisation", safe=False)
def clamp_mask(s: Sketch, node: Node) -> list[Tensor]:
    return _with_constants(s, node, lambda old: np.where(old < -_HUGE, MASK_FLOOR, old))


@recipe(f"lift the floor to {LOWEST_FLOOR:g}, which fp16 can hold", safe=False)
def lift_floor(s: Sketch, node: Node) -> list[Tensor]:
    if node.op_type == "Clip" and "min" in node.attributes:
        return s.like(node, operand(node), min=max(node.attributes["min"], LOWEST_FLOOR))
    return _with_constants(s, node, lambda old: np.where((old > 0) & (old < LOWEST_FLOOR), LOWEST_FLOOR, old))


@recipe("multiply by the reciprocal of a large constant divisor", "Div")
def multiply_by_reciprocal(s: Sketch, node: Node) -> Tensor:
    x, divisor = operand(node), value(present(node.input(1))).astype(np.float64)
    require(x.dtype in FLOATS and divisor.all())
    # In two steps, since the whole reciprocal would be a subnormal in fp16, with few digits.
    step = 2.0 ** -np.round(np.log2(np.abs(divisor)) / 2)
    return s.Mul(s.Mul(x, step), 1 / (divisor * step))
