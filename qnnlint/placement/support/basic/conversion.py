"""Casts, and Q or DQ nodes that belong to no group."""

from qnnlint.placement.support import table
from qnnlint.placement.support.basic.operands import first, result
from qnnlint.placement.support.measured import measured
from qnnlint.placement.support.refusals import not_constant
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target


@checks("Cast", "CastLike")
def cast(unit: Unit, target: Target) -> Refusal | None:
    output = result(unit)
    inside = output.dtype in ("float64", "int64") and not output.at_edge
    form = f"Cast to {output.dtype}{'/out' if inside else ''}"
    if not table.contents()["forms"].get(form):
        return Refusal("dtype", f"Cast cannot produce {output.dtype}", "cast to float32, float16, int32, uint8 or bool")
    return measured(unit, target, form)


@checks("QuantizeLinear", "DequantizeLinear")
def convert(unit: Unit, target: Target) -> Refusal | None:
    quantises = unit.op_type == "QuantizeLinear"
    real, integers = (first(unit), result(unit)) if quantises else (result(unit), first(unit))
    quant = integers.quant
    if quant is None or not quant.constant:
        return not_constant(unit, "scale and zero point")
    if not quant.per_tensor:
        return Refusal("per-channel", f"a {unit.op_type} outside a QDQ group must be per-tensor")
    if real.dtype not in ("float32", "float16"):
        return Refusal("dtype", f"{unit.op_type}'s real side is {real.dtype}; accepted: float32 or float16")
    return measured(unit, target, f"{unit.op_type} {'from' if quantises else 'to'} {real.dtype}", operand=integers)
