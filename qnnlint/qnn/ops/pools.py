"""Pools."""

import math

from qnnlint.model.values import sized_attribute
from qnnlint.ops.window import Window
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.kernels import after_layout, refuse_without_fp16, require_kernel
from qnnlint.qnn.support.operands import dims, require_one_output, require_positive
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_dtype, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.windows import require_covered, require_known_padding, require_undilated
from qnnlint.qnn.unit import Unit

_MOST_ROI_BINS = 4096
_UNDILATED = "take the strided slices that the dilation reads, and pool those"


def _require_window(unit: Unit) -> Refusal | None:
    return require_undilated(unit, Window.of(unit.node), _UNDILATED) or require_known_padding(unit)


def _validate(unit: Unit, profile: Profile, kernel: str) -> Refusal | None:
    refusal = require_kernel(unit, profile, kernel)
    if profile.is_htp and not unit.op_type.startswith("Global"):
        refusal = (
            refusal
            or _require_every_window(unit)
            or _require_computable_padding(unit)
            or _require_plain_kernel(unit, profile)
        )
    return after_layout(refusal)


def _require_plain_kernel(unit: Unit, profile: Profile) -> Refusal | None:
    window = Window.of(unit.node)
    if unit.op_type == "MaxPool" and window.strided and set(window.kernel) == {1}:
        return refuse_without_fp16(unit, profile, "with a kernel of 1 and a stride")
    batched = unit.op_type == "LpPool" and dims(unit.input(0))[0] > 1
    return refuse_without_fp16(unit, profile, "of a batch") if batched else None


def _require_every_window(unit: Unit) -> Refusal | None:
    """From opset 22, `ceil_mode` drops a last window that starts in the padding. HTP still counts it."""
    window = Window.of(unit.node)
    if window.same or not window.ceil_mode:
        return None
    if all(-(-(x.size + x.before + x.after - x.kernel) // x.stride) + 1 == x.outputs for x in window.axes):
        return None
    reason = f"{unit.op_type} with ceil_mode=1 drops a last window that starts beyond its input, and HTP keeps it"
    return Refusal("attribute", reason, "use ceil_mode=0, with end pads that give the same output size")


def _require_computable_padding(unit: Unit) -> Refusal | None:
    window = Window.of(unit.node)
    if (
        unit.op_type == "AveragePool"
        and not window.counts_padding
        and (len(window.kernel) == 1 or set(window.kernel) == {1})
    ):
        return None
    return require_covered(unit, window, "crashes" if window.counts_padding else "fails")


@checks("MaxPool", "GlobalMaxPool")
def max_pool(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 4 if profile.is_htp else 5)
        or require_one_output(unit, "indices")
        or _require_window(unit)
        or _validate(unit, profile, "MaxPool")
    )


@checks("AveragePool", "GlobalAveragePool")
def average_pool(unit: Unit, profile: Profile) -> Refusal | None:
    kernel = "AveragePool 3-D" if len(dims(unit.input(0))) == 5 else "AveragePool"
    data = unit.input(0)
    refusal = require_rank(unit, "input", data, 3, 5) or _require_window(unit)
    if refusal and data and data.quant and data.dtype.endswith("8") and unit.attribute("dilations") is not None:
        reason = f"{refusal.reason}, and the CPU then makes it a QLinearAveragePool, which has no dilations"
        return refusal._replace(reason=reason, effect="fails")
    return refusal or _validate(unit, profile, kernel)


@checks("LpPool")
def lp_pool(unit: Unit, profile: Profile) -> Refusal | None:
    top_rank = 5 if profile.is_htp and profile.flag("htp_bf16_enable") else 4
    ceil_modes = (0, 1) if profile.is_gpu else (0,)
    return (
        require_dtype(unit, "input", unit.input(0), ("float32", "float16", "bfloat16"))
        or require_rank(unit, "input", unit.input(0), 3, top_rank)
        or require_attribute(unit, "p", 2, (1, 2), "write it as Pow, AveragePool and Pow")
        or require_attribute(unit, "ceil_mode", 0, ceil_modes, "pad the input's end instead")
        or _require_window(unit)
        or after_layout(require_rank(unit, "input", unit.input(0), 3, 4))
        or _validate(unit, profile, "LpPool")
    )


@checks("MaxRoiPool")
def max_roi_pool(unit: Unit, profile: Profile) -> Refusal | None:
    bins = math.prod(dims(unit.input(1))[:1] + sized_attribute(unit.node, "pooled_shape", 2, 1))
    if bins > _MOST_ROI_BINS:
        reason = f"MaxRoiPool has {bins:,} bins over all its regions; accepted: up to {_MOST_ROI_BINS:,}"
        return Refusal("size", reason, "use RoiAlign, or pool fewer regions at once", "source")
    # Dequantised constants pass the provider's first look, and not its second.
    rois, computed = unit.input(1), require_constant(unit, "rois", unit.input(1))
    return (
        (after_layout(computed) if rois is not None and rois.tensor.constant else computed)
        or require_positive(unit, "spatial_scale", 1.0)
        or after_layout(require_kernel(unit, profile, "MaxRoiPool"))
    )
