"""Normalisations, and the logarithms among them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.values import float_attribute, floats
from qnnlint.ops.quantisation import encoding_of
from qnnlint.rules.shared.miscomputations.miscomputation import Check, Miscomputation, input_dims

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph
    from qnnlint.qnn.unit import Operand, Unit

_INT32_MAX = 2**31 - 1


def _real_values(operand: Operand | None) -> Array | None:
    values = floats(operand.tensor) if operand is not None else None
    if operand is None or values is None or operand.quant is None:
        return values
    scale, zero_point = floats(operand.quant.scale), floats(operand.quant.zero_point)
    if scale is None or any(each.size not in (1, values.size) for each in (scale, zero_point) if each is not None):
        return None
    return (values if zero_point is None else values - zero_point) * scale


def _batch_norm(unit: Unit, _: Graph) -> Miscomputation | None:
    """The provider folds the statistics into the bias, and scales its largest element to exactly the top of int32."""
    if not unit.is_qdq_group:
        return None
    found = [values for position in (1, 2, 3, 4) if (values := _real_values(unit.input(position))) is not None]
    if len(found) < 4 or len({values.size for values in found}) > 1:
        return None
    gamma, beta, mean, variance = found
    with np.errstate(all="ignore"):
        bias = beta - mean * gamma / np.sqrt(variance + float_attribute(unit.node, "epsilon", 1e-5))
        scale = np.float32(abs(bias).max()) / np.float32(_INT32_MAX)
        if not bias.max() > 1e-4 or not bias.max() / np.float64(scale) >= _INT32_MAX + 0.5:
            return None
    return Miscomputation(
        "bias",
        "the provider overflows int32 in the bias of this quantised BatchNormalization, and one channel's changes sign",
        "fold it into the Conv before it, or write it as a Mul and an Add, before quantising",
        "warning",  # an overflow in C++, seen on x86; an Arm host may saturate instead
    )


def _rms_norm(unit: Unit, _: Graph) -> Miscomputation | None:
    gamma, data = unit.input(1), input_dims(unit)
    if gamma is None or gamma.tensor.size != 1 or not data or data[-1] == 1:
        return None
    return Miscomputation(
        "scalar-scale",
        f"HTP does not broadcast the scale of {unit.op_type}, and reads past a scalar",
        "expand the scale to the normalised shape",
    )


def _log_softmax(unit: Unit, _: Graph) -> Miscomputation | None:
    data = input_dims(unit)
    axis = int(float_attribute(unit.node, "axis", -1 if unit.node.opset >= 13 else 1)) % max(len(data), 1)
    if unit.is_qdq_group or not data or set(data[axis : axis + 1 if unit.node.opset >= 13 else None]) != {1}:
        return None
    return Miscomputation(
        "one-element",
        "HTP gives stray values for a LogSoftmax over an axis of size 1, which should be 0",
        "check the axis; if it is meant, write the result as x - x",
    )


def _log(unit: Unit, _: Graph) -> Miscomputation | None:
    result = unit.output()
    encoding = encoding_of(result.quant.node) if result is not None and result.quant else None
    if encoding is None or encoding.bits != 16 or encoding.scale >= 2**-14:
        return None
    return Miscomputation(
        "16-bit",
        "HTP gets a 16-bit Log wrong when the range of its output is narrower than 4",
        "widen its output range to 5 or more, through extra_options={'TensorQuantOverrides': ...}",
        "warning",
    )


NORMALISATION_CHECKS: dict[str, Check] = {
    "BatchNormalization": _batch_norm,
    "Log": _log,
    "LogSoftmax": _log_softmax,
    "RMSNormalization": _rms_norm,
    "SimplifiedLayerNormalization": _rms_norm,
}
