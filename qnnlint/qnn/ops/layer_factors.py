"""The factor from a quantised layer's integer sums to its output, which older chips hold in few bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Chips
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.layer_precision import factors_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from qnnlint.model.graph import Array
    from qnnlint.qnn.surroundings import Surroundings
    from qnnlint.qnn.unit import Unit

_FACTOR_BITS = 11
_ROUNDING_STEPS = 4


def held(factors: Array, rounding: Callable[[Array], Array] = np.rint) -> Array:
    """The factors as v68 and v69 hold them."""
    mantissas, exponents = np.frexp(np.asarray(factors, np.float64))
    return np.asarray(np.ldexp(rounding(np.ldexp(mantissas, _FACTOR_BITS)), exponents - _FACTOR_BITS))


def exact_weight_scales(scales: Array, data_scale: float, output_scale: float) -> Array:
    """The next larger scales whose factors every chip holds exactly."""
    return held(scales * (data_scale / output_scale), np.ceil) * (output_scale / data_scale)


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    severity="note",
    message="on $chip, HTP shifts each channel of this 16-bit $op by up to 30 steps, which matters if it is small",
    remedy="round the weight's scales, so that input scale * weight scale / output scale has 11 significant bits",
    examples=Examples(
        "float[1,2,4,4] x",
        """a = QDQ<uint16, 0.000244140625, 32768>(x); w = DequantizeLinear(codes, scale); c = Conv(a, w)
        y = QDQ<uint16, 0.015625, 60000>(c)""",
        "int8[2,2,1,1] codes = {90, -70, 60, 100}, float scale = { {{0.007816|0.0078125}} }",
        soc="93",
    ),
    chips=Chips("v68 and v69", lambda chip: chip.arch < 73),
    rewrites=("round-weight-scales",),
)
def inexact_layer_factor(unit: Unit, _: Surroundings) -> Answer:
    """A 16-bit result whose zero point is scaled by the error of that factor, by over 4 steps."""
    factors, output = factors_of(unit) or (None, None)
    if factors is None or output is None or output.bits != 16:
        return None
    return bool(np.abs(held(factors) / factors - 1).max() * abs(output.zero_point) > _ROUNDING_STEPS)
