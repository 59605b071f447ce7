"""A quantisation scale that leaves no steps for real values, and the constant that caused it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.rules.shared.quantised import ABSURD
from qnnlint.wording import count, figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor

_MODEL = """g (bool[1,8] keep, float[4,8] x) => (float[4,8] y)
<float hidden = {%s}, float scale = {%s}, uint16 zero_point = {%s}, float step = {1.526e-5}, uint16 zero = {0}> {
  masked = Where(keep, x, hidden)
  quantised = QuantizeLinear(masked, scale, zero_point)
  scores = DequantizeLinear(quantised, scale, zero_point)
  weights = Softmax(scores)
  weights_q = QuantizeLinear(weights, step, zero)
  y = DequantizeLinear(weights_q, step, zero)
}"""

INFO = RuleInfo(
    id="absurd-scale",
    severity="error",
    evidence="measured",
    summary="an activation's scale is so large, or so small, that its real values are lost",
    what="Finds activations that are quantised to a range beyond a billion, and traces them back to the constant that "
    "stretched the range. Also finds those whose whole range is below 1e-12.",
    why="The usual cause is an attention mask of -3.4e38. Calibration covers it with a scale near 5e33, every real "
    "score rounds to the same integer, and attention becomes uniform. MiniLM falls to a cosine of 0.61 with the float "
    "model. A vanishing range means that calibration saw only zeros there.",
    remedy="Replace the constant with -100 in the float model (`qnnlint --fix --unsafe-fixes` does that), and quantise "
    "again. The quantised model cannot be mended, since its scales were measured on broken values.",
    proof=f"{SIMULATOR} The quantised model is wrong on the CPU too, so the reference is the float model.",
    causes={
        "stretched-scale": "a huge value makes the steps so large that ordinary values round to zero",
        "vanishing-range": "the range is so small that every real value is cut off",
    },
    bad=(Example("A quantised float-min mask", _MODEL % ("-3.4028235e38", "5.19e33", 65535)),),
    good=(Example("A mask of -100", _MODEL % ("-100", "0.0016", 63000)),),
)

_VANISHING = 1e-12
_HUGE_CONSTANT = ABSURD / 10


class _Fault(NamedTuple):
    node: Node
    constant: Tensor | None = None
    value: float = 0.0


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.graph.nodes_of(Q):
        return
    encodings = ctx.shared(Numbers).ranges.encodings
    activations = [node for node in ctx.graph.nodes_of(Q) if node in encodings]
    for node in activations:
        if encodings[node].reach < _VANISHING and not node.reads()[0].constant:
            yield Diagnostic(
                "an activation is quantised to a range below 1e-12, so that any real value is cut to zero",
                "calibrate with data that exercises it, and with extra_options={'MinimumRealRange': 0.0001}",
                [node],
                node.reads()[1:2],
                key="vanishing",
                severity="warning",
                cause="vanishing-range",
            )
    stretched = {node for node in activations if encodings[node].reach >= 0.99 * ABSURD}
    for fault, victims in _by_fault(ctx, stretched).items() if stretched else ():
        scale = figure(max(encodings[node].scale for node in victims))
        if fault.constant is None:
            message = f"an activation is quantised in steps of {scale}, so every ordinary value rounds to zero"
            remedy = "find the huge value that calibration met there, clamp it in the float model, and quantise again"
        else:
            message = (
                f"a constant of {figure(fault.value)} stretches scales to {scale}, so every real value rounds to zero"
            )
            better = "-100" if fault.value < 0 else "a modest value"
            remedy = f"replace it with {better} in the float model, and quantise again"
        yield Diagnostic(
            message,
            remedy,
            [fault.node],
            [fault.constant] if fault.constant else [],
            affected=victims,
            key="stretched",
            severity="error" if fault.constant or encodings[victims[0]].reach > ABSURD**2 else "warning",
            details=[f"it spoils {count(len(victims), 'activation')}"],
            cause="stretched-scale",
        )


def _by_fault(ctx: Context, stretched: set[Node]) -> dict[_Fault, list[Node]]:
    """Follow each huge constant forward until a sound scale or a Softmax stops it."""
    carried: dict[Tensor, _Fault] = {}
    victims: dict[_Fault, list[Node]] = {}
    for node in ctx.graph.nodes:
        operands = node.reads()[:1] if node.is_qdq else node.reads()
        faults = [carried.get(tensor) or _huge_constant(ctx, node, tensor) for tensor in operands]
        fault = max(filter(None, faults), key=lambda each: each.constant is not None, default=None)
        if node in stretched:
            fault = fault or _Fault(ctx.graph.producer(node.input(0)) or node)
            victims.setdefault(fault, []).append(node)
        elif node.op_type in (Q, "Softmax"):
            continue
        if fault is not None:
            carried.update(dict.fromkeys(node.writes(), fault))
    return victims


def _huge_constant(ctx: Context, reader: Node, tensor: Tensor) -> _Fault | None:
    """The quantiser may have turned the constant itself into integers and a DQ."""
    ranges = ctx.shared(Numbers).ranges
    source = ctx.graph.producer(tensor)
    if not tensor.constant or not is_float(tensor):
        return None
    if source is not None and source.op_type == DQ and (encoding := ranges.encodings.get(source)):
        low, high, tensor = encoding.low, encoding.high, source.reads()[0]
    else:
        low, high, likely = ranges.of(tensor)
        if likely is None:
            return None
    return _Fault(reader, tensor, low if -low >= high else high) if max(high, -low) >= _HUGE_CONSTANT else None


RULE = Rule(INFO, check)
