"""What HTP gets wrong in a ConvTranspose. `convolution` holds the checks, which it shares with Conv."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.values import floats
from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operands import dims, first, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_MOVE_OUTPUT_PADDING = (
    "set output_padding to 0, lower the padding at the end to match, and Pad the result with what is left"
)


@defect.miscomputation(
    "ConvTranspose",
    message="HTP gets a grouped 3-D ConvTranspose wrong",
    remedy="use group=1, with zeros in the weight between the groups",
    examples=Examples("float[1,4,3,3,3] x", "y = ConvTranspose<group = {{2|1}}>(x, w)", "float[4,2,2,2,2] w"),
    rewrites=("lower-conv-transpose",),
    key="$op grouped",
)
def grouped_3d_conv_transpose(unit: Unit, _: Surroundings) -> bool:
    """Three spatial axes and several groups."""
    window = Window.of(unit.node)
    return len(window.axes) == 3 and window.group != 1


@defect.miscomputation(
    "ConvTranspose",
    message="HTP gets a 3-D ConvTranspose wrong that has $difference",
    remedy="give those two axes the same value, and Slice the result; or spread the input with zeros, and use a Conv",
    examples=Examples(
        "float[1,4,3,4,4] x", "y = ConvTranspose<pads = [{{0|1}}, 1, 1, {{0|1}}, 1, 1]>(x, w)", "float[4,2,3,3,3] w"
    ),
    rewrites=("lower-conv-transpose",),
)
def uneven_3d_conv_transpose(unit: Unit, _: Surroundings) -> Answer:
    """Three spatial axes, with different strides on the last two and a width above 1, or different leading padding on
    the first two.
    """
    axes = Window.of(unit.node).axes
    if len(axes) != 3:
        return None
    depth, height, width = axes
    if height.stride != width.stride and width.size > 1:
        return Match({"difference": "different strides for the height and the width"})
    return depth.before != height.before and Match({"difference": "different padding before the depth and the height"})


@defect.miscomputation(
    "ConvTranspose",
    severity="warning",
    message="HTP gets a depthwise ConvTranspose with output_padding wrong",
    remedy=_MOVE_OUTPUT_PADDING,
    examples=Examples(
        "float[1,4,5,5] x",
        "y = ConvTranspose<group = 4, strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [{{1, 1|0, 0}}]>(x, w)",
        "float[4,1,3,3] w",
    ),
    rewrites=("lower-conv-transpose",),
    key="$op depthwise",
)
def depthwise_output_padding(unit: Unit, _: Surroundings) -> bool:
    """Depthwise, with `output_padding` or an `output_shape` beyond what it computes, unless its kernel is 5 wide at
    stride 2. Even that is wrong in 2-D on 4 channels, and in float on 2.
    """
    window = Window.of(unit.node)
    is_narrow = len(window.axes) > 1 and (window.group == 4 or (window.group == 2 and not unit.is_qdq_group))
    spared = set(window.kernel) == {5} and set(window.strides) == {2} and not is_narrow
    is_extended = any(x.output_padding or x.outputs > (x.size - 1) * x.stride + x.extent for x in window.axes)
    return window.depthwise and window.group > 1 and not spared and is_extended


@defect.miscomputation(
    "ConvTranspose",
    severity="note",
    message="where the output_padding of this ConvTranspose exceeds its padding, HTP leaves stray values $often",
    remedy=_MOVE_OUTPUT_PADDING,
    examples=Examples(
        "float[1,4,5,5] x",
        "y = ConvTranspose<strides = [2, 2], output_padding = [{{1, 1|0, 0}}]>(x, w)",
        "float[4,8,2,2] w",
    ),
    rewrites=("lower-conv-transpose",),
    key="$op output-padding",
)
def excess_output_padding(unit: Unit, _: Surroundings) -> Answer:
    """More `output_padding` than padding at the end. It is a warning in 2-D where the stride equals the kernel,
    and with `auto_pad`, where any is wrong.
    """
    window = Window.of(unit.node)
    exceeded = [axis for axis in window.axes if axis.output_padding > (0 if window.same else axis.after)]
    has_gaps = len(window.axes) == 2 and any(axis.stride == axis.kernel for axis in exceeded)
    often = "every time" if window.same else "more often than not" if has_gaps else "now and then"
    return bool(exceeded) and Match({"often": often}, "warning" if window.same or has_gaps else None)


_HARMLESS = 0.04  # relative error


@defect.miscomputation(
    "ConvTranspose",
    message="HTP reads most channels of a grouped ConvTranspose with the largest of its weight's scales",
    remedy="quantise this weight per tensor",
    examples=Examples(
        "float[1,8,4,4] x",
        """a = QDQ<uint16, 0.00012, 32768>(x); w = DequantizeLinear<axis = 1>(codes, s)
        c = ConvTranspose<group = {{2|1}}>(a, w); y = QDQ<uint16, 0.00012, 32768>(c)""",
        "int8[8,2,2,2] codes, float[2] s = {0.001, 0.003}",
    ),
    rewrites=("run-in-float",),
)
def grouped_conv_transpose_scales(unit: Unit, _: Surroundings) -> bool:
    """Several groups, and a weight with a scale for each channel of a group, when those differ by over 4%."""
    weight = unit.input(1)
    if weight is None or weight.quant is None or not weight.quant.per_channel or Window.of(unit.node).group == 1:
        return False
    scales = floats(weight.quant.scale)
    return scales is not None and scales.size > 1 and bool(scales.max() > (1 + _HARMLESS) * scales.mean())


_TILE = 8  # rows, and columns of 8-bit values


@defect.miscomputation(
    "ConvTranspose",
    message="HTP makes this Add the bias of the quantised ConvTranspose before it, and $fault",
    remedy="give the ConvTranspose the bias as its own input before quantising, or swap the operands to Add(bias, x)",
    examples=Examples(
        "float[1,4,6,6] x",
        "a = ConvTranspose<strides = [2, 2]>(x, w); y = Add({{a, bias|bias, a}})",
        "float[4,8,2,2] w, float[8,1,1] bias",
        quantised="uint16 per-channel",
    ),
    rewrites=("addend-first",),
)
def bias_after_conv_transpose(layer: Unit, around: Surroundings) -> Answer:
    """Quantised, adding a constant for each channel as its second operand, after a ConvTranspose that has no bias, as
    Paddle and TensorFlow export one. After one that has a bias and a per-channel weight, the constant shrinks with each
    channel's scale. It is a note if the result moves by under 5% of its usual size. A Relu between the two that a
    quantiser has removed is lost in any case.
    """
    sums = (reader for reader in around.readers(layer) if reader.op_type == "Add" and reader.is_qdq_group)
    add = next((each for each in sums if around.maker(each, each.input(0)) is layer), None)
    bias = add.input(1) if add is not None else None
    if add is None or bias is None or not bias.constant or len(layer.output_dims) > 4:
        return None
    _, channels, *space = layer.output_dims
    is_by_channel = bias.dims[-len(space) - 1 :] == (channels, *[1] * len(space)) and bias.tensor.size == channels
    weight, values, after = layer.input(1), bias.real_values(), result(add).encoding
    if not is_by_channel or weight is None or weight.quant is None or values is None or after is None:
        return None
    found, between = Match(nodes=add.node.origins, affected=layer.node.origins), result(layer).encoding
    if between is not None and between.low == 0:
        return found._replace(words={"fault": "no longer clips at 0 between them"})
    scales = floats(weight.quant.scale) if weight.quant.per_channel and channels > 1 else None
    fault, merged = _merged_bias(values, scales, has_bias=layer.input(2) is not None)
    is_slight = not after.is_spoilt_by(math.sqrt(np.square(values - merged).mean()))
    words = {"fault": fault}
    return bool((values != merged).any()) and found._replace(words=words, severity="note" if is_slight else None)


def _merged_bias(values: Array, scales: Array | None, *, has_bias: bool) -> tuple[str, Array]:
    """What HTP does to an addend, and what is left of it. It counts in steps of the bias's largest scale, or of 1."""
    if not has_bias:
        return ("rounds it to whole numbers", np.rint(values)) if scales is None else ("loses it", 0 * values)
    if scales is None or scales.size != values.size or not scales.min() > 0:
        return "", values
    return "shrinks it in most channels", values * (scales / scales.max())


def _round_up(size: int, step: int) -> int:
    return size + -size % step


@defect.refusal(
    "ConvTranspose",
    message="ConvTranspose's output_padding or output_shape reaches past its last computed tile, which validates and "
    "then fails to compile",
    remedy="leave it out, and extend the output with a Pad before the bias is added",
    examples=Examples(
        "float[1,4,5,5] x",
        "y = ConvTranspose<strides = [2, 2], output_padding = [{{1, 1|0, 0}}]>(x, w)",
        "float[4,8,4,4] w",
    ),
    key="attribute",
)
def output_past_last_tile(unit: Unit, _: Profile) -> bool:
    """HTP computes in whole strides and tiles, and the output may run on into the last tile but no further. Padding at
    the start, a depthwise weight, or stride 2 into very few channels each select another kernel.
    """
    data, window = first(unit), Window.of(unit.node)
    axes, narrow = len(window.axes), data.quant is not None and data.dtype.endswith("8")
    if not axes:
        return False
    outward, inward = math.prod(dims(unit.input(1))[1:2]), math.prod(data.dims[1:2]) // max(window.group, 1)
    padded = unit.attribute("output_shape") is None and any(window.pads[:axes])
    few = window.strides == (2, 2) and (outward * window.group == 1 if narrow else outward <= 4)
    if window.same or padded or inward == outward == 1 or few:
        return False
    tiles = (0, _TILE * (max(window.strides) <= 2), _TILE if narrow else _TILE // 2)[-axes:]
    for axis, tile in zip(window.axes, tiles, strict=False):
        computed = _round_up((axis.size - 1) * axis.stride + axis.kernel, axis.stride)
        if tile and axis.outputs > _round_up(computed, tile):
            return True
    return False


@defect.refusal(
    "ConvTranspose",
    message="ConvTranspose has a per-channel weight with fewer scales than groups, and fails to compile",
    remedy="quantise this weight per tensor",
    examples=Examples(
        "float[1,8,4,4] x",
        "y = ConvTranspose<group = {{4|2}}>(x, w)",
        "float[8,2,2,2] w",
        quantised="uint8 per-channel",
    ),
    key="quantisation",
)
def fewer_scales_than_groups(unit: Unit, _: Profile) -> bool:
    """A per-channel weight with fewer scales than there are groups."""
    weight = unit.input(1)
    if weight is None or weight.quant is None or not weight.quant.per_channel:
        return False
    return Window.of(unit.node).group > math.prod(weight.dims[1:2])


@defect.refusal(
    "ConvTranspose",
    message="the provider cannot quantise the float bias of a grouped ConvTranspose with a per-channel weight, and "
    "finds that too late to fall back",
    remedy="quantise this weight per tensor",
    examples=Examples(
        "float[1,6,4,4] x",
        """a = QDQ<uint8, 0.03, 128>(x); w = DequantizeLinear<axis = 1>(codes, s)
        c = ConvTranspose<group = {{2|1}}>(a, w, b); y = QDQ<uint8, 0.03, 128>(c)""",
        "int8[6,2,2,2] codes, float[2] s = {0.001, 0.001}, float[{{4|2}}] b",
    ),
    since="2.6.0",
)
def grouped_conv_transpose_float_bias(unit: Unit, _: Profile) -> bool:
    """Quantised, with a float bias and a weight that has several scales, but fewer than the bias has elements."""
    weight, bias = unit.input(1), unit.input(2)
    if weight is None or weight.quant is None or not weight.quant.per_channel or bias is None or bias.quant is not None:
        return False
    return 1 < (weight.quant.scale.size or 0) < (bias.tensor.size or 0)


@defect.refusal(
    "ConvTranspose",
    message="a 3-D ConvTranspose's output_shape is larger than what it computes, which is found too late to fall back",
    remedy="leave it out, and extend the output with a Pad before the bias is added",
    examples=Examples(
        "float[1,2,3,3,3] x", "y = ConvTranspose<output_shape = [{{5|4}}, 4, 4]>(x, w)", "float[2,2,2,2,2] w"
    ),
)
def volume_output_shape(unit: Unit, _: Profile) -> bool:
    """Three spatial axes, and an `output_shape` that reaches past the last element that the kernel touches."""
    axes = Window.of(unit.node).axes if unit.attribute("output_shape") is not None else ()
    return len(axes) == 3 and any(axis.outputs > (axis.size - 1) * axis.stride + axis.kernel for axis in axes)
