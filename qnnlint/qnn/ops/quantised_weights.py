"""The quantised weights and biases of linear layers that HTP misreads."""

import numpy as np

from qnnlint.model.dtypes import INTEGERS
from qnnlint.model.values import floats
from qnnlint.ops.weights import output_axis, sample
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.wording import figure

_LAYER = "a = QDQ<{}>(x); wd = DequantizeLinear<{}>(w, {}); m = {}; y = QDQ<{}>(m)"
_BYTES, _WORDS = "uint8, 0.04, 128", "uint16, 0.0002, 32768"


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    message="HTP ignores the zero points of the blocked weight of a $op",
    remedy="quantise the weight symmetrically to a signed type (int4 or int8), or use MatMulNBits, which reads them",
    examples=Examples(
        "float[1,4,16] x",
        _LAYER.format(_WORDS, "axis = 0, block_size = 8", "s, z", "MatMul(a, wd)", _WORDS),
        "int8[16,2] w, float[2,2] s = {0.004, 0.003, 0.002, 0.003}, int8[2,2] z = { {{50, 40, 50, 60|0, 0, 0, 0}} }",
    ),
    key="$op blocked",
    since="2.4.0",
)
def blocked_weight_zero_points(unit: Unit, _: Surroundings) -> bool:
    """A blocked weight with zero points other than 0."""
    weight = unit.input(1)
    zero_points = weight.quant.zero_point if weight and weight.quant and weight.quant.block_size else None
    if zero_points is None or zero_points.dtype not in INTEGERS:
        return False
    return bool(next(zero_points.chunks(), np.zeros(0)).astype(np.int32).any())  # the first few megabytes tell


@defect.miscomputation(
    "Gemm",
    "MatMul",
    message="HTP reads the blocked weight of a $op with one scale for each channel",
    remedy="quantise the weight with per_channel=True and no blocks, or use MatMulNBits",
    examples=Examples(
        "float[4,16] x",
        _LAYER.format(_WORDS, "{{axis = 0, block_size = 8|axis = 1}}", "s", "MatMul(a, wd)", _WORDS),
        "int8[16,2] w, float{{[2,2] s = {0.001, 0.002, 0.006, 0.007}|[2] s = {0.001, 0.002} }}",
    ),
    fixed_in="2.4.0",
)
def unread_block_scales(unit: Unit, _: Surroundings) -> bool:
    """A weight in blocks whose scales differ by over 2% within a channel."""
    weight = unit.input(1)
    quant = weight.quant if weight is not None and weight.quant and weight.quant.block_size else None
    scales = sample(quant.scale) if quant is not None else None
    if quant is None or scales is None:
        return False
    axis = quant.axis % scales.ndim
    return bool((abs(scales).max(axis) > 1.02 * abs(scales).min(axis)).any())


def _at_weight(unit: Unit, weight: Operand) -> Match:
    assert weight.quant is not None
    nodes = (*unit.node.origins, *weight.quant.node.origins)
    return Match({"axis": output_axis(unit.node)}, nodes=nodes, tensors=[weight.tensor])


@defect.miscomputation(
    "MatMul",
    "Gemm",
    rule="per-channel-axis",
    message="the weight of this $op has its scales along the input axis, and HTP applies them to the outputs",
    remedy="quantise it along axis $axis: extra_options={'QDQOpTypePerChannelSupportToAxis': {'$op': $axis}}",
    examples=Examples(
        "float[8,2] x",
        _LAYER.format(_BYTES, "axis = {{0|1}}", "s", "MatMul(a, wd)", _BYTES),
        "int8[2,2] w = {50, 60, 70, -80}, float[2] s = {0.01, 0.002}",
    ),
    key="",
)
def scales_along_input_axis(unit: Unit, _: Surroundings) -> Answer:
    """A weight with one scale for each input feature, not for each output."""
    weight = unit.input(1)
    if weight is None or weight.quant is None or not weight.quant.per_channel or weight.rank < 2:
        return None
    scales = floats(weight.quant.scale) if weight.quant.axis % weight.rank != output_axis(unit.node) else None
    return scales is not None and bool(scales.max() > 1.02 * scales.min()) and _at_weight(unit, weight)


@defect.miscomputation(
    "Conv",
    "MatMul",
    "Gemm",
    rule="per-channel-axis",
    message="the weight of this $op is cut into blocks along its output axis, and HTP misreads them",
    remedy="quantise it in blocks along the input axis",
    examples=Examples(
        "float[1,4,8] x",
        _LAYER.format(_WORDS, "axis = {{1|0}}, block_size = 8", "s", "MatMul(a, wd)", _WORDS),
        "int8[8,8] w, float[{{8,1|1,8}}] s = {0.004, 0.001, 0.002, 0.008, 0.001, 0.003, 0.006, 0.001}",
    ),
    key="blocks",
)
def blocks_along_output_axis(unit: Unit, _: Surroundings) -> Answer:
    """A weight whose blocks run along the outputs."""
    weight = unit.input(1)
    if weight is None or weight.quant is None or not weight.quant.block_size or weight.rank < 2:
        return None
    return weight.quant.axis % weight.rank == output_axis(unit.node) and _at_weight(unit, weight)


_BIASED = _LAYER.format(_BYTES, "axis = 1", "s", "Gemm(a, wd, bd)", _BYTES)
_BIASED = f"bd = DequantizeLinear<axis = 0>(b, bs); {_BIASED}"
_REQUANTISED_BEYOND = 1e-5
_HARMLESS, _GRAVE = 0.005, 0.02  # of the output's range


def _at_bias(unit: Unit, bias: Operand) -> Match:
    assert bias.quant is not None
    return Match(nodes=(*unit.node.origins, *bias.quant.node.origins), tensors=[bias.quant.scale])


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    rule="bias-scale-mismatch",
    message="the bias of this $op has a scale for each channel and its weight has one, which HTP misreads",
    remedy="quantise the bias with one scale, or the weight with per_channel=True",
    examples=Examples(
        "float[8,2] x",
        _BIASED,
        "int8[2,2] w = {50, 60, 70, -80}, float{{ s = {0.01}|[2] s = {0.01, 0.005} }}, int32[2] b = {5000, -10000}, "
        "float[2] bs = {0.0004, 0.0002}",
    ),
    key="per-channel",
)
def per_channel_bias_alone(unit: Unit, _: Surroundings) -> Answer:
    """A per-channel bias beside a per-tensor weight."""
    weight, bias = unit.input(1), unit.input(2)
    if not (weight and weight.quant and weight.quant.per_tensor and bias and bias.quant and bias.quant.per_channel):
        return None
    return (codes := floats(bias.tensor)) is not None and bool(codes.any()) and _at_bias(unit, bias)


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    rule="bias-scale-mismatch",
    message="the bias scale of this $op is not its input scale times its weight scales, as HTP assumes",
    remedy="quantise the bias again, with input scale * weight scale for each channel",
    examples=Examples(
        "float[8,2] x",
        _BIASED,
        "int8[2,2] w = {50, 60, 70, -80}, float[2] s = {0.01, 0.005}, int32[2] b = { {{1000, -1000|5000, -10000}} }, "
        "float[2] bs = { {{0.002, 0.002|0.0004, 0.0002}} }",
    ),
    key="",
)
def unread_bias_scale(unit: Unit, _: Surroundings) -> Answer:
    """Per-channel weights, and a bias whose scales are not the input's times theirs. It is a warning while that moves
    the output by 0.5% to 2% of its range.
    """
    shift, output, bias = _bias_shift(unit), unit.output(), unit.input(2)
    encoding = output.encoding if shift and output is not None else None
    if encoding is None or bias is None or not shift > _HARMLESS * encoding.span:
        return None
    return _at_bias(unit, bias)._replace(
        severity="error" if shift > _GRAVE * encoding.span else "warning",
        details=[f"{bias.tensor.name} is off by up to {figure(shift)}, in a range of {figure(encoding.span)}"],
    )


def _bias_shift(unit: Unit) -> float:
    """By how much the bias that HTP adds differs from the model's."""
    data, weight, bias = unit.input(0), unit.input(1), unit.input(2)
    if not (data and data.quant and weight and weight.quant and bias and bias.quant) or not weight.quant.per_channel:
        return 0.0
    encoding, weight_scales, stated = data.encoding, floats(weight.quant.scale), floats(bias.quant.scale)
    if encoding is None or weight_scales is None or stated is None or stated.size not in (1, weight_scales.size):
        return 0.0
    if not 0 < weight_scales.min() <= weight_scales.max() < 1e30 or not abs(stated).max() < 1e30:
        return 0.0
    gap = abs(stated - encoding.scale * weight_scales)
    if (gap <= 1e-3 * stated).all() or (unit.op_type != "Gemm" and stated.size > 1 and gap.max() > _REQUANTISED_BEYOND):
        return 0.0
    integers = floats(bias.tensor)
    return float((gap * abs(integers)).max()) if integers is not None and integers.size == gap.size else 0.0
