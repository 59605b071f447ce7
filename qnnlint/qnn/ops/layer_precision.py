"""Quantised layers that are computed less precisely than the model says, or at scales that HTP cannot apply."""

from __future__ import annotations

from math import prod, sqrt
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.values import float_attribute, floats, int_attribute
from qnnlint.ops import weights
from qnnlint.ops.quantisation import BLANK_RANGE, DQ, Q
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support.operands import first, result
from qnnlint.wording import figure, percent

if TYPE_CHECKING:
    from qnnlint.model.graph import Array
    from qnnlint.ops.quantisation import Encoding
    from qnnlint.qnn.surroundings import Surroundings
    from qnnlint.qnn.unit import Operand, Unit

_WORDS = "uint16, 0.0001, 32768"
_NOISE_OF_8_BITS = 1 / (255 * sqrt(12))  # the deviation of the rounding error, as a share of the range
_WRONG = 0.05  # relative error
_DEVIATIONS_IN_REACH = 4  # of a calibrated tensor
_HARMLESS = 0.02  # of the output's range
_COARSEST_SUM = 0.009  # of the output's range
_MEAN_IN_RANGE = 0.15  # where the mean of an activation lies, from a tenth for a Relu to a fifth for a Softplus
_TOP_OF_INT32 = 2**31 - 2**6  # from here on, float32 rounds to 2^31


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    severity="warning",
    message="the runtime quantises the float weight of this $op to 8 bits, with one scale for all channels",
    remedy="quantise the weight with per_channel=True; to keep the layer in float, take out the Q after it",
    examples=Examples(
        "float[16,2] x",
        "a = QDQ<uint16, 0.0001, 32768>(x); m = {{Gemm|MatMul}}(a, w); y = QDQ<uint16, 0.0001, 32768>(m)",
        "float[2,4] w = {300, 0.3, -0.2, 0.4, 0, 0.5, 0.4, -0.3}",
    ),
    rewrites=("quantise-per-channel", "run-in-float"),
)
def float_weight_between_qdq(unit: Unit, _: Surroundings) -> Answer:
    """A float weight, in a layer between a DQ and a Q. It is a warning when that puts the median channel off by 5%, as
    one weight of 25 times the usual size does, and by over two steps of the output. Otherwise it is a note.
    """
    layer, operand = unit.own_node, unit.input(1)
    weight = layer.input(1) if layer is not None and operand and operand.quant else None
    if weight is None or not weight.stored or weight.dtype != "float32":
        return None
    values, axis = weights.sample(weight), weights.output_axis(unit.node)
    if values is None or axis >= values.ndim or not np.isfinite(values).all():
        return Match(severity="note", nodes=unit.node.origins)
    sizes, span = weights.channel_sizes(values, axis), float(values.max(initial=0)) - float(values.min(initial=0))
    live = sizes[sizes > 1e-6 * span]  # what pruning has left of the others does not matter
    error = min(_NOISE_OF_8_BITS * span / float(np.median(live)), 1.0) if live.size else 0.0
    fan_in = prod(unit.input_dims(1)) / unit.input_dims(1)[axis]
    is_wrong = error > _WRONG and _outweighs_rounding(unit, _NOISE_OF_8_BITS * span * sqrt(fan_in))
    details = [f"the median channel of {weight.name} is off by about {percent(error)}"] if is_wrong else []
    return Match({}, "warning" if is_wrong else "note", nodes=unit.node.origins, details=details)


def _outweighs_rounding(layer: Unit, noise: float) -> bool:
    """Whether noise of this length in a channel's weights moves the result by more than its own rounding does."""
    before, after = first(layer).encoding, result(layer).encoding
    return not (before and after) or noise * before.reach / _DEVIATIONS_IN_REACH > 2 * after.scale


@defect.miscomputation(
    "MatMul",
    severity="warning",
    message="the provider cuts the second operand of this 16-bit MatMul to 8 bits, which its wide range makes coarse",
    remedy="narrow that operand's range, make it the first operand by transposing both, or run the MatMul in float",
    examples=Examples(
        "float[8,16] x, float[16,8] u",
        f"""a = QDQ<{_WORDS}>(x); b = QDQ<uint16, {{{{0.003|0.0001}}}}, 32000>(u); m = MatMul(a, b)
        y = QDQ<uint16, 0.0004, 32768>(m)""",
    ),
    rewrites=("transpose-product", "run-in-float"),
)
def matmul_operand_cut_to_8_bits(unit: Unit, around: Surroundings) -> Answer:
    """A 16-bit second operand that is computed at run time, with a range over 44 times the deviation of its values.
    Where that is unknown it is taken to be 1, and the finding is a note unless the output's range bears it out.
    """
    data, second, output = unit.input(0), unit.input(1), unit.output()
    encoding = second.encoding if second is not None and not second.tensor.constant else None
    if data is None or second is None or output is None or encoding is None or encoding.bits != 16:
        return None
    noise, q = _NOISE_OF_8_BITS * encoding.span, around.graph.producer(second.tensor)
    source = q.input(0) if q is not None and q.is_qdq else None
    # Only what comes from the model's inputs in float has an estimate, and asking for one costs a pass over the model.
    likely = around.ranges.of(source).likely if source and around.graph.is_input(source) else None
    if noise <= _WRONG * (likely.rms if likely else 1.0):
        return None
    is_probable = likely is not None or _swamps_output(noise, data, output.encoding)
    details = [f"{second.tensor.name} is rounded to steps of {figure(encoding.span / 255)}"] if is_probable else []
    return Match({}, "warning" if is_probable else "note", nodes=unit.node.origins, details=details)


def _swamps_output(noise: float, data: Operand, output: Encoding | None) -> bool:
    """Whether such noise in the second operand of a product is large beside the calibrated range of its result."""
    if data.encoding is None or output is None:
        return False
    are_probabilities = data.encoding.low == 0 and data.encoding.high <= 1.01
    length = 1.0 if are_probabilities else data.encoding.reach / _DEVIATIONS_IN_REACH * sqrt(prod(data.dims[-1:]))
    return noise * length > _WRONG * output.reach / _DEVIATIONS_IN_REACH


def factors_of(unit: Unit) -> tuple[Array, Encoding] | None:
    """The factor from each channel's integer sum to the output's integers, and the encoding of those."""
    data, weight, output = unit.input(0), unit.input(1), unit.output()
    if not (data and weight and output and weight.quant) or weight.quant.block_size or not weight.tensor.constant:
        return None
    before, after, scales = data.encoding, output.encoding, floats(weight.quant.scale)
    if before is None or after is None or scales is None or not 0 < scales.min() <= scales.max() < np.inf:
        return None
    return scales * (before.scale / after.scale), after


@defect.miscomputation(
    *weights.LAYERS,
    severity="warning",
    message="HTP drops the low 16 bits of the sums of this $op, and so rounds its result to steps of $step",
    remedy="give the weight a scale at which it fills its 16 bits, or quantise it to 8 bits",
    examples=Examples(
        "float[16,2] x",
        f"a = QDQ<{_WORDS}>(x); wd = DequantizeLinear(w, s); m = MatMul(a, wd); y = QDQ<{_WORDS}>(m)",
        "int16[2,2] w = { {{25, 12, 14, -25|2500, 1200, 1400, -2500}} }, float s = { {{0.02|0.0002}} }",
    ),
    rewrites=("run-in-float",),
)
def truncated_16_bit_sums(unit: Unit, _: Surroundings) -> Answer:
    """With a 16-bit input and weight, when 65,536 times the product of their scales is over 0.9% of the output's range,
    as when they use few of their steps.
    """
    is_wide = all(each is not None and each.dtype.endswith("int16") for each in (unit.input(0), unit.input(1)))
    if (found := factors_of(unit) if is_wide else None) is None:
        return None
    factors, after = found
    step = float(np.median(factors)) * 2**16 * after.scale
    return step > _COARSEST_SUM * after.span and after.reach > BLANK_RANGE and Match({"step": figure(step)})


@defect.miscomputation(
    "Conv",
    severity="warning",
    message="HTP rounds the 16-bit weights of a dilated Conv down to 8 bits, which shifts its result by about $shift",
    remedy="quantise its weight to 8 bits, which are then rounded to the nearest",
    examples=Examples(
        "float[1,64,6,6] x",
        """a = QDQ<uint16, 0.00005, 0>(x); k = Sub(w, half); wd = QDQ<int16, 0.0001, 0>(k)
        c = Conv<dilations = [{{2, 2|1, 1}}]>(a, wd); y = QDQ<uint16, 0.002, 32768>(c)""",
        "float[4,64,3,3] w, float half = {0.5}",
        input_range="0:1",
    ),
    rewrites=("run-in-float",),
)
def dilated_conv_truncates_weights(unit: Unit, _: Surroundings) -> Answer:
    """Dilated and not depthwise, with a 16-bit weight. The errors add up where the input's range is lopsided, as after
    a Relu, and it is reported when they probably reach 5% of the result.
    """
    before, shape = first(unit).encoding, unit.input_dims(1)
    is_wide = (weight := unit.input(1)) is not None and weight.dtype.endswith("int16")
    found = factors_of(unit) if is_wide and not _is_depthwise(unit) else None
    if found is None or before is None or all(axis.extent == axis.kernel for axis in Window.of(unit.node).axes):
        return None
    factors, after = found
    lost = 2**7 * float(np.median(factors)) * after.scale / before.scale  # from each weight, on average
    shift = abs(lost * prod(shape[1:]) * (before.low + before.high) * _MEAN_IN_RANGE)
    return shift > _WRONG * after.reach / _DEVIATIONS_IN_REACH and Match({"shift": figure(shift)})


def _bias_codes(unit: Unit, channels: int) -> Array:
    bias = unit.input(2)
    codes = floats(bias.tensor) if bias is not None and bias.dtype == "int32" else None
    if codes is None:
        return np.zeros(channels)
    return np.abs(codes) if codes.size == channels else np.full(channels, np.abs(codes).max())


_PRUNED = (
    "a = QDQ<{0}>(x); wd = DequantizeLinear<axis = 1>(w, s); bd = DequantizeLinear<axis = 0>(b, bs); "
    "m = Gemm(a, wd, bd); y = QDQ<{0}>(m)"
)
_WEIGHTS = "int8[2,2] w = {127, 60, 70, -127}"


@defect.miscomputation(
    *weights.LAYERS,
    severity="warning",
    message="some channels of this 16-bit $op have weight scales too tiny for HTP, which writes stray values there",
    remedy="quantise with extra_options={'MinimumRealRange': 0.01}, or set the weights of pruned channels to exactly 0",
    examples=Examples(
        "float[16,2] x",
        _PRUNED.format(_WORDS),
        _WEIGHTS + ", float[2] s = { {{1e-9|1e-6}}, 0.005}, int32[2] b = {0, 0}, "
        "float[2] bs = { {{1e-13|1e-10}}, 5e-7}",
    ),
    rewrites=("coarsen-weight-scales",),
)
def vanishing_weight_scale(unit: Unit, around: Surroundings) -> Answer:
    """With a 16-bit output, a channel for which input scale * weight scale / output scale is under 2^-24 (2^-32 with
    16-bit weights), as after pruning. Before a Concat the output scale is the Concat's. The slope of a LeakyRelu after
    it counts as one more factor, if its range has room for stray values below 0. It is a note when the convolutions
    that follow ignore the channel.
    """
    weight, output = unit.input(1), unit.output()
    found = factors_of(unit) if output is not None and output.dtype in ("uint16", "int16") else None
    if weight is None or found is None:
        return None
    (factors, encoding), least = found, 2.0 ** (-32 if weight.dtype.endswith("16") else -24)
    slope, merged = _merged_leaky_relu(unit, around) or (1.0, _as_written(unit, encoding, around))
    factors, encoding = factors * (encoding.scale / merged.scale), merged
    if -encoding.low > _HARMLESS * encoding.span:  # a slope that vanishes spoils only the negative results
        factors = np.where(factors < least, factors, factors * slope)
    if factors.min() >= least:
        return None
    # The shift that applies the factor wraps round at 32.
    applied = factors * 2.0 ** (32 * np.ceil(np.log2(least / factors) / 32))
    sums = _bias_codes(unit, factors.size) + _code_lengths(unit, weight, factors.size) * 2**16 / 16
    stray = np.flatnonzero((factors < least) & (sums * applied * encoding.scale > _HARMLESS * encoding.span))
    if not stray.size:
        return None
    is_ignored = unit.op_type == "Conv" and factors.size > 1 and not _reaches_result(unit, stray, around)
    details = ["the convolutions that follow ignore these channels"] if is_ignored else []
    return Match({}, "note" if is_ignored else "warning", nodes=unit.node.origins, details=details)


def _merged_leaky_relu(layer: Unit, around: Surroundings) -> tuple[float, Encoding] | None:
    """The slope and the output's encoding of a LeakyRelu that HTP merges into the layer."""
    readers = around.readers(layer)
    if len(readers) != 1 or readers[0].op_type != "LeakyRelu" or not readers[0].is_qdq_group:
        return None
    slope, encoding = float_attribute(readers[0].node, "alpha", 0.01), result(readers[0]).encoding
    return (slope, _as_written(readers[0], encoding, around)) if 0 < slope < 1 and encoding is not None else None


def _as_written(unit: Unit, stated: Encoding, around: Surroundings) -> Encoding:
    """A Concat hands its own encoding back, unless that goes below 0 and the stated one starts there."""
    joined = (result(each).encoding for each in around.readers(unit) if each.op_type == "Concat")
    return next((each for each in joined if each is not None and not each.low < 0 == stated.low), stated)


def code_rows(unit: Unit, weight: Operand) -> Array | None:
    """A row for each of the first channels, or for all, of the weight's integers less their zero points."""
    codes, axis = weights.sample(weight.tensor), weights.output_axis(unit.node)
    if codes is None or not 0 <= axis < codes.ndim:
        return None
    rows = np.moveaxis(codes, axis, 0).reshape(codes.shape[axis], -1)
    zero_points = floats(weight.quant.zero_point) if weight.quant else None
    if zero_points is None:
        return rows
    return rows - zero_points[: len(rows), None] if zero_points.size in (1, weight.dims[axis]) else None


def _code_lengths(unit: Unit, weight: Operand, channels: int) -> Array:
    """The Euclidean length of each channel's integers. One that is not read is taken to have one of full size."""
    lengths, rows = np.full(channels, 127.0), code_rows(unit, weight)
    if rows is not None:
        found = np.linalg.norm(rows, axis=1)
        lengths[: len(found)] = found[:channels] if channels > 1 else found.max()
    return lengths


_KEEP_CHANNELS = frozenset({*ELEMENTWISE, Q, DQ, "AveragePool", "GlobalAveragePool", "MaxPool", "Resize"})
_MOST_UNITS = 64


def _reaches_result(conv: Unit, channels: Array, around: Surroundings) -> bool:
    """Whether anything but a Conv with next to no weight on them reads these channels of a Conv's result."""
    depth, units = conv.output_dims[1:2], [conv]
    for unit in units:
        leaves = any(output is not None and output.tensor in around.leaving for output in unit.outputs)
        # A result that leaves through one of the runtime's Transposes has no reader here.
        if leaves or not around.readers(unit) or len(units) > _MOST_UNITS or unit.output_dims[1:2] != depth:
            return True
        for reader in around.readers(unit):
            is_conv = reader.op_type == "Conv"
            if reader in units or (is_conv and _ignores(reader, channels)):
                continue
            if reader.op_type not in _KEEP_CHANNELS and not (is_conv and _is_depthwise(reader)):
                return True
            units.append(reader)
    return False


def _is_depthwise(conv: Unit) -> bool:
    return conv.input_dims(1)[:2] == (int_attribute(conv.node, "group", 1), 1)


def _ignores(conv: Unit, channels: Array) -> bool:
    weight = conv.input(1)
    values = weights.sample(weight.tensor) if weight is not None and weight.tensor.constant else None
    if weight is None or values is None or values.shape != weight.dims:
        return False
    rows = values.reshape(len(values), -1).T
    real = rows if weight.quant is None else weight.quant.dequantise(rows)
    if real is None:
        return False
    sizes = weights.channel_sizes(real.T.reshape(values.shape), 0 if _is_depthwise(conv) else 1)
    return (sizes.size,) == conv.input_dims()[1:2] and bool(sizes[channels].max() <= 0.01 * np.median(sizes))


@defect.miscomputation(
    "Conv",
    "ConvTranspose",
    "Gemm",
    severity="warning",
    message="a bias of this $op overflows int32 once HTP has folded the input's zero point into it",
    remedy="quantise with extra_options={'MinimumRealRange': 0.01}, which gives tiny weights a wider scale",
    examples=Examples(
        "float[16,2] x",
        _PRUNED.format("uint8, 0.03, 128"),
        _WEIGHTS + ", float[2] s = {3e-8, 0.005}, int32[2] b = { {{-2147470000|-2147400000}}, 0}, "
        "float[2] bs = {9e-10, 1.5e-4}",
    ),
    rewrites=("coarsen-weight-scales",),
)
def bias_at_end_of_int32(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, when bias - input zero point * sum of the weights does not fit int32, and so changes sign. A quantiser
    puts the bias of a channel with tiny weights at the very end of int32.
    """
    data, weight, bias = unit.input(0), unit.input(1), unit.input(2)
    codes = floats(bias.tensor) if bias is not None and bias.dtype == "int32" else None
    found = factors_of(unit) if codes is not None and np.abs(codes).max() > 2**31 - 2**28 else None
    before = data.encoding if data is not None else None
    if codes is None or found is None or weight is None or before is None or before.bits != 8:
        return None
    rows, (factors, after) = code_rows(unit, weight), found
    if rows is None or factors.size not in (1, codes.size) or len(rows) > codes.size:
        return None
    folded = codes[: len(rows)] + before.low / before.scale * rows.sum(1, np.float64)
    matters = np.broadcast_to(2**32 * factors * after.scale > _HARMLESS * after.span, codes.shape)[: len(rows)]
    overflows = (folded >= _TOP_OF_INT32) | (folded < -(2**31))
    return bool((overflows & matters).any()) and Match(nodes=unit.node.origins)
