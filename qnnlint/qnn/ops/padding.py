"""Pad."""

from qnnlint.model.graph import Graph
from qnnlint.model.values import listed, scalar
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.movement import run_as
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import HIGH_RANK, measured
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.support.refusals import require_attribute, require_constant
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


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


_CHANNELS_LAST = (
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "InstanceNormalization",
    "MaxPool",
    "Resize",
)


_MOST_STEPS = 16


def _last_axis(unit: Unit, graph: Graph) -> int:
    """After a Conv or its kin the runtime keeps the channels last, through any element-wise ops."""
    node = graph.producer(unit.node.input(0))
    for _ in range(_MOST_STEPS):
        if node is None or node.op_type not in ELEMENTWISE:
            break
        node = next((graph.producer(tensor) for tensor in node.reads() if not tensor.constant), None)
    return 1 if node is not None and node.op_type in _CHANNELS_LAST and len(unit.input_dims()) > 2 else -1


@defect.miscomputation(
    "Pad",
    severity="warning",
    message="HTP fills an edge Pad of the last axis with stray values, in float",
    remedy="Concat copies of the first and last slices instead, or Gather with constant indices",
    examples=Examples(
        "float[1,4,8] x", 'y = Pad<mode = "edge">(x, pads)', "int64[6] pads = {0, {{0, 2, 0, 0, 2|2, 0, 0, 2, 0}} }"
    ),
    rewrites=("lower-pad",),
    key="$op edge",
)
def edge_pad_last_axis(unit: Unit, around: Surroundings) -> bool:
    """In float and `edge` mode, on the last axis. After a Conv or its kin, that is the axis of the channels."""
    before, after = unit.input_dims(), unit.output_dims
    if unit.attribute("mode") != "edge" or first(unit).quant or not before or len(before) != len(after):
        return False
    last = _last_axis(unit, around.graph)
    rectified = {reader.op_type for reader in around.graph.consumers(unit.node.output())} in ({"Relu"}, {"LeakyRelu"})
    return after[last] > before[last] and not rectified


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
    return (scalar(quant.zero_point) or 0) < 0 and unit.input_dims() != unit.output_dims
