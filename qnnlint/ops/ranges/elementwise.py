"""Ranges through the ops that work on one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from qnnlint.model.dtypes import INTEGERS
from qnnlint.model.values import float_attribute
from qnnlint.ops.quantisation import INTEGER_LIMITS
from qnnlint.ops.ranges.range import (
    BINARY,
    UNKNOWN,
    Range,
    add,
    apply,
    between,
    clamp,
    mapped,
    multiply,
    negate,
    reciprocal,
    union,
)

if TYPE_CHECKING:
    from qnnlint.model.graph import Node

# Takes the ranges of the node's operands by position, at least five; an absent one is UNKNOWN.
Transfer = Callable[["Node", Sequence[Range]], Range]

POSITIVE = 1e-45  # the bound of a result that comes as near to zero as one likes, but is never zero


def _exp(value: float) -> float:
    return max(math.exp(value), POSITIVE) if value < 200 else math.inf if value == math.inf else math.exp(200)


def _sigmoid(value: float) -> float:
    return max(1 / (1 + _exp(-value)), POSITIVE)


def _softplus(value: float) -> float:
    return value if value > 30 else math.log1p(_exp(value))


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _plain(function: Callable[[float], float]) -> Transfer:
    return lambda _, ranges: apply(ranges[0], function)


def _exponential(_: Node, ranges: Sequence[Range]) -> Range:
    """Any doubt about the operand is raised to a power, so only a fresh estimate is worth keeping."""
    a = ranges[0]
    return apply(a if a.likely is None or a.likely.hops <= 1 else Range(a.low, a.high), _exp)


def _gated(least: float) -> Transfer:
    """An activation that passes large values and dips to `least` below zero."""

    def transfer(_: Node, ranges: Sequence[Range]) -> Range:
        a = ranges[0]
        return Range(least, max(a.high, 0.0), mapped(a.likely, lambda value: value * _sigmoid(1.5 * value)))

    return transfer


def _leaky(a: Range, slope: float) -> Range:
    return apply(a, lambda value: value if value >= 0 else value * slope if slope else 0.0)


def _prelu(_: Node, ranges: Sequence[Range]) -> Range:
    a, slope = ranges[:2]
    below = multiply(Range(min(a.low, 0.0), 0.0), slope)
    return Range(min(below.low, 0.0), max(below.high, a.high), slope.likely and _leaky(a, slope.likely.mean).likely)


def _elu(node: Node, ranges: Sequence[Range]) -> Range:
    selu = node.op_type == "Selu"
    alpha, gamma = (
        float_attribute(node, "alpha", 1.6733 if selu else 1.0),
        float_attribute(node, "gamma", 1.0507 if selu else 1.0),
    )
    return apply(ranges[0], lambda value: gamma * (value if value > 0 else alpha * math.expm1(value)))


def _rounded(_: Node, ranges: Sequence[Range]) -> Range:
    a = ranges[0]
    return Range(0.0 if 0 <= a.low < 1 else a.low - 1, a.high + 1, a.likely)


def _wave(_: Node, ranges: Sequence[Range]) -> Range:
    x = ranges[0].likely
    return between(-1.0, 1.0) if x and x.most - x.least > 3 else Range(-1.0, 1.0)


def power(a: Range, exponent: float) -> Range:
    if exponent < 0:
        return reciprocal(power(a, -exponent))
    whole = exponent.is_integer()

    def raised(value: float) -> float:
        try:
            size = math.pow(abs(value), exponent)
        except OverflowError:
            size = math.inf
        return size if value >= 0 or (whole and exponent % 2 == 0) else -size if whole else 0.0

    hops = a.likely.hops if a.likely else 0
    return apply(a, raised, hops=min(hops, 1) + math.ceil(max(hops - 1, 0) * min(exponent, 100)))


def _pow(node: Node, ranges: Sequence[Range]) -> Range:
    base, exponent = ranges[:2]
    if exponent.low == exponent.high and math.isfinite(exponent.low):
        return power(base, exponent.low)
    if base.low > 0:
        return _exponential(node, [multiply(apply(base, _log), exponent, by_constant=base.low == base.high)])
    return UNKNOWN


def _has_constant(node: Node) -> bool:
    return any(tensor is not None and tensor.source is not None for tensor in node.inputs)


def _mul(node: Node, ranges: Sequence[Range]) -> Range:
    if node.input(0) is node.input(1):
        return power(ranges[0], 2.0)
    return multiply(ranges[0], ranges[1], by_constant=_has_constant(node))


def _div(node: Node, ranges: Sequence[Range]) -> Range:
    result = multiply(ranges[0], reciprocal(ranges[1]), by_constant=_has_constant(node))
    return _rounded(node, [result]) if node.writes()[0].dtype in INTEGERS else result


def _mod(_: Node, ranges: Sequence[Range]) -> Range:
    a, b = ranges[:2]
    if a.low >= 0 and b.low >= 0:
        return clamp(a, 0.0, b.high)
    return clamp(Range(likely=a.likely), -b.bound, b.bound)


def _extreme(a: Range, b: Range) -> Range:
    """The larger of two."""
    if b.low == b.high or a.low == a.high:
        return clamp(a, b.low, math.inf) if b.low == b.high else clamp(b, a.low, math.inf)
    x, y = a.likely, b.likely
    both = union([clamp(a, y.least, math.inf), clamp(b, x.least, math.inf)]).likely if x and y else None
    return Range(max(a.low, b.low), max(a.high, b.high), both)


def _clip(node: Node, ranges: Sequence[Range]) -> Range:
    result = ranges[0]
    if node.input(1) is not None:
        result = _extreme(result, ranges[1])
    if node.input(2) is not None:
        result = negate(_extreme(negate(result), negate(ranges[2])))
    if node.attributes:
        result = clamp(result, float_attribute(node, "min", -math.inf), float_attribute(node, "max", math.inf))
    return result


def _cast(node: Node, ranges: Sequence[Range]) -> Range:
    a, dtype = ranges[0], node.writes()[0].dtype
    if dtype not in INTEGERS:
        return a
    low, high = INTEGER_LIMITS[dtype]
    if low <= a.low and a.high <= high:
        return Range(min(a.low, math.trunc(a.low)), max(a.high, math.trunc(a.high)), a.likely)
    x = a.likely
    return Range(low, high, x if x and low <= x.least and x.most <= high else None)


def _sum(node: Node, ranges: Sequence[Range]) -> Range:
    return reduce(add, ranges[: len(node.inputs) or 1])


ELEMENTWISE: dict[str, Transfer] = {
    "Abs": _plain(abs),
    "Add": lambda _, ranges: add(ranges[0], ranges[1]),
    "Atan": _plain(math.atan),
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "Div": _div,
    "Erf": _plain(math.erf),
    "Exp": _exponential,
    "HardSigmoid": lambda *_: BINARY,
    "LeakyRelu": lambda node, ranges: _leaky(ranges[0], float_attribute(node, "alpha", 0.01)),
    "Log": _plain(_log),
    "Max": lambda node, ranges: reduce(_extreme, ranges[: len(node.inputs) or 1]),
    "Mean": lambda node, ranges: apply(_sum(node, ranges), lambda value: value / (len(node.inputs) or 1)),
    "Min": lambda node, ranges: negate(reduce(_extreme, map(negate, ranges[: len(node.inputs) or 1]))),
    "Mod": _mod,
    "Mul": _mul,
    "Neg": lambda _, ranges: negate(ranges[0]),
    "Pow": _pow,
    "PRelu": _prelu,
    "Reciprocal": lambda _, ranges: reciprocal(ranges[0]),
    "Relu": lambda _, ranges: _leaky(ranges[0], 0.0),
    "Sigmoid": _plain(_sigmoid),
    "Sign": _plain(lambda value: float((value > 0) - (value < 0))),
    "Softplus": _plain(_softplus),
    "Softsign": _plain(lambda value: math.copysign(1 - 1 / (1 + abs(value)), value)),
    "Sqrt": lambda _, ranges: power(ranges[0], 0.5),
    "Sub": lambda _, ranges: add(ranges[0], negate(ranges[1])),
    "Sum": _sum,
    "Tanh": _plain(math.tanh),
    "Where": lambda _, ranges: union(ranges[1:3]),
    **dict.fromkeys(("Ceil", "Floor", "Round"), _rounded),
    **dict.fromkeys(("Cos", "Sin"), _wave),
    **dict.fromkeys(("Elu", "Selu"), _elu),
    **dict.fromkeys(("FastGelu", "Gelu", "HardSwish", "Mish", "QuickGelu", "Swish"), _gated(-0.4)),
}
