"""Gather, Scatter and their kin."""

from qnnlint.placement.support.basic.operands import first, result
from qnnlint.placement.support.measured import measured
from qnnlint.placement.support.refusals import require_attribute, require_constant, require_dtype
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target


@checks("Gather", "GatherElements", "GatherND", "ArrayFeatureExtractor")
def gather(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target)


@checks("ScatterElements", "ScatterND")
def scatter(unit: Unit, target: Target) -> Refusal | None:
    accepted = ("none", "add", "mul") if unit.op_type == "ScatterND" else ("none", "add", "mul", "max")
    reduction = unit.attribute("reduction", "none")
    return require_attribute(unit, "reduction", "none", accepted) or measured(
        unit, target, "" if reduction == "none" else f"{unit.op_type} with reduction={reduction}"
    )


@checks("OneHot")
def one_hot(unit: Unit, target: Target) -> Refusal | None:
    return (
        require_constant(unit, "depth", unit.input(1))
        or require_constant(unit, "values", unit.input(2))
        or require_dtype(unit, "indices", first(unit), ("int32", "uint32", "int64"))
        or measured(unit, target, operand=result(unit))
    )
