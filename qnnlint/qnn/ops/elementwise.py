"""Arithmetic, activations, logic and comparison."""

import math
from itertools import zip_longest

from qnnlint.model.values import axis_of
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import HIGH_RANK, high_rank_failure, measured
from qnnlint.qnn.support.operands import first, present, real_number, result
from qnnlint.qnn.support.refusals import (
    fatal,
    require_attribute,
    require_constant,
    type_name,
    wrong_attribute,
    wrong_dtype,
)
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.table import TOP_RANK
from qnnlint.qnn.unit import Operand, Unit


@checks("Abs", "Asin", "Atan", "Ceil", "Cos", "Elu", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "IsNaN")
@checks("LeakyRelu", "Log", "Neg", "Not", "QuickGelu", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign")
@checks("Sin", "Softplus", "Sqrt", "Tan", "Tanh", "ThresholdedRelu")
def unary(unit: Unit, profile: Profile) -> Refusal | None:
    return measured(unit, profile)


@checks("IsInf")
def is_inf(unit: Unit, profile: Profile) -> Refusal | None:
    return Refusal("op", "the provider refuses IsInf", "compare instead: Greater(Abs(x), 65504)")


@checks("Add", "Sub", "Mul", "Div", "And", "Or", "Xor")
@checks("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def binary(unit: Unit, profile: Profile) -> Refusal | None:
    return measured(unit, profile)


@checks("Max", "Min", "Sum", "Mean")
def variadic(unit: Unit, profile: Profile) -> Refusal | None:
    count = len(present(unit))
    if count < 2:
        return Refusal("inputs", f"{unit.op_type} has 1 input; accepted: 2 or more", "remove the node")
    if unit.op_type == "Mean" and profile.is_htp and not _span(present(unit)[:2], result(unit).dims):
        reason = "Mean's first two inputs do not broadcast to the shape of its result"
        return Refusal("shape", reason, "put the largest input first")
    if count > 2 and first(unit).quant is not None:  # the provider dequantises them, and works in float
        return measured(unit, profile, element="float32")
    quantised_constants = [each for each in present(unit) if each.constant and each.quant and "8" in each.dtype]
    varies = result(unit).rank == HIGH_RANK and any(math.prod(each.dims[:-2]) > 1 for each in quantised_constants)
    return measured(unit, profile) or high_rank_failure(
        profile, varies, f"8-bit {unit.op_type} with a constant operand"
    )


def _span(operands: list[Operand], dims: tuple[int, ...]) -> bool:
    sizes = zip_longest(*(reversed(operand.dims) for operand in operands), fillvalue=1)
    return tuple(map(max, sizes)) == dims[::-1]


@checks("PRelu")
def prelu(unit: Unit, profile: Profile) -> Refusal | None:
    slope = unit.input(1)
    broadcast = slope is not None and slope.rank == HIGH_RANK and slope.dims != first(unit).dims
    return measured(unit, profile) or high_rank_failure(profile, broadcast, "PRelu with a slope that is broadcast")


@checks("Swish")
def swish(unit: Unit, profile: Profile) -> Refusal | None:
    refusal, alpha = measured(unit, profile), unit.attribute("alpha", 1.0)
    if refusal or profile.is_gpu or alpha == 1 or first(unit).quant is None:
        return refusal
    return fatal(wrong_attribute(unit, "alpha", alpha, "1, when quantised", "write it as x * Sigmoid(alpha * x)"))


@checks("Mod")
def mod(unit: Unit, profile: Profile) -> Refusal | None:
    remedy = "for operands of one sign, write it as x - y * Floor(x / y)"
    return require_attribute(unit, "fmod", 0, (0,), remedy) or measured(unit, profile)


@checks("Pow")
def power(unit: Unit, profile: Profile) -> Refusal | None:
    base, exponent = first(unit), unit.input(1)
    refusal = measured(unit, profile)
    if refusal or profile.is_gpu or exponent is None or _as_computed(exponent) == _as_computed(base):
        return refusal
    return wrong_dtype(unit, "exponent", exponent, [type_name(base)], f"make the exponent {base.dtype}, like the base")


def _as_computed(operand: Operand) -> str:
    return "float32" if operand.dtype == "float64" and not operand.at_edge else operand.dtype


@checks("Where")
def where(unit: Unit, profile: Profile) -> Refusal | None:
    return measured(unit, profile, operand=unit.input(1))


@checks("Clip")
def clip(unit: Unit, profile: Profile) -> Refusal | None:
    refusal = require_constant(unit, "min", unit.input(1)) or require_constant(unit, "max", unit.input(2))
    if refusal:
        return refusal._replace(remedy="use Max and Min, which take bounds computed at run time")
    for role, bound in (("min", unit.input(1)), ("max", unit.input(2))):
        if bound is not None and bound.dtype in ("int4", "uint4"):
            return wrong_dtype(unit, role, bound, ("float32", "quantised to 8 bits or more"))
    low, high = real_number(unit.input(1)), real_number(unit.input(2))
    if profile.is_htp and low is not None and high is not None and low > high:
        return Refusal("value", "Clip's min is above its max", "the result is always the max: use a constant")
    return measured(unit, profile)


@checks("Softmax", "LogSoftmax")
def softmax(unit: Unit, profile: Profile) -> Refusal | None:
    rank = first(unit).rank
    if unit.node.opset < 13:  # the input is first flattened at the axis
        return measured(unit, profile, rank=rank if rank >= TOP_RANK else axis_of(unit.node, 1) + 1)
    last = axis_of(unit.node, -1) >= rank - 1
    return measured(unit, profile, "" if last else f"{unit.op_type} on an inner axis")
