"""A quantised Concat or Add whose output scale erases one operand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.quantisation import BLANK_RANGE, DQ, Q
from qnnlint.ops.readers import real_readers
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.rules.shared.quantised import ABSURD, encoding_before, quantiser_of
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.ops.quantisation import Encoding

_MODEL = """g (float[1,4,16] boxes, float[1,2,16] scores) => (float[1,6,16] y)
<float box_scale = {%s}, float score_scale = {%s}, %s zero = {0}> {
  boxes_q = QuantizeLinear(boxes, box_scale, zero)
  boxes_d = DequantizeLinear(boxes_q, box_scale, zero)
  scores_q = QuantizeLinear(scores, score_scale, zero)
  scores_d = DequantizeLinear(scores_q, score_scale, zero)
  both = Concat<axis = 1>(boxes_d, scores_d)
  both_q = QuantizeLinear(both, box_scale, zero)
  y = DequantizeLinear(both_q, box_scale, zero)
}"""

INFO = RuleInfo(
    id="unlike-ranges",
    severity="warning",
    evidence="measured",
    summary="a quantised Concat or Add joins ranges so unlike that one is erased",
    what="Counts how many steps of the output's scale the whole range of each operand covers. Fewer than 4 in a "
    "Concat, fewer than 1 in an Add, or fewer than 12 in an Add of a mask before Softmax draw a warning; up to four "
    "times as many draw a note. So does an addend whose whole range is under 0.3, which barely moves a Softmax.",
    why="One scale has to cover the whole output. A detector that joins boxes of up to 640 pixels with scores of up "
    "to 1 gets steps of 2.5, and every score becomes 0. A mask of -10000 does the same to attention scores in 8 bits.",
    remedy="Make the operands separate outputs, or bring them to like ranges first. Otherwise quantise with "
    "`activation_type=QuantType.QUInt16`, or leave the node in float with `nodes_to_exclude`.",
    proof=f"{SIMULATOR} The quantised model is wrong on the CPU too, so the reference is the float model. Softmax was "
    "10% off with 19 steps for the scores, and 20% with 8.",
    bad=(Example("Boxes and scores in 8 bits", _MODEL % (2.51, 0.0039, "uint8"), flags="--input-range 0:1"),),
    good=(Example("The same in 16 bits", _MODEL % (0.0098, 0.0000153, "uint16"), flags="--input-range 0:1"),),
)

_NOTE_FACTOR = 4
_SLIGHT_SPAN = 0.3


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.graph.nodes_of(Q):
        return
    encodings = ctx.shared(Numbers).ranges.encodings
    for node in ctx.graph.nodes_of("Concat", "Add", "Sub", "Sum", "Where"):
        q = quantiser_of(ctx, node.output())
        result = encodings.get(q) if q is not None else None
        if q is None or result is None or result.reach >= 0.99 * ABSURD:
            continue
        operands = [
            (encoding.span / result.scale, tensor, encoding)
            for tensor in node.reads()
            if not tensor.constant and (encoding := encoding_before(ctx, tensor)) and encoding.reach > BLANK_RANGE
        ]
        if not operands:
            continue
        steps, tensor, encoding = min(operands, key=lambda operand: operand[0])
        if steps < 12 * _NOTE_FACTOR and steps < 2**encoding.bits / 8:
            yield from _judge(ctx, node, q, tensor, encoding, result)


def _masks_softmax(ctx: Context, q: Node, result: Encoding) -> bool:
    readers = real_readers(ctx.graph, q.output(), DQ, Q)
    return -result.low > 4 * result.high and any(reader.op_type == "Softmax" for reader, _ in readers)


def _judge(ctx: Context, node: Node, q: Node, tensor: Tensor, own: Encoding, result: Encoding) -> Iterator[Diagnostic]:
    steps = own.span / result.scale
    if node.op_type == "Concat":
        needed, remedy = 4, "make the operands separate outputs, or scale them to like ranges before the Concat"
    elif _masks_softmax(ctx, q, result):
        needed, remedy = (
            12,
            f"use a mask value of {-20 if result.bits <= 8 else -100} in the float model, and quantise again",
        )
    else:
        needed, remedy = 1, "leave this node in float with nodes_to_exclude"
    if steps >= needed * _NOTE_FACTOR:
        return
    is_slight = node.op_type != "Concat" and own.span < _SLIGHT_SPAN
    if result.bits <= 8:
        remedy += "\nor quantise with activation_type=QuantType.QUInt16"
    yield Diagnostic(
        f"the output scale of this {node.op_type} {'erases' if steps < needed else 'leaves few steps for'} one operand",
        remedy,
        [node],
        [tensor],
        affected=[q],
        severity="warning" if steps < needed and not is_slight else "note",
        details=[f"{tensor.name} spans {figure(own.low)} to {figure(own.high)}, in steps of {figure(result.scale)}"],
    )


RULE = Rule(INFO, check)
