"""A floor or an epsilon that is zero in fp16."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import float_attribute, scalar
from qnnlint.ops.ranges.range import FP16_ROUNDS_TO_ZERO
from qnnlint.ops.readers import real_readers
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decomposed_norms import decomposed_norms
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.ops.ranges.range import Range

_MODEL = """g (float[4,8] x) => (float[4,8] y) <float floor = {%s}> {
  floored = Max(x, floor)
  y = Log(floored)
}"""

INFO = RuleInfo(
    id="vanishing-floor",
    severity="warning",
    evidence="measured",
    targets=(HTP,),
    summary="a floor or an epsilon that guards a Log or a division is zero in fp16",
    what="Finds a constant below 3e-8 that is added to a value, or bounds it from below, before a Log, a root or a "
    "division. It is a warning when the value can be zero before a Log, or is probably zero or tiny before a division, "
    "and otherwise a note. The epsilon of a fused norm is safe.",
    why="fp16 rounds such a constant to zero, so it guards nothing. HTP's Log of zero is -7.6, which is more than its "
    "Log of 0.0001: silence in a spectrogram comes out louder than a quiet sound.",
    remedy="Raise the constant to 1e-6 before a Log or a root, and to 2e-5 before a division. If smaller values must "
    "be told apart, scale them up first, and subtract the logarithm of the factor afterwards.",
    proof=f"{SIMULATOR} A floor of 1e-6 gave a Log of -13.80 for -13.82; one of 1e-10 gave -7.6 for -23.0. "
    "Zero divided by a vanished epsilon is 0, as on the CPU, so a norm's epsilon does no harm at ordinary sizes.",
    causes={
        "floor-before-log": "the floor guards a Log",
        "floor-before-division": "the floor guards a division",
    },
    bad=(Example("The usual floor of a log-mel spectrogram", _MODEL % "1e-10"),),
    good=(Example("A floor that fp16 holds", _MODEL % "1e-6"),),
)

_TINY = 1e-6  # values that fp16 holds to a few per cent at best


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    fused = {node for norm in ctx.shared(decomposed_norms) if norm.fused for node in norm.nodes}
    for node in numbers.fp16_of("Add", "Clip", "Max"):
        floor, constant, guarded = _floor(numbers, node)
        if not 0 < floor <= FP16_ROUNDS_TO_ZERO or node in fused or numbers.fp16[node].fusion:
            continue
        values = numbers.ranges.of(guarded)
        victim = next(_victims(ctx.graph, node), None)
        if victim is None or values.low > _TINY:
            continue
        logs = victim.op_type == "Log"
        probable = _is_reached(ctx.graph, node, guarded, values, victim)
        yield Diagnostic(
            f"the {'epsilon' if node.op_type == 'Add' else 'floor'} of {figure(floor)} before "
            + ("Log is zero in fp16, and HTP's Log of zero is -7.6" if logs else "a division is zero in fp16"),
            f"raise it to {'1e-6' if logs else '2e-5, or to 1e-6 under a root'}",
            [node],
            [constant] if constant else [],
            affected=[victim],
            key="log" if logs else "division",
            severity="warning" if probable else "note",
            rewrites=("lift-floor",),
            cause="floor-before-log" if logs else "floor-before-division",
        )


def _floor(numbers: Numbers, node: Node) -> tuple[float, Tensor | None, Tensor | None]:
    """The floor, the constant that holds it, and what it is applied to."""
    if "min" in node.attributes:
        return float_attribute(node, "min", 0.0), None, node.input(0)
    for position in (1,) if node.op_type == "Clip" else (1, 0):
        tensor = node.input(position)
        if tensor is not None and tensor.constant and (values := numbers.ranges.of(tensor)).low > 0:
            return values.high, tensor, node.input(1 - position)
    return 0.0, None, None


def _victims(graph: Graph, node: Node) -> Iterator[Node]:
    for reader, tensor in real_readers(graph, node.output(), "Sqrt"):
        op = reader.op_type
        if (
            op in ("Log", "Reciprocal")
            or (op == "Div" and reader.input(1) is tensor)
            or (op == "Pow" and (scalar(reader.input(1)) or 0) < 0)
        ):
            yield reader


def _is_reached(graph: Graph, node: Node, guarded: Tensor | None, values: Range, victim: Node) -> bool:
    likely = values.likely
    if likely is not None and 0 < likely.peak * likely.doubt < _TINY:
        return True
    if victim.op_type == "Log":  # a Softmax or Sigmoid only comes near zero
        return values.low <= 0 or (likely is not None and likely.hops <= 1 and likely.least < FP16_ROUNDS_TO_ZERO)
    source = graph.producer(guarded)
    cut_off = node.op_type != "Add" and likely is not None and likely.least < 0
    has_zeros = cut_off or (source is not None and source.op_type == "Relu")
    return has_zeros and not (victim.op_type == "Div" and victim.input(0) is guarded)


RULE = Rule(INFO, check)
