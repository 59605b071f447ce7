"""The first Q and the last DQ, left to the CPU."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.ort.verdict import IO_OFFLOAD
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.target import HTP
from qnnlint.wording import count

_MODEL = """g (float[4,8] x) => (float[4,8] y) <float s = {0.03}, uint8 z = {128}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  size = Abs(xd)
  yq = QuantizeLinear(size, s, z)
  y = DequantizeLinear(yq, s, z)
}"""

INFO = RuleInfo(
    id="io-quantisation-on-cpu",
    severity="note",
    evidence="measured",
    targets=(HTP,),
    summary="the CPU quantises the model's inputs and dequantises its outputs",
    what="Finds the QuantizeLinear and DequantizeLinear nodes at the model's edges that the provider leaves to the "
    "CPU.",
    why="That is the provider's default, and often the faster way, since less data is copied. It does cost CPU time on "
    "every run, and the model's own inputs and outputs cannot be shared memory.",
    remedy="Set the provider option `offload_graph_io_quantization=0` to run them on the NPU, or give the model "
    "integer inputs and outputs. Measure both on the device.",
    proof="The placement that onnxruntime-qnn 2.7.0 records, with and without the option. The cost was not measured.",
    bad=(Example("The default", _MODEL),),
    good=(Example("With the option turned off", _MODEL, flags="--ep-option offload_graph_io_quantization=0"),),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    nodes = [node for node, refusal in ctx.placement.cpu_nodes.items() if refusal.cause == IO_OFFLOAD]
    if nodes and ctx.placement.partitions:
        yield Diagnostic(
            f"the CPU runs {count(len(nodes), 'Q/DQ node')} at the model's edges, as the provider does by default",
            "set the provider option offload_graph_io_quantization=0 to move them to the NPU, and measure both ways",
            nodes,
            whole_model=True,
        )


RULE = Rule(INFO, check)
