"""A change of scale with no computation to justify it."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ops.traits import MOVES
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import Numbers
from qnnlint.rules.shared.quantised import encoding_before
from qnnlint.target import HTP

_MODEL = """g (float[4,8] x) => (float[32] y)
<float s = {0.03}, float other = {%s}, uint8 z = {128}, int64[1] flat = {32}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  moved = Reshape(xd, flat)
  yq = QuantizeLinear(moved, other, z)
  y = DequantizeLinear(yq, other, z)
}"""

INFO = RuleInfo(
    id="needless-requantisation",
    severity="note",
    evidence="measured",
    targets=(HTP,),
    summary="a tensor is quantised again to another scale, though nothing was computed",
    what="Finds a DequantizeLinear that reaches a QuantizeLinear of the same type and another scale, directly or "
    "through an op that only rearranges the elements. A change between 8 and 16 bits is taken to be meant.",
    why="It adds a pass over the tensor and a second rounding. Around a Reshape or a Transpose it also stops the "
    "provider from forming a quantised op, so the data goes through fp16.",
    remedy="Give both sides one scale and zero point. `onnxruntime.quantization` does that when the op's type is in "
    "`op_types_to_quantize`; otherwise use `extra_options={'TensorQuantOverrides': ...}`.",
    proof="In the graph that the provider of onnxruntime-qnn 2.7.0 builds, the bad example has Dequantize and Quantize "
    "ops and the good one has none. The cost on a device was not measured.",
    bad=(Example("A Reshape between two scales", _MODEL % "0.04"),),
    good=(Example("One scale", _MODEL % "0.03"),),
)

_SELECTS = (
    "Compress",
    "Gather",
    "GatherElements",
    "GatherND",
    "Slice",
    "Split",
)  # a part may well have a smaller range


def check(ctx: Context) -> Iterator[Diagnostic]:
    on_target = ctx.placement.qnn_nodes
    for q in ctx.graph.nodes_of(Q):
        source = ctx.graph.producer(q.input(0))
        if source is None or source not in on_target or (source.op_type != DQ and source.op_type not in MOVES):
            continue
        direct = source.op_type == DQ
        before = encoding_before(ctx, q.input(0) if direct else source.input(0))
        after = ctx.shared(Numbers).ranges.encodings.get(q)
        if before is None or after is None or before.dtype != after.dtype or before.scale == after.scale:
            continue
        if q.reads()[0].constant or (source.op_type in _SELECTS and after.span < before.span):
            continue
        yield Diagnostic(
            "a tensor is quantised again to another scale" + ("" if direct else f" across a {source.op_type}"),
            "give both sides one scale and zero point: add the op type to op_types_to_quantize, "
            "or use extra_options={'TensorQuantOverrides': ...}",
            [q] if direct else [source, q],
            key="" if direct else source.op_type,
        )


RULE = Rule(INFO, check)
