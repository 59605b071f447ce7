"""Quantised depthwise convolutions of stride 2, for which HTP has kernels of their own."""

import math

import numpy as np

from qnnlint.ops.quantisation import INTEGER_LIMITS
from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.layer_precision import code_rows, factors_of
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import percent

_LEAST_SHALLOW_FACTOR = 2.0**-16
_FOURTH_ROW = 15  # the first of its taps, in a 5x5 kernel
_HARMLESS = 0.02  # of the output's range


def _halving_window(unit: Unit, bits: int) -> Window | None:
    encoding = first(unit).encoding
    if not unit.is_qdq_group or encoding is None or encoding.bits != bits or len(unit.output_dims) != 4:
        return None
    window = Window.of(unit.node)
    return window if unit.input_dims(1)[:2] == (window.group, 1) and window.strides == (2, 2) else None


@defect.miscomputation(
    "Conv",
    message="one tiny weight scale makes HTP get every channel of this 8-bit depthwise Conv wrong",
    remedy="quantise this weight per tensor, or with extra_options={'MinimumRealRange': 0.1}",
    examples=Examples(
        "float[1,2,8,8] x",
        """a = QDQ<uint8, 0.03, 128>(x); wd = DequantizeLinear<axis = 0>(w, s)
        c = Conv<group = 2, strides = [2, 2]>(a, wd); y = QDQ<uint8, 0.06, 128>(c)""",
        "int8[2,1,3,3] w = {90, -70, 60, 127, 5, -30, 44, -99, 12, 127, 60, -70, 20, -8, 31, -90, 77, 2}, "
        "float[2] s = {0.005, {{1e-6|1e-4}} }",
    ),
    rewrites=("run-in-float",),
    chips=defect.FROM_V73,
)
def shallow_depthwise_pruned_channel(unit: Unit, _: Surroundings) -> bool:
    """In 8 bits, 2-D and depthwise, on up to 4 channels, with both strides 2, when input scale * weight scale / output
    scale is under 2^-16 in any channel, as after pruning.
    """
    found = factors_of(unit) if _halving_window(unit, 8) and unit.output_dims[1] <= 4 else None
    return found is not None and bool(found[0].min() < _LEAST_SHALLOW_FACTOR)


@defect.miscomputation(
    "Conv",
    severity="warning",
    message="HTP shifts every other row of this 16-bit depthwise Conv's first column, by up to $share of the range",
    remedy="give its input a zero point that is a multiple of 257, through extra_options={'TensorQuantOverrides': ...}",
    examples=Examples(
        "float[1,2,8,4] x",
        """a = QDQ<uint16, 0.01, {{33023|32896}}>(x); wd = DequantizeLinear(w, s)
        c = Conv<group = 2, strides = [2, 2], pads = [2, 2, 2, 2]>(a, wd); y = QDQ<uint16, 0.0003, 32768>(c)""",
        "int8[2,1,5,5] w = {" + ", ".join(["127", "110", "-30", "6", "-50"] * 10) + "}, float s = {0.008}",
    ),
    rewrites=("run-in-float",),
)
def depthwise_5x5_padding(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits and depthwise, with a 5x5 kernel, both strides 2, and a padding of 1 or of 2 at both the top and the
    left, as in EfficientNet and MobileNetV3. In one row of the kernel HTP pads with the high byte of the input's zero
    point, twice over. It is a note when that shifts some channel by 2% of the output's range, and a warning when the
    whole result moves by 5% of its usual size.
    """
    window, before, weight = _halving_window(unit, 16), first(unit).encoding, unit.input(1)
    if window is None or before is None or weight is None or window.kernel != (5, 5) or window.dilated:
        return None
    (top, padded), (channels, height, width) = (axis.before for axis in window.axes), unit.output_dims[1:]
    zero_point = int(before.zero_point) - INTEGER_LIMITS[before.dtype][0]
    stray = (zero_point >> 8) * 257 - zero_point
    found = factors_of(unit) if stray and top == padded in (1, 2) and min(channels, height) > 1 else None
    rows = code_rows(unit, weight) if found else None
    if found is None or rows is None:
        return None
    sums = rows[:, _FOURTH_ROW : _FOURTH_ROW + padded].sum(1)
    factors, after = found
    shifts = np.abs(stray * sums * np.resize(factors, len(rows))) * after.scale
    worst, error = float(shifts.max()) / after.span, math.sqrt(np.square(shifts).mean() / (2 * width))
    return worst > _HARMLESS and Match({"share": percent(worst)}, "warning" if after.is_spoilt_by(error) else "note")
