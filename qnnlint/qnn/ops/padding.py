"""Pad."""

import math

from qnnlint.model.values import axis_of, listed, scalar
from qnnlint.ops.quantisation import DQ
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.grouping.selectors import ONLY_RESULT_QUANTISED
from qnnlint.qnn.ops.movement import run_as
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support import layout, tiling
from qnnlint.qnn.support.measured import HIGH_RANK, measured
from qnnlint.qnn.support.operands import first, real_number, result
from qnnlint.qnn.support.refusals import require_attribute, require_constant
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import figure


@checks("Pad")
def pad(unit: Unit, profile: Profile) -> Refusal | None:
    if len(unit.inputs) > 3:
        return Refusal("operand", "Pad has an axes input", "drop the axes, and give pads for every axis")
    remedy = "for wrap, join slices of the input with Concat"
    refusal = (
        require_constant(unit, "pads", unit.input(1))
        or require_constant(unit, "constant_value", unit.input(2))
        or require_attribute(unit, "mode", "constant", ("constant", "edge", "reflect"), remedy)
        or _pad_amounts(unit)
    )
    if refusal:
        return refusal
    pads, mode = (listed(unit.node, "pads", 1) or []), unit.attribute("mode", "constant")
    if max(pads, default=0) < 0:
        return run_as("Slice", unit, profile)
    refusal = measured(unit, profile, f"Pad in {mode} mode")
    # What SM8350 fails on at rank 5 is reflecting the last axis of a batch.
    spared = mode == "reflect" and (first(unit).dims[:1] == (1,) or not any(pads[HIGH_RANK - 1 :: HIGH_RANK]))
    return None if spared and refusal and refusal.effect == "fails" and first(unit).rank == HIGH_RANK else refusal


def _pad_amounts(unit: Unit) -> Refusal | None:
    data = first(unit)
    if data.quant is not None and data.dtype == "int16" and unit.input(2) is not None:
        remedy = "omit the constant_value if it is 0, or quantise with activation_type=QuantType.QUInt16"
        return Refusal("operand", "Pad of quantised int16 takes no constant_value", remedy)
    if unit.attribute("mode") != "reflect":
        return None
    pads = listed(unit.node, "pads", 1) or []
    if any(amount < 0 for amount in pads):
        return Refusal("value", "Pad in reflect mode has a negative amount", "crop with a Slice of its own")
    if any(amount >= size > 0 for amount, size in zip(pads, data.dims * 2, strict=False)):
        return Refusal("value", "Pad in reflect mode adds as much as the axis holds, or more", "pad in smaller steps")
    return None


def _padding_is_read(pad: Unit, around: Surroundings, before: int) -> bool:
    """Whether what a Pad adds to the last axis may be read, as it is by anything but a Gather of other elements."""
    shape, readers = pad.output_dims, around.readers(pad)
    if result(pad).tensor in around.leaving or layout.is_channels_last(around.graph, pad.node):
        return True
    for reader in readers:
        indices = reader.input(1) if reader.op_type == "Gather" and axis_of(reader.node, 0) == len(shape) - 1 else None
        places = indices.value() if indices else None
        if places is None or any(not 0 <= at % shape[-1] - before < pad.input_dims()[-1] for at in places.flat):
            return True
    return not readers


def _pads_inner_axis(unit: Unit, around: Surroundings) -> bool:
    """Whether it is a float Pad that HTP runs on tiles, and so the Pad before it too."""
    amounts = layout.pad_amounts(unit, around, "constant") if unit.op_type == "Pad" and not unit.is_qdq_group else []
    return len(amounts) > 2 and any(max(amount) > 0 for amount in amounts[:-1])


def _reads_flat(unit: Unit) -> bool:
    joins_rows = unit.op_type == "Concat" and axis_of(unit.node, 0) >= len(unit.output_dims) - 2 > 1
    return joins_rows or unit.op_type in ("Flatten", "Reshape", "TopK", "Transpose")


_ONLY_FLAT = ("Atan", "CumSum", "Elu", "Sin")
_AS_COPIES = "Concat copies of the first and last slices instead, or Gather with constant indices"


@defect.miscomputation(
    "Pad",
    severity="warning",
    message="HTP fills an edge Pad of the last axis with stray values, in float",
    remedy=_AS_COPIES,
    examples=Examples(
        "float[1,4,8] x", 'y = Pad<mode = "edge">(x, pads)', "int64[6] pads = {0, {{0, 2, 0, 0, 2|2, 0, 0, 2, 0}} }"
    ),
    rewrites=("lower-pad",),
    key="$op edge",
)
def edge_pad_last_axis(unit: Unit, around: Surroundings) -> Answer:
    """In float and `edge` mode, on the last axis, also where the other end is cropped. After a Conv or its kin, that is
    the axis of the channels. The padding is never written, and holds whatever the memory did. It is right beside an op
    that HTP runs on tiles, such as Relu, Div, Where, Softmax or MatMul, also behind other element-wise ops, and after
    the DQ of a quantised Conv, MatMul, Softmax or norm. So it is before a constant Pad of another axis. It is right too
    on a batch of 1 with an H over 16, or over 12 with some 3,000 elements, unless W is up to 8 and D up to 32, or it
    lies beside an Atan, a CumSum, an Elu or a Sin, or before a reshape, a Concat of rows, a TopK or a Transpose. It is
    a note if constant indices pick only other elements.
    """
    amounts = layout.pad_amounts(unit, around, "edge")
    if not amounts or max(amounts[-1]) <= 0 or first(unit).quant or layout.tile_writer(unit, around):
        return False
    if layout.feeds_tiles(unit, around) and all(reader.op_type != "Transpose" for reader in around.readers(unit)):
        return False
    maker = around.maker(unit, unit.input(0))
    if maker is not None and maker.op_type == DQ and layout.dequantises_tiles(maker, around):
        return False
    readers, shape = around.readers(unit), layout.held_shape(around.graph, unit)
    if any(_pads_inner_axis(reader, around) for reader in readers):
        return False
    height = tiling.last_three(shape)[0]
    is_split = height > 16 or (height > 12 and layout.is_large_pad(unit) and min(amounts[-1]) >= 0)
    is_flat = any(each.op_type in _ONLY_FLAT for each in filter(None, (maker, *readers)))
    is_flat |= any(map(_reads_flat, readers))
    is_wrong = is_flat or not is_split or tiling.is_tall(shape) or math.prod(shape[:-3]) > 1
    return is_wrong and Match(severity=None if _padding_is_read(unit, around, amounts[-1][0]) else "note")


@defect.miscomputation(
    "Pad",
    severity="warning",
    message="HTP corrupts every fourth element along an axis that an edge Pad starts with $amount copies",
    remedy=f"pad by one more and Slice it off, or {_AS_COPIES}",
    examples=Examples(
        "float[1,6,12,12] x",
        'c = Conv(x, w); y = Pad<mode = "edge">(c, pads)',
        "float[6,6,1,1] w, int64[8] pads = {0, 0, 3, {{3|4}}, 0, 0, 0, 0}",
    ),
    rewrites=("lower-pad",),
    key="$op edge",
)
def edge_pad_by_three(unit: Unit, around: Surroundings) -> Answer:
    """In `edge` mode, in float or 16 bits, by 3, 7, 11 and so on at the start of the second axis from the end. After a
    Conv or its kin, that is the last axis of the image. It is right if the last axis is padded too, or if fewer than 4
    elements of the axis are kept.
    """
    amounts = layout.pad_amounts(unit, around, "edge")
    if len(amounts) < 2 or max(amounts[-1]) > 0 or first(unit).dtype in ("uint8", "int8"):
        return None
    before, after = amounts[-2]
    kept = unit.input_dims()[layout.axis_order(around.graph, unit)[-2]] + min(after, 0)
    return before > 0 and before % 4 == 3 and kept >= 4 and Match({"amount": before})


@defect.miscomputation(
    "Pad",
    message="HTP gets the lower corners of an 8-bit edge Pad wrong when it pushes $height rows past the eighth",
    remedy=_AS_COPIES,
    examples=Examples(
        "float[1,{{7|8}},12,4] x",
        'a = QDQ<uint8, 0.03, 128>(x); p = Pad<mode = "edge">(a, pads); y = QDQ<uint8, 0.03, 128>(p)',
        "int64[8] pads = {0, 2, 2, 0, 0, 2, 2, 0}",
    ),
    rewrites=("lower-pad",),
)
def edge_pad_short_image(unit: Unit, around: Surroundings) -> Answer:
    """In 8 bits and `edge` mode, on the rows and the columns of an image of fewer than 8 rows, which has more than 8
    with the padding at its top.
    """
    amounts = layout.pad_amounts(unit, around, "edge") if first(unit).dtype in ("uint8", "int8") else []
    if len(amounts) != 4:
        return None
    height = unit.input_dims()[layout.axis_order(around.graph, unit)[1]]
    return height < 8 < amounts[1][0] + height and max(amounts[2]) > 0 and Match({"height": height})


@defect.miscomputation(
    "Pad",
    message="HTP pads with $used in place of $value, which lies outside the range of this Pad's quantised input",
    remedy="Concat a constant instead, or give the input the output's range",
    examples=Examples(
        "float[1,4,8] x",
        "a = Sigmoid(x); y = Pad(a, pads, value)",
        "int64[6] pads = {0, 0, 2, 0, 0, 2}, float value = { {{-1|0.5}} }",
        quantised="uint8",
    ),
    rewrites=("run-in-float",),
)
def pad_value_beyond_input_range(unit: Unit, _: Surroundings) -> Answer:
    """Quantised, with a `constant_value` that the output's range holds and the input's does not."""
    before, after, value = first(unit).encoding, result(unit).encoding, real_number(unit.input(2))
    if before is None or after is None or value is None or unit.attribute("mode", "constant") != "constant":
        return None
    used, wanted = (min(max(value, each.low), each.high) for each in (before, after))
    pads, shape = listed(unit.node, "pads", 1) or [], unit.output_dims
    added = (max(before, 0) + max(after, 0) for before, after in zip(pads, pads[len(shape) :], strict=False))
    share = 1 - math.prod(max(1 - amount / max(size, 1), 0) for amount, size in zip(added, shape, strict=False))
    lost = after.is_spoilt_by(abs(min(max(used, after.low), after.high) - wanted) * math.sqrt(share))
    return lost and Match({"used": figure(used), "value": figure(value)})


@defect.miscomputation(
    "Pad",
    message="HTP pads a quantised tensor with the wrong value when its zero point is negative",
    remedy="give the Pad an explicit constant_value of 0, or quantise with activation_type=QuantType.QUInt8",
    examples=Examples(
        "float[1,4,8] x",
        "a = QDQ<int8, 0.04, {{-30|0}}>(x); p = Pad(a, pads); y = QDQ<int8, 0.04, {{-30|0}}>(p)",
        "int64[6] pads = {0, 0, 2, 0, 0, 2}",
    ),
    rewrites=("lower-pad",),
    key="$op signed",
)
def pad_negative_zero_point(unit: Unit, _: Surroundings) -> bool:
    """Quantised, with a negative zero point and no `constant_value`."""
    quant = first(unit).quant
    if quant is None or unit.attribute("mode", "constant") != "constant" or unit.input(2) is not None:
        return False
    return (scalar(quant.zero_point) or 0) < 0 and max(listed(unit.node, "pads", 1) or [0]) > 0


@defect.refusal(
    "Pad",
    effect="run-fails",
    message="a quantised Pad in reflect mode crashes HTP at rank 5",
    remedy="merge two axes with a Reshape, or Gather with constant indices",
    examples=Examples(
        "float[1,4,{{5,6|30}},7] x",
        'a = QDQ<uint8, 0.03, 128>(x); p = Pad<mode = "reflect">(a, pads); y = QDQ<uint8, 0.03, 128>(p)',
        "int64[{{10|8}}] pads = { {{0, 0, |}}0, 0, 0, 0, 0, 0, 1, 0}",
    ),
    rewrites=("lower-pad",),
)
def quantised_reflect_pad_rank_5(unit: Unit, _: Profile) -> Answer:
    """Quantised and in `reflect` mode, at rank 5. Session creation fails already if it pads axis 1, 2 or 4."""
    if not unit.is_qdq_group or unit.attribute("mode") != "reflect" or len(unit.input_dims()) != HIGH_RANK:
        return None
    pads = listed(unit.node, "pads", 1) or []
    return Match(effect="fails" if any(any(pads[axis::HIGH_RANK]) for axis in (1, 2, 4)) else "run-fails")


@defect.refusal(
    "Pad",
    effect="crashes",
    message="the provider crashes on a Pad whose input is float and whose result goes only to a QuantizeLinear",
    remedy="put a QuantizeLinear and a DequantizeLinear before the Pad too",
    examples=Examples(
        "float[3,12] x",
        "a = {{Neg|QDQ<uint8, 0.03, 128>}}(x); p = Pad(a, pads); y = QDQ<uint8, 0.03, 128>(p)",
        "int64[4] pads = {0, 0, 0, 1}",
    ),
    fixed_in="2.6.0",
)
def pad_into_quantiser(unit: Unit, _: Profile) -> bool:
    """No operand comes from a DequantizeLinear, and a QuantizeLinear alone reads the result. It crashes while it looks
    for QDQ groups, so even on a Pad that would fall back.
    """
    return unit.declined == ONLY_RESULT_QUANTISED
