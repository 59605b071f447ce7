"""Conv and ConvTranspose."""

from qnnlint.model.values import scalar
from qnnlint.ops.window import Window
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Chips, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.failures import failure_without_fp16
from qnnlint.qnn.support.gpu import known_broken
from qnnlint.qnn.support.layout import TILE_DEPTH
from qnnlint.qnn.support.operand_types import after_layout, require_operands, require_stored_scales
from qnnlint.qnn.support.operands import dims, first, result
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
from qnnlint.qnn.support.windows import dilation_remedy, has_negative_padding, require_known_padding, require_undilated
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import GPU, HTP

_AXES = {1: " 1-D", 2: "", 3: " 3-D"}
_ACTIVATIONS = ("Clip", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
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
    if data is None or weight is None or len(window.axes) not in _AXES:
        return None
    if forward and (refusal := _require_computable_padding(unit, window, profile)):
        return refusal
    depthwise = forward and len(window.axes) < 3 and window.depthwise
    form = ("Conv depthwise" if depthwise else "Conv" if forward else "ConvTranspose") + _AXES[len(window.axes)]
    operands = {"weight": kernel_weight(unit, profile, blocked=blocked), "bias": unit.input(2)}
    refusal = require_operands(unit, profile, form, data, operands)
    if profile.is_gpu:
        awkward = group == 2 and filters[1:2] == (3,)
        return refusal or (known_broken("Conv with 2 groups of 3 channels") if awkward else None)
    return (
        refusal
        or (_require_pointwise(unit, weight, profile) if blocked else None)
        or require_matching_bias(unit, weight, requantised=data.rank > 3 and unit.op_type != "QLinearConv")
        or (_require_depthwise_window(unit, data, window) if depthwise else None)
        or (_require_volume_window(unit, window) if len(window.axes) == 3 else None)
    )


def _require_computable_padding(unit: Unit, window: Window, profile: Profile) -> Refusal | None:
    if window.same and window.dilated:
        reason = f"{unit.op_type} has both dilations and auto_pad={window.auto_pad}"
        remedy = dilation_remedy(window, "replace auto_pad with the pads it stands for")
        return Refusal("attribute", f"{reason}; accepted: explicit pads", remedy)
    return profile.refusal(conv_negative_padding, unit)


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
    has_kernel = data.quant is not None and window.kernel == (3, 3) and window.strides == window.dilations == (2, 2)
    if window.dilated and window.strided and not has_kernel:
        reason = f"depthwise {unit.op_type} has {_steps(window)}; accepted: either, but not both"
        return Refusal("attribute", reason, dilation_remedy(window, f"{_SLICE_AFTER}, or {_LARGER_KERNEL}"))
    return None


def _require_volume_window(unit: Unit, window: Window) -> Refusal | None:
    if window.dilations[0] == 1 and not (window.dilated and max(window.strides[1:]) > 1):
        return None
    accepted = "no dilation in depth, and none at all when height or width is strided"
    reason = f"3-D {unit.op_type} has {_steps(window)}; accepted: {accepted}"
    return Refusal("attribute", reason, dilation_remedy(window, _LARGER_KERNEL))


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
    """In float and at stride 1, with leading padding as large as the kernel, less any multiple of 4 on the last axis or
    of 8 on the one before.
    """
    window = Window.of(unit.node)
    axes = () if unit.is_qdq_group or window.strided else window.axes[:-3:-1]
    within_tile = any(axis.extent <= axis.before % side for axis, side in zip(axes, (4, 8), strict=False))
    return within_tile and any(axis.extent != 1 for axis in axes)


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


@defect.refusal(
    "Conv",
    "QLinearConv",
    effect="crashes",
    message="$op's stride is so much wider than its kernel that auto_pad works out a negative padding",
    remedy="replace auto_pad with explicit pads, none below 0",
    examples=Examples(
        "float[1,4,{{8,8|9,9}}] x", 'y = Conv<auto_pad = "SAME_UPPER", strides = [4, 4]>(x, w)', "float[4,4,1,1] w"
    ),
    backends=(HTP, GPU),
    key="attribute",
)
def conv_negative_padding(unit: Unit, _: Profile) -> bool:
    """`auto_pad`, with a stride that skips two or more elements at the end of the input."""
    return has_negative_padding(Window.of(unit.node))


@defect.refusal(
    "Conv",
    message="16-bit $op with $steps validates and then fails to compile; accepted: either, but not both",
    remedy=f"$change, or {_SLICE_AFTER}",
    examples=Examples(
        "float[1,4,12,12] x",
        "y = Conv<strides = [2, 2], dilations = [2, 2]>(x, w)",
        "float[8,4,3,3] w",
        quantised="{{uint16|uint8}}",
    ),
    key="attribute",
)
def strided_dilated_conv(unit: Unit, _: Profile) -> Answer:
    """In 16 bits, 2-D and not depthwise, with both strides and dilations, whatever the kernel. It needs 8 filters or
    more and a result of several positions, or 5 to 7 filters and a result at least 8 wide.
    """
    if not unit.is_qdq_group or not first(unit).dtype.endswith("16"):
        return None
    window = Window.of(unit.node)
    if len(window.axes) != 2 or not (window.dilated and window.strided) or window.depthwise:
        return None
    filters, (column, row) = unit.output_dims[1], window.axes
    fails = column.outputs * row.outputs > 1 if filters >= 8 else filters > 4 and row.outputs >= 8
    remedy = dilation_remedy(window, "quantise it to 8 bits")
    return fails and Match({"steps": _steps(window), "change": remedy})


def _depthwise_in_8_bits(unit: Unit) -> Window | None:
    if not unit.is_qdq_group or first(unit).dtype not in ("uint8", "int8"):
        return None
    window = Window.of(unit.node)
    return window if window.depthwise and len(window.axes) == 2 else None


@defect.miscomputation(
    "Conv",
    message="HTP gets an 8-bit depthwise Conv of stride 2 wrong on $depth channels with a kernel of $kernel",
    remedy="give it 16 bits, or use stride 1 and Slice the result",
    examples=Examples(
        "float[1,3,14,14] x",
        "y = Conv<group = 3, strides = [2, 2]>(x, w)",
        "float[3,1,{{9,9|7,7}}] w",
        quantised="uint8",
    ),
    rewrites=("run-in-float",),
    chips=defect.FROM_V73,
)
def shallow_depthwise_large_kernel(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, 2-D and depthwise, on up to 4 channels, with both strides 2 and a kernel over 7 on either axis, as in
    a blur that halves an image.
    """
    if not unit.is_qdq_group or first(unit).dtype not in ("uint8", "int8") or len(unit.output_dims) != 4:
        return None
    window, depth = Window.of(unit.node), unit.output_dims[1]
    is_form = unit.input_dims(1)[:2] == (window.group, 1) and window.strides == (2, 2) and max(window.kernel) > 7
    return is_form and depth <= 4 and Match({"depth": depth, "kernel": list(window.kernel)})


def is_per_channel_scaling(unit: Unit) -> bool:
    """Whether it is an 8-bit depthwise Conv with a 1x1 kernel, stride 1 and a weight that is quantised per channel."""
    weight = unit.input(1) if unit.op_type == "Conv" else None
    if weight is None or weight.quant is None or not weight.quant.per_channel or not unit.is_qdq_group:
        return False
    window = Window.of(unit.node)  # whose sizes are of no use once the layout has changed
    return first(unit).dtype.endswith("8") and weight.dims == (window.group, 1, 1, 1) and window.strides == (1, 1)


@defect.late_failure(
    "Conv",
    message="on $chip, an 8-bit depthwise Conv with a 1x1 per-channel weight validates and then fails to compile",
    remedy="quantise this weight per tensor, or write it as a Mul and an Add before quantising",
    examples=Examples(
        "float[1,8,6,6] x",
        "y = Conv<group = 8>(x, w)",
        "float[8,1,1,1] w",
        quantised="uint8{{ per-channel|}}",
        soc="93",
    ),
    chips=Chips("v68 and v69", lambda chip: chip.arch < 73),
)
def per_channel_pointwise_depthwise(unit: Unit, partition: Partition) -> bool:
    """In 8 bits, 2-D and depthwise, with a 1x1 kernel, stride 1 and a weight that is quantised per channel, when its
    result leaves the NPU with channels first, perhaps through an activation.
    """
    if not is_per_channel_scaling(unit):
        return False
    readers = partition.readers(unit)
    readers += [last for each in readers if each.op_type in _ACTIVATIONS for last in partition.readers(each)]
    return any(each.op_type == "Transpose" and result(each).tensor in partition.outputs for each in readers)


@defect.refusal(
    "Conv",
    message="an 8-bit depthwise Conv of stride 2 with a kernel of $kernel validates and then fails to compile",
    remedy="pad the kernel to 3x3 with zeros, or give it 16 bits",
    examples=Examples(
        "float[1,8,8,8] x", "y = Conv<group = 8, strides = [2, 2]>(x, w)", "float[8,1,{{2,2|3,3}}] w", quantised="uint8"
    ),
    fixed_in="2.5.0",
)
def short_strided_depthwise(unit: Unit, _: Profile) -> Answer:
    """In 8 bits and depthwise, with stride 2 and a kernel of 2x2, 2x3 or 3x2."""
    window = _depthwise_in_8_bits(unit)
    if window is None or window.strides != (2, 2) or sorted(window.kernel) not in ([2, 2], [2, 3]):
        return None
    return Match({"kernel": list(window.kernel)})


@failure_without_fp16(
    "Conv",
    form="by channel with stride 2 on one axis",
    examples=Examples("float[1,4,8,8] x", "y = Conv<group = 4, strides = [2, {{1|2}}]>(x, w)", "float[4,1,3,3] w"),
)
def float32_depthwise_stride(unit: Unit, _: Profile) -> bool:
    """In float32 and depthwise, with stride 2 on one axis alone."""
    window = Window.of(unit.node)
    return first(unit).dtype == "float32" and window.depthwise and window.strides in ((2,), (1, 2), (2, 1))


@defect.miscomputation(
    "Conv",
    message="HTP gets a float Conv from one channel to one wrong at a stride of 3 or more",
    remedy="give it a second filter of zeros, and Slice that channel off",
    examples=Examples("float[1,1,40] x", "y = Conv<strides = [{{3|2}}]>(x, w)", "float[1,1,3] w"),
    rewrites=("lower-conv",),
)
def single_channel_strided_conv(unit: Unit, _: Surroundings) -> bool:
    """In float and 1-D or 2-D, from one channel to one, with a stride of 3 or more, as a resampling filter has."""
    single = unit.input_dims()[1:2] == unit.output_dims[1:2] == (1,) and len(unit.output_dims) < 5
    return single and not unit.is_qdq_group and max(Window.of(unit.node).strides) > 2


# Each is a kernel and its strides.
_SHALLOW_ONLY = (((1,), (2,)), ((1, 1), (1, 2)), ((1, 1), (2, 1)), ((1, 1), (3, 3)), ((3, 3), (4, 4)))


@defect.miscomputation(
    "Conv",
    message="HTP gets a float depthwise Conv of kernel $kernel and strides $strides wrong on over 32 channels",
    remedy="use a stride of 1, and Slice the result with those steps",
    examples=Examples(
        "float[1,{{40|32}},30] x", "y = Conv<group = {{40|32}}, strides = [2]>(x, w)", "float[{{40|32}},1,1] w"
    ),
    rewrites=("lower-conv",),
)
def deep_depthwise_strided_conv(unit: Unit, _: Surroundings) -> Answer:
    """In float and depthwise on over 32 channels: a kernel of 1 with stride 2 on one axis or 3 on both, or a 3x3 kernel
    with stride 4.
    """
    if unit.is_qdq_group or unit.input_dims(1)[1:2] != (1,):
        return None
    window = Window.of(unit.node)
    is_wrong = window.depthwise and window.group > TILE_DEPTH and (window.kernel, window.strides) in _SHALLOW_ONLY
    return is_wrong and Match({"kernel": list(window.kernel), "strides": list(window.strides)})


@defect.miscomputation(
    "Conv",
    message="HTP gets an 8-bit depthwise Conv of stride 2 wrong on 2 to 4 channels, with a kernel under 3x3",
    remedy="use group=1, with zeros in the weight between the channels, or give it 16 bits",
    examples=Examples(
        "float[1,{{4|8}},8,8] x",
        "y = Conv<group = {{4|8}}, strides = [2, 2]>(x, w)",
        "float[{{4|8}},1,1,1] w",
        quantised="uint8",
    ),
    rewrites=("run-in-float",),
)
def shallow_depthwise_strided_conv(unit: Unit, _: Surroundings) -> bool:
    """In 8 bits and depthwise on 2 to 4 channels, with a 1x1 or 2x2 kernel and stride 2."""
    channels, *kernel = unit.input_dims(1) or (0,)
    if kernel not in ([1, 1, 1], [1, 2, 2]) or not 2 <= channels <= 4 or first(unit).dtype not in ("uint8", "int8"):
        return False
    window = Window.of(unit.node)
    return window.group == channels and window.strides == (2, 2)


@defect.miscomputation(
    "Conv",
    message="HTP ignores the padding of a Conv whose kernel is as large as its input and has one position",
    remedy="shift the kernel instead of padding the input",
    examples=Examples(
        "float[1,4,3,3] x", "y = Conv<strides = [{{3, 3|2, 2}}], pads = [1, 1, 1, 1]>(x, w)", "float[8,4,3,3] w"
    ),
    rewrites=("pad-outside",),
)
def conv_single_padded_window(unit: Unit, _: Surroundings) -> bool:
    """A result of one position, from a kernel of the input's size and leading padding."""
    if set(unit.output_dims[2:]) != {1} or unit.input_dims(1)[1:] != unit.input_dims()[1:]:
        return False
    return any(axis.before for axis in Window.of(unit.node).axes)
