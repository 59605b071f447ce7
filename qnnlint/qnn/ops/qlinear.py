"""QLinearConv and QLinearMatMul, which the provider turns into the kernels of the QDQ forms."""

from dataclasses import replace

from qnnlint.ops.quantisation import Quantisation
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.ops.convolution import validate_conv
from qnnlint.qnn.ops.matrices import matmul
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.refusals import not_constant, require_constant, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.windows import require_known_padding
from qnnlint.qnn.unit import Operand, Unit

_SCALES = {1: "input", 4: "weight", 6: "output"}  # by position; each is followed by its zero point


def _require_encodings(unit: Unit, *, weight_channels: bool) -> Refusal | None:
    for position, role in _SCALES.items():
        scale, zero_point = unit.input(position), unit.input(position + 1)
        if scale is None or not scale.constant or (zero_point is not None and not zero_point.constant):
            return not_constant(unit, f"{role} scale and zero point")
        if scale.tensor.size != 1 and not (role == "weight" and weight_channels):
            reason = f"{unit.op_type}'s {role} is quantised per channel; accepted: one scale for the whole tensor"
            return Refusal("quantisation", reason, "quantise with quant_format=QuantFormat.QDQ, or per_channel=False")
    return None


def _quantised(unit: Unit, operand: Operand | None, position: int) -> Operand | None:
    scale, zero_point = unit.input(position), unit.input(position + 1)
    if operand is None or scale is None:
        return None
    stored_zero = None if zero_point is None else zero_point.tensor
    return replace(operand, quant=Quantisation(replace(unit.node, attributes={"axis": 0}), scale.tensor, stored_zero))


def _as_group(unit: Unit) -> Unit:
    inputs = (_quantised(unit, unit.input(0), 1), _quantised(unit, unit.input(3), 4))
    return replace(unit, inputs=inputs, outputs=(_quantised(unit, unit.output(), 6),))


@checks("QLinearConv")
def qlinear_conv(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 5)
        or require_known_padding(unit)
        or _require_encodings(unit, weight_channels=True)
        or require_constant(unit, "weight", unit.input(3))
        or require_constant(unit, "bias", unit.input(8))
        or validate_conv(_as_group(unit), profile)
    )


@checks("QLinearMatMul")
def qlinear_matmul(unit: Unit, profile: Profile) -> Refusal | None:
    return _require_encodings(unit, weight_channels=False) or matmul(_as_group(unit), profile)
