"""Operands shared by the generators of ops that have weights."""

from collections.abc import Sequence

import numpy as np

from tools.differential.builder import Encoding, Value, middle
from tools.differential.case import Case


def weight(case: Case, dtype: str, shape: Sequence[int], axis: int, blocked_axis: int | None = None) -> Value:
    """Usually a constant; now and then in blocks along the axis that is summed over."""
    if case.chance(0.15):
        return case.activation(dtype, shape)
    blocks = blocked_axis is not None and case.form != "plain" and case.opset >= 21 and dtype == "float32"
    if blocks and case.chance(0.35):
        stored = case.pick("int4", "int4", "uint4", "int8", "uint8")
        zero_point = middle(stored) + case.chance(0.2)
        return case.quantised_constant(shape, Encoding(stored, 0.01, zero_point, blocked_axis, case.pick(4, 8, 16, 32)))
    return case.weight(dtype, shape, axis)


def bias(case: Case, dtype: str, shape: Sequence[int]) -> Value:
    """In a quantised model usually int32, but it may be float, narrower or computed."""
    if case.chance(0.1):
        return case.activation(dtype, shape)
    if not case.quantised or dtype not in ("float32", "float16") or case.chance(0.15):
        return case.constant(case.random(dtype, shape), dtype)
    if case.chance(0.08):
        return case.weight(dtype, shape)
    axis = len(shape) - 1 if shape and case.chance(0.3) else None
    return case.quantised_constant(shape, Encoding("int32", 0.0002, case.pick(0, 0, None), axis), dtype)


def qlinear_encoding(case: Case, dtype: str, channels: int | None = None) -> list[Value | None]:
    """The scale and zero point that follow an operand of a QLinear op."""
    shape = [channels] if channels else [1] * case.chance(0.1)
    zero_point = np.full(shape, middle(dtype) + case.chance(0.25))
    return [case.parameter(np.full(shape, 0.02), "float32", 0.02), case.parameter(zero_point, dtype, 0.02)]
