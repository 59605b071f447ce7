"""The bias that the provider works out for a quantised BatchNormalization. `normalisation` holds the checks."""

import math

import numpy as np

from qnnlint.model.values import float_attribute
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support.operands import result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_INT32_MAX = 2**31 - 1
_HARMLESS = 0.05  # of the output's usual size
_DEVIATIONS_IN_REACH = 4


def _bias_overflows(unit: Unit) -> Answer:
    after, stored = result(unit).encoding, unit.input(2)
    if after is None or stored is None or stored.dtype in ("uint8", "int8"):  # the provider keeps an 8-bit bias so
        return None
    operands = unit.inputs[1:5]
    found = [values for operand in operands if operand and (values := operand.real_values()) is not None]
    if len(found) < 4 or len({values.size for values in found}) > 1:
        return False
    gamma, beta, mean, variance = found
    with np.errstate(all="ignore"):
        bias = beta - mean * gamma / np.sqrt(variance + float_attribute(unit.node, "epsilon", 1e-5))
        scale = np.float32(abs(bias).max()) / np.float32(_INT32_MAX)
        overflows = bool(bias.max() > 1e-4 and bias.max() / np.float64(scale) >= _INT32_MAX + 0.5)
    error = 2 * float(bias.max()) / math.sqrt(bias.size)
    # One outlier widens the range, so the gains and biases, which give each channel's size, are asked too.
    usual = min(after.reach / _DEVIATIONS_IN_REACH, math.sqrt(np.mean(gamma**2 + beta**2)))
    return overflows and Match(severity="note" if error < _HARMLESS * usual else None)


def _is_per_channel(unit: Unit) -> bool:
    gain = unit.input(1)
    return gain is not None and gain.quant is not None and gain.quant.per_channel


_BIAS_OVERFLOW = (
    "the provider overflows int32 in the bias of this quantised BatchNormalization, and one channel's changes sign"
)


_FOLD_FIRST = "fold it into the Conv before it, or write it as a Mul and an Add, before quantising"


_LARGE_BETA = "float[2] beta = { {{2|-2}}, 0.5}, float[2] mean = {0, 0}, float[2] variance = {1, 1}"


@defect.miscomputation(
    "BatchNormalization",
    severity="warning",  # an overflow in C++, seen on x86; an Arm host may saturate instead
    message=_BIAS_OVERFLOW,
    remedy=_FOLD_FIRST,
    examples=Examples(
        "float[1,2,4,4] x",
        "y = BatchNormalization(x, gamma, beta, mean, variance)",
        "float[2] gamma = {1, 1}, " + _LARGE_BETA,
        quantised="uint8",
    ),
    rewrites=("lower-batch-norm",),
    key="$op bias",
)
def batch_norm_bias_overflow(unit: Unit, _: Surroundings) -> Answer:
    """Quantised per tensor, when the largest element of the bias, with the statistics folded in, rounds past the top of
    int32. A bias that is stored in 8 bits is right. It is a note if the output moves by under 5% of its usual size.
    """
    return not _is_per_channel(unit) and _bias_overflows(unit)


@defect.miscomputation(
    "BatchNormalization",
    severity="warning",
    message=_BIAS_OVERFLOW,
    remedy=_FOLD_FIRST,
    examples=Examples(
        "float[1,2,4,4] x",
        """a = QDQ<uint8, 0.03, 128>(x); gamma = DequantizeLinear<axis = 0>(codes, s)
        b = BatchNormalization(a, gamma, beta, mean, variance); y = QDQ<uint8, 0.05, 128>(b)""",
        "int8[2] codes = {127, 127}, float[2] s = {0.004, 0.008}, " + _LARGE_BETA,
    ),
    rewrites=("lower-batch-norm",),
    key="$op bias",
    fixed_in="2.4.0",
)
def per_channel_batch_norm_overflow(unit: Unit, _: Surroundings) -> Answer:
    """The same overflow with a per-channel gain, which later releases run in float."""
    return _is_per_channel(unit) and _bias_overflows(unit)
