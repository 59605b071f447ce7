"""Conv and ConvTranspose."""

import math

from qnnlint.model.values import scalar
from qnnlint.ops.window import Window
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.gpu import known_broken
from qnnlint.qnn.support.operand_types import after_layout, refuse_without_fp16, require_operands, require_stored_scales
from qnnlint.qnn.support.operands import dims
from qnnlint.qnn.support.refusals import require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.weights import (
    is_blocked,
    is_optimised,
    kernel_weight,
    require_channel_axis,
    require_matching_bias,
    require_whole_blocks,
)
from qnnlint.qnn.support.windows import require_covered, require_known_padding, require_undilated
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

_AXES = {1: " 1-D", 2: "", 3: " 3-D"}
_TILE = 8  # rows, and columns of 8-bit values
_LARGER_KERNEL = "write the dilation into the weight, as a larger kernel with zeros"
_SLICE_AFTER = "use stride 1, and take every n-th result with a Slice"


@checks("Conv", "ConvTranspose")
def conv(unit: Unit, profile: Profile) -> Refusal | None:
    weight, transposed = unit.input(1), unit.op_type == "ConvTranspose"
    if weight is None:
        return None
    blocked = weight.rank == 4 and is_blocked(weight, 1)
    refusal = require_rank(unit, "input", unit.input(0), 3, 5) or require_known_padding(unit)
    if refusal is None and transposed:
        refusal = require_undilated(unit, Window.of(unit.node), _LARGER_KERNEL)
    if refusal is None and profile.is_htp:
        refusal = (
            require_whole_blocks(unit, weight, 1) if blocked else require_channel_axis(unit, weight, int(transposed))
        )
    if weight.quant is not None and not weight.quant.constant:
        refusal = refusal or require_stored_scales(unit)
    return refusal or after_layout(validate_conv(unit, profile, blocked=blocked))


def validate_conv(unit: Unit, profile: Profile, *, blocked: bool = False) -> Refusal | None:
    """What the provider finds once it builds the op."""
    data, weight, window = unit.input(0), unit.input(1), Window.of(unit.node)
    group, filters, forward = window.group, dims(weight), unit.op_type != "ConvTranspose"
    if data is None or weight is None:
        return None
    if forward and (refusal := _require_computable_padding(unit, window)):
        return refusal
    depthwise = forward and len(window.axes) < 3 and window.depthwise
    form = ("Conv depthwise" if depthwise else "Conv" if forward else "ConvTranspose") + _AXES[len(window.axes)]
    operands = {"weight": kernel_weight(unit, profile, blocked=blocked), "bias": unit.input(2)}
    halves_one_axis = depthwise and window.strides in ((2,), (1, 2), (2, 1))
    refusal = require_operands(unit, profile, form, data, operands)
    if profile.is_gpu:
        awkward = group == 2 and filters[1:2] == (3,)
        return refusal or (known_broken("Conv with 2 groups of 3 channels") if awkward else None)
    return (
        refusal
        or (_require_pointwise(unit, weight, profile) if blocked else None)
        or require_matching_bias(unit, weight, requantised=data.rank > 3 and unit.op_type != "QLinearConv")
        or (_require_depthwise_window if depthwise else _require_plane_window)(unit, data, window)
        or (refuse_without_fp16(unit, profile, "by channel with stride 2 on one axis") if halves_one_axis else None)
        or (None if forward else _require_computed_end(unit, data, window) or _require_few_groups(unit, weight))
        or (_require_volume_window(unit, window) if len(window.axes) == 3 else None)
    )


def _require_computable_padding(unit: Unit, window: Window) -> Refusal | None:
    if window.same and window.dilated:
        reason = f"{unit.op_type} has both dilations and auto_pad={window.auto_pad}"
        return Refusal(
            "attribute", f"{reason}; accepted: explicit pads", "replace auto_pad with the pads it stands for"
        )
    return require_covered(unit, window, "crashes")


def _require_pointwise(unit: Unit, weight: Operand, profile: Profile) -> Refusal | None:
    optimised = is_optimised(unit, weight, profile)
    fits = unit.op_type == "Conv" if optimised else Window.of(unit.node).group == 1
    if fits and weight.dims[2:] == (1, 1):
        return None
    reason = f"{unit.op_type}'s weight is blocked; accepted: blocks only in a 1x1 Conv of one group"
    return Refusal("quantisation", reason, "quantise this weight per channel")


def _steps(window: Window) -> str:
    return f"strides={list(window.strides)} and dilations={list(window.dilations)}"


def _require_depthwise_window(unit: Unit, data: Operand, window: Window) -> Refusal | None:
    quantised, strides = data.quant is not None, window.strides
    if window.dilated and window.strided and not (quantised and strides == window.dilations == (2, 2)):
        reason = f"depthwise {unit.op_type} has {_steps(window)}; accepted: either, but not both"
        return Refusal("attribute", reason, f"{_SLICE_AFTER}, or {_LARGER_KERNEL}")
    return None


def _require_plane_window(unit: Unit, data: Operand, window: Window) -> Refusal | None:
    wide = data.quant is not None and data.dtype.endswith("16") and len(window.axes) == 2
    if not (wide and window.dilated and window.strided) or window.strides == window.dilations == (4, 4):
        return None
    reason = f"16-bit {unit.op_type} with {_steps(window)} validates and then fails to compile"
    remedy = f"quantise it to 8 bits, or {_SLICE_AFTER}"
    return Refusal("attribute", f"{reason}; accepted: either, but not both", remedy, effect="fails")


def _require_computed_end(unit: Unit, data: Operand, window: Window) -> Refusal | None:
    """HTP computes a ConvTranspose in whole strides and tiles. The output may run on into the last tile, no further.

    Padding at the start, a depthwise weight, or stride 2 into very few channels each select another kernel.
    """
    axes, narrow = len(window.axes), data.quant is not None and data.dtype.endswith("8")
    outward, inward = math.prod(dims(unit.input(1))[1:2]), data.dims[1] // max(window.group, 1)
    padded = unit.attribute("output_shape") is None and any(window.pads[:axes])
    few = window.strides == (2, 2) and (outward * window.group == 1 if narrow else outward <= 4)
    if window.same or padded or inward == outward == 1 or few:
        return None
    tiles = (0, _TILE * (max(window.strides) <= 2), _TILE if narrow else _TILE // 2)[-axes:]
    for axis, tile in zip(window.axes, tiles, strict=False):
        computed = _round_up((axis.size - 1) * axis.stride + axis.kernel, axis.stride)
        if tile and axis.outputs > _round_up(computed, tile):
            reason = "ConvTranspose's output_padding or output_shape reaches past its last computed tile"
            remedy = "leave it out, and extend the output with a Pad before the bias is added"
            return Refusal("attribute", f"{reason}, which validates and then fails to compile", remedy, effect="fails")
    return None


def _require_few_groups(unit: Unit, weight: Operand) -> Refusal | None:
    if (
        weight.quant is None
        or not weight.quant.per_channel
        or Window.of(unit.node).group <= math.prod(weight.dims[1:2])
    ):
        return None
    reason = "ConvTranspose has a per-channel weight with fewer scales than groups, and fails to compile"
    return Refusal("quantisation", reason, "quantise this weight per tensor", effect="fails")


def _round_up(size: int, step: int) -> int:
    return size + -size % step


def _require_volume_window(unit: Unit, window: Window) -> Refusal | None:
    if window.dilations[0] == 1 and not (window.dilated and max(window.strides[1:]) > 1):
        return None
    accepted = "no dilation in depth, and none at all when height or width is strided"
    return Refusal("attribute", f"3-D {unit.op_type} has {_steps(window)}; accepted: {accepted}", _LARGER_KERNEL)


@defect.refusal(
    "Conv",
    "QLinearConv",
    message="quantised depthwise $op with strides=$strides validates and then fails to compile; accepted: strides up "
    "to 2, [3, 3] or [4, 4]",
    remedy=_SLICE_AFTER,
    examples=Examples(
        "float[1,4,12,12] x", "y = Conv<group = 4, strides = [3, {{1|3}}]>(x, w)", "float[4,1,3,3] w", quantised="uint8"
    ),
    key="attribute",
)
def depthwise_conv_wide_stride(unit: Unit, _: Profile) -> Answer:
    """A quantised depthwise Conv with a stride over 2, unless both strides are 3 or both are 4."""
    if not unit.is_qdq_group and unit.op_type != "QLinearConv":
        return None
    window = Window.of(unit.node)
    if not (window.depthwise and len(window.axes) == 2 and window.axes[0].size > 1):
        return None
    return max(window.strides) > 2 and window.strides not in ((3, 3), (4, 4)) and Match({"strides": [*window.strides]})


@defect.miscomputation(
    "Conv",
    severity="warning",
    message="HTP gets a 16-bit depthwise Conv with a kernel of 1 wrong when its output's zero point is 0, as "
    "after Relu",
    remedy="write it as a Mul and an Add before quantising",
    examples=Examples(
        "float[1,8,8,8] x",
        "c = Conv<group = 8>(x, w, b); y = Relu(c)",
        "float[8,1,1,1] w, float[8] b",
        quantised="{{uint16|uint8}}",
    ),
    key="$op pointwise",
)
def pointwise_depthwise_conv(unit: Unit, _: Surroundings) -> bool:
    """16-bit and depthwise, with a kernel of 1 and an output whose zero point is 0."""
    output = unit.output()
    if output is None or output.quant is None or output.dtype != "uint16" or set(unit.input_dims(1)[1:]) != {1}:
        return False
    return Window.of(unit.node).group != 1 and not scalar(output.quant.zero_point)


@defect.miscomputation(
    "Conv",
    severity="warning",
    message="HTP gets a float Conv wrong when its leading padding is as large as its kernel",
    remedy="pad by less than the kernel, and add the rest to the result, where it is just the bias",
    examples=Examples("float[1,4,8,8] x", "y = Conv<pads = [{{3, 3, 3, 3|2, 2, 2, 2}}]>(x, w)", "float[4,4,3,3] w"),
    rewrites=("pad-outside",),
    key="$op padding",
)
def conv_leading_padding(unit: Unit, _: Surroundings) -> bool:
    """In float, with leading padding as large as the kernel."""
    axes = () if unit.is_qdq_group else Window.of(unit.node).axes[-2:]
    return any(axis.extent != 1 for axis in axes) and any(axis.before >= axis.extent for axis in axes)


_PIECES = 8  # into which HTP seems to fold a row


@defect.miscomputation(
    "Conv",
    rule="wide-conv-padding",
    message="HTP computes a 1-D Conv wrongly when its padding ($padding) is over an eighth of its length ($length)",
    remedy="pad by [$padding, $more] and Slice the last element off the result\n"
    f"or use a length that is no multiple of {_PIECES}, or at least $enough",
    examples=Examples(
        "float[1,2,64] x", "y = Conv<dilations = {{[9], pads = [9, 9]|[8], pads = [8, 8]}}>(x, w)", "float[1,2,3] w"
    ),
    rewrites=("pad-unevenly",),
    key="",
)
def conv_wide_padding(unit: Unit, around: Surroundings) -> Answer:
    """A float Conv over one row, not depthwise, with stride 1 and equal padding that keeps the length, where the length
    is a multiple of 8 and less than 8 times the padding.
    """
    if unit.output_dims[2:-1] not in ((), (1,)) or not around.in_fp16(unit):
        return None
    window = Window.of(unit.node)
    if not window.axes or window.depthwise or any(axis.size != 1 or axis.kernel != 1 for axis in window.axes[:-1]):
        return None
    row = window.axes[-1]
    length, padding = row.outputs, row.before
    nearest_tap = row.dilation if row.kernel % 2 else row.dilation // 2  # beyond the row, only the centre sees data
    if row.after != padding or row.extent != 2 * padding + 1 or row.stride != 1 or nearest_tap >= length:
        return None
    words = {"length": length, "padding": padding, "more": padding + 1, "enough": _PIECES * padding}
    return length % _PIECES == 0 and length < _PIECES * padding and Match(words)
