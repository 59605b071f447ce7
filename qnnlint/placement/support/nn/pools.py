"""Pools."""

import math

from qnnlint.placement.support.nn.convolution import AUTO_PADS, require_undilated
from qnnlint.placement.support.nn.kernels import after_layout, require_kernel
from qnnlint.placement.support.nn.operands import dims, integers, require_one_output, require_positive
from qnnlint.placement.support.refusals import require_attribute, require_constant, require_dtype, require_rank
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target

_MOST_ROI_BINS = 4096
_UNDILATED = "take the strided slices that the dilation reads, and pool those"


def _require_window(unit: Unit) -> Refusal | None:
    return require_undilated(unit, _UNDILATED) or require_attribute(unit, "auto_pad", "NOTSET", AUTO_PADS)


@checks("MaxPool", "GlobalMaxPool")
def max_pool(unit: Unit, target: Target) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 4 if target.is_htp else 5)
        or require_one_output(unit, "indices")
        or _require_window(unit)
        or after_layout(require_kernel(unit, target, "MaxPool"))
    )


@checks("AveragePool", "GlobalAveragePool")
def average_pool(unit: Unit, target: Target) -> Refusal | None:
    kernel = "AveragePool 3-D" if len(dims(unit.input(0))) == 5 else "AveragePool"
    return (
        require_rank(unit, "input", unit.input(0), 3, 5)
        or _require_window(unit)
        or after_layout(require_kernel(unit, target, kernel))
    )


@checks("LpPool")
def lp_pool(unit: Unit, target: Target) -> Refusal | None:
    top_rank = 5 if target.is_htp and target.flag("htp_bf16_enable") else 4
    ceil_modes = (0, 1) if target.is_gpu else (0,)
    return (
        require_dtype(unit, "input", unit.input(0), ("float32", "float16", "bfloat16"))
        or require_rank(unit, "input", unit.input(0), 3, top_rank)
        or require_attribute(unit, "p", 2, (1, 2), "write it as Pow, AveragePool and Pow")
        or require_attribute(unit, "ceil_mode", 0, ceil_modes, "pad the input's end instead")
        or _require_window(unit)
        or after_layout(require_kernel(unit, target, "LpPool"))
    )


@checks("MaxRoiPool")
def max_roi_pool(unit: Unit, target: Target) -> Refusal | None:
    bins = math.prod(dims(unit.input(1))[:1] + integers(unit, "pooled_shape", 2, 1))
    if bins > _MOST_ROI_BINS:
        reason = f"MaxRoiPool has {bins:,} bins over all its regions; accepted: up to {_MOST_ROI_BINS:,}"
        return Refusal("size", reason, "use RoiAlign, or pool fewer regions at once", "source")
    return (
        require_constant(unit, "rois", unit.input(1))
        or require_positive(unit, "spatial_scale", 1.0)
        or after_layout(require_kernel(unit, target, "MaxRoiPool"))
    )
