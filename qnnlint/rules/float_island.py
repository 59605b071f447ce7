"""An op that HTP runs in float between quantised ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ops.traits import MOVES
from qnnlint.qnn.grouping.selectors import SELECTORS
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.constant_node_weights import quantised_as_activations
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import Numbers
from qnnlint.rules.shared.quantised import quantiser_of
from qnnlint.target import HTP

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor

_MODEL = """g (float[4,8] x) => (float[4,8] y) <float s = {0.03}, uint8 z = {128}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  size = Abs(xd)
%s
  yq = QuantizeLinear(root, s, z)
  y = DequantizeLinear(yq, s, z)
}"""

INFO = RuleInfo(
    id="float-island",
    severity="note",
    evidence="measured",
    targets=(HTP,),
    summary="an op in a quantised model runs in float, between two conversions",
    what="Finds ops on the NPU that read a dequantised activation and lead to another QuantizeLinear, but form no "
    "quantised op with them.",
    why="HTP converts the tensor to fp16, runs the op and converts back. That costs time and memory traffic, and on a "
    "chip without float the op falls back to the CPU. It is often meant, to keep a sensitive op precise.",
    remedy="If it is not meant, add the op type to `op_types_to_quantize` and take the node out of "
    "`nodes_to_exclude`, or replace an op that has no quantised form.",
    proof="In the graph that the provider of onnxruntime-qnn 2.7.0 builds, the bad example has Dequantize and Quantize "
    "ops and the good one has none. The results are right either way; the cost on a device was not measured.",
    bad=(Example("Two ops that the quantiser left out", _MODEL % "  root = Sqrt(size)"),),
    good=(
        Example(
            "Both quantised",
            _MODEL % "  sq = QuantizeLinear(size, s, z)\n  sd = DequantizeLinear(sq, s, z)\n  root = Sqrt(sd)",
        ),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    graph = ctx.graph
    if not graph.nodes_of(Q):
        return
    fp16 = ctx.shared(Numbers).fp16
    requantised: set[Tensor | None] = {node.input(0) for node in graph.nodes_of(Q)}
    for node in reversed(fp16):
        if not requantised.isdisjoint(node.outputs):
            requantised.update(node.reads())
    inland: set[Tensor] = set()  # results of the float ops that follow a DQ
    for node, unit in fp16.items():
        follows = not inland.isdisjoint(node.inputs)
        if not (follows or _reads_dq(ctx, node)) or requantised.isdisjoint(node.outputs):
            continue
        inland.update(node.writes())
        # A data move between a DQ and a Q is a requantisation, which has a rule of its own.
        if follows or not is_float(node.output()) or (node.op_type in MOVES and quantiser_of(ctx, node.output())):
            continue
        if node in ctx.shared(quantised_as_activations):  # which has a rule of its own
            continue
        if unit.op_type in SELECTORS:
            why = f": {unit.declined}" if unit.declined else ""
            remedy = "add the op types here to op_types_to_quantize, and take the nodes out of nodes_to_exclude"
        else:
            why, remedy = ": the provider has no quantised form of it", "replace it with ops that can be quantised"
        message = f"{node.op_type} runs in float between quantised ops{why}"
        yield Diagnostic(message, f"unless that is meant, {remedy}", [node], key=node.op_type)


def _reads_dq(ctx: Context, node: Node) -> bool:
    sources = (ctx.graph.producer(tensor) for tensor in node.reads() if not tensor.constant)
    return any(source is not None and source.op_type == DQ for source in sources)


RULE = Rule(INFO, check)
