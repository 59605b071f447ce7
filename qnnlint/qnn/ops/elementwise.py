"""Arithmetic, activations, logic and comparison."""

import math
from itertools import zip_longest

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support import tiling
from qnnlint.qnn.support.measured import HIGH_RANK, high_rank_failure, measured
from qnnlint.qnn.support.operands import first, present, result
from qnnlint.qnn.support.refusals import (
    fatal,
    require_attribute,
    type_name,
    wrong_attribute,
    wrong_dtype,
)
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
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


@defect.miscomputation(
    "Where",
    severity="warning",
    message="HTP often gets a Where of rank 5 wrong when an operand is broadcast along the first axis",
    remedy="Expand that operand to the full shape first, or merge two axes with a Reshape",
    examples=Examples("bool[{{1|2}},3,4,5,6] c, float[2,3,4,5,6] a, float[2,3,4,5,6] b", "y = Where(c, a, b)"),
    rewrites=("fold-broadcast",),
    key="$op rank-5",
)
def where_rank_5_broadcast(unit: Unit, _: Surroundings) -> bool:
    """At rank 5, with an operand of that rank which is broadcast along the first axis."""
    if len(unit.output_dims) != HIGH_RANK or unit.output_dims[0] == 1:
        return False
    return any(each.rank == HIGH_RANK and each.dims[0] == 1 and math.prod(each.dims) > 1 for each in present(unit))


@defect.miscomputation(
    "Softplus",
    rule="miscomputed-shape",
    severity="warning",
    message="HTP probably gets a float Softplus wrong on a tensor of shape $shape",
    remedy=tiling.AS_ROWS,
    examples=Examples("float[1,{{10|8}},16,64] x", "a = Tanh(x); y = Softplus(a)"),
    rewrites=("run-on-rows",),
    key="softplus",
)
def softplus_tall_tensor(unit: Unit, around: Surroundings) -> Answer:
    """In float, as the only reader of another op's result, with an H of 9 to 12, or over 8 with W up to 8 and D up to
    32. After a Conv, the axes are counted channels-last.
    """
    node, shape = unit.own_node, unit.output_dims
    source = around.model.producer(node.input(0)) if node is not None else None
    if node is None or source is None or node not in around.fp16 or source not in around.fp16:
        return None
    tall = tiling.is_tall(tiling.channels_last(shape) if "Conv" in source.op_type else shape)
    return tall and bool(around.model.sole_reader(node.input(0), "Softplus")) and Match({"shape": list(shape)})
