"""Pools."""

import math

from qnnlint.model.values import sized_attribute
from qnnlint.ops.window import Window
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.failures import failure_without_fp16
from qnnlint.qnn.support.operand_types import after_layout, require_types
from qnnlint.qnn.support.operands import dims, first, require_one_output, require_positive
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_dtype, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.windows import has_negative_padding, require_known_padding, require_undilated
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_MOST_ROI_BINS = 4096
_UNDILATED = "take the strided slices that the dilation reads, and pool those"


def _require_window(unit: Unit) -> Refusal | None:
    return require_undilated(unit, Window.of(unit.node), _UNDILATED) or require_known_padding(unit)


def _validate(unit: Unit, profile: Profile, form: str) -> Refusal | None:
    refusal = require_types(unit, profile, form)
    if profile.is_htp and not unit.op_type.startswith("Global"):
        refusal = refusal or _require_every_window(unit)
    return after_layout(refusal)


def _require_every_window(unit: Unit) -> Refusal | None:
    """From opset 22, `ceil_mode` drops a last window that starts in the padding. HTP still counts it."""
    window = Window.of(unit.node)
    if window.same or not window.ceil_mode:
        return None
    if all(-(-(x.size + x.before + x.after - x.kernel) // x.stride) + 1 == x.outputs for x in window.axes):
        return None
    reason = f"{unit.op_type} with ceil_mode=1 drops a last window that starts beyond its input, and HTP keeps it"
    return Refusal("attribute", reason, "use ceil_mode=0, with end pads that give the same output size")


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
    form = "AveragePool 3-D" if len(dims(unit.input(0))) == 5 else "AveragePool"
    data = unit.input(0)
    refusal = require_rank(unit, "input", data, 3, 5) or _require_window(unit)
    if refusal and data and data.quant and data.dtype.endswith("8") and unit.attribute("dilations") is not None:
        reason = f"{refusal.reason}, and the CPU then makes it a QLinearAveragePool, which has no dilations"
        return refusal._replace(reason=reason, effect="fails")
    return refusal or _validate(unit, profile, form)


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
        or after_layout(require_types(unit, profile, "MaxRoiPool"))
    )


@defect.miscomputation(
    "MaxPool",
    "AveragePool",
    message="with ceil_mode, HTP gives this $op a last window beyond the input, which the CPU leaves out",
    remedy="set ceil_mode=0, and add the padding that gives the size you want",
    examples=Examples(
        "float[1,4,5,5] x",
        "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = {{1|0}}>(x)",
    ),
    rewrites=("lower-pool",),
    key="$op outside",
)
def pool_window_beyond_input(unit: Unit, _: Surroundings) -> bool:
    """`ceil_mode` with a last window that starts beyond the input, before opset 22."""
    window = Window.of(unit.node)
    return (
        not window.same and window.ceil_mode and any(axis.last_start >= axis.size + axis.before for axis in window.axes)
    )


@defect.miscomputation(
    "AveragePool",
    message="HTP gets the last window of an AveragePool wrong when ceil_mode lets it overhang the input",
    remedy="use an input size that the windows fit, or write it as a padded depthwise Conv and rescale the border",
    examples=Examples(
        "float[1,4,{{5,5|6,6}}] x", "y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)"
    ),
    rewrites=("lower-pool",),
    key="$op ceil",
)
def average_pool_overhang(unit: Unit, _: Surroundings) -> bool:
    """`ceil_mode` with a last window that overhangs the padded input. In 3-D, only with `count_include_pad`. A float
    2x2 window of stride 2 without padding is right if it overhangs the columns alone.
    """
    window = Window.of(unit.node)
    overhangs = [x.last_start + x.extent > x.before + x.size + x.after for x in window.axes]
    is_halving = window.kernel == window.strides == (2, 2) and not window.padded and not unit.is_qdq_group
    is_spared = (len(overhangs) == 3 and not window.counts_padding) or (is_halving and not overhangs[0])
    return any(overhangs) and not is_spared


@defect.refusal(
    *("AveragePool", "LpPool", "MaxPool"),
    message="$op's stride is so much wider than its kernel that auto_pad works out a negative padding",
    remedy="replace auto_pad with explicit pads, none below 0",
    examples=Examples(
        "float[1,4,{{8,8|9,9}}] x", 'y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [1, 1], strides = [4, 4]>(x)'
    ),
    key="attribute",
)
def pool_negative_padding(unit: Unit, _: Profile) -> Answer:
    """`auto_pad`, with a stride that skips two or more elements at the end of the input. A pool that counts its padding
    crashes; an AveragePool that does not is spared, unless it is 3-D.
    """
    window = Window.of(unit.node)
    spared = (
        unit.op_type == "AveragePool"
        and not window.counts_padding
        and (len(window.axes) < 3 or set(window.kernel) == {1})
    )
    return not spared and has_negative_padding(window) and Match(effect="crashes" if window.counts_padding else "fails")


@failure_without_fp16(
    "MaxPool",
    form="with a kernel of 1 and a stride",
    examples=Examples("float[1,4,8,8] x", "y = MaxPool<kernel_shape = [{{1, 1|2, 2}}], strides = [2, 2]>(x)"),
)
def float32_skipping_pool(unit: Unit, _: Profile) -> bool:
    """In float32, with a kernel of 1 and a stride."""
    window = Window.of(unit.node)
    return first(unit).dtype == "float32" and window.strided and set(window.kernel) == {1}


@failure_without_fp16(
    "LpPool", form="of a batch", examples=Examples("float[{{2|1}},4,8,8] x", "y = LpPool<kernel_shape = [2, 2]>(x)")
)
def float32_batched_lp_pool(unit: Unit, _: Profile) -> bool:
    """In float32, with a batch above 1."""
    return first(unit).dtype == "float32" and unit.input_dims()[:1] > (1,)


@defect.miscomputation(
    "MaxPool",
    message="the window of this MaxPool is larger than its input, and HTP reads stray values beyond it",
    remedy="give the model a larger input, or pad this one so that the window fits",
    examples=Examples("float[1,6,8,{{1|2}}] x", "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)"),
    rewrites=("lower-pool",),
)
def max_pool_larger_than_input(unit: Unit, _: Surroundings) -> bool:
    """Without `ceil_mode`. ONNX still gives one window, and the CPU takes the largest of what it covers."""
    window = Window.of(unit.node)
    return not window.ceil_mode and any(x.extent > x.before + x.size + x.after for x in window.axes)
