"""A Q that clips, usually for a Relu or Clip that a quantiser has removed, and that HTP loses between two ops."""

import math
from itertools import product

from qnnlint.ops.quantisation import Encoding
from qnnlint.ops.weights import LAYERS
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first, present, real_number, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.wording import figure

_UNBOUNDED = (*LAYERS, "BatchNormalization", "InstanceNormalization", "LayerNormalization")
_ARITHMETIC = {"Add": float.__add__, "Sub": float.__sub__, "Mul": float.__mul__}
_PASS_ENCODING_BACK = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_SLACK = 0.1  # of the range that clips
_LOST = "and no longer clips to $low..$high"
_CONV = "c = Conv(x, w)"
_IMAGE, _WEIGHT = "float[1,8,8,8] x", "float[8,8,1,1] w"


def _words(encoding: Encoding, **others: str) -> dict[str, str]:
    return {"low": figure(encoding.low), "high": figure(encoding.high), **others}


def _spans_bounds(encoding: Encoding) -> bool:
    """Whether the range is a whole number wide, which a calibrated one is only if values have met two bounds."""
    return math.isclose(encoding.span, round(encoding.span), rel_tol=1e-6)


def _passes(low: float, high: float, encoding: Encoding) -> bool:
    return max(encoding.low - low, high - encoding.high) > _SLACK * encoding.span


def _ends(operand: Operand) -> tuple[float, float]:
    if (number := real_number(operand)) is not None:
        return number, number
    encoding = operand.encoding
    return (-math.inf, math.inf) if encoding is None else (float(encoding.low), float(encoding.high))


def _reach(maker: Unit | None) -> tuple[float, float] | None:
    """What a quantised op can give before its Q clips it. None for an op that has bounds of its own, or may have."""
    if maker is None or not maker.is_qdq_group:
        return None
    if maker.op_type in _ARITHMETIC:
        corners = [_ARITHMETIC[maker.op_type](*pair) for pair in product(*map(_ends, present(maker)))]
        return min(corners), max(corners)
    return (-math.inf, math.inf) if maker.op_type in _UNBOUNDED else None


@defect.miscomputation(
    "Concat",
    rule="ignored-encoding",
    severity="warning",
    message=f"HTP gives the $source before this Concat the Concat's wider range, {_LOST}",
    remedy="rescale that operand with an op of its own, such as a quantised Sub of 0",
    examples=Examples(
        _IMAGE,
        _CONV + "; a = Clip(c, low, high); d = Conv(x, v); b = {{Relu|Neg}}(d); y = Concat<axis = 1>(a, b)",
        f"{_WEIGHT}, float[8,8,1,1] v, float low = {{0}}, float high = {{1}}",
        quantised="uint16",
    ),
    rewrites=("rescale-operands",),
)
def range_lost_in_concat(unit: Unit, around: Surroundings) -> Answer:
    """An operand from a layer, a norm, an Add, a Sub or a Mul, perhaps reshaped or transposed, whose range is a whole
    number wide, as for a Relu6 or a Clip that a quantiser has removed, when the Concat's range is wider. A range that
    starts at 0 is kept if the Concat's starts below 0.
    """
    joined = result(unit).encoding
    if not unit.is_qdq_group or joined is None:
        return None
    for operand in present(unit):
        own = operand.encoding
        if own is None or not _spans_bounds(own) or joined.low < 0 == own.low:
            continue
        maker = around.maker(unit, operand)
        while maker is not None and maker.is_qdq_group and maker.op_type in _PASS_ENCODING_BACK:
            maker = around.maker(maker, first(maker))
        if maker and (reach := _reach(maker)) and _passes(max(reach[0], joined.low), min(reach[1], joined.high), own):
            return Match(_words(own, source=maker.op_type), nodes=unit.node.origins, affected=maker.node.origins)
    return None


@defect.miscomputation(
    "HardSwish",
    "PRelu",
    rule="ignored-encoding",
    severity="warning",
    message=f"HTP merges this $op into the $source before it, {_LOST}",
    remedy="give the $op a copy of its operand, such as a quantised Max(x, lowest)",
    examples=Examples(
        _IMAGE,
        _CONV + "; a = Clip(c, low, high); y = {{PRelu(a, slope)|LeakyRelu(a)}}",
        _WEIGHT + ", float low = {-1}, float high = {1}{{, float[8,1,1] slope|}}",
        quantised="uint16",
    ),
    rewrites=("copy-operand", "run-in-float"),
    chips=defect.FROM_V73,
)
def range_lost_before_activation(unit: Unit, around: Surroundings) -> Answer:
    """As the only reader of a Conv, a Gemm, a MatMul or an 8-bit BatchNormalization whose range stands for a Clip that
    a quantiser has removed. That is a range that starts at 0 before a PRelu, or one that starts below 0 and is a whole
    number wide.
    """
    maker, own = around.maker(unit, first(unit)), first(unit).encoding
    if maker is None or own is None or not (unit.is_qdq_group and maker.is_qdq_group):
        return None
    merges = maker.op_type in ("Conv", "Gemm", "MatMul") or (maker.op_type, own.bits) == ("BatchNormalization", 8)
    clips = unit.op_type == "PRelu" if own.low == 0 else _spans_bounds(own)
    is_lost = merges and clips and len(around.readers(maker)) == 1
    return is_lost and Match(_words(own, source=maker.op_type), nodes=unit.node.origins, affected=maker.node.origins)


@defect.miscomputation(
    "Pad",
    rule="ignored-encoding",
    message=f"HTP merges this Pad into the Conv after it, {_LOST}",
    remedy="leave out its constant_value of 0, or put the activation before the Pad",
    examples=Examples(
        _IMAGE,
        _CONV + "; p = Pad(c, pads{{, zero|}}); a = Relu(p); y = Conv(a, v)",
        _WEIGHT + ", float[8,8,3,3] v, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}{{, float zero = {0} |}}",
        quantised="uint16",
    ),
    rewrites=("omit-zero-padding-value",),
)
def range_lost_in_padding(unit: Unit, around: Surroundings) -> Answer:
    """Between two Convs, on the rows or columns, with a `constant_value` of 0 and a narrower range for its output than
    for its input, as for a Relu that a quantiser has removed. A per-channel weight in the second Conv spares it.
    """
    before, own = first(unit).encoding, result(unit).encoding
    if not unit.is_qdq_group or before is None or own is None or real_number(unit.input(2)) != 0:
        return None
    if not _passes(before.low, before.high, own) or not layout.is_channels_last(around.graph, unit.node):
        return None
    amounts = layout.pad_amounts(unit, around, "constant")
    is_spatial = bool(amounts) and amounts[0] == amounts[-1] == (0, 0)
    weights = (reader.input(1) for reader in around.readers(unit) if reader.op_type == "Conv")
    is_merged = is_spatial and any(each and each.quant and not each.quant.per_channel for each in weights)
    return is_merged and Match(_words(own), nodes=unit.node.origins)
