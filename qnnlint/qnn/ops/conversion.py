"""Casts, and Q or DQ nodes that belong to no group."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support import table
from qnnlint.qnn.support.measured import measured
from qnnlint.qnn.support.operands import edge_float64, first, result
from qnnlint.qnn.support.refusals import not_constant, wrong_dtype
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Operand, Unit


def cast_form(output: Operand) -> str:
    inside = output.dtype in ("float64", "int64") and not output.at_edge
    return f"Cast to {output.dtype}{'/out' if inside else ''}"


@checks("Cast", "CastLike")
def cast(unit: Unit, profile: Profile) -> Refusal | None:
    output = result(unit)
    form = cast_form(output)
    refusal = edge_float64(unit.input(1)) or edge_float64(output) or measured(unit, profile, form)
    if refusal is None or refusal.cause != "dtype" or "float64" in (first(unit).dtype, output.dtype):
        return refusal
    if not table.accepted(form, profile.chip_class):
        return _cannot_produce(output.dtype)
    steps = (step for step in ("int32", "float32") if _casts(first(unit).dtype, step, output.dtype, profile))
    step = next(steps, None)
    return refusal._replace(remedy=f"cast in two steps, by way of {step}") if step else refusal


def _cannot_produce(dtype: str) -> Refusal:
    return Refusal("dtype", f"Cast cannot produce {dtype}", "cast to float32, int32, uint8 or bool")


def _casts(source: str, step: str, wanted: str, profile: Profile) -> bool:
    """A float keeps its fraction and its range, so it goes through int32 only on its way to an integer."""
    if step == "int32" and "float" in source and "int" not in wanted:
        return False
    chip_class = profile.chip_class
    return source in table.accepted(f"Cast to {step}", chip_class) and step in table.accepted(
        f"Cast to {wanted}", chip_class
    )


@checks("QuantizeLinear", "DequantizeLinear")
def convert(unit: Unit, profile: Profile) -> Refusal | None:
    quantises = unit.op_type == "QuantizeLinear"
    real, integers = (first(unit), result(unit)) if quantises else (result(unit), first(unit))
    quant = integers.quant
    if quant is None or not quant.constant:
        return not_constant(unit, "scale and zero point")
    if not quant.per_tensor:
        return _not_per_tensor(unit, "blocked" if quant.block_size else "per-channel", integers.constant)
    if real.dtype not in ("float32", "float16"):
        return wrong_dtype(unit, "input" if quantises else "output", real, ("float32", "float16"))
    return measured(unit, profile, f"{unit.op_type} {'from' if quantises else 'to'} {real.dtype}", operand=integers)


def _not_per_tensor(unit: Unit, kind: str, of_weight: bool) -> Refusal:
    reason = f"a {kind} {unit.op_type} is only taken as the weight of a quantised op, and this one is in no QDQ group"
    if not of_weight:
        return Refusal(kind, reason, "quantise activations per tensor")
    activations = "to 16 bits, with symmetric int4 or int8 weights" if kind == "blocked" else "with quantize_static"
    return Refusal(kind, reason, f"quantise the op's activations too, {activations}, or store the weight in float16")
